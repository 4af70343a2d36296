/*
 * in_use.h
 *		Keeping a session from changing the tables that it is reading.
 */
#ifndef DIST_JOIN_IN_USE_H
#define DIST_JOIN_IN_USE_H

#include "nodes/pg_list.h"

extern List *hold_tables(List *relids);
extern void release_tables(List *held);
extern void check_not_held(Oid relid, const char *command);

#endif /* DIST_JOIN_IN_USE_H */
