/*
 * decorrelate.c
 *		Making a join of an aggregate subquery that is correlated by equality.
 *
 *		... WHERE x < (SELECT 2 * avg(y) FROM t WHERE t.k = o.k)
 *
 * becomes
 *
 *		... LEFT JOIN (SELECT k, avg(y) FROM t GROUP BY k) g ON g.k = o.k
 *		WHERE x < 2 * g.avg
 *
 * and if the outer query filters o, then g is computed only for o's keys.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "planner/paths/paths.h"
#include "planner/rewrite/rewrite.h"

#define MAX_COPIED_SUBQUERIES 3

typedef struct Decorrelation
{
	Query *outer;
	List *filters; /* conjuncts of its WHERE that every result row passes */
	bool changed;

	/* For the subquery at hand. */
	Query *grouped;
	Index grouped_rtindex;
	Index join_rtindex;
} Decorrelation;

/* An equality between the subquery's own expression and the outer query's. */
typedef struct Correlation
{
	OpExpr *equality;
	int inner_side;
	SortGroupClause *grouping;
} Correlation;

static Node *
inner_expr(const Correlation *correlation)
{
	return list_nth(correlation->equality->args, correlation->inner_side);
}

static Node *
outer_expr(const Correlation *correlation)
{
	return list_nth(correlation->equality->args, 1 - correlation->inner_side);
}

/* Grouping must merge exactly the rows that one outer row would match. */
static Correlation *
as_correlation(Node *qual)
{
	Correlation *correlation = palloc(sizeof(Correlation));
	OpExpr *op = (OpExpr *) qual;
	SortGroupClause *grouping = makeNode(SortGroupClause);
	Node *inner;

	if (!is_opclause(qual) || list_length(op->args) != 2 ||
		checkExprHasSubLink(qual))
		return NULL;

	*correlation = (Correlation){
		op, contain_vars_of_level(linitial(op->args), 1) ? 1 : 0, grouping};
	inner = inner_expr(correlation);
	if (contain_vars_of_level(inner, 1) || !contain_vars_of_level(inner, 0) ||
		contain_vars_of_level(outer_expr(correlation), 0) ||
		!op_hashjoinable(op->opno, exprType(linitial(op->args))) ||
		!op_strict(op->opno) || may_fail((Node *) op->args))
		return NULL;

	get_sort_group_operators(exprType(inner), false, false, false,
							 &grouping->sortop, &grouping->eqop, NULL,
							 &grouping->hashable);
	if (!OidIsValid(grouping->eqop) ||
		!equality_ops_are_compatible(grouping->eqop, op->opno) ||
		exprCollation(inner) != op->inputcollid)
		return NULL;
	return correlation;
}

static bool
is_count(const Aggref *aggregate)
{
	return strcmp(get_func_name(aggregate->aggfnoid), "count") == 0;
}

/* A missing group must mean what an empty one does: 0 for count, else null. */
static bool
is_null_or_zero_when_empty(const Aggref *aggregate)
{
	return aggregate->aggfnoid < FirstGenbkiObjectId &&
		   aggregate->aggkind == 'n' && aggregate->agglevelsup == 0 &&
		   strcmp(get_func_name(aggregate->aggfnoid), "regr_count") != 0;
}

static bool
is_plain_aggregation(Query *query)
{
	Node *result = (Node *) query->targetList;

	if (!query->hasAggs || query->groupClause || query->groupingSets ||
		query->havingQual || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->limitCount || query->limitOffset || query->sortClause ||
		query->distinctClause || query->cteList || query->rowMarks ||
		checkExprHasSubLink(result) ||
		contain_volatile_functions((Node *) query))
		return false;

	foreach_node (RangeTblEntry, entry, query->rtable)
	{
		if (entry->rtekind != RTE_RELATION && entry->rtekind != RTE_JOIN &&
			(entry->rtekind != RTE_CTE || entry->self_reference))
			return false;
	}
	foreach_node (Aggref, aggregate, find_aggregates(result))
	{
		if (!is_null_or_zero_when_empty(aggregate) ||
			may_fail((Node *) aggregate))
			return false;
	}
	return true;
}

