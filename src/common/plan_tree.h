/*
 * plan_tree.h
 *		Going over a finished plan.
 */
#ifndef DIST_JOIN_PLAN_TREE_H
#define DIST_JOIN_PLAN_TREE_H

#include "nodes/plannodes.h"

extern List *plan_children(const Plan *plan);
extern List *plan_nodes(const PlannedStmt *statement);
extern void put_above(Plan *parent, Plan *child);
extern Var *as_var(Expr *expr);

#endif /* DIST_JOIN_PLAN_TREE_H */
