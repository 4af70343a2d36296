/*
 * compile.c
 *		Choosing how to compute each part of an expression.
 *
 * The best is a kernel, the next a call through fmgr for each row, and the last resort
 * core's own evaluation of the part.  So no expression keeps a plan from using batches.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "executor/kernels/comparison.h"
#include "executor/kernels/kinds.h"

void *
new_vector_expr(Size size, Scope *scope, const void *expr, Evaluator evaluator)
{
	VectorExpr *result = palloc0(size);

	*result = (VectorExpr){evaluator, scope, shape_of(exprType(expr)),
						   palloc(sizeof(VectorSpace))};
	return result;
}

static VectorExpr *
compile_by_kind(Scope *scope, Expr *expr)
{
	const FuncExpr *call = (FuncExpr *) expr;
	const OpExpr *operation = (OpExpr *) expr;
	Expr *relabeled =
		IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg : NULL;

	switch (nodeTag(expr))
	{
		case T_Var:
			return compile_column(scope, (Var *) expr);
		case T_RelabelType:
			return shape_of(exprType((Node *) expr)).form ==
						   shape_of(exprType((Node *) relabeled)).form
					   ? compile_expr(scope, relabeled)
					   : NULL;
		case T_FuncExpr:
			return compile_call(scope, expr, call->funcid, call->args,
								call->inputcollid);
		case T_OpExpr:
			return compile_call(scope, expr, get_opcode(operation->opno),
								operation->args, operation->inputcollid);
		case T_ScalarArrayOpExpr:
			return compile_in_list(scope, (ScalarArrayOpExpr *) expr);
		case T_BoolExpr:
			return compile_boolean(scope, (BoolExpr *) expr);
		case T_CaseExpr:
			return compile_case(scope, (CaseExpr *) expr);
		case T_CoalesceExpr:
			return compile_coalesce(scope, (CoalesceExpr *) expr);
		case T_NullTest:
			return compile_null_test(scope, (NullTest *) expr);
		default:
			return NULL;
	}
}

/* Its own type must fit into vectors. */
VectorExpr *
compile_expr(Scope *scope, Expr *expr)
{
	VectorExpr *result;

	check_stack_depth();
	if (IsA(expr, Const))
		return compile_constant(scope, (Const *) expr);
	if (!contain_var_clause((Node *) expr) && !contain_subplans((Node *) expr))
		return compile_uniform(scope, expr);

	result = compile_by_kind(scope, expr);
	return result ? result : compile_row_by_row(scope, expr);
}

List *
compile_exprs(Scope *scope, List *exprs)
{
	List *compiled = NIL;

	foreach_ptr (Expr, expr, exprs)
		compiled = lappend(compiled, compile_expr(scope, expr));
	return compiled;
}

static bool
is_quick_test(const OpExpr *test)
{
	ValueClass class =
		IsA(test, OpExpr)
			? comparison_of(get_opcode(test->opno), InvalidOid).class
			: CLASS_OTHER;

	return (class == CLASS_INTEGER || class == CLASS_DATE_WITH_TIMESTAMP) &&
		   !could_fail((Node *) test->args);
}

/*
 * Core thinks all comparisons equally costly, but those of integers take next to no time here.
 * They go first.  As they raise no error, that tells nothing about rows behind a security barrier.
 */
List *
compile_conditions(Scope *scope, List *quals)
{
	List *quick = NIL;
	List *others = NIL;

	foreach_ptr (OpExpr, qual, quals)
	{
		if (is_quick_test(qual))
			quick = lappend(quick, qual);
		else
			others = lappend(others, qual);
	}
	return compile_exprs(scope, list_concat(quick, others));
}

static bool
needs_its_own_node(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno == InvalidAttrNumber ||
			   !type_fits_vectors(((Var *) node)->vartype);
	if (IsA(node, TargetEntry) &&
		!type_fits_vectors(exprType((Node *) ((TargetEntry *) node)->expr)))
		return true;

	/* A MULTIEXPR sets parameters for the rest of its row. */
	return IsA(node, GroupingFunc) || IsA(node, CurrentOfExpr) ||
		   (IsA(node, SubPlan) &&
			((SubPlan *) node)->subLinkType == MULTIEXPR_SUBLINK) ||
		   expression_tree_walker(node, needs_its_own_node, context);
}

/* For conditions or a target list of a finished plan. */
bool
can_compile(Node *exprs)
{
	return !needs_its_own_node(exprs, NULL) &&
		   !contain_volatile_functions(exprs);
}

static bool
function_could_fail(Oid function, void *context)
{
	return !get_func_leakproof(function) &&
		   comparison_of(function, InvalidOid).class == CLASS_OTHER;
}

static bool
node_could_fail(Node *node, void *context)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_FuncExpr:
		case T_OpExpr:
		case T_ScalarArrayOpExpr:
			if (check_functions_in_node(node, function_could_fail, NULL))
				return true;
			break;
		case T_Aggref:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_Const:
		case T_List:
		case T_NullTest:
		case T_RelabelType:
		case T_TargetEntry:
		case T_Var:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, node_could_fail, context);
}

/*
 * Could some row make them raise an error?  A parameter can, when it is first needed.
 * Aggregates are judged by their arguments alone.
 */
bool
could_fail(Node *exprs)
{
	return node_could_fail(exprs, NULL);
}
