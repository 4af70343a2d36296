/*
 * paths.h
 *		Making candidates for each part of a query.
 */
#ifndef DIST_JOIN_PATHS_H
#define DIST_JOIN_PATHS_H

#include "utils/selfuncs.h"

#include "planner/paths/planning.h"

/* scan.c */
extern void add_scan_candidates(PlannerInfo *root, RelOptInfo *rel,
								RangeTblEntry *rte);
extern Candidate *unfiltered_scan(PlannerInfo *root, RelOptInfo *rel);
extern Distribution key_distribution(PlannerInfo *root, Index rtindex);
extern Candidate *finish_item(Candidate *item, double rows, bool may_defer);
extern bool keeps_order(const Candidate *subquery);
extern List *subquery_candidates(PlannerInfo *root, RelOptInfo *rel);
extern Candidate *input_candidate(PlannerInfo *root, RelOptInfo *rel);
extern List *candidates_or_input(PlannerInfo *root, RelOptInfo *rel,
								 bool may_defer);

/* shared.c */
extern const CommonTableExpr *find_cte(const PlannerInfo *root,
									   const RangeTblEntry *rte, int *plan_id);
extern Candidate *read_cte(PlannerInfo *root, const RangeTblEntry *rte);

/* statistics.c */
extern bool get_planned_stats(PlannerInfo *root, const RangeTblEntry *rte,
							  AttrNumber attnum, VariableStatData *data);
extern void adjust_estimates(PlannerInfo *root, List *rels);

/* hints.c */
extern List *parse_hints(const char *sql, int location);
extern void report_hints(const Planning *finished);

/* lateral.c */
extern Candidate *correlated_function(PlannerInfo *root, RelOptInfo *rel);
extern void add_lateral_candidate(PlannerInfo *root, RelOptInfo *rel);

/* first_page.c */
extern void add_first_page_scan(PlannerInfo *root, RelOptInfo *rel);
extern Candidate *keep_first_groups(Candidate *group);
extern void add_first_page_attempt(Path *gather, double whole_rows,
								   Candidate *attempt);

/* eager.c */
extern Candidate *group_before_joins(Candidate *input, List *aggregates,
									 List *keys);

/* sample.c */
extern bool samples_shards(const RangeTblEntry *rte);
extern bool can_ship_sample(Candidate *scan, const TableSampleClause *sample);
extern void set_sample_path(PlannerInfo *root, RelOptInfo *rel,
							bool may_distribute);

/* join.c */
extern void add_join_candidates(PlannerInfo *root, RelOptInfo *joinrel,
								RelOptInfo *outerrel, RelOptInfo *innerrel,
								JoinType jointype, List *restrictlist);
extern Candidate *join_without_broadcast(const Candidate *join, double rows);

/* setop.c */
extern List *append_candidates(PlannerInfo *root, RelOptInfo *rel);
extern List *set_operation_candidates(PlannerInfo *root);

/* group.c */
extern void plan_grouping(PlannerInfo *root, List *inputs, List *pages,
						  RelOptInfo *output, List *having);
extern void plan_distinct(PlannerInfo *root, List *inputs, List *pages,
						  RelOptInfo *output);
extern Candidate *group_locally(Candidate *input, List *columns,
								List *aggregates, double gain);
extern Candidate *drop_local_duplicates(Candidate *input, List *columns);

/* split.c */
extern List *find_aggregates(Node *exprs);
extern bool aggregate_ignores_order(const Aggref *aggregate);
extern bool can_split_aggregates(List *aggregates, const Distribution *dist);
extern Node *combine_aggregates(Node *exprs);
extern List *partial_aggregates(List *aggregates);

/* combine.c */
extern Path *create_combine_path(PlannerInfo *root, RelOptInfo *rel,
								 Candidate *partial, const Keys *keys,
								 List *aggregates, List *having, double groups);
extern void dissolve_combiners(List *combiners);

/* write.c */
extern Index streamed_target(const PlannerInfo *root);
extern bool can_ship_system_column(const PlannerInfo *root, const Var *var);
extern Cost coordinator_write_cost(PlannerInfo *root, const Path *rows);
extern Path *create_streamed_write_path(PlannerInfo *root, RelOptInfo *input,
										RelOptInfo *output);

/* upper.c */
extern Node *rows_needed(const Query *query);
extern void plan_upper_stage(PlannerInfo *root, UpperRelationKind stage,
							 RelOptInfo *input, RelOptInfo *output,
							 void *extra);

#endif /* DIST_JOIN_PATHS_H */
