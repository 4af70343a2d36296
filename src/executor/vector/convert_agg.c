/*
 * convert_agg.c
 *		Replacing the nodes that form groups with a Vector Aggregate.
 *
 * Core often sorts all rows just to group them, when it expects few or wants their order.
 * Hashing them in batches and sorting only the groups is never much slower, and mostly faster.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "common/config.h"
#include "executor/kernels/aggregate.h"
#include "executor/kernels/hash_key.h"
#include "executor/vector/convert.h"

/* An Agg, a Group or a Unique. */
typedef struct Grouping
{
	Plan *plan;
	AggStrategy strategy;
	int nkeys;
	const AttrNumber *attnos;
	const Oid *operators;
	const Oid *collations;
	/* Vars: the keys, then what else is used outside of aggregates. */
	List *stored;
	List *aggrefs;
	bool has_sets;
} Grouping;

static bool
collect_columns(Node *node, Grouping *grouping)
{
	if (node && IsA(node, Aggref))
		grouping->aggrefs = list_append_unique(grouping->aggrefs, node);
	else if (node && IsA(node, Var))
	{
		foreach_node (Var, known, grouping->stored)
		{
			if (known->varattno == ((Var *) node)->varattno)
				return false;
		}
		grouping->stored = lappend(grouping->stored, node);
	}
	else
		return expression_tree_walker(node, collect_columns, grouping);
	return false;
}

static Var *
input_column(const Plan *plan, AttrNumber attno)
{
	return makeVarFromTargetEntry(
		OUTER_VAR, get_tle_by_resno(outerPlan(plan)->targetlist, attno));
}

static Grouping
describe(Plan *plan)
{
	const Agg *agg = (Agg *) plan;
	const Group *group = (Group *) plan;
	const Unique *unique = (Unique *) plan;
	Grouping grouping;

	if (IsA(plan, Agg))
		grouping = (Grouping){plan,
							  agg->aggstrategy,
							  agg->numCols,
							  agg->grpColIdx,
							  agg->grpOperators,
							  agg->grpCollations,
							  .has_sets = agg->groupingSets != NIL ||
										  agg->chain != NIL};
	else if (IsA(plan, Group))
		grouping = (Grouping){plan,
							  AGG_SORTED,
							  group->numCols,
							  group->grpColIdx,
							  group->grpOperators,
							  group->grpCollations};
	else
		grouping = (Grouping){plan,
							  AGG_SORTED,
							  unique->numCols,
							  unique->uniqColIdx,
							  unique->uniqOperators,
							  unique->uniqCollations};

	for (int i = 0; i < grouping.nkeys; i++)
		grouping.stored =
			lappend(grouping.stored, input_column(plan, grouping.attnos[i]));
	collect_columns((Node *) list_make2(plan->targetlist, plan->qual),
					&grouping);
	return grouping;
}

/* The place of one of the input's columns among those that a group stores, from 1. */
static int
stored_place(const Grouping *grouping, AttrNumber attno)
{
	foreach_node (Var, var, grouping->stored)
	{
		if (var->varattno == attno)
			return foreach_current_index(var) + 1;
	}
	return 0;
}

static Node *
refer_to_scan_list(Node *node, Grouping *grouping)
{
	int place;

	if (node == NULL || !(IsA(node, Var) || IsA(node, Aggref)))
		return expression_tree_mutator(node, refer_to_scan_list, grouping);

	if (IsA(node, Var))
		place = stored_place(grouping, ((Var *) node)->varattno);
	else
	{
		for (place = 0; !equal(node, list_nth(grouping->aggrefs, place));)
			place++;
		place += list_length(grouping->stored) + 1;
	}
	return (Node *) makeVar(INDEX_VAR, place, exprType(node), exprTypmod(node),
							exprCollation(node), 0);
}

/* An array or a row can be hashed only if its parts can. */
bool
can_hash_column(Oid opno, const Plan *plan, AttrNumber attno)
{
	const TargetEntry *column = get_tle_by_resno(plan->targetlist, attno);

	return can_be_hash_key(opno) &&
		   op_hashjoinable(opno, exprType((Node *) column->expr));
}

static bool
can_hash(const Grouping *grouping)
{
	int ncolumns = list_length(grouping->stored);

	for (int i = 0; i < grouping->nkeys; i++)
	{
		if (!can_hash_column(grouping->operators[i], outerPlan(grouping->plan),
							 grouping->attnos[i]))
			return false;
	}
	foreach_node (Aggref, aggref, grouping->aggrefs)
	{
		if (!can_aggregate(aggref))
			return false;
		ncolumns += list_length(aggref->args) + 2;
	}
	return !grouping->has_sets && ncolumns <= MaxTupleAttributeNumber &&
		   can_compile(
			   (Node *) list_make2(grouping->stored, grouping->aggrefs));
}

/* Is its input a Sort on nothing but keys, and are the states of a known, small size? */
static bool
can_sort_afterwards(const Grouping *grouping, Usage usage)
{
	const Sort *sort = (Sort *) outerPlan(grouping->plan);
	int option;

	if (grouping->strategy != AGG_SORTED || !IsA(sort, Sort) ||
		sort->plan.initPlan != NIL || usage.is_correlated ||
		usage.is_rechecked || !enable_hashagg ||
		!may_compute(usage, grouping->aggrefs))
		return false;

	for (int i = 0; i < sort->numCols; i++)
	{
		int place = stored_place(grouping, sort->sortColIdx[i]);

		if (place == 0 || place > grouping->nkeys)
			return false;
	}
	foreach_node (Aggref, aggref, grouping->aggrefs)
	{
		if (aggregate_kernel(aggref, &option).advance == NULL)
			return false;
	}
	return true;
}

