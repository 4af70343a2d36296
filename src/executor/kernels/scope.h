/*
 * scope.h
 *		Expressions that are computed for many rows at a time.
 */
#ifndef DIST_JOIN_SCOPE_H
#define DIST_JOIN_SCOPE_H

#include "miscadmin.h"
#include "nodes/execnodes.h"

#include "columns/arena.h"

/* Supplies a column of the current batch.  It need only be right for the given rows. */
typedef Vector (*ColumnLoader)(void *arg, const Var *var, Selection rows,
							   VectorSpace *space);

/* A batch of rows, as some expressions see it. */
typedef struct Scope
{
	PlanState *parent;
	ExprContext *econtext; /* its memory lasts for one row */
	ColumnLoader load;
	void *load_arg;
	List *columns; /* those that the expressions use */

	int64 batch_number;
	Selection live; /* the rows that no condition has removed */
	RowNumber live_space[VECTOR_ROWS];

	/* Results that are passed by reference.  Once it is full, all results are null. */
	Arena results;
	bool may_fill_up;
	bool is_full;
	int slice; /* how many rows it is expected to have room for */
} Scope;

typedef struct VectorExpr VectorExpr;

/* Returns a value for each of the rows, without gaps. */
typedef Vector (*Evaluator)(VectorExpr *expr, Selection rows);

/* The start of each kind of expression's own struct. */
struct VectorExpr
{
	Evaluator evaluate;
	Scope *scope;
	Shape shape;
	VectorSpace *space; /* for the result */
};

/* The result lasts until the expression is evaluated again. */
static inline Vector
evaluate(VectorExpr *expr, Selection rows)
{
	Vector result = null_vector;

	check_stack_depth();
	if (rows.count > 0 && !expr->scope->is_full)
		result = expr->evaluate(expr, rows);
	return expr->scope->is_full ? null_vector : result;
}

/* scope.c */
extern Scope *scope_create(PlanState *parent, ColumnLoader load, void *arg);
extern void scope_start(Scope *scope, int count);
extern void scope_narrow(Scope *scope, Selection rows);
extern void scope_filter(Scope *scope, List *conditions);
extern int scope_project(Scope *scope, List *exprs, int start, Vector *results);
extern Datum scope_keep(Scope *scope, Shape shape, Datum datum);
extern void scope_keep_result(VectorExpr *expr, int place,
							  NullableDatum result);

/* leaves.c */
extern List *scope_vars(const Scope *scope);

/* compile.c */
extern VectorExpr *compile_expr(Scope *scope, Expr *expr);
extern List *compile_exprs(Scope *scope, List *exprs);
extern List *compile_conditions(Scope *scope, List *quals);
extern bool can_compile(Node *exprs);
extern bool could_fail(Node *exprs);

#endif /* DIST_JOIN_SCOPE_H */
