/*
 * rewrite.c
 *		Rewriting a query into a form that distributes better.
 *
 * Some subqueries are planned before the joins around them, and can then only
 * be run row by row or on the coordinator.  The copies made here have them as
 * joins, and their WITH queries leave out what nobody reads.  They are planned as well,
 * and the cheapest plan wins.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/paths/paths.h"
#include "planner/rewrite/rewrite.h"

typedef struct Survey
{
	bool has_partitioned_table;
	bool has_prospect;
	bool has_scalar_subquery;
} Survey;

typedef struct Joining
{
	int depth;
	bool changed;
} Joining;

/* The parser leaves ANDs nested. */
List *
conjuncts(Node *qual)
{
	List *result = NIL;

	if (qual == NULL)
		return NIL;
	if (!is_andclause(qual))
		return list_make1(qual);

	foreach_ptr (Node, arg, ((BoolExpr *) qual)->args)
		result = list_concat(result, conjuncts(arg));
	return result;
}

/* The query of "(SELECT ...)" in an expression; NULL for anything else. */
Query *
scalar_subquery(const Node *node)
{
	const SubLink *sublink = (const SubLink *) node;

	return node && IsA(node, SubLink) && sublink->subLinkType == EXPR_SUBLINK
			   ? castNode(Query, sublink->subselect)
			   : NULL;
}

/* Might a subquery give another result if it were run again, to recheck a row? */
bool
has_unsteady_subquery(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, has_unsteady_subquery, context);
	return ((Query *) node)->rowMarks != NIL ||
		   contain_volatile_functions(node) ||
		   query_tree_walker((Query *) node, has_unsteady_subquery, context, 0);
}

static bool
may_differ(Node *node, void *context)
{
	const Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Aggref) && !aggregate_ignores_order((Aggref *) node))
		return true;
	if (IsA(node, TableSampleClause))
		return true;
	if (!IsA(node, Query))
		return expression_tree_walker(node, may_differ, context);

	return query->limitCount || query->limitOffset || query->hasDistinctOn ||
		   query->hasWindowFuncs ||
		   query_tree_walker((Query *) node, may_differ, context, 0);
}

/* Could two runs over the same rows give different results? */
bool
results_may_differ(Query *query)
{
	return may_differ((Node *) query, NULL);
}

static bool
is_equality_with_outer_row(Node *qual)
{
	return is_opclause(qual) && contain_vars_of_level(qual, 1) &&
		   op_hashjoinable(((OpExpr *) qual)->opno,
						   exprType(linitial(((OpExpr *) qual)->args)));
}

/* The query of an EXISTS that has no more than FROM and WHERE; or NULL. */
static Query *
as_plain_exists(Node *node)
{
	Query *query;

	if (!IsA(node, SubLink) ||
		((SubLink *) node)->subLinkType != EXISTS_SUBLINK)
		return NULL;
	query = castNode(Query, ((SubLink *) node)->subselect);
	return !query->limitOffset && !query->limitCount && !query->hasAggs &&
				   !query->hasWindowFuncs && !query->hasTargetSRFs &&
				   !query->setOperations && !query->havingQual &&
				   !query->groupClause && !query->groupingSets &&
				   !query->distinctClause && !query->sortClause &&
				   !query->rowMarks
			   ? query
			   : NULL;
}

/* Core leaves an EXISTS with OFFSET alone, so we must drop its select list, which might fail. */
static void
keep_from_simplifying(Query *exists)
{
	exists->targetList = NIL;
	exists->limitOffset = int8_constant(0);
}

/*
 * Core would make a semijoin of it, which without an equality compares each outer row with a
 * whole broadcast.  Left as a subquery, it can ask the shards' indexes.
 */
static bool
is_exists_without_key(Node *node)
{
	const Query *query = as_plain_exists(node);

	if (query == NULL)
		return false;
	foreach_ptr (Node, qual, conjuncts(query->jointree->quals))
	{
		if (is_equality_with_outer_row(qual))
			return false;
	}
	return contain_vars_of_level(query->jointree->quals, 1);
}

static bool
survey_query(Node *node, Survey *survey)
{
	if (node == NULL)
		return false;

	if (IsA(node, RangeTblEntry))
	{
		survey->has_partitioned_table |=
			((RangeTblEntry *) node)->relkind == RELKIND_PARTITIONED_TABLE;
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, survey_query, survey,
								 QTW_EXAMINE_RTES_BEFORE);

	if (scalar_subquery(node))
	{
		survey->has_scalar_subquery = true;
		survey->has_prospect |= scalar_subquery(node)->hasAggs;
	}
	if (IsA(node, CommonTableExpr))
		survey->has_prospect |= may_filter_with_query((CommonTableExpr *) node);
	survey->has_prospect |= is_exists_without_key(node);
	return expression_tree_walker(node, survey_query, survey);
}

static bool
rewrite_in_place(Node *node, bool *changed)
{
	if (node && is_exists_without_key(node))
	{
		keep_from_simplifying(as_plain_exists(node));
		*changed = true;
	}
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, rewrite_in_place, changed);

	query_tree_walker((Query *) node, rewrite_in_place, changed, 0);
	*changed |= decorrelate_subqueries((Query *) node);
	*changed |= filter_with_queries((Query *) node);
	return false;
}

static bool
join_in_place(Node *node, Joining *joining)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, join_in_place, joining);

	joining->depth++;
	query_tree_walker((Query *) node, join_in_place, joining, 0);
	joining->depth--;
	joining->changed |= join_single_rows((Query *) node, joining->depth);
	return false;
}

/*
 * Give each uncorrelated EXISTS on a distributed table a LIMIT, in place.  The datanodes then stop
 * by themselves, which is much quicker than being cancelled.
 */
bool
limit_exists(Node *node, void *context)
{
	Query *exists = node ? as_plain_exists(node) : NULL;
	Survey survey = {false};

	if (exists && !contain_vars_of_level((Node *) exists, 1))
		survey_query((Node *) exists, &survey);
	if (survey.has_partitioned_table)
	{
		keep_from_simplifying(exists);
		exists->limitCount = int8_constant(1);
	}
	if (node && IsA(node, Query))
		return query_tree_walker((Query *) node, limit_exists, context, 0);
	return expression_tree_walker(node, limit_exists, context);
}

/* Rewritten copies of a query, if there is anything to rewrite. */
List *
other_forms(Query *query)
{
	Survey survey = {false};
	Joining joining = {0};
	bool changed = false;
	List *forms = NIL;
	Query *copy;

	survey_query((Node *) query, &survey);
	if (!survey.has_partitioned_table)
		return NIL;

	if (survey.has_prospect)
	{
		copy = copyObject(query);
		rewrite_in_place((Node *) copy, &changed);
		if (changed)
			forms = lappend(forms, copy);
	}

	/* A form of its own, since a subquery that has been joined is no longer decorrelated. */
	if (survey.has_scalar_subquery)
	{
		copy = copyObject(query);
		join_in_place((Node *) copy, &joining);
		if (joining.changed)
		{
			rewrite_in_place((Node *) copy, &changed);
			forms = lappend(forms, copy);
		}
	}
	return forms;
}
