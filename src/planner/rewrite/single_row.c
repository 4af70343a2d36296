/*
 * single_row.c
 *		Making a join of a scalar subquery that no fragment could run as it is.
 *
 *		SELECT (SELECT max(x) FROM t WHERE t.k = o.k) FROM o
 *
 * becomes
 *
 *		SELECT s.max FROM o LEFT JOIN LATERAL (SELECT max(x) FROM t WHERE t.k = o.k) s ON true
 *
 * That helps in two cases.  If only the coordinator has the outer rows, nothing but a join sends
 * them out.  And of a subquery that skips a level, using its grandparent's columns but not its
 * parent's, core makes an initplan that runs anew for each of those rows.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "common/compat.h"
#include "planner/paths/ship.h"
#include "planner/rewrite/rewrite.h"

typedef struct Level
{
	Query *query;
	int depth; /* 0 for the statement itself */
	bool has_joined;
} Level;

static bool
has_partitioned_table(const Query *query)
{
	foreach_node (RangeTblEntry, entry, query->rtable)
	{
		if (entry->relkind == RELKIND_PARTITIONED_TABLE)
			return true;
	}
	return false;
}

static bool
may_have_shards(const Query *query)
{
	foreach_node (RangeTblEntry, entry, query->rtable)
	{
		if (entry->rtekind == RTE_SUBQUERY || entry->rtekind == RTE_CTE)
			return true;
	}
	return has_partitioned_table(query);
}

static bool
gains_by_join(Query *subquery, const Level *level)
{
	if (contain_vars_of_level((Node *) subquery, 1))
		return has_partitioned_table(subquery) &&
			   !may_have_shards(level->query);

	for (int above = 2; above <= level->depth + 1; above++)
	{
		if (contain_vars_of_level((Node *) subquery, above))
			return true;
	}
	return false;
}

/* A join runs it also for rows that a condition or a LIMIT would have spared. */
static bool
can_join(Query *subquery, const Level *level)
{
	for (int above = 1; above <= level->depth + 1; above++)
	{
		if (contain_aggs_of_level((Node *) subquery, above))
			return false;
	}
	return !has_unsteady_subquery((Node *) subquery, NULL) &&
		   !query_may_fail(subquery, EXPR_SUBLINK);
}

/* Not within another subquery, whose own level sees to that. */
static Node *
replace_subqueries(Node *node, Level *level)
{
	Query *subquery = scalar_subquery(node);

	if (node && IsA(node, Aggref) && ((Aggref *) node)->agglevelsup > 0)
		return node;
	if (subquery == NULL || !gains_by_join(subquery, level) ||
		!can_join(subquery, level))
		return expression_tree_mutator(node, replace_subqueries, level);
	level->has_joined = true;
	return linitial(join_single_row(level->query, subquery));
}

/* Above a grouping, a joined column is to be had only inside an aggregate. */
static Node *
replace_in_aggregates(Node *node, Level *level)
{
	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, replace_in_aggregates, level);
	return ((Aggref *) node)->aggdirectargs == NIL
			   ? replace_subqueries(node, level)
			   : node;
}

/* Rewrite one query level in place, and say whether anything changed. */
bool
join_single_rows(Query *query, int depth)
{
	Level level = {query, depth};
	Node *outputs = (Node *) query->targetList;
	bool groups = query->hasAggs || query->groupClause || query->groupingSets ||
				  query->havingQual;

	if (!can_take_joins(query))
		return false;

	query->jointree->quals = replace_subqueries(query->jointree->quals, &level);
	query->targetList =
		(List *) (groups ? replace_in_aggregates(outputs, &level)
						 : replace_subqueries(outputs, &level));
	return level.has_joined;
}
