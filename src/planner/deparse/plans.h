/*
 * plans.h
 *		Turning paths into plan nodes.
 */
#ifndef DIST_JOIN_PLANS_H
#define DIST_JOIN_PLANS_H

#include "nodes/extensible.h"
#include "nodes/pathnodes.h"

/* gather_plan.c */
extern const CustomPathMethods gather_path_methods;
extern void finish_gathers(List *gathers);
extern List *ctes_computed_by(List *gathers, const Plan *plan);

/* write_plan.c */
extern void set_write_path(PlannerInfo *root, RelOptInfo *input,
						   RelOptInfo *output);

/* foreign_plan.c */
extern ForeignScan *plan_foreign_scan(PlannerInfo *root, RelOptInfo *rel,
									  Oid relid, ForeignPath *path, List *tlist,
									  List *clauses, Plan *outer);
extern bool plan_direct_modify(PlannerInfo *root, ModifyTable *plan,
							   Index rtindex, int target_index);

#endif /* DIST_JOIN_PLANS_H */
