/*
 * leaves.c
 *		Columns, constants, and the parts of an expression that core evaluates.
 */
#include "postgres.h"

#include "utils/expandeddatum.h"

#include "executor/kernels/kinds.h"

/* A column is loaded when it is first needed, for the rows that are live by then. */
typedef struct ScopeColumn
{
	Var *var;
	int64 batch_number;
	Vector vector;
	VectorSpace *space;
} ScopeColumn;

typedef struct ColumnExpr
{
	VectorExpr base;
	ScopeColumn *column;
} ColumnExpr;

/* One value for all rows. */
typedef struct UniformExpr
{
	VectorExpr base;
	ExprState *state; /* NULL for a constant */
	Datum value;
	int filled;
} UniformExpr;

typedef struct RowByRowExpr
{
	VectorExpr base;
	ExprState *state;
	List *columns; /* a VectorExpr for each column of the slot */
	Vector *inputs;
	NumericSpace *numerics;
	TupleTableSlot *slot;
} RowByRowExpr;

static Vector
evaluate_column(VectorExpr *expr, Selection rows)
{
	ScopeColumn *column = ((ColumnExpr *) expr)->column;
	const Scope *scope = expr->scope;

	if (column->batch_number != scope->batch_number)
	{
		column->vector = scope->load(scope->load_arg, column->var, scope->live,
									 column->space);
		column->batch_number = scope->batch_number;
	}
	return vector_gather(column->vector, rows, expr->space);
}

static ScopeColumn *
column_for(Scope *scope, Var *var)
{
	ScopeColumn *column;

	foreach_ptr (ScopeColumn, known, scope->columns)
	{
		if (known->var->varno == var->varno &&
			known->var->varattno == var->varattno)
			return known;
	}

	column = palloc(sizeof(ScopeColumn));
	*column = (ScopeColumn){var, .space = palloc(sizeof(VectorSpace))};
	scope->columns = lappend(scope->columns, column);
	return column;
}

/* The columns that its expressions use, each once. */
List *
scope_vars(const Scope *scope)
{
	List *vars = NIL;

	foreach_ptr (ScopeColumn, column, scope->columns)
		vars = lappend(vars, column->var);
	return vars;
}

VectorExpr *
compile_column(Scope *scope, Var *var)
{
	ColumnExpr *expr =
		new_vector_expr(sizeof(ColumnExpr), scope, var, evaluate_column);

	expr->column = column_for(scope, var);
	return &expr->base;
}

static Vector
evaluate_constant(VectorExpr *base, Selection rows)
{
	UniformExpr *expr = (UniformExpr *) base;

	for (; expr->filled < rows.count; expr->filled++)
		base->space->values[expr->filled] = expr->value;
	return vector_in(base->space, false);
}

static Vector
evaluate_null(VectorExpr *expr, Selection rows)
{
	return null_vector;
}

VectorExpr *
compile_constant(Scope *scope, Const *constant)
{
	UniformExpr *expr;

	if (constant->constisnull)
	{
		VectorExpr *null = palloc(sizeof(VectorExpr));

		*null =
			(VectorExpr){evaluate_null, scope, shape_of(constant->consttype)};
		return null;
	}

	expr = new_vector_expr(sizeof(UniformExpr), scope, constant,
						   evaluate_constant);
	expr->value = value_from_datum(expr->base.shape, constant->constvalue);
	return &expr->base;
}

/* Anew for each batch, since parameters change.  Its size cannot fill up the scope. */
static Vector
evaluate_uniform(VectorExpr *base, Selection rows)
{
	UniformExpr *expr = (UniformExpr *) base;
	MemoryContext caller = MemoryContextSwitchTo(base->scope->results.context);
	bool isnull;
	Datum value = ExecEvalExpr(expr->state, base->scope->econtext, &isnull);

	MemoryContextSwitchTo(caller);
	if (isnull)
		return null_vector;

	value = value_from_datum(
		base->shape,
		MakeExpandedObjectReadOnly(value, false, base->shape.length));
	if (value != expr->value)
		expr->filled = 0;
	expr->value = value;
	return evaluate_constant(base, rows);
}

/* For an expression without columns. */
VectorExpr *
compile_uniform(Scope *scope, Expr *given)
{
	UniformExpr *expr =
		new_vector_expr(sizeof(UniformExpr), scope, given, evaluate_uniform);

	expr->state = ExecInitExpr(given, scope->parent);
	return &expr->base;
}

static Vector
evaluate_row_by_row(VectorExpr *base, Selection rows)
{
	RowByRowExpr *expr = (RowByRowExpr *) base;
	Scope *scope = base->scope;
	TupleTableSlot *slot = expr->slot;

	foreach_ptr (VectorExpr, column, expr->columns)
		expr->inputs[foreach_current_index(column)] = evaluate(column, rows);

	scope->econtext->ecxt_outertuple = slot;
	for (int row = 0; row < rows.count && !scope->is_full; row++)
	{
		NullableDatum result;

		ExecClearTuple(slot);
		foreach_ptr (VectorExpr, column, expr->columns)
		{
			int i = foreach_current_index(column);

			slot->tts_values[i] = value_to_datum(
				column->shape, expr->inputs[i].values[row], &expr->numerics[i]);
			slot->tts_isnull[i] = vector_is_null(expr->inputs[i], row);
		}
		ExecStoreVirtualTuple(slot);
		result.value = ExecEvalExprSwitchContext(expr->state, scope->econtext,
												 &result.isnull);
		scope_keep_result(base, row, result);
	}
	return vector_in(base->space, true);
}

static Node *
refer_to_slot(Node *node, List **vars)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, refer_to_slot, vars);

	*vars = lappend(*vars, node);
	var = copyObject((Var *) node);
	var->varno = OUTER_VAR;
	var->varattno = list_length(*vars);
	return (Node *) var;
}

/* EXPLAIN names a subquery's arguments after its SubPlan, so that must be the plan's own again. */
static bool
restore_subplans(Node *node, PlanState *parent)
{
	foreach_node (SubPlanState, state,
				  node && IsA(node, SubPlan) ? parent->subPlan : NIL)
	{
		if (state->subplan->plan_id == ((SubPlan *) node)->plan_id)
			state->subplan = (SubPlan *) node;
	}
	return expression_tree_walker(node, restore_subplans, parent);
}

/* Core finds the columns in a slot of our own, which it takes for the node's outer row. */
VectorExpr *
compile_row_by_row(Scope *scope, Expr *given)
{
	RowByRowExpr *expr = new_vector_expr(sizeof(RowByRowExpr), scope, given,
										 evaluate_row_by_row);
	List *vars = NIL;

	scope->parent->outeropsset = true;
	scope->parent->outeropsfixed = false;
	expr->state = ExecInitExpr((Expr *) refer_to_slot((Node *) given, &vars),
							   scope->parent);
	restore_subplans((Node *) given, scope->parent);
	expr->columns = compile_exprs(scope, vars);
	expr->inputs = palloc(list_length(vars) * sizeof(Vector));
	expr->numerics = palloc(list_length(vars) * sizeof(NumericSpace));
	expr->slot = ExecInitExtraTupleSlot(
		scope->parent->state, ExecTypeFromExprList(vars), &TTSOpsVirtual);
	return &expr->base;
}
