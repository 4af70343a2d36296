/*
 * capture.h
 *		Taking note of the keys of rows that are written to a distributed table.
 */
#ifndef DIST_JOIN_CAPTURE_H
#define DIST_JOIN_CAPTURE_H

#include "executor/tuptable.h"
#include "nodes/nodes.h"
#include "utils/relcache.h"

/* Which of a table's triggers a row concerns. */
typedef enum CaptureScope
{
	CAPTURE_ALL,
	CAPTURE_EARLY, /* all, and before any of the row's own triggers is queued */
	CAPTURE_OWN,   /* not those that a partition has from its parent */
	CAPTURE_REFERENCED /* not those that check what the row refers to */
} CaptureScope;

extern bool fires_before_keys(const Trigger *trigger);
extern List *begin_captures(Oid relid, CmdType command, CaptureScope scope,
							Relation layout);
extern void capture_keys(List *captures, TupleTableSlot *old,
						 TupleTableSlot *new, bool has_moved);

#endif /* DIST_JOIN_CAPTURE_H */
