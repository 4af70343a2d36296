/*
 * nodes.h
 *		The kinds of vector node, as their planner and their executor know them.
 */
#ifndef DIST_JOIN_NODES_H
#define DIST_JOIN_NODES_H

#include "executor/vector/node.h"

/* scan.c */
extern const CustomScanMethods vector_scan_methods;

/* relay.c */
typedef enum RelayKind
{
	RELAY_RESULT,
	RELAY_SUBQUERY,
	RELAY_APPEND /* its inputs are the outer plan, then the custom plans */
} RelayKind;

extern const CustomScanMethods vector_relay_methods[RELAY_APPEND + 1];
extern const CustomScanMethods row_adapter_methods;
extern const CustomScanMethods vector_adapter_methods;

/* Of a Row Adapter: the plan with row nodes that rechecks a locked row, or NULL. */
#define ADAPTER_RECHECK FIRST_OWN_FIELD

/* join.c */
typedef struct JoinKind
{
	CustomScanMethods methods;
	JoinType type;
	bool returns_pairs;
	bool keeps_outer; /* it returns the outer rows without a match */
	bool keeps_inner;
} JoinKind;

typedef enum JoinField
{
	JOIN_CLAUSES = FIRST_OWN_FIELD, /* each an outer key = an inner key */
	JOIN_QUAL,
	JOIN_INNER_IS_UNIQUE,
	JOIN_IS_CORRELATED,	   /* parameters can change its hash table */
	JOIN_KEYS_HAVE_PARAMS, /* even if its inner plan has none */
	JOIN_STARTS_OUTSIDE /* it is cheap to see first if there is an outer row */
} JoinField;

#define JOIN_KINDS 8
extern const JoinKind join_kinds[JOIN_KINDS];

/* agg.c.  Its scan list has the keys, other columns of a group's first row, and the Aggrefs. */
typedef enum AggField
{
	AGG_OPERATORS = FIRST_OWN_FIELD, /* for each key */
	AGG_COLLATIONS,
	AGG_HAS_ONE_ROW, /* even without any input */
	AGG_ARGS_HAVE_PARAMS
} AggField;

/* By whether it has keys, and then whether it is partial. */
extern const CustomScanMethods vector_agg_methods[2][2];

/* explain.c */
typedef struct MemoryReport
{
	Size peak;
	int partitions; /* that were written to disk */
} MemoryReport;

extern void explain_exprs(const char *label, List *exprs, CustomScanState *node,
						  List *ancestors, ExplainState *es);
extern void explain_qual(const char *label, List *qual, CustomScanState *node,
						 List *ancestors, ExplainState *es);
extern void explain_removed(const char *label, double rows,
							const CustomScanState *node, ExplainState *es);
extern void explain_memory(const MemoryReport *report, ExplainState *es);
extern void explain_filters(CustomScanState *node, List *ancestors,
							ExplainState *es);
extern void explain_vector_node(CustomScanState *node, List *ancestors,
								ExplainState *es);

#endif /* DIST_JOIN_NODES_H */
