/*
 * expr.h
 *		Small questions about expressions, and small expressions.
 */
#ifndef DIST_JOIN_EXPR_H
#define DIST_JOIN_EXPR_H

#include "nodes/primnodes.h"

extern bool is_expression(const Node *node);
extern Expr *strip_relabel(Expr *expr);
extern bool same_expr(Expr *a, Expr *b);
extern bool is_fixed_value(Expr *expr);
extern bool is_cast(const Node *node);
extern bool is_length_check(const Node *node);
extern bool may_fail(Node *expr);
extern Node *int8_constant(int64 value);
extern RangeTblRef *reference_to(Index rtindex);
extern Node *coalesce(List *args);
extern Node *zero_if_null(Node *expr);

#endif /* DIST_JOIN_EXPR_H */
