/*
 * planner.h
 *		Where core's planner calls ours.
 */
#ifndef DIST_JOIN_PLANNER_H
#define DIST_JOIN_PLANNER_H

#include "optimizer/paths.h"
#include "optimizer/planner.h"

/* planner.c */
extern PlannedStmt *plan_distributed(planner_hook_type plan, Query *query,
									 const char *sql, int options,
									 ParamListInfo params);
extern void set_scan_paths(PlannerInfo *root, RelOptInfo *rel,
						   RangeTblEntry *rte);
extern void set_join_paths(PlannerInfo *root, RelOptInfo *joinrel,
						   RelOptInfo *outerrel, RelOptInfo *innerrel,
						   JoinType jointype, JoinPathExtraData *extra);
extern RelOptInfo *search_joins(PlannerInfo *root, int levels_needed,
								List *initial_rels,
								join_search_hook_type search,
								bool others_make_joins);
extern void set_upper_paths(PlannerInfo *root, UpperRelationKind stage,
							RelOptInfo *input, RelOptInfo *output, void *extra);

/* cursor.c */
extern bool add_cursor_columns(Query *query, int options);
extern void keep_current_row(PlannedStmt *statement);

/* only.c */
extern void include_target_shards(Query *query);
extern bool include_shards(PlannerInfo *root, RelOptInfo *rel);

/* write_choice.c */
extern List *list_write_choices(const Query *query, bool may_stream);
extern Query *apply_write_choices(Query *query, List *choices);
extern bool revise_write_choices(List *choices, const PlannedStmt *statement,
								 const Bitmapset *unstreamed);

/* scroll.c */
extern bool might_scroll(const Query *query, int options);
extern void allow_scrolling(PlannedStmt *statement);

#endif /* DIST_JOIN_PLANNER_H */
