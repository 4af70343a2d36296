/*
 * with_filter.c
 *		Computing only the rows of a WITH query that some reader wants.
 *
 *		WITH w AS (q) SELECT ... FROM w a, w b WHERE a.year = 2001 AND b.year = 2002
 *
 * gets
 *
 *		WITH w AS (SELECT * FROM (q) WHERE year = 2001 OR year = 2002)
 *
 * Each column has a filter of its own, so that core can push those on grouping keys
 * below the aggregation.  The readers keep theirs.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"

#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/rewrite/rewrite.h"

typedef struct ReaderSearch
{
	const CommonTableExpr *cte;
	Index levels_up;
	List *readers; /* for each, a List of filters; see add_filters() */
} ReaderSearch;

/* Is there anything in a qual but the values of one column, which is then set? */
static bool
uses_more_than_column(Node *node, const Var **column)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		const Var *var = (Var *) node;

		if (*column == NULL)
			*column = var;
		return var->varlevelsup > 0 || var->varattno <= 0 ||
			   var->varno != (*column)->varno ||
			   var->varattno != (*column)->varattno;
	}
	return IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
		   expression_tree_walker(node, uses_more_than_column, column);
}

static Node *
read_first_entry(Node *node, void *context)
{
	const Var *var = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_first_entry, context);
	return (Node *) makeVar(1, var->varattno, var->vartype, var->vartypmod,
							var->varcollid, 0);
}

/*
 * Add the conjuncts that test one column of a FROM item, as if that were the first.  They must
 * reject nulls, since an outer join puts those in the place of a row that is missing.
 */
static List *
add_filters(List *filters, Node *quals, Index rtindex)
{
	foreach_ptr (Node, qual, conjuncts(quals))
	{
		const Var *column = NULL;

		if (!uses_more_than_column(qual, &column) &&
			bms_is_member(rtindex, find_nonnullable_rels(qual)) &&
			!contain_volatile_functions(qual) && !may_fail(qual))
			filters = lappend(filters, read_first_entry(qual, NULL));
	}
	return filters;
}

/* Is the FROM item in this part of a join tree?  Adds what its rows must pass to matter. */
static bool
find_filters(Node *node, Index rtindex, List **filters)
{
	Node *quals;

	if (IsA(node, RangeTblRef))
		return ((RangeTblRef *) node)->rtindex == rtindex;

	if (IsA(node, FromExpr))
	{
		bool found = false;

		foreach_ptr (Node, item, ((FromExpr *) node)->fromlist)
			found = found || find_filters(item, rtindex, filters);
		if (!found)
			return false;
		quals = ((FromExpr *) node)->quals;
	}
	else
	{
		const JoinExpr *join = castNode(JoinExpr, node);
		bool is_left = find_filters(join->larg, rtindex, filters);

		if (!is_left && !find_filters(join->rarg, rtindex, filters))
			return false;
		if (join->jointype != JOIN_INNER &&
			join->jointype != (is_left ? JOIN_RIGHT : JOIN_LEFT))
			return true;
		quals = join->quals;
	}
	*filters = add_filters(*filters, quals, rtindex);
	return true;
}

static bool
find_readers(Node *node, ReaderSearch *search)
{
	Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, find_readers, search);

	foreach_node (RangeTblEntry, entry, query->rtable)
	{
		List *filters = NIL;

		if (entry->rtekind != RTE_CTE ||
			entry->ctelevelsup != search->levels_up ||
			strcmp(entry->ctename, search->cte->ctename) != 0)
			continue;
		if (query->commandType == CMD_SELECT)
			find_filters((Node *) query->jointree,
						 foreach_current_index(entry) + 1, &filters);
		search->readers = lappend(search->readers, filters);
	}

	search->levels_up++;
	query_tree_walker(query, find_readers, search, 0);
	search->levels_up--;
	return false;
}

/* What some reader wants of a column; NULL if one takes any value. */
static Expr *
wanted_values(List *readers, AttrNumber attnum)
{
	List *choices = NIL;

	foreach_ptr (List, filters, readers)
	{
		List *own = NIL;

		foreach_ptr (Node, filter, filters)
		{
			const Var *column = NULL;

			uses_more_than_column(filter, &column);
			if (column->varattno == attnum)
				own = lappend(own, filter);
		}
		if (own == NIL)
			return NULL;
		choices = list_append_unique(choices, make_ands_explicit(own));
	}
	return list_length(choices) > 1 ? make_orclause(choices)
									: linitial(choices);
}

/* SELECT * FROM (query) name WHERE quals */
static Query *
make_filtered(Query *query, const char *name, List *quals)
{
	Query *result = makeNode(Query);
	ParseState *parser = make_parsestate(NULL);
	RangeTblRef *reference = makeNode(RangeTblRef);

	IncrementVarSublevelsUp((Node *) query, 1, 1);
	reference->rtindex = addRangeTableEntryForSubquery(
							 parser, query, makeAlias(name, NIL), false, true)
							 ->p_rtindex;

	result->commandType = CMD_SELECT;
	result->rtable = parser->p_rtable;
	result->jointree =
		makeFromExpr(list_make1(reference), (Node *) make_ands_explicit(quals));
	foreach_node (TargetEntry, column, query->targetList)
	{
		if (!column->resjunk)
			result->targetList = lappend(
				result->targetList,
				makeTargetEntry((Expr *) makeVarFromTargetEntry(1, column),
								column->resno, column->resname, false));
	}
	return result;
}

static bool
locks_or_writes(Node *node, void *context)
{
	Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, locks_or_writes, context);
	return query->commandType != CMD_SELECT || query->rowMarks != NIL ||
		   query_tree_walker(query, locks_or_writes, context, 0);
}

/* Core inlines one with a single reader.  MATERIALIZED asks that nothing be pushed in. */
bool
may_filter_with_query(const CommonTableExpr *cte)
{
	return cte->cterefcount > 1 && !cte->cterecursive &&
		   cte->ctematerialized == CTEMaterializeDefault &&
		   castNode(Query, cte->ctequery)->sortClause == NIL &&
		   !locks_or_writes(cte->ctequery, NULL) &&
		   !contain_volatile_functions(cte->ctequery);
}

/* Rewrite the WITH list of one query level in place, and say whether anything changed. */
bool
filter_with_queries(Query *query)
{
	bool changed = false;

	foreach_node (CommonTableExpr, cte, query->cteList)
	{
		ReaderSearch search = {cte};
		List *quals = NIL;

		if (may_filter_with_query(cte))
			find_readers((Node *) query, &search);
		for (int i = 1; search.readers && i <= list_length(cte->ctecolnames);
			 i++)
		{
			Expr *wanted = wanted_values(search.readers, i);

			if (wanted)
				quals = lappend(quals, wanted);
		}
		if (quals == NIL)
			continue;
		cte->ctequery = (Node *) make_filtered((Query *) cte->ctequery,
											   cte->ctename, quals);
		changed = true;
	}
	return changed;
}
