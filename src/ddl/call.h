/*
 * call.h
 *		Calling the extension's SQL functions from its hooks.
 */
#ifndef DIST_JOIN_CALL_H
#define DIST_JOIN_CALL_H

#include "nodes/pg_list.h"

extern char *call_as_superuser(const char *query, List *arguments);
extern char *query_as_superuser(const char *query, List *arguments);

#endif /* DIST_JOIN_CALL_H */
