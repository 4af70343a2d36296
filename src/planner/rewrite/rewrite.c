/*
 * rewrite.c
 *		Rewriting a query into a form that distributes better.
 *
 * Some subqueries are planned before the joins around them, and can then only
 * be run row by row or on the coordinator.  The copy made here has them as
 * joins.  It is planned as well, and the cheaper plan wins.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "planner/paths/paths.h"
#include "planner/rewrite/rewrite.h"

/*
 * How many tables the copies of one WITH query may read in all.  In a chain of
 * queries that each read the last one twice, they double with every link.
 */
#define MAX_INLINED_TABLES 32

typedef struct Rewrite
{
	List *levels; /* the Queries around the node at hand, innermost first */
	List *ctes;	  /* the CommonTableExprs so far that will be inlined, */
	List *sizes;  /* and how many tables each of them reads */
	int tables;	  /* read by the WITH query at hand, so far */
	bool changed;
} Rewrite;

typedef struct Survey
{
	bool has_partitioned_table;
	bool has_prospect;
} Survey;

/* Could two runs over the same rows give different results? */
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

/*
 * Core inlines only what is used once, and checks the rest of what that needs.
 */
static bool
can_inline(const CommonTableExpr *cte)
{
	return cte->ctematerialized == CTEMaterializeDefault &&
		   cte->cterefcount > 1 && !cte->cterecursive &&
		   castNode(Query, cte->ctequery)->commandType == CMD_SELECT &&
		   !may_differ(cte->ctequery, NULL);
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

	if (IsA(node, CommonTableExpr))
		survey->has_prospect |= can_inline((CommonTableExpr *) node);
	else if (IsA(node, SubLink) &&
			 ((SubLink *) node)->subLinkType == EXPR_SUBLINK)
		survey->has_prospect |=
			castNode(Query, ((SubLink *) node)->subselect)->hasAggs;
	return expression_tree_walker(node, survey_query, survey);
}

/* How many tables a FROM item stands for, once WITH queries are inlined. */
static int
count_tables(const RangeTblEntry *entry, const Rewrite *rewrite)
{
	const Query *owner;

	if (entry->rtekind != RTE_CTE)
		return entry->rtekind == RTE_RELATION;

	owner = list_nth(rewrite->levels, entry->ctelevelsup);
	foreach_node (CommonTableExpr, cte, rewrite->ctes)
	{
		if (strcmp(cte->ctename, entry->ctename) == 0 &&
			list_member_ptr(owner->cteList, cte))
			return list_nth_int(rewrite->sizes, foreach_current_index(cte));
	}
	return 1;
}

static bool rewrite_in_place(Node *node, Rewrite *rewrite);

static void
rewrite_cte(CommonTableExpr *cte, Rewrite *rewrite)
{
	bool is_wanted = can_inline(cte);
	int outer_tables = rewrite->tables;

	rewrite->tables = 0;
	rewrite_in_place(cte->ctequery, rewrite);

	if (is_wanted && rewrite->tables <= MAX_INLINED_TABLES / cte->cterefcount)
	{
		/* OFFSET 0 keeps its readers' conditions from the rows that it removes. */
		castNode(Query, cte->ctequery)->limitOffset = int8_constant(0);
		cte->ctematerialized = CTEMaterializeNever;
		rewrite->changed = true;
	}

	if (cte->ctematerialized == CTEMaterializeNever ||
		(cte->ctematerialized == CTEMaterializeDefault &&
		 cte->cterefcount == 1))
	{
		rewrite->ctes = lappend(rewrite->ctes, cte);
		rewrite->sizes = lappend_int(rewrite->sizes, Max(rewrite->tables, 1));
		rewrite->tables = 0;
	}
	rewrite->tables += outer_tables;
}

static void
rewrite_query(Query *query, Rewrite *rewrite)
{
	rewrite->levels = lcons(query, rewrite->levels);

	/* These come first, so that their sizes are known to those who read them. */
	foreach_node (CommonTableExpr, cte, query->cteList)
		rewrite_cte(cte, rewrite);
	query_tree_walker(query, rewrite_in_place, rewrite,
					  QTW_IGNORE_CTE_SUBQUERIES | QTW_EXAMINE_RTES_BEFORE);

	rewrite->levels = list_delete_first(rewrite->levels);
	rewrite->changed |= decorrelate_subqueries(query);
}

static bool
rewrite_in_place(Node *node, Rewrite *rewrite)
{
	if (node == NULL)
		return false;

	if (IsA(node, Query))
		rewrite_query((Query *) node, rewrite);
	else if (IsA(node, RangeTblEntry))
		rewrite->tables =
			Min(rewrite->tables + count_tables((RangeTblEntry *) node, rewrite),
				MAX_INLINED_TABLES);
	else
		expression_tree_walker(node, rewrite_in_place, rewrite);
	return false;
}

/* A rewritten copy of a query, or NULL if there is nothing to rewrite. */
Query *
rewrite_for_distribution(Query *query)
{
	Survey survey = {false};
	Rewrite rewrite = {NIL};

	survey_query((Node *) query, &survey);
	if (!survey.has_partitioned_table || !survey.has_prospect)
		return NULL;

	query = copyObject(query);
	rewrite_query(query, &rewrite);
	return rewrite.changed ? query : NULL;
}
