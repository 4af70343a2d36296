/*
 * current_of.h
 *		Finding the row of a shard on which a cursor stands.
 */
#ifndef DIST_JOIN_CURRENT_OF_H
#define DIST_JOIN_CURRENT_OF_H

#include "nodes/execnodes.h"

/* The junk columns that planner/cursor.c gives a cursor's rows. */
#define CURSOR_TABLEOID "cursor_tableoid"
#define CURSOR_CTID "cursor_ctid"

extern bool find_current_row(CurrentOfExpr *cursor, ExprContext *econtext,
							 Oid shard, ItemPointer tid);

#endif /* DIST_JOIN_CURRENT_OF_H */
