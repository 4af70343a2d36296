/*
 * expr.c
 *		Small questions about expressions, and small expressions.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "planner/expr.h"

/* Some nodes are only parts of expressions, and have no type. */
bool
is_expression(const Node *node)
{
	return !IsA(node, List) && !IsA(node, TargetEntry) &&
		   !IsA(node, CaseWhen) && !IsA(node, SortGroupClause);
}

Expr *
strip_relabel(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return expr;
}

/* Do these stand for the same bytes, leaving outer joins aside? */
bool
same_expr(Expr *a, Expr *b)
{
	a = strip_relabel(a);
	b = strip_relabel(b);

	if (nodeTag(a) != nodeTag(b))
		return false;
	if (IsA(a, Var))
		return ((Var *) a)->varno == ((Var *) b)->varno &&
			   ((Var *) a)->varattno == ((Var *) b)->varattno;
	return equal(strip_nulling((Node *) a), strip_nulling((Node *) b));
}

static bool
varies(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
		IsA(node, GroupingFunc) || IsA(node, WindowFunc) || IsA(node, SubPlan))
		return true;
	return expression_tree_walker(node, varies, context);
}

/* Is an expression the same for every row? */
bool
is_fixed_value(Expr *expr)
{
	return !varies((Node *) expr, NULL);
}

/* Overflowing a huge range does not count. */
static bool
function_may_fail(Oid function, void *context)
{
	static const char *const safe[] = {
		"numeric_add", "numeric_sub", "numeric_mul", "numeric_uminus",
		"float8pl",	   "float8mi",	  "float8mul"};
	const char *name = get_func_name(function);

	if (get_func_leakproof(function))
		return false;
	if (function >= FirstGenbkiObjectId)
		return true;

	for (int i = 0; i < lengthof(safe); i++)
	{
		if (strcmp(name, safe[i]) == 0)
			return false;
	}

	/* Comparisons and pattern matches, and casts of integers to numeric. */
	return get_func_rettype(function) != BOOLOID &&
		   !(strcmp(name, "numeric") == 0 && get_func_nargs(function) == 1);
}

static bool
may_fail_walker(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) || IsA(node, SubPlan) ||
		IsA(node, AlternativeSubPlan) || IsA(node, CoerceToDomain))
		return true;
	if (is_expression(node) && !IsA(node, FromExpr) && !IsA(node, JoinExpr) &&
		is_fixed_value((Expr *) node))
		return false;
	if (!IsA(node, Aggref) &&
		check_functions_in_node(node, function_may_fail, NULL))
		return true;
	return expression_tree_walker(node, may_fail_walker, context);
}

/* Could an expression raise an error if run for rows that nobody asks for? */
bool
may_fail(Node *expr)
{
	return may_fail_walker(expr, NULL);
}

Node *
int8_constant(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							  Int64GetDatum(value), false, FLOAT8PASSBYVAL);
}

/* COALESCE(expr, 0), for a bigint. */
Node *
zero_if_null(Node *expr)
{
	CoalesceExpr *result = makeNode(CoalesceExpr);

	result->coalescetype = INT8OID;
	result->args = list_make2(expr, int8_constant(0));
	result->location = -1;
	return (Node *) result;
}
