/*
 * gather.h
 *		The plan node that returns the datanodes' rows on the coordinator.
 */
#ifndef DIST_JOIN_GATHER_H
#define DIST_JOIN_GATHER_H

#include "executor/execdesc.h"
#include "nodes/extensible.h"

#include "common/fragment.h"

/*
 * The custom_private list of a GATHER.  Its custom_exprs are described below.
 */
typedef enum GatherPrivate
{
	GATHER_FRAGMENTS,	/* Consts: the packed Fragment, then any fallbacks */
	GATHER_ATTEMPTS,	/* Consts: packed Fragments to try before that, */
	GATHER_ROWS_NEEDED, /* Integer: until one returns so many rows */
	GATHER_SERVERS,		/* OID list: each Datanode's foreign server */
	GATHER_USER,		/* Integer: whose rights to use, or 0 */
	GATHER_SHOWN_NODE,	/* Integer: the node whose plan EXPLAIN shows */
	GATHER_ALL_NODES,	/* Boolean: does every datanode take part? */
	GATHER_MERGE_ORDER, /* SortGroupClauses, their refs being column numbers */
	GATHER_INPUTS,		/* integer list, see below */
	GATHER_PIN_KEYS,  /* Integer: how many values decide the only node, or 0 */
	GATHER_PIN_ROUTE, /* integer list: the route for their hash */
	GATHER_FALLIBLE_PARAMS, /* integer list: those that could raise an error */
	GATHER_FUNCTIONS, /* OID list: those that the user must be allowed to call */
	GATHER_TABLES,	  /* OID list: the foreign and replicated tables it reads */
	GATHER_PRIVATE_ITEMS
} GatherPrivate;

/*
 * custom_exprs holds the fragment's parameters, then the values that pin it to
 * one node, then any SubPlans that feed streams.  GATHER_INPUTS has an entry
 * for each stream from the coordinator: the plan_id of its SubPlan, or 0 for
 * the next custom_plan.
 */
extern const CustomScanMethods gather_scan_methods;

/* How the rest of the statement treats a GATHER. */
typedef enum GatherUse
{
	GATHER_SPOOLED, /* there is no telling: fetch all rows at once */
	GATHER_DRAINED, /* all rows will be read */
	GATHER_PARTIAL	/* the reader may stop early */
} GatherUse;

/* How to run a fragment that writes. */
typedef struct GatherWrite
{
	Oid table;
	bool may_commit; /* if only one node takes part */
	bool in_order;	 /* one node after the other */
} GatherWrite;

/* gather.c */
extern bool is_gather(const PlanState *node);
extern bool is_gather_plan(const Plan *plan);
extern void gather_set_use(PlanState *node, GatherUse use);
extern bool gather_is_on_one_node(const PlanState *node);
extern uint64 gather_write(PlanState *node, GatherWrite write);

/* gather_run.c */
extern const ExplainStmt *current_explain;

extern ExplainRequest wanted_explain(void);
extern void set_gather_uses(QueryDesc *query);
extern void pause_gathers(const QueryDesc *query, uint64 count);
extern List *planned_reads(const PlannedStmt *statement);

#endif /* DIST_JOIN_GATHER_H */
