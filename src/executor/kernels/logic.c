/*
 * logic.c
 *		AND, OR, NOT, CASE, COALESCE and IS NULL.
 *
 * Each operand is evaluated only for the rows that the earlier ones have left open.  So
 * CASE WHEN x <> 0 THEN 1 / x END raises no error, just as in core.
 */
#include "postgres.h"

#include "executor/kernels/kinds.h"

typedef struct LogicExpr
{
	VectorExpr base;
	/* For CASE: a condition and a result in turn, then the default. */
	List *operands;
	/* The value that decides an AND or an OR.  True for IS NULL. */
	bool sought;
} LogicExpr;

/* Some of the rows that an expression was asked for. */
typedef struct Subset
{
	Selection rows;
	RowNumber row_space[VECTOR_ROWS];
	RowNumber places[VECTOR_ROWS]; /* of those rows in the result */
} Subset;

static void
begin_subset(Subset *subset, Selection rows)
{
	subset->rows = rows;
	memcpy(subset->places, row_numbers, rows.count * sizeof(RowNumber));
}

/* Put the rows for which "is_chosen" holds into "to", which may be the same Subset. */
static pg_attribute_always_inline void
choose(Subset *to, const Subset *from, Vector tests,
	   bool (*is_chosen)(Vector tests, int i))
{
	Selection given = from->rows;
	int count = 0;

	for (int i = 0; i < given.count; i++)
	{
		to->row_space[count] = given.rows[i];
		to->places[count] = from->places[i];
		count += is_chosen(tests, i);
	}
	to->rows = (Selection){count, to->row_space};
}

static inline bool
is_true(Vector tests, int i)
{
	return tests.values[i] != 0;
}

static inline bool
is_not_true(Vector tests, int i)
{
	return tests.values[i] == 0;
}

static inline bool
is_not_false(Vector tests, int i)
{
	return is_true(tests, i) | vector_is_null(tests, i);
}

/* Set the result for some rows, and return whether that may have made a null. */
static bool
scatter(VectorSpace *result, const Subset *subset, Vector values)
{
	for (int i = 0; i < subset->rows.count; i++)
	{
		result->values[subset->places[i]] = values.values[i];
		result->isnull[subset->places[i]] = vector_is_null(values, i);
	}
	return values.isnull && subset->rows.count > 0;
}

/* A null leaves a row open, and makes its result null unless a later operand decides. */
static Vector
evaluate_junction(VectorExpr *base, Selection rows)
{
	const LogicExpr *expr = (LogicExpr *) base;
	VectorSpace *result = base->space;
	bool saw_null[VECTOR_ROWS];
	bool has_nulls = false;
	Subset open;

	begin_subset(&open, rows);
	memset(saw_null, false, rows.count);
	foreach_ptr (VectorExpr, operand, expr->operands)
	{
		Vector tests = evaluate(operand, open.rows);

		for (int i = 0; tests.isnull && i < open.rows.count; i++)
			saw_null[open.places[i]] |= tests.isnull[i];
		if (expr->sought)
			choose(&open, &open, tests, is_not_true);
		else
			choose(&open, &open, tests, is_not_false);
	}

	memset(result->isnull, false, rows.count);
	for (int i = 0; i < rows.count; i++)
		result->values[i] = expr->sought;
	for (int i = 0; i < open.rows.count; i++)
	{
		int place = open.places[i];

		result->values[place] = !expr->sought & !saw_null[place];
		has_nulls |= result->isnull[place] = saw_null[place];
	}
	return vector_in(result, has_nulls);
}

static Vector
evaluate_not(VectorExpr *expr, Selection rows)
{
	Vector tests = evaluate(linitial(((LogicExpr *) expr)->operands), rows);

	for (int i = 0; i < rows.count; i++)
		expr->space->values[i] = !is_not_false(tests, i);
	return (Vector){expr->space->values, tests.isnull};
}

