/*
 * vectorize.h
 *		Replacing the nodes of a finished plan with vector nodes.
 */
#ifndef DIST_JOIN_VECTORIZE_H
#define DIST_JOIN_VECTORIZE_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* What the plan's surroundings are. */
typedef struct Vectorizing
{
	bool may_stop_early; /* its result may not be read to the end */

	/* Subplans, by ID, that run once and to the end, and may return batches. */
	Bitmapset *producers;

	/* Is it a VectorNode that returns rows unless it is told otherwise? */
	bool (*is_source)(const Plan *plan);

	int next_node_id; /* these two are for our own use */
	const PlannedStmt *statement;
} Vectorizing;

extern void register_vector_nodes(void);
extern void discount_seq_scan(PlannerInfo *root, RelOptInfo *rel);
extern void vectorize_statement(PlannedStmt *statement, Vectorizing *given);

#endif /* DIST_JOIN_VECTORIZE_H */
