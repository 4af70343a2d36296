/*
 * expr.c
 *		Small questions about expressions, and small expressions.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/portable.h"
#include "planner/paths/expr.h"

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

/* Is it a cast that is done by a function? */
bool
is_cast(const Node *node)
{
	return IsA(node, FuncExpr) &&
		   (((const FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CAST ||
			((const FuncExpr *) node)->funcformat == COERCE_IMPLICIT_CAST);
}

/*
 * Is it the assignment to varchar(n) or the like, which refuses a value that a
 * cast would cut short?  Its last argument tells the two apart.
 */
bool
is_length_check(const Node *node)
{
	List *args = is_cast(node) ? ((const FuncExpr *) node)->args : NIL;

	return list_length(args) == 3 && IsA(lthird(args), Const) &&
		   !DatumGetBool(lthird_node(Const, args)->constvalue);
}

/*
 * Built-in functions that are not leakproof, and yet do not fail, or only if
 * they overflow a huge range.
 */
static const char *const safe_functions[] = {
	"arraycontained",
	"arraycontains",
	"arrayoverlap",
	"date_mi_interval",
	"date_mii",
	"date_pl_interval",
	"date_pli",
	"float8mi",
	"float8mul",
	"float8pl",
	"jsonb_contains",
	"jsonb_exists",
	"jsonb_object_field",
	"jsonb_object_field_text",
	"numeric_add",
	"numeric_mul",
	"numeric_sub",
	"numeric_uminus",
	"range_contains_elem",
	"range_overlaps",
	"timestamp_mi_interval",
	"timestamp_pl_interval",
	"timestamptz_mi_interval",
	"timestamptz_pl_interval",
};

static const char *const safe_aggregates[] = {
	"avg",		  "bool_and",	"bool_or", "corr",		 "count",
	"covar_pop",  "covar_samp", "every",   "json_agg",	 "jsonb_agg",
	"max",		  "min",		"stddev",  "stddev_pop", "stddev_samp",
	"string_agg", "sum",		"var_pop", "var_samp",	 "variance",
};

/* Only a bad pattern makes these fail. */
static const char *const pattern_matches[] = {
	"bpchariclike", "bpcharicnlike", "bpcharlike",	  "bpcharnlike",
	"texticlike",	"texticnlike",	 "texticregexeq", "texticregexne",
	"textlike",		"textnlike",	 "textregexeq",	  "textregexne",
};

static bool
function_may_fail(Oid function, void *context)
{
	const char *name;

	if (get_func_leakproof(function))
		return false;
	if (function >= FirstGenbkiObjectId)
		return true;

	name = get_func_name(function);
	if (get_func_prokind(function) != PROKIND_FUNCTION)
		return !IS_AMONG(name, safe_aggregates) &&
			   function != F_ARRAY_AGG_ANYNONARRAY;
	return get_func_nargs(function) > 0 && !IS_AMONG(name, safe_functions);
}

/* Comparisons, and matches with a constant pattern. */
static bool
is_safe_operator(Oid opno, List *args)
{
	return opno < FirstGenbkiObjectId &&
		   (get_op_index_interpretation(opno) != NIL ||
			(IS_AMONG(get_func_name(get_opcode(opno)), pattern_matches) &&
			 IsA(strip_relabel(llast(args)), Const)));
}

/* Leaving its inputs aside. */
static bool
node_may_fail(Node *node)
{
	switch (nodeTag(node))
	{
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			if (is_safe_operator(((OpExpr *) node)->opno,
								 ((OpExpr *) node)->args))
				return false;
			break;
		case T_ScalarArrayOpExpr:
			if (is_safe_operator(((ScalarArrayOpExpr *) node)->opno,
								 ((ScalarArrayOpExpr *) node)->args))
				return false;
			break;
		case T_Aggref:
		case T_FuncExpr:
		case T_RowCompareExpr:
			break;

		/* The elements of an array of arrays must be of one size. */
		case T_ArrayExpr:
			return ((ArrayExpr *) node)->multidims;

		case T_ArrayCoerceExpr:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CaseWhen:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_Const:
		case T_FieldSelect:
		case T_FromExpr:
		case T_JoinExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NullTest:
		case T_Param:
		case T_PlaceHolderVar:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowExpr:
		case T_SortGroupClause:
		case T_SQLValueFunction:
		case T_TargetEntry:
		case T_Var:
			return false;
		default:
			return true;
	}
	return check_functions_in_node(node, function_may_fail, NULL);
}

static bool
is_more_than_constants(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, Param) || IsA(node, SubLink) ||
			IsA(node, CoerceToDomain) || IsA(node, CaseTestExpr) ||
			expression_tree_walker(node, is_more_than_constants, context));
}

static bool
may_fail_walker(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!node_may_fail(node))
		return expression_tree_walker(node, may_fail_walker, context);

	/* What is made of constants alone fails as the query is planned, if at all. */
	return !is_fixed_value((Expr *) node) ||
		   is_more_than_constants(node, NULL) ||
		   contain_mutable_functions(node);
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

RangeTblRef *
reference_to(Index rtindex)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = rtindex;
	return reference;
}

/* COALESCE(), of expressions that have one type and collation. */
Node *
coalesce(List *args)
{
	CoalesceExpr *result = makeNode(CoalesceExpr);

	result->coalescetype = exprType(linitial(args));
	result->coalescecollid = exprCollation(linitial(args));
	result->args = args;
	result->location = -1;
	return (Node *) result;
}

/* COALESCE(expr, 0), for a bigint. */
Node *
zero_if_null(Node *expr)
{
	return coalesce(list_make2(expr, int8_constant(0)));
}
