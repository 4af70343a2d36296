/*
 * with_queries.c
 *		Seeing to it that a WITH query is computed once.
 *
 * Core plans one for the coordinator, and each fragment that reads it computes it for itself.
 * Only the finished plan tells whether that comes to more than once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "common/compat.h"
#include "common/plan_tree.h"
#include "planner/deparse/plans.h"
#include "planner/paths/paths.h"
#include "planner/rewrite/rewrite.h"
#include "planner/with_queries.h"

typedef struct Census
{
	const PlannedStmt *statement;
	const Planning *state;
	List *nodes;		  /* the plan nodes that can run */
	Bitmapset *initplans; /* plan_ids of initplans, but for WITH queries */
	Bitmapset *scanned;	  /* plan_ids that the coordinator's CteScans read */
	List *readers; /* a Candidate each time a fragment computes a WITH query */
} Census;

static void
count_plan(Census *census, Plan *plan, bool repeats)
{
	if (plan == NULL)
		return;
	check_stack_depth();

	census->nodes = lappend(census->nodes, plan);
	for (int i = 0; i < (repeats ? 2 : 1); i++)
		census->readers = list_concat(
			census->readers, ctes_computed_by(census->state->gathers, plan));

	if (IsA(plan, CteScan) &&
		!bms_is_member(((CteScan *) plan)->ctePlanId, census->scanned))
	{
		int plan_id = ((CteScan *) plan)->ctePlanId;

		census->scanned = bms_add_member(census->scanned, plan_id);
		count_plan(census, list_nth(census->statement->subplans, plan_id - 1),
				   false);
	}
	foreach_ptr (Plan, child, plan_children(plan))
		count_plan(census, child,
				   repeats || (child == plan->righttree &&
							   (IsA(plan, RecursiveUnion) ||
								(IsA(plan, NestLoop) &&
								 !(IsA(child, Material) &&
								   ((NestLoop *) plan)->nestParams == NIL)))));
}

static void
take_census(Census *census)
{
	Bitmapset *ctes = NULL;

	foreach_ptr (Plan, plan, plan_nodes(census->statement))
	{
		foreach_node (SubPlan, initplan, plan->initPlan)
		{
			Bitmapset **set = initplan->subLinkType == CTE_SUBLINK
								  ? &ctes
								  : &census->initplans;

			*set = bms_add_member(*set, initplan->plan_id);
		}
	}

	count_plan(census, census->statement->planTree, false);
	foreach_ptr (Plan, subplan, census->statement->subplans)
	{
		int plan_id = foreach_current_index(subplan) + 1;

		/* One that writes runs whether or not it is read. */
		if (subplan && !bms_is_member(plan_id, census->state->absorbed) &&
			!bms_is_member(plan_id, census->scanned) &&
			(!bms_is_member(plan_id, ctes) ||
			 census->statement->hasModifyingCTE) &&
			!bms_is_member(plan_id, census->state->shared_ctes))
			count_plan(census, subplan,
					   !bms_is_member(plan_id, census->initplans) &&
						   !bms_is_member(plan_id, ctes));
	}
}

/* EXPLAIN is not to show the coordinator's plan for a WITH query that only datanodes compute. */
static void
drop_initplan(const Census *census, int plan_id)
{
	foreach_ptr (Plan, plan, census->nodes)
	{
		List *kept = NIL;

		foreach_node (SubPlan, initplan, plan->initPlan)
		{
			if (initplan->plan_id != plan_id)
				kept = lappend(kept, initplan);
		}
		plan->initPlan = kept;
	}
}

/* Tidy up a finished plan, and find the WITH queries that it computes more than once. */
Repeats
settle_with_queries(PlannedStmt *statement, Planning *state)
{
	Census census = {statement, state};
	Repeats repeats = {0};
	Bitmapset *computed;

	if (bms_is_empty(state->shared_ctes))
		return repeats;

	take_census(&census);
	computed = bms_copy(census.scanned);
	foreach_ptr (Candidate, reader, census.readers)
	{
		int plan_id = reader->shared.cte_plan_id;

		if (bms_is_member(plan_id, computed))
		{
			repeats.locations = bms_add_member(
				repeats.locations, reader->shared.cte->location + 1);
			repeats.are_wrong |=
				results_may_differ((Query *) reader->shared.cte->ctequery);
			repeats.cost += reader->shared.producer->total_cost;
		}
		else
		{
			const Plan *unused = list_nth(statement->subplans, plan_id - 1);

			drop_initplan(&census, plan_id);
			state->absorbed = bms_add_member(state->absorbed, plan_id);
			repeats.cost +=
				reader->shared.producer->total_cost - unused->total_cost;
		}
		computed = bms_add_member(computed, plan_id);
	}
	return repeats;
}
