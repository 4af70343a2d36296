/*
 * count_distinct.c
 *		Turning count(DISTINCT x) into two aggregations that can both hash.
 *
 * Core sorts each group's values.  In its place, a node that also groups by x goes below, and
 * the count is then an ordinary one.  What results is still a plan for core's executor.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "utils/fmgroids.h"

#include "executor/vector/convert.h"

typedef struct Counting
{
	const Var *counted;
	Oid opno;
	Oid collation;
} Counting;

/* Is there an aggregate that does anything but count the distinct values of the one column? */
static bool
has_other_aggregate(Node *node, Counting *counting)
{
	const Aggref *aggref = (Aggref *) node;
	Expr *arg;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, has_other_aggregate, counting);
	if (aggref->aggfnoid != F_COUNT_ANY || aggref->aggdistinct == NIL ||
		aggref->aggorder != NIL || aggref->aggfilter)
		return true;

	arg = linitial_node(TargetEntry, aggref->args)->expr;
	if (!IsA(arg, Var) ||
		!linitial_node(SortGroupClause, aggref->aggdistinct)->hashable ||
		(counting->counted && !equal(arg, counting->counted)))
		return true;
	*counting = (Counting){
		(Var *) arg, linitial_node(SortGroupClause, aggref->aggdistinct)->eqop,
		exprCollation((Node *) arg)};
	return false;
}

static bool
count_all_values(Node *node, void *context)
{
	if (node && IsA(node, Aggref))
		((Aggref *) node)->aggdistinct = NIL;
	return expression_tree_walker(node, count_all_values, context);
}

static bool
can_hash_groups(const Agg *agg)
{
	for (int i = 0; i < agg->numCols; i++)
	{
		if (!can_hash_column(agg->grpOperators[i], outerPlan(agg),
							 agg->grpColIdx[i]))
			return false;
	}
	return true;
}

/* One row of the input for each group and counted value. */
static Plan *
make_deduplication(const Agg *agg, Plan *input, const Counting *counting,
				   Usage usage)
{
	Agg *node = makeNode(Agg);
	int nkeys = agg->numCols;

	inherit_from(&node->plan, input, usage.whole);
	node->aggstrategy = AGG_HASHED;
	node->numGroups = Max(Min(input->plan_rows, PG_INT32_MAX), 1);
	node->numCols = nkeys + 1;
	node->grpColIdx = palloc(node->numCols * sizeof(AttrNumber));
	node->grpOperators = palloc(node->numCols * sizeof(Oid));
	node->grpCollations = palloc(node->numCols * sizeof(Oid));
	for (int i = 0; i <= nkeys; i++)
	{
		node->grpColIdx[i] =
			i < nkeys ? agg->grpColIdx[i] : counting->counted->varattno;
		node->grpOperators[i] =
			i < nkeys ? agg->grpOperators[i] : counting->opno;
		node->grpCollations[i] =
			i < nkeys ? agg->grpCollations[i] : counting->collation;
	}
	return &node->plan;
}

/* A scan may offer all of its table, and each group would store it. */
static void
drop_unused_columns(Plan *plan, const Agg *parent, Usage usage)
{
	List *exprs = list_make2(parent->plan.targetlist, parent->plan.qual);

	for (int i = 0; i < parent->numCols; i++)
		exprs =
			lappend(exprs, makeVarFromTargetEntry(
							   OUTER_VAR, list_nth(plan->targetlist,
												   parent->grpColIdx[i] - 1)));
	foreach_int (column, input_usage(usage, plan, exprs, OUTER_VAR).unused)
	{
		TargetEntry *entry = list_nth(plan->targetlist, column);

		entry->expr = (Expr *) makeNullConst(
			exprType((Node *) entry->expr), exprTypmod((Node *) entry->expr),
			exprCollation((Node *) entry->expr));
	}
}

/* Rewrite the node if it is of that kind. */
void
split_distinct_counts(Agg *agg, Usage usage)
{
	Node *exprs = (Node *) list_make2(agg->plan.targetlist, agg->plan.qual);
	Plan *below = outerPlan(agg);
	bool has_sort = agg->aggstrategy == AGG_SORTED && IsA(below, Sort) &&
					((Sort *) below)->numCols >= agg->numCols &&
					agg->numCols > 0;
	Plan **place = has_sort ? &outerPlan(below) : &outerPlan(agg);
	Counting counting = {0};

	if (!(has_sort || agg->aggstrategy == AGG_PLAIN) ||
		agg->groupingSets != NIL || usage.is_correlated || !enable_hashagg ||
		has_other_aggregate(exprs, &counting) || counting.counted == NULL ||
		!can_hash_groups(agg) ||
		!can_hash_column(counting.opno, below, counting.counted->varattno))
		return;

	/* Since 16 the input is sorted by the counted column too. */
	if (has_sort)
		((Sort *) below)->numCols = agg->numCols;
	else if (IsA(below, Sort) && below->initPlan == NIL)
		*place = outerPlan(below);

	*place = make_deduplication(agg, *place, &counting, usage);
	drop_unused_columns(*place, agg, usage);
	count_all_values(exprs, NULL);
}
