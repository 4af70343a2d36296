/*
 * place_filter.c
 *		Finding the lowest nodes at which a join's run-time filters can drop rows.
 *
 * Each key is followed down on its own.  Those that end at one node make one filter.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"

#include "common/plan_tree.h"
#include "executor/vector/node.h"
#include "executor/vector/runtime_filter.h"

typedef struct Placing
{
	PlanState *join;
	List *filters;
	FilterColumn column; /* the one being followed */
	HashedKey *key;
} Placing;

/* As a VectorNode's input_of(), for core's nodes. */
static PlanState *
row_input_of(PlanState *node, const Var *var)
{
	JoinType type;

	if (IsA(node, SubqueryScanState))
		return ((SubqueryScanState *) node)->subplan;
	if (!IsA(node, HashJoinState) && !IsA(node, NestLoopState))
		return NULL;

	type = ((JoinState *) node)->jointype;
	return var->varno == OUTER_VAR &&
				   (type == JOIN_INNER || type == JOIN_LEFT ||
					type == JOIN_SEMI || type == JOIN_ANTI)
			   ? outerPlanState(node)
			   : NULL;
}

static RuntimeFilter *
filter_for(Placing *placing, VectorNode *target)
{
	RuntimeFilter *filter;

	foreach_ptr (RuntimeFilter, known, placing->filters)
	{
		if (known->target == &target->css.ss.ps)
			return known;
	}

	filter = palloc0(sizeof(RuntimeFilter));
	filter->join = placing->join;
	filter->target = &target->css.ss.ps;
	placing->filters = lappend(placing->filters, filter);

	/* Right below the join, only a scan has work to save. */
	filter->is_redundant = filter->target == outerPlanState(placing->join) &&
						   target->css.ss.ss_currentRelation == NULL;

	/* Joins are started from the bottom, where the planner has put the one that drops most. */
	target->filters = lappend(target->filters, filter);
	return filter;
}

/* Returns whether it has found a place, at this node or below. */
static bool
follow(Placing *placing, PlanState *node, AttrNumber attno)
{
	const Var *var =
		as_var(get_tle_by_resno(node->plan->targetlist, attno)->expr);
	VectorNode *vector = as_vector_node(node);
	AttrNumber below = var ? var->varattno : InvalidAttrNumber;
	PlanState *input = NULL;
	RuntimeFilter *filter;

	check_stack_depth();
	if (var == NULL || below <= 0 ||
		shape_of(var->vartype).form != placing->key->shapes[SIDE_PROBING].form)
		return false;

	if (vector == NULL)
		input = row_input_of(node, var);
	else if (vector_methods(vector)->input_of)
		input = vector_methods(vector)->input_of(vector, var, &below);

	foreach_ptr (PlanState, other, vector ? vector->css.custom_ps : NIL)
		follow(placing, other, below);
	if (input && follow(placing, input, below))
		return true;

	/* At a join's result, most of the work has been done. */
	if (vector == NULL || innerPlanState(node) != NULL)
		return false;

	filter = filter_for(placing, vector);
	placing->column.attno = attno;
	filter->columns = lappend(filter->columns, palloc(sizeof(FilterColumn)));
	*(FilterColumn *) llast(filter->columns) = placing->column;
	filter->keys = lappend(filter->keys, placing->key);
	return true;
}

/* For a join that drops the outer rows without a match, and whose inner rows never change. */
List *
place_runtime_filters(PlanState *join, List *clauses, List *keys)
{
	Placing placing = {join};

	foreach_node (OpExpr, clause, clauses)
	{
		const Var *var = as_var(linitial(clause->args));

		placing.column = (FilterColumn){clause, foreach_current_index(clause)};
		placing.key = list_nth(keys, placing.column.stored);
		if (var && placing.key->class != CLASS_OTHER)
			follow(&placing, outerPlanState(join), var->varattno);
	}
	return placing.filters;
}
