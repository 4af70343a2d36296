/*
 * literal.h
 *		Values as the text that their input functions read.
 */
#ifndef DIST_JOIN_LITERAL_H
#define DIST_JOIN_LITERAL_H

#include "nodes/pg_list.h"

extern char *oid_literal(Oid oid);
extern char *array_literal(List *strings);

#endif /* DIST_JOIN_LITERAL_H */
