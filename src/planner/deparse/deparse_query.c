/*
 * deparse_query.c
 *		Pieces of Query trees, with just enough in them for pg_get_querydef().
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_relation.h"

#include "common/compat.h"
#include "planner/deparse/deparse.h"
#include "planner/paths/expr.h"

char *
next_name(Deparser *deparser, const char *prefix)
{
	return psprintf("%s%d", prefix, ++deparser->last_name);
}

/* SELECT exprs, as yet from nothing. */
Query *
make_select(Deparser *deparser, List *exprs)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->jointree = makeFromExpr(NIL, NULL);
	foreach_ptr (Expr, expr, exprs)
		query->targetList =
			lappend(query->targetList,
					makeTargetEntry(expr, foreach_current_index(expr) + 1,
									next_name(deparser, "c"), false));
	return query;
}

static RangeTblEntry *
make_entry(RTEKind kind, const char *alias, List *column_names)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = kind;
	entry->alias = kind == RTE_JOIN ? NULL : makeAlias(alias, NIL);
	entry->eref = makeAlias(alias, column_names);
	entry->inFromCl = true;
	return entry;
}

List *
column_names(const Query *query)
{
	List *names = NIL;

	foreach_node (TargetEntry, column, query->targetList)
	{
		if (!column->resjunk)
			names = lappend(names, makeString(column->resname));
	}
	return names;
}

RangeTblEntry *
subquery_entry(Deparser *deparser, Query *query)
{
	RangeTblEntry *entry =
		make_entry(RTE_SUBQUERY, next_name(deparser, "t"), column_names(query));

	entry->subquery = query;
	return entry;
}

/*
 * A reference to a WITH item whose columns have these names and are like exprs.
 */
RangeTblEntry *
with_item_entry(char *name, List *names, List *exprs)
{
	RangeTblEntry *entry = make_entry(RTE_CTE, name, names);

	entry->alias = NULL;
	entry->ctename = name;
	foreach_ptr (Node, expr, exprs)
	{
		entry->coltypes = lappend_oid(entry->coltypes, exprType(expr));
		entry->coltypmods = lappend_int(entry->coltypmods, exprTypmod(expr));
		entry->colcollations =
			lappend_oid(entry->colcollations, exprCollation(expr));
	}
	return entry;
}

/*
 * The FROM item of a query that only returns that item's first columns; or
 * NULL.
 */
static RangeTblEntry *
passed_through(const Query *query)
{
	if (list_length(query->rtable) != 1 || query->jointree->quals ||
		query->hasAggs || query->groupClause || query->groupingSets ||
		query->distinctClause || query->sortClause || query->limitCount ||
		query->limitOffset)
		return NULL;

	foreach_node (TargetEntry, column, query->targetList)
	{
		const Var *var = (Var *) column->expr;

		if (!IsA(var, Var) || var->varlevelsup > 0 ||
			var->varattno != column->resno)
			return NULL;
	}
	return linitial(query->rtable);
}

/* A FROM item whose first columns are the query's. */
RangeTblEntry *
from_entry(Deparser *deparser, Query *query)
{
	RangeTblEntry *entry = passed_through(query);

	return entry ? entry : subquery_entry(deparser, query);
}

Query *
without_needless_select(Query *query)
{
	const RangeTblEntry *entry = passed_through(query);

	if (entry && entry->rtekind == RTE_SUBQUERY &&
		list_length(entry->eref->colnames) == list_length(query->targetList))
		return entry->subquery;
	return query;
}

static Node *
where_clause(List *quals)
{
	return quals != NIL ? (Node *) make_ands_explicit(quals) : NULL;
}

/* FROM entry WHERE quals */
void
set_from(Query *query, RangeTblEntry *entry, List *quals)
{
	query->rtable = list_make1(entry);
	query->jointree =
		makeFromExpr(list_make1(reference_to(1)), where_clause(quals));
}

/* Add one side's columns to a join's, and return their numbers in that side. */
static List *
add_join_columns(RangeTblEntry *join, RangeTblEntry *side, Index rtindex)
{
	List *numbers = NIL;
	List *names;
	List *vars;

	expand_entry(side, rtindex, &names, &vars);
	join->eref->colnames = list_concat(join->eref->colnames, names);
	join->joinaliasvars = list_concat(join->joinaliasvars, vars);
	for (int i = 1; i <= list_length(names); i++)
		numbers = lappend_int(numbers, i);
	return numbers;
}

/* FROM left JOIN right ON join_quals WHERE quals */
void
set_join(Query *query, JoinType type, RangeTblEntry *left, RangeTblEntry *right,
		 List *join_quals, List *quals)
{
	RangeTblEntry *entry = make_entry(RTE_JOIN, "unnamed_join", NIL);
	JoinExpr *join = makeNode(JoinExpr);

	entry->jointype = type;
	entry->joinleftcols = add_join_columns(entry, left, 1);
	entry->joinrightcols = add_join_columns(entry, right, 2);

	join->jointype = type;
	join->larg = (Node *) reference_to(1);
	join->rarg = (Node *) reference_to(2);
	join->quals = (Node *) make_ands_explicit(join_quals);
	join->rtindex = 3;

	query->rtable = list_make3(left, right, entry);
	query->jointree = makeFromExpr(list_make1(join), where_clause(quals));
}

/* operands[0] op operands[1] op ..., where the operands are Queries. */
Query *
make_set_operation(Deparser *deparser, SetOperation op, bool all,
				   List *operands)
{
	List *columns = NIL;
	Query *query;

	foreach_node (TargetEntry, column,
				  linitial_node(Query, operands)->targetList)
	{
		if (!column->resjunk)
			columns = lappend(columns, makeVarFromTargetEntry(1, column));
	}

	/* The first operand names the columns. */
	query = make_select(deparser, columns);
	foreach_node (TargetEntry, column, query->targetList)
		column->resname =
			list_nth_node(TargetEntry,
						  linitial_node(Query, operands)->targetList,
						  column->resno - 1)
				->resname;

	foreach_node (Query, operand, operands)
	{
		SetOperationStmt *operation = makeNode(SetOperationStmt);

		query->rtable =
			lappend(query->rtable, subquery_entry(deparser, operand));
		operation->op = op;
		operation->all = all;
		operation->larg = query->setOperations;
		operation->rarg = (Node *) reference_to(list_length(query->rtable));
		query->setOperations =
			operation->larg ? (Node *) operation : operation->rarg;
	}
	return list_length(operands) > 1 ? query : linitial(operands);
}

/* Add hidden columns for SortGroupClauses to refer to. */
void
add_key_columns(Query *query, List *exprs, List *clauses)
{
	foreach_node (SortGroupClause, clause, clauses)
	{
		bool present = false;
		TargetEntry *column;

		foreach_node (TargetEntry, existing, query->targetList)
			present |= existing->ressortgroupref == clause->tleSortGroupRef;
		if (present)
			continue;

		column =
			makeTargetEntry(list_nth(exprs, foreach_current_index(clause)),
							list_length(query->targetList) + 1, NULL, true);
		column->ressortgroupref = clause->tleSortGroupRef;
		query->targetList = lappend(query->targetList, column);
	}
}

/* GROUPING SETS (...), from lists of sortgrouprefs. */
List *
grouping_sets_clause(List *sets)
{
	List *members = NIL;

	foreach_ptr (List, set, sets)
		members =
			lappend(members, makeGroupingSet(set != NIL ? GROUPING_SET_SIMPLE
														: GROUPING_SET_EMPTY,
											 set, -1));
	return list_make1(makeGroupingSet(GROUPING_SET_SETS, members, -1));
}
