/*
 * merge_in_with.c
 *		MERGE as a WITH query, on the versions that reject it.
 *
 * A fragment is one statement, and a MERGE into several range or list partitions has a
 * MERGE for each one's shard.  Before 17, the planner and the executor can run those as
 * WITH queries, but parse analysis and the rewriter will not have them there.  So this
 * is a hack: each is analyzed as a statement of its own, and then put in its place.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"

#include "common/compat.h"
#include "common/pack.h"
#include "executor/fragment/merge_in_with.h"

typedef struct Adoption
{
	List *ctes; /* of the whole statement */
	Index depth;
} Adoption;

/* Remove and return the WITH queries that need analyze_with_merges(). */
List *
take_merges(RawStmt *raw)
{
	WithClause *with = IsA(raw->stmt, SelectStmt)
						   ? ((SelectStmt *) raw->stmt)->withClause
						   : NULL;
	List *merges = NIL;

	if (WITH_ALLOWS_MERGE || with == NULL)
		return NIL;

	foreach_node (CommonTableExpr, cte, with->ctes)
	{
		if (IsA(cte->ctequery, MergeStmt))
			merges = lappend(merges, cte);
	}
	if (merges != NIL)
		with->ctes = list_difference_ptr(with->ctes, merges);
	return merges;
}

static Query *
analyze_one(Node *stmt, const char *sql, Oid **types, int *ntypes)
{
	RawStmt *raw = makeNode(RawStmt);
	List *queries;

	raw->stmt = stmt;
	queries = pg_analyze_and_rewrite_varparams(raw, sql, types, ntypes, NULL);
	require_valid(list_length(queries) == 1);
	return linitial_node(Query, queries);
}

/* Turn references to a MERGE's own WITH list into ones to that of the level above. */
static bool
adopt_references(Node *node, Adoption *adoption)
{
	RangeTblEntry *entry = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		adoption->depth++;
		query_tree_walker((Query *) node, adopt_references, adoption,
						  QTW_EXAMINE_RTES_BEFORE);
		adoption->depth--;
		return false;
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, adopt_references, adoption);
	if (entry->rtekind != RTE_CTE || entry->ctelevelsup != adoption->depth - 1)
		return false;

	entry->ctelevelsup++;
	foreach_node (CommonTableExpr, cte, adoption->ctes)
		cte->cterefcount += strcmp(cte->ctename, entry->ctename) == 0;
	return false;
}

/* Like pg_analyze_and_rewrite_varparams().  Nothing can refer to the MERGEs. */
List *
analyze_with_merges(RawStmt *raw, List *merges, const char *sql, Oid **types,
					int *ntypes)
{
	WithClause *with = castNode(SelectStmt, raw->stmt)->withClause;
	Query *query = analyze_one(copyObject(raw->stmt), sql, types, ntypes);

	foreach_node (CommonTableExpr, cte, merges)
	{
		MergeStmt *stmt = castNode(MergeStmt, cte->ctequery);
		Query *merge;

		require_valid(stmt->withClause == NULL);
		stmt->withClause = copyObject(with);
		merge = analyze_one((Node *) stmt, sql, types, ntypes);
		merge->cteList = NIL;
		merge->canSetTag = false;
		adopt_references((Node *) merge, &(Adoption){query->cteList});
		cte->ctequery = (Node *) merge;
	}
	query->cteList = list_concat(query->cteList, merges);
	query->hasModifyingCTE = true;
	return list_make1(query);
}