/*
 * Take the correlations out of a subquery; NIL if it has outer references
 * besides.
 */
static List *
extract_correlations(Query *query)
{
	List *correlations = NIL;
	List *others = NIL;

	foreach_ptr (Node, qual, conjuncts(query->jointree->quals))
	{
		Correlation *correlation =
			contain_vars_of_level(qual, 1) ? as_correlation(qual) : NULL;

		if (correlation)
			correlations = lappend(correlations, correlation);
		else
			others = lappend(others, qual);
	}

	query->jointree->quals =
		others != NIL ? (Node *) make_ands_explicit(others) : NULL;
	if (contain_vars_of_level((Node *) query, 1) ||
		may_fail((Node *) query->jointree))
		return NIL;
	return correlations;
}

static bool
refers_outward(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE;
	if (scalar_subquery(node))
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, refers_outward, context,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, refers_outward, context);
}

static bool
exceeds_queries(Node *node, int *room)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return --*room < 0 ||
			   query_tree_walker((Query *) node, exceeds_queries, room, 0);
	return expression_tree_walker(node, exceeds_queries, room);
}

/* A copy of a filter that holds such copies would multiply with each level. */
static bool
is_small(Node *filter)
{
	int room = MAX_COPIED_SUBQUERIES;

	return !exceeds_queries(filter, &room);
}

/* Can a filter be evaluated anywhere that has the one table's columns? */
static bool
filters_only(Node *filter, Index rtindex)
{
	List *vars = pull_vars_of_level(filter, 0);

	foreach_node (Var, var, vars)
	{
		if (var->varno != rtindex)
			return false;
	}
	return vars != NIL && !refers_outward(filter, NULL) &&
		   !contain_volatile_functions(filter);
}

/* The outer table that supplies all of the keys, as plain columns; or 0. */
static Index
key_table(const Query *outer, List *correlations)
{
	Index rtindex = 0;
	const RangeTblEntry *table;

	foreach_ptr (Correlation, correlation, correlations)
	{
		const Var *key =
			(Var *) strip_implicit_coercions(outer_expr(correlation));

		if (!IsA(key, Var) || (rtindex != 0 && key->varno != rtindex))
			return 0;
		rtindex = key->varno;
	}

	table = rt_fetch(rtindex, outer->rtable);
	return table->rtekind == RTE_RELATION && table->securityQuals == NIL &&
				   !table->tablesample
			   ? rtindex
			   : 0;
}

/* AND EXISTS (SELECT FROM o WHERE o's filters AND o.k = t.k) */
static void
restrict_to_wanted_keys(const Decorrelation *state, List *correlations)
{
	Index rtindex = key_table(state->outer, correlations);
	Query *keys = make_query();
	SubLink *exists = makeNode(SubLink);
	List *quals = NIL;

	foreach_ptr (Node, filter, state->filters)
	{
		if (rtindex == 0 || !filters_only(filter, rtindex) || !is_small(filter))
			continue;
		filter = copyObject(filter);
		ChangeVarNodes(filter, rtindex, 1, 0);
		IncrementVarSublevelsUp(filter, 2, 1);
		quals = lappend(quals, filter);
	}
	if (quals == NIL)
		return;

	foreach_ptr (Correlation, correlation, correlations)
	{
		OpExpr *equality = copyObject(correlation->equality);
		Node *key = list_nth(equality->args, 1 - correlation->inner_side);

		IncrementVarSublevelsUp(
			list_nth(equality->args, correlation->inner_side), 1, 0);
		IncrementVarSublevelsUp(key, -1, 1);
		ChangeVarNodes(key, rtindex, 1, 0);
		quals = lappend(quals, equality);
	}

	keys->hasSubLinks = checkExprHasSubLink((Node *) quals);
	keys->jointree->quals = (Node *) make_ands_explicit(quals);
	copy_table_entry(keys, state->outer,
					 rt_fetch(rtindex, state->outer->rtable));

	exists->subLinkType = EXISTS_SUBLINK;
	exists->subselect = (Node *) keys;
	exists->location = -1;
	state->grouped->jointree->quals =
		make_and_qual(state->grouped->jointree->quals, (Node *) exists);
	state->grouped->hasSubLinks = true;
}