static Vector
evaluate_null_test(VectorExpr *base, Selection rows)
{
	const LogicExpr *expr = (LogicExpr *) base;
	Vector values = evaluate(linitial(expr->operands), rows);

	for (int i = 0; i < rows.count; i++)
		base->space->values[i] = vector_is_null(values, i) == expr->sought;
	return vector_in(base->space, false);
}

static Vector
evaluate_case(VectorExpr *expr, Selection rows)
{
	List *operands = ((LogicExpr *) expr)->operands;
	bool has_nulls = false;
	Subset open;
	Subset taken;

	begin_subset(&open, rows);
	for (int i = 0; i + 1 < list_length(operands); i += 2)
	{
		Vector tests = evaluate(list_nth(operands, i), open.rows);

		choose(&taken, &open, tests, is_true);
		choose(&open, &open, tests, is_not_true);
		has_nulls |= scatter(expr->space, &taken,
							 evaluate(list_nth(operands, i + 1), taken.rows));
	}
	has_nulls |=
		scatter(expr->space, &open, evaluate(llast(operands), open.rows));
	return vector_in(expr->space, has_nulls);
}

static Vector
evaluate_coalesce(VectorExpr *expr, Selection rows)
{
	Subset open;

	begin_subset(&open, rows);
	foreach_ptr (VectorExpr, operand, ((LogicExpr *) expr)->operands)
	{
		Vector values = evaluate(operand, open.rows);

		scatter(expr->space, &open, values);
		choose(&open, &open, values, vector_is_null);
	}
	return vector_in(expr->space, open.rows.count > 0);
}

static VectorExpr *
make_logic(Scope *scope, const void *given, Evaluator evaluator, List *operands,
		   bool sought)
{
	LogicExpr *expr =
		new_vector_expr(sizeof(LogicExpr), scope, given, evaluator);

	expr->operands = compile_exprs(scope, operands);
	expr->sought = sought;
	return &expr->base;
}

VectorExpr *
compile_boolean(Scope *scope, BoolExpr *expr)
{
	return make_logic(scope, expr,
					  expr->boolop == NOT_EXPR ? evaluate_not
											   : evaluate_junction,
					  expr->args, expr->boolop == OR_EXPR);
}

VectorExpr *
compile_null_test(Scope *scope, NullTest *test)
{
	if (test->argisrow || !type_fits_vectors(exprType((Node *) test->arg)))
		return NULL;
	return make_logic(scope, test, evaluate_null_test, list_make1(test->arg),
					  test->nulltesttype == IS_NULL);
}

/* For CASE x WHEN y: the condition with x in place of its stand-in, or NULL. */
static Expr *
spell_out_condition(const CaseExpr *expr, Expr *condition)
{
	Expr **operand;

	if (expr->arg == NULL)
		return condition;
	if (!IsA(condition, OpExpr))
		return NULL;

	condition = copyObject(condition);
	operand = (Expr **) &linitial(((OpExpr *) condition)->args);
	if (IsA(*operand, RelabelType))
		operand = &((RelabelType *) *operand)->arg;
	if (!IsA(*operand, CaseTestExpr))
		return NULL;
	*operand = expr->arg;
	return condition;
}

VectorExpr *
compile_case(Scope *scope, CaseExpr *expr)
{
	List *operands = NIL;

	/* Anything costlier is not to be computed once for each WHEN. */
	if (expr->arg && !IsA(expr->arg, Var))
		return NULL;

	foreach_node (CaseWhen, when, expr->args)
	{
		Expr *condition = spell_out_condition(expr, when->expr);

		if (condition == NULL)
			return NULL;
		operands = lappend(lappend(operands, condition), when->result);
	}
	return make_logic(scope, expr, evaluate_case,
					  lappend(operands, expr->defresult), false);
}

VectorExpr *
compile_coalesce(Scope *scope, CoalesceExpr *expr)
{
	return make_logic(scope, expr, evaluate_coalesce, expr->args, false);
}
