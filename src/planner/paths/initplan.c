/*
 * initplan.c
 *		Subqueries that the coordinator runs once, to send the result as a parameter.
 *
 * Core attaches an initplan to the plan of the query level that has it.  If that level runs
 * inside a fragment, the GATHER's level adopts the initplan.
 */
#include "postgres.h"

#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/subselect.h"

#include "common/compat.h"
#include "planner/paths/ship.h"

/* The initplan whose result a PARAM_EXEC is, as a list; NIL if it is something else. */
List *
initplans_setting(const PlannerInfo *root, int paramid)
{
	for (const PlannerInfo *level = root; level; level = level->parent_root)
	{
		foreach_node (SubPlan, initplan, level->init_plans)
		{
			if (list_member_int(initplan->setParam, paramid))
				return list_make1(initplan);
		}
	}
	return NIL;
}

/* Those of its own level that a subquery needs.  Core's plan may have more, for min() and max(). */
List *
own_initplans(const Candidate *rows)
{
	List *initplans = NIL;

	if (rows->kind == CANDIDATE_INPUT)
		return NIL;
	foreach_node (SubPlan, initplan, rows->root->init_plans)
	{
		bool is_used = initplan->subLinkType == CTE_SUBLINK;

		foreach_int (paramid, initplan->setParam)
			is_used |= bms_is_member(paramid, rows->needs.params);
		if (is_used)
			initplans = lappend(initplans, initplan);
	}
	return initplans;
}

/* With those of the subqueries in it. */
List *
all_initplans(const Candidate *rows)
{
	return list_union_ptr(rows->needs.initplans, own_initplans(rows));
}

Cost
initplans_cost(List *initplans)
{
	Cost cost = 0;

	foreach_node (SubPlan, initplan, initplans)
		cost += initplan->startup_cost + initplan->per_call_cost;
	return cost;
}

/*
 * The PARAM_EXECs that a subplan takes from outside.  Core works that out only at the very end,
 * for each subplan from the earlier ones, and does not mind doing it twice.
 */
static const Bitmapset *
external_params(const PlannerGlobal *glob, int plan_id)
{
	MemoryContext caller = MemoryContextSwitchTo(planning->context);

	for (; planning->finalized < plan_id; planning->finalized++)
		SS_finalize_plan(list_nth(glob->subroots, planning->finalized),
						 list_nth(glob->subplans, planning->finalized));
	MemoryContextSwitchTo(caller);
	return ((Plan *) list_nth(glob->subplans, plan_id - 1))->extParam;
}

/* Does a planned query compare all columns of a unique key of its only table with constants? */
static bool
is_unique_lookup(PlannerInfo *root)
{
	int rtindex;
	RelOptInfo *rel;

	if (root->parse->groupingSets ||
		!bms_get_singleton_member(root->all_baserels, &rtindex))
		return false;
	rel = find_base_rel(root, rtindex);
	return rel->rtekind == RTE_RELATION &&
		   relation_has_unique_index_for(root, rel, NIL, NIL, NIL);
}

/* A fragment's initplans run before it starts, whether or not a row will need them. */
bool
initplans_may_fail(const PlannerInfo *root, List *initplans)
{
	foreach_node (SubPlan, initplan, initplans)
	{
		PlannerInfo *subroot =
			list_nth(root->glob->subroots, initplan->plan_id - 1);

		if (initplans_may_fail(root, subroot->init_plans) ||
			(is_unique_lookup(subroot)
				 ? rows_may_fail(subroot->parse)
				 : query_may_fail(subroot->parse, initplan->subLinkType)))
			return true;
	}
	return false;
}

/* May a subquery's initplans run once for all outer rows, even if there is none? */
bool
can_adopt_initplans(const PlannerInfo *root, List *initplans, List *paramids)
{
	foreach_node (SubPlan, initplan, initplans)
	{
		/* A fragment would compute a WITH query itself, and with_queries.c lose count. */
		if (initplan->subLinkType == CTE_SUBLINK)
			return false;
		foreach_int (paramid, paramids)
		{
			if (bms_is_member(paramid,
							  external_params(root->glob, initplan->plan_id)))
				return false;
		}
	}
	return !initplans_may_fail(root, initplans);
}