static Node *
read_aggregates(Node *node, Decorrelation *state)
{
	Var *column;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, read_aggregates, state);

	column = add_subquery_column(state->outer, state->grouped_rtindex, node);
	mark_nulled_by(column, state->join_rtindex);
	return is_count((Aggref *) node) ? zero_if_null((Node *) column)
									 : coalesce(list_make1(column));
}

/*
 * A condition that rejects the join's nulls makes it an inner join, and is then
 * applied to every group, whether or not an outer row asks for it.  The COALESCE
 * around each aggregate hides that from core.  This takes it off again.
 */
static Node *
expose_aggregates(Node *node, void *context)
{
	if (node && IsA(node, CoalesceExpr) &&
		list_length(((CoalesceExpr *) node)->args) == 1 &&
		IsA(linitial(((CoalesceExpr *) node)->args), Var))
		return linitial(((CoalesceExpr *) node)->args);
	return expression_tree_mutator(node, expose_aggregates, context);
}

/* Group the subquery by its keys, and left-join it to all of the outer FROM. */
static void
join_grouped(Decorrelation *state, List *correlations)
{
	List *quals = NIL;

	state->grouped->targetList = NIL;
	state->grouped_rtindex =
		add_subquery(state->outer, state->grouped, "grouped", false);
	foreach_ptr (Correlation, correlation, correlations)
	{
		Var *key = add_subquery_column(state->outer, state->grouped_rtindex,
									   inner_expr(correlation));

		correlation->grouping->tleSortGroupRef = key->varattno;
		llast_node(TargetEntry, state->grouped->targetList)->ressortgroupref =
			key->varattno;
		state->grouped->groupClause =
			lappend(state->grouped->groupClause, correlation->grouping);

		IncrementVarSublevelsUp(outer_expr(correlation), -1, 1);
		lfirst(list_nth_cell(correlation->equality->args,
							 correlation->inner_side)) = key;
		quals = lappend(quals, correlation->equality);
	}
	state->join_rtindex =
		left_join(state->outer, state->grouped_rtindex, quals);
}

static Node *
replace_subqueries(Node *node, Decorrelation *state)
{
	const SubLink *sublink = (SubLink *) node;
	List *correlations;
	Node *result;

	if (node == NULL || !IsA(node, SubLink))
		return expression_tree_mutator(node, replace_subqueries, state);
	if (sublink->subLinkType != EXPR_SUBLINK ||
		!is_plain_aggregation((Query *) sublink->subselect))
		return node;

	state->grouped = copyObject((Query *) sublink->subselect);
	if ((correlations = extract_correlations(state->grouped)) == NIL)
		return node;

	result =
		(Node *) linitial_node(TargetEntry, state->grouped->targetList)->expr;
	restrict_to_wanted_keys(state, correlations);
	join_grouped(state, correlations);
	state->changed = true;

	result = read_aggregates(result, state);
	IncrementVarSublevelsUp(result, -1, 1);
	return result;
}

/* Rewrite one query level in place, and say whether anything changed. */
bool
decorrelate_subqueries(Query *query)
{
	Decorrelation state = {.outer = query};
	List *quals = NIL;

	if (!can_take_joins(query))
		return false;

	/* Above an outer join, a table's columns are no longer just the table's. */
	state.filters = conjuncts(query->jointree->quals);
	foreach_node (RangeTblEntry, entry, query->rtable)
	{
		if (entry->rtekind == RTE_JOIN && entry->jointype != JOIN_INNER)
			state.filters = NIL;
	}

	foreach_ptr (Node, qual, conjuncts(query->jointree->quals))
	{
		qual = replace_subqueries(qual, &state);
		quals = lappend(quals,
						may_fail(qual) ? qual : expose_aggregates(qual, NULL));
	}
	if (state.changed)
		query->jointree->quals = (Node *) make_ands_explicit(quals);

	if (!query->hasAggs && !query->groupClause && !query->groupingSets &&
		!query->havingQual)
		query->targetList =
			(List *) replace_subqueries((Node *) query->targetList, &state);
	return state.changed;
}
