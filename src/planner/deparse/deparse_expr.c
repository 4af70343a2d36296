/*
 * deparse_expr.c
 *		Turning the planner's expressions back into ones that SQL can say.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/typewalk.h"
#include "planner/deparse/deparse.h"
#include "planner/paths/ship.h"

static Node *translate_node(Node *node, Scope *scope);

/* Have a source return an expression, and give the Var that reads it. */
Node *
ask(Source *source, Node *expr)
{
	int position = 0;

	expr = strip_nulling(expr);
	while (position < list_length(source->columns) &&
		   !equal(list_nth(source->columns, position), expr))
		position++;
	if (position == list_length(source->columns))
		source->columns = lappend(source->columns, expr);

	return (Node *) makeVar(source->rtindex, position + 1, exprType(expr),
							exprTypmod(expr), exprCollation(expr),
							source->levelsup);
}

List *
ask_all(Source *source, List *exprs)
{
	List *vars = NIL;

	foreach_ptr (Node, expr, exprs)
		vars = lappend(vars, ask(source, expr));
	return vars;
}

/* A null of the base type, because a cast to a domain might reject it. */
Node *
null_like(const Node *expr)
{
	int32 typmod = exprTypmod(expr);
	Oid type = getBaseTypeAndTypmod(exprType(expr), &typmod);

	return (Node *) makeNullConst(type, typmod, exprCollation(expr));
}

Node *
collate(Node *expr, Oid collation)
{
	CollateExpr *result = makeNode(CollateExpr);

	result->arg = (Expr *) expr;
	result->collOid = collation;
	result->location = -1;
	return (Node *) result;
}

/* Spell out a function's collation, unless its arguments plainly imply it. */
static void
collate_arguments(List *args, Oid collation)
{
	bool implied = false;
	bool rivalled = false;
	ListCell *cell;

	foreach_ptr (Node, arg, args)
	{
		Oid own = exprCollation(arg);

		implied |= own == collation;
		rivalled |=
			OidIsValid(own) && own != collation && own != DEFAULT_COLLATION_OID;
	}
	if (!OidIsValid(collation) || (implied && !rivalled))
		return;

	foreach (cell, args)
	{
		if (OidIsValid(exprCollation(lfirst(cell))))
			lfirst(cell) = collate(lfirst(cell), collation);
	}
}

static void
collate_row_comparison(RowCompareExpr *comparison)
{
	foreach_oid (collation, comparison->inputcollids)
	{
		ListCell *left =
			list_nth_cell(comparison->largs, foreach_current_index(collation));
		ListCell *right =
			list_nth_cell(comparison->rargs, foreach_current_index(collation));
		List *pair = list_make2(lfirst(left), lfirst(right));

		collate_arguments(pair, collation);
		lfirst(left) = linitial(pair);
		lfirst(right) = lsecond(pair);
	}
}

static bool
has_own_collation(Node *node, void *context)
{
	if (node == NULL || !is_expression(node))
		return expression_tree_walker(node, has_own_collation, context);
	return OidIsValid(exprCollation(node)) &&
		   exprCollation(node) != DEFAULT_COLLATION_OID;
}

/* The planner has folded COLLATE clauses into fields that are not printed. */
static Node *
restore_collation(Node *node)
{
	switch (nodeTag(node))
	{
		case T_RelabelType:
			if (OidIsValid(exprCollation(node)) &&
				exprCollation(node) !=
					exprCollation((Node *) ((RelabelType *) node)->arg))
				return collate(node, exprCollation(node));
			break;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			collate_arguments(((OpExpr *) node)->args,
							  exprInputCollation(node));
			break;
		case T_ScalarArrayOpExpr:
			collate_arguments(((ScalarArrayOpExpr *) node)->args,
							  exprInputCollation(node));
			break;
		case T_FuncExpr:
			collate_arguments(((FuncExpr *) node)->args,
							  exprInputCollation(node));
			break;
		case T_MinMaxExpr:
			collate_arguments(((MinMaxExpr *) node)->args,
							  exprInputCollation(node));
			break;
		case T_WindowFunc:
			collate_arguments(((WindowFunc *) node)->args,
							  exprInputCollation(node));
			break;
		case T_RowCompareExpr:
			collate_row_comparison((RowCompareExpr *) node);
			break;

		/* A constant's COLLATE "default" is the one that leaves no trace. */
		case T_ArrayExpr:
		case T_CaseExpr:
		case T_CoalesceExpr:
			if (exprCollation(node) == DEFAULT_COLLATION_OID &&
				expression_tree_walker(node, has_own_collation, NULL))
				return collate(node, DEFAULT_COLLATION_OID);
			break;
		default:
			break;
	}
	return node;
}

