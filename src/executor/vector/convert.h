/*
 * convert.h
 *		What the files that convert a plan's nodes share.
 */
#ifndef DIST_JOIN_CONVERT_H
#define DIST_JOIN_CONVERT_H

#include "executor/vector/nodes.h"
#include "executor/vector/vectorize.h"

/* How a node is used by those above it. */
typedef struct Usage
{
	Vectorizing *whole;
	bool may_stop_early;
	bool is_correlated; /* it is run again with other parameters */
	bool is_probing;	/* a run-time filter may reach it */
	bool is_rechecked;	/* see relay.c */
	List *unused;		/* see FIELD_UNUSED */
} Usage;

typedef enum Delivery
{
	DELIVERS_ROWS,
	DELIVERS_BATCHES,
	DELIVERS_EITHER /* rows, until it is asked for batches */
} Delivery;

typedef struct Converted
{
	Plan *plan;
	Delivery delivery;
	Usage usage;
	Plan *original; /* a copy of what it was, if it is rechecked */
} Converted;

/* vectorize.c */
extern Converted convert(Plan *plan, Usage usage);
extern bool may_compute(Usage usage, List *exprs);
extern List *used_entries(const Plan *plan, Usage usage);
extern Usage input_usage(Usage parent, const Plan *input, List *exprs,
						 int varno);
extern CustomScan *replace_node(const Plan *plan,
								const CustomScanMethods *methods, Usage usage);
extern Plan *as_rows(Converted input);
extern Plan *as_batches(Converted input);
extern void inherit_from(Plan *parent, Plan *child, Vectorizing *whole);

/* cost.c */
extern bool vectors_pay(const PlannedStmt *statement,
						const Bitmapset *producers);

/* convert_join.c */
extern Converted convert_hash_join(HashJoin *join, Usage usage);

/* convert_agg.c */
extern bool can_hash_column(Oid opno, const Plan *plan, AttrNumber attno);
extern Converted convert_grouping(Plan *plan, Usage usage);

/* count_distinct.c */
extern void split_distinct_counts(Agg *agg, Usage usage);

#endif /* DIST_JOIN_CONVERT_H */
