/*
 * move.h
 *		Moving a table's rows between the coordinator and the datanodes.
 */
#ifndef DIST_JOIN_MOVE_H
#define DIST_JOIN_MOVE_H

#include "utils/relcache.h"

extern int64 send_table(Relation rel, List *nodes, AttrNumber key, bool is_new);

#endif /* DIST_JOIN_MOVE_H */
