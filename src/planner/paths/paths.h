/*
 * paths.h
 *		Making candidates for each part of a query.
 */
#ifndef DIST_JOIN_PATHS_H
#define DIST_JOIN_PATHS_H

#include "planner/paths/planning.h"

/* scan.c */
extern void add_scan_candidates(PlannerInfo *root, RelOptInfo *rel,
								RangeTblEntry *rte);
extern Candidate *unfiltered_scan(PlannerInfo *root, RelOptInfo *rel);
extern List *subquery_candidates(PlannerInfo *root, RelOptInfo *rel);
extern Candidate *input_candidate(PlannerInfo *root, RelOptInfo *rel);
extern List *candidates_or_input(PlannerInfo *root, RelOptInfo *rel);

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
extern void plan_grouping(PlannerInfo *root, RelOptInfo *input,
						  RelOptInfo *output, List *having);
extern List *distinct_candidates(PlannerInfo *root, List *inputs, double rows);
extern Candidate *drop_local_duplicates(Candidate *input, List *columns);

/* split.c */
extern List *find_aggregates(Node *exprs);
extern bool aggregate_ignores_order(const Aggref *aggregate);
extern bool can_split_aggregates(List *aggregates, const Distribution *dist);
extern Node *combine_aggregates(Node *exprs);
extern List *partial_aggregates(List *aggregates);

/* combine.c */
extern Path *create_combine_path(PlannerInfo *root, RelOptInfo *rel,
								 Candidate *partial, List *aggregates,
								 List *having, double groups);
extern void dissolve_combiners(List *combiners);

/* write.c */
extern Index streamed_target(const PlannerInfo *root);
extern bool can_ship_system_column(const PlannerInfo *root, const Var *var);
extern Path *create_streamed_write_path(PlannerInfo *root, RelOptInfo *input,
										RelOptInfo *output);

/* upper.c */
extern void plan_upper_stage(PlannerInfo *root, UpperRelationKind stage,
							 RelOptInfo *input, RelOptInfo *output,
							 void *extra);

#endif /* DIST_JOIN_PATHS_H */
