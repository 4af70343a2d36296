/*
 * from_item.c
 *		Adding subqueries and joins to the FROM of a query that is yet to be planned.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "common/compat.h"
#include "common/write.h"
#include "planner/paths/expr.h"
#include "planner/rewrite/rewrite.h"

/* Has a query level subqueries, and a FROM that they may be joined to? */
bool
can_take_joins(const Query *query)
{
	return query->commandType == CMD_SELECT && !is_write_query(query) &&
		   query->hasSubLinks && query->rowMarks == NIL &&
		   query->jointree->fromlist != NIL;
}

/* A SELECT of nothing, from its first range table entry, which is yet to be added. */
Query *
make_query(void)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(reference_to(1)), NULL);
	return query;
}

static RangeTblEntry *
add_entry(Query *query, RTEKind kind, const char *name)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = kind;
	entry->eref = makeAlias(name, NIL);
	query->rtable = lappend(query->rtable, entry);
	return entry;
}

/* Returns its place in the range table.  The caller puts it into the join tree. */
Index
add_subquery(Query *query, Query *subquery, const char *name, bool lateral)
{
	RangeTblEntry *entry = add_entry(query, RTE_SUBQUERY, name);

	entry->subquery = subquery;
	entry->lateral = lateral;
	foreach_node (TargetEntry, column, subquery->targetList)
	{
		if (!column->resjunk)
			entry->eref->colnames =
				lappend(entry->eref->colnames,
						makeString(psprintf("c%d", column->resno)));
	}
	return list_length(query->rtable);
}

/* Add a column to a subquery that has no junk, and return the outer query's Var for it. */
Var *
add_subquery_column(Query *query, Index rtindex, Node *expr)
{
	RangeTblEntry *entry = rt_fetch(rtindex, query->rtable);
	int number = list_length(entry->subquery->targetList) + 1;
	TargetEntry *column =
		makeTargetEntry((Expr *) expr, number, psprintf("c%d", number), false);

	entry->subquery->targetList = lappend(entry->subquery->targetList, column);
	entry->eref->colnames =
		lappend(entry->eref->colnames, makeString(column->resname));
	return makeVarFromTargetEntry(rtindex, column);
}

/* Left-join an item to all of a query's FROM.  Returns the join's place in the range table. */
Index
left_join(Query *query, Index rtindex, List *quals)
{
	JoinExpr *join = makeNode(JoinExpr);

	add_entry(query, RTE_JOIN, "unnamed_join")->jointype = JOIN_LEFT;
	join->jointype = JOIN_LEFT;
	join->larg = (Node *) makeFromExpr(query->jointree->fromlist, NULL);
	join->rarg = (Node *) reference_to(rtindex);
	join->quals = (Node *) make_ands_explicit(quals);
	join->rtindex = list_length(query->rtable);
	query->jointree->fromlist = list_make1(join);
	return join->rtindex;
}

/* Left-join a subquery that has one row at most.  Returns Vars for its columns. */
List *
join_single_row(Query *query, Query *subquery)
{
	Index rtindex = add_subquery(query, subquery, "single_row",
								 contain_vars_of_level((Node *) subquery, 1));
	Index join = left_join(query, rtindex, NIL);
	List *columns = NIL;

	foreach_node (TargetEntry, column, subquery->targetList)
	{
		if (column->resjunk)
			continue;
		columns = lappend(columns, makeVarFromTargetEntry(rtindex, column));
		mark_nulled_by(llast(columns), join);
	}
	return columns;
}
