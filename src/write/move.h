/*
 * move.h
 *		Moving a table's rows between the coordinator and the datanodes.
 */
#ifndef DIST_JOIN_MOVE_H
#define DIST_JOIN_MOVE_H

#include "access/tupdesc.h"
#include "utils/relcache.h"

extern int64 send_table(Relation rel, List *nodes, Oid userid, AttrNumber key,
						bool is_new);
extern void fetch_table(Relation rel, List *nodes);

extern char *column_list(TupleDesc desc);

#endif /* DIST_JOIN_MOVE_H */
