/*
 * rewrite.c
 *		Rewriting a query into a form that distributes better.
 *
 * Some subqueries are planned before the joins around them, and can then only
 * be run row by row or on the coordinator.  The copy made here has them as
 * joins, and its WITH queries leave out what nobody reads.  It is planned as well,
 * and the cheaper plan wins.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/rewrite/rewrite.h"

typedef struct Survey
{
	bool has_partitioned_table;
	bool has_prospect;
} Survey;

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

static bool
is_equality_with_outer_row(Node *qual)
{
	return is_opclause(qual) && contain_vars_of_level(qual, 1) &&
		   op_hashjoinable(((OpExpr *) qual)->opno,
						   exprType(linitial(((OpExpr *) qual)->args)));
}

/*
 * Core would make a semijoin of it, which without an equality compares each outer row with a
 * whole broadcast.  Left as a subquery, it can ask the shards' indexes.
 */
static bool
is_exists_without_key(Node *node)
{
	Query *query;

	if (!IsA(node, SubLink) ||
		((SubLink *) node)->subLinkType != EXISTS_SUBLINK)
		return false;
	query = castNode(Query, ((SubLink *) node)->subselect);
	foreach_ptr (Node, qual, conjuncts(query->jointree->quals))
	{
		if (is_equality_with_outer_row(qual))
			return false;
	}
	return !query->limitOffset && !query->limitCount && !query->hasAggs &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   !query->havingQual && !query->groupClause && !query->groupingSets &&
		   !query->distinctClause && !query->sortClause && !query->rowMarks &&
		   contain_vars_of_level(query->jointree->quals, 1);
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

	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXPR_SUBLINK)
		survey->has_prospect |=
			castNode(Query, ((SubLink *) node)->subselect)->hasAggs;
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
		Query *query = (Query *) ((SubLink *) node)->subselect;

		/* OFFSET also keeps core from dropping the select list, which might fail. */
		query->targetList = NIL;
		query->limitOffset = int8_constant(0);
		*changed = true;
	}
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, rewrite_in_place, changed);

	query_tree_walker((Query *) node, rewrite_in_place, changed, 0);
	*changed |= decorrelate_subqueries((Query *) node);
	*changed |= filter_with_queries((Query *) node);
	return false;
}

/* A rewritten copy of a query, or NULL if there is nothing to rewrite. */
Query *
rewrite_for_distribution(Query *query)
{
	Survey survey = {false};
	bool changed = false;

	survey_query((Node *) query, &survey);
	if (!survey.has_partitioned_table || !survey.has_prospect)
		return NULL;

	query = copyObject(query);
	rewrite_in_place((Node *) query, &changed);
	return changed ? query : NULL;
}
