/*
 * plan_tree.c
 *		Going over a finished plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "common/compat.h"
#include "common/plan_tree.h"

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

static List *
add_nodes(List *nodes, Plan *plan)
{
	if (plan == NULL)
		return nodes;
	check_stack_depth();

	nodes = lappend(nodes, plan);
	foreach_ptr (Plan, child, plan_children(plan))
		nodes = add_nodes(nodes, child);
	return nodes;
}

/* Every node of a statement, those of its subplans too. */
List *
plan_nodes(const PlannedStmt *statement)
{
	List *nodes = add_nodes(NIL, statement->planTree);

	foreach_ptr (Plan, subplan, statement->subplans)
		nodes = add_nodes(nodes, subplan);
	return nodes;
}

/* Make a new node return the rows of a finished one, as they are. */
void
put_above(Plan *parent, Plan *child)
{
	parent->lefttree = child;
	parent->startup_cost = child->startup_cost;
	parent->total_cost = child->total_cost;
	parent->plan_rows = child->plan_rows;
	parent->plan_width = child->plan_width;
	parent->extParam = bms_copy(child->extParam);
	parent->allParam = bms_copy(child->allParam);

	foreach_node (TargetEntry, column, child->targetlist)
	{
		TargetEntry *copy = flatCopyTargetEntry(column);

		copy->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, column);
		parent->targetlist = lappend(parent->targetlist, copy);
	}
}

/* The Var that an expression is, or NULL. */
Var *
as_var(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return IsA(expr, Var) ? (Var *) expr : NULL;
}
