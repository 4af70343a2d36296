/*
 * kinds.h
 *		The kinds of expression that compile.c chooses among.
 *
 * A function that compiles one returns NULL if this instance is not for it.
 */
#ifndef DIST_JOIN_KINDS_H
#define DIST_JOIN_KINDS_H

#include "executor/kernels/scope.h"

/* compile.c */
extern void *new_vector_expr(Size size, Scope *scope, const void *expr,
							 Evaluator evaluator);

/* leaves.c */
extern VectorExpr *compile_column(Scope *scope, Var *var);
extern VectorExpr *compile_constant(Scope *scope, Const *constant);
extern VectorExpr *compile_uniform(Scope *scope, Expr *expr);
extern VectorExpr *compile_row_by_row(Scope *scope, Expr *expr);

/* logic.c */
extern VectorExpr *compile_boolean(Scope *scope, BoolExpr *expr);
extern VectorExpr *compile_case(Scope *scope, CaseExpr *expr);
extern VectorExpr *compile_coalesce(Scope *scope, CoalesceExpr *expr);
extern VectorExpr *compile_null_test(Scope *scope, NullTest *test);

/* call.c */
extern VectorExpr *compile_call(Scope *scope, Expr *expr, Oid function,
								List *args, Oid collation);
extern void check_may_call(Oid function, Oid role, ObjectType kind);

/* in_list.c */
extern VectorExpr *compile_in_list(Scope *scope, ScalarArrayOpExpr *expr);

#endif /* DIST_JOIN_KINDS_H */