/*
 * The parser compares ROW() with ROW() field by field, with other operators and
 * other rules for nulls than it has for two values of a composite type.
 */
static void
hide_row_constructors(List *operands)
{
	ListCell *cell;

	foreach (cell, operands)
	{
		if (IsA(lfirst(cell), RowExpr))
			lfirst(cell) = coalesce(list_make1(lfirst(cell)));
	}
}

/*
 * Core's deparser leaves out what the parser would add to the user's own text.
 * But this expression has been through the planner, and a datanode has another
 * search path.  So have every cast printed, and every function called by name.
 */
static Node *
spell_out(Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
			((FuncExpr *) node)->funcformat =
				is_cast(node) && !is_length_check(node) ? COERCE_EXPLICIT_CAST
														: COERCE_EXPLICIT_CALL;
			break;
		case T_RelabelType:
			if (get_typtype(exprType(node)) != TYPTYPE_PSEUDO)
				((RelabelType *) node)->relabelformat = COERCE_EXPLICIT_CAST;
			break;
		case T_CoerceViaIO:
			((CoerceViaIO *) node)->coerceformat = COERCE_EXPLICIT_CAST;
			break;
		case T_ArrayCoerceExpr:
			((ArrayCoerceExpr *) node)->coerceformat = COERCE_EXPLICIT_CAST;
			break;
		case T_RowExpr:
			if (exprType(node) != RECORDOID)
				((RowExpr *) node)->row_format = COERCE_EXPLICIT_CAST;
			break;
		case T_OpExpr:
		case T_DistinctExpr:
			hide_row_constructors(((OpExpr *) node)->args);
			break;
		default:
			break;
	}
	return node;
}

/* Have the coordinator compute a value, and give the Param that reads it. */
Node *
parameter_for(Deparser *deparser, Node *value)
{
	Source values = {.columns = deparser->params};
	Param *param = makeNode(Param);

	param->paramkind = PARAM_EXTERN;
	param->paramid =
		deparser->first_param_id - 1 + ((Var *) ask(&values, value))->varattno;
	param->paramtype = exprType(value);
	param->paramtypmod = -1;
	param->paramcollid = get_typcollation(param->paramtype);
	param->location = -1;
	deparser->params = values.columns;

	if (exprCollation(value) != param->paramcollid &&
		OidIsValid(exprCollation(value)))
		return collate((Node *) param, exprCollation(value));
	return (Node *) param;
}

/* Replace the placeholder of one CASE, but not those of any inside it. */
static Node *
fill_case_test(Node *node, Node *value)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, CaseTestExpr))
		return copyObject(value);

	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg)
		return node;
	if (IsA(node, ArrayCoerceExpr))
	{
		ArrayCoerceExpr *cast = copyObject((ArrayCoerceExpr *) node);

		cast->arg = (Expr *) fill_case_test((Node *) cast->arg, value);
		return (Node *) cast;
	}
	return expression_tree_mutator(node, fill_case_test, value);
}

/* Once its tests have been simplified, "CASE x WHEN" may no longer print. */
static Node *
searched_case(const CaseExpr *simple)
{
	CaseExpr *searched = copyObject(unconstify(CaseExpr *, simple));

	foreach_node (CaseWhen, when, searched->args)
		when->expr =
			(Expr *) fill_case_test((Node *) when->expr, (Node *) simple->arg);
	searched->arg = NULL;
	return (Node *) searched;
}