static CustomScan *
make_vector_agg(const Grouping *grouping, Converted input, Usage usage)
{
	Plan *plan = grouping->plan;
	bool is_partial =
		IsA(plan, Agg) && DO_AGGSPLIT_SKIPFINAL(((Agg *) plan)->aggsplit);
	CustomScan *node = replace_node(
		plan, &vector_agg_methods[grouping->nkeys > 0][is_partial], usage);
	List *operators = NIL;
	List *collations = NIL;

	outerPlan(node) = as_batches(input);
	foreach_ptr (Expr, expr,
				 list_concat_copy(grouping->stored, grouping->aggrefs))
		node->custom_scan_tlist =
			lappend(node->custom_scan_tlist,
					makeTargetEntry(expr, foreach_current_index(expr) + 1, NULL,
									false));
	for (int i = 0; i < grouping->nkeys; i++)
	{
		operators = lappend_oid(operators, grouping->operators[i]);
		collations = lappend_oid(collations, grouping->collations[i]);
	}
	node->custom_private = list_concat(
		node->custom_private,
		list_make4(
			operators, collations, makeBoolean(grouping->strategy == AGG_PLAIN),
			makeBoolean(pull_paramids((Expr *) grouping->aggrefs) != NULL)));
	return node;
}

/* The column of the node's result that has a key.  One is added if need be. */
static AttrNumber
result_column(CustomScan *node, int place)
{
	List **tlist = &node->scan.plan.targetlist;
	Var *key = makeVarFromTargetEntry(
		INDEX_VAR, list_nth(node->custom_scan_tlist, place - 1));

	foreach_node (TargetEntry, entry, *tlist)
	{
		if (IsA(entry->expr, Var) && ((Var *) entry->expr)->varattno == place)
			return entry->resno;
	}
	*tlist =
		lappend(*tlist, makeTargetEntry((Expr *) key, list_length(*tlist) + 1,
										NULL, true));
	return list_length(*tlist);
}

/* Move the Sort from below the grouping to above it. */
static Plan *
sort_groups(const Grouping *grouping, CustomScan *node, Sort *sort, Usage usage)
{
	int ncolumns = list_length(node->scan.plan.targetlist);
	Plan *result;

	for (int i = 0; i < sort->numCols; i++)
		sort->sortColIdx[i] =
			result_column(node, stored_place(grouping, sort->sortColIdx[i]));
	inherit_from(
		&sort->plan,
		as_rows((Converted){&node->scan.plan, DELIVERS_BATCHES, usage}),
		usage.whole);
	if (list_length(sort->plan.targetlist) == ncolumns)
		return &sort->plan;

	result = &makeNode(Result)->plan;
	inherit_from(result, &sort->plan, usage.whole);
	result->targetlist = list_truncate(result->targetlist, ncolumns);
	return result;
}

Converted
convert_grouping(Plan *plan, Usage usage)
{
	Grouping grouping = describe(plan);
	Plan *input = outerPlan(plan);
	Plan outline = *plan;
	Usage below = usage;
	bool is_possible;
	bool sorts_afterwards;
	Converted converted;
	CustomScan *node;

	outline.targetlist =
		(List *) refer_to_scan_list((Node *) plan->targetlist, &grouping);
	outline.qual = (List *) refer_to_scan_list((Node *) plan->qual, &grouping);

	/* A single row is computed whether or not the parent stops early. */
	below.may_stop_early &= grouping.strategy != AGG_PLAIN;
	is_possible =
		can_hash(&grouping) &&
		may_compute(below, list_make2(outline.targetlist, outline.qual));
	sorts_afterwards = is_possible && can_sort_afterwards(&grouping, usage);
	if (sorts_afterwards)
		input = outerPlan(input);

	usage.unused = below.unused = NIL;
	below.may_stop_early &=
		grouping.strategy == AGG_SORTED && !sorts_afterwards;
	if (!grouping.has_sets)
		below = input_usage(below, input,
							list_make2(grouping.stored, grouping.aggrefs),
							OUTER_VAR);
	converted = convert(input, below);

	if (!sorts_afterwards &&
		(!is_possible || grouping.strategy == AGG_SORTED ||
		 (converted.delivery == DELIVERS_ROWS && !dist_join_force_vector &&
		  (grouping.nkeys == 0 || usage.is_correlated))))
	{
		outerPlan(plan) = as_rows(converted);
		return (Converted){plan, DELIVERS_ROWS};
	}

	plan->targetlist = outline.targetlist;
	plan->qual = outline.qual;
	node = make_vector_agg(&grouping, converted, usage);
	if (sorts_afterwards)
		return (Converted){
			sort_groups(&grouping, node, (Sort *) outerPlan(plan), usage),
			DELIVERS_ROWS};
	return (Converted){&node->scan.plan, DELIVERS_BATCHES};
}
