/*
 * plan_tree.c
 *		Going over a finished plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/clauses.h"

#include "common/compat.h"
#include "planner/paths/paths.h"

/* The nodes directly below one, some of which may be NULL. */
List *
plan_children(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((const Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((const MergeAppend *) plan)->mergeplans;
		case T_SubqueryScan:
			return list_make1(((const SubqueryScan *) plan)->subplan);
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_plans;
		default:
			return list_make2(plan->lefttree, plan->righttree);
	}
}

static void
make_scans_synchronous(Plan *plan)
{
	if (plan == NULL)
		return;
	check_stack_depth();

	foreach_ptr (Plan, child, plan_children(plan))
	{
		if (IsA(plan, Append) && child->async_capable &&
			(child->qual != NIL ||
			 contain_subplans((Node *) child->targetlist)))
		{
			child->async_capable = false;
			((Append *) plan)->nasyncplans--;
		}
		make_scans_synchronous(child);
	}
}

/*
 * An asynchronous Foreign Scan evaluates its own quals while Append is choosing
 * the sockets to wait for.  If those run a subplan that uses the same sessions,
 * a socket can be chosen twice, which fails.
 */
void
keep_subplans_out_of_async_scans(PlannedStmt *statement)
{
	if (statement->subplans == NIL)
		return;

	make_scans_synchronous(statement->planTree);
	foreach_ptr (Plan, subplan, statement->subplans)
		make_scans_synchronous(subplan);
}