/* A callback for check_functions_in_node(). */
static bool
has_body(Oid function, void *context)
{
	return function >= FirstNormalObjectId &&
		   !OidIsValid(getExtensionOfObject(ProcedureRelationId, function));
}

static bool
depends_on_locale(Node *node)
{
	return type_has_money(exprType(node)) ||
		   (IsA(node, FuncExpr) &&
			strncmp(get_func_name(((FuncExpr *) node)->funcid), "to_", 3) ==
				0) ||
		   check_functions_in_node(node, has_body, NULL);
}

/* Write an expression from its parts, each of which the scope may resolve. */
Node *
translate_parts(Scope *scope, Node *expr)
{
	return restore_collation(
		spell_out(expression_tree_mutator(expr, translate_node, scope)));
}

static Node *
translate_node(Node *node, Scope *scope)
{
	Deparser *deparser = scope->deparser;
	Node *resolved;

	if (node == NULL || !is_expression(node))
		return expression_tree_mutator(node, translate_node, scope);

	if (depends_on_locale(node))
		deparser->fragment->uses_locale = true;
	if ((resolved = scope->resolve(scope, node)) != NULL)
		return resolved;

	if (IsA(node, Var))
		elog(ERROR, "column %d of relation %d is not available in the fragment",
			 ((Var *) node)->varattno, ((Var *) node)->varno);
	if (IsA(node, PlaceHolderVar))
		return translate_node((Node *) ((PlaceHolderVar *) node)->phexpr,
							  scope);
	if (IsA(node, SubPlan) || IsA(node, AlternativeSubPlan))
		return translate_subplan(scope, node);
	if (IsA(node, Const) && ((Const *) node)->constisnull &&
		type_has_checks(exprType(node)))
		return null_like(node);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
		bms_is_member(((Param *) node)->paramid, deparser->nesting.correlated))
		return node;
	if (is_coordinator_value(node))
		return parameter_for(deparser, node);
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg)
		node = searched_case((CaseExpr *) node);
	return translate_parts(scope, node);
}

/* Write a planner expression in terms of the scope's sources. */
Node *
translate_expr(Scope *scope, Node *expr)
{
	return translate_node(strip_nulling(expr), scope);
}

List *
translate_list(Scope *scope, List *exprs)
{
	return (List *) translate_expr(scope, (Node *) exprs);
}

static bool
is_key_lookup(const Node *qual, List *keys)
{
	const OpExpr *op = (const OpExpr *) qual;

	if (!IsA(qual, OpExpr) || get_oprrest(op->opno) != F_EQSEL)
		return false;
	foreach_ptr (Expr, operand, op->args)
	{
		if (list_member(keys, strip_relabel(operand)))
			return true;
	}
	return false;
}

/*
 * translate_list(), but in "key = 42" the constant becomes a parameter.  Then clients
 * that spell out their values still let a datanode use one plan for every key.
 */
List *
translate_quals(Scope *scope, List *quals, List *keys)
{
	List *translated = translate_list(scope, quals);

	foreach_ptr (OpExpr, op, translated)
	{
		ListCell *cell;

		if (!IsA(op, OpExpr) ||
			!is_key_lookup(list_nth(quals, foreach_current_index(op)), keys))
			continue;
		foreach (cell, op->args)
		{
			if (IsA(lfirst(cell), Const))
				lfirst(cell) = parameter_for(scope->deparser, lfirst(cell));
		}
	}
	return translated;
}

/* The places of the parameters that could raise an error. */
List *
fallible_params(List *params)
{
	List *places = NIL;

	foreach_ptr (Node, param, params)
	{
		if (may_fail(param) && !contain_volatile_functions(param))
			places = lappend_int(places, foreach_current_index(param));
	}
	return places;
}
