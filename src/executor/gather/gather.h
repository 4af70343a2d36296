/*
 * gather.h
 *		The plan node that returns the datanodes' rows on the coordinator.
 */
#ifndef DIST_JOIN_GATHER_H
#define DIST_JOIN_GATHER_H

#include "nodes/execnodes.h"

#include "common/fragment.h"

/* How the rest of the statement treats a GATHER. */
typedef enum GatherUse
{
	GATHER_SHARED,	/* postgres_fdw needs the sessions too: spool all at once */
	GATHER_DRAINED, /* all rows will be read */
	GATHER_PARTIAL	/* the reader may stop early */
} GatherUse;

/* gather.c */
extern void init_gather(void);
extern bool is_gather(const PlanState *node);
extern void gather_set_use(PlanState *node, GatherUse use);

/* guard.c */
extern void init_guard(void);
extern void guard_note_gather(void);
extern ExplainRequest guard_explain_request(void);

#endif /* DIST_JOIN_GATHER_H */
