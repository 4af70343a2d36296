/*
 * paths.h
 *		What the parts of the planner share.  See the README in this directory.
 */
#ifndef DIST_JOIN_PLANNER_H
#define DIST_JOIN_PLANNER_H

#include "nodes/extensible.h"
#include "utils/hsearch.h"

#include "planner/paths/candidate.h"

/* The state of one run of the standard planner. */
typedef struct Planning
{
	MemoryContext context;
	List *datanodes;
	bool has_fdw_costs; /* looked up once, on first use */
	Cost fdw_startup_cost;
	Cost fdw_tuple_cost;
	HTAB *rels;			 /* RelStates */
	List *known_objects; /* OIDs of types, collations and extensions */
	List *functions;	 /* OIDs of those that fragments may call */
	List *refusals;		 /* see refusal.c */
	List *gathers;		 /* the plan nodes made so far, */
	List *combiners;	 /* to be tidied up at the end */
	Bitmapset *absorbed; /* plan_ids of SubPlans that run inside fragments */
} Planning;

/* What we know about a RelOptInfo. */
typedef struct RelState
{
	RelOptInfo *rel;
	List *candidates;		  /* the cheapest for each useful distribution */
	Candidate *offered;		  /* the last one that became a path */
	bool prefers_coordinator; /* did its aggregates best finish there? */
} RelState;

/* hooks.c */
extern Planning *planning; /* NULL unless distributed plans are possible */
extern void init_planner(void);
extern RelState *rel_state(RelOptInfo *rel);
extern List *rel_candidates(RelOptInfo *rel);

/* refusal.c */
extern bool refuse(const char *hint, const char *format, ...)
	pg_attribute_printf(2, 3);
extern void report_refusals(const Planning *finished,
							const PlannedStmt *statement);

/* plan_tree.c */
extern List *plan_children(const Plan *plan);
extern void keep_subplans_out_of_async_scans(PlannedStmt *statement);

/* rewrite.c, decorrelate.c */
extern Query *rewrite_for_distribution(Query *query);
extern bool decorrelate_subqueries(Query *query);

/* scan.c */
extern void add_scan_candidates(PlannerInfo *root, RelOptInfo *rel,
								RangeTblEntry *rte);
extern Candidate *unfiltered_scan(PlannerInfo *root, RelOptInfo *rel);
extern List *subquery_candidates(PlannerInfo *root, RelOptInfo *rel);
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

/* fallback.c */
typedef struct Fallback
{
	const Candidate *broadcast;
	double row_limit;
	Candidate *candidate; /* the whole fragment, without that broadcast */
} Fallback;

extern List *plan_fallbacks(const Candidate *candidate);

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

/* upper.c */
extern void plan_upper_stage(PlannerInfo *root, UpperRelationKind stage,
							 RelOptInfo *input, RelOptInfo *output,
							 void *extra);

/* gather_path.c */
typedef struct StreamingPath
{
	CustomPath custom; /* its custom_paths feed streams */
	Candidate *candidate;
	List *outputs; /* what the datanodes return */
	bool filters;  /* are the table's quals left to the coordinator? */
} StreamingPath;

extern List *pinning_values(const Candidate *candidate);
extern Path *create_streaming_path(RelOptInfo *rel, Candidate *candidate,
								   PathTarget *target);
extern Path *cheapest_streaming_path(RelOptInfo *rel, List *candidates,
									 PathTarget *target);
extern bool offer_path(RelOptInfo *rel, Path *path, bool force);

/* gather_plan.c */
extern const CustomPathMethods gather_path_methods;
extern void finish_gathers(List *gathers);

/* ship.c */
typedef struct Shipment
{
	PlannerInfo *root;
	Needs needs;
	Cost once; /* for the subqueries in it */
	Cost per_row;
	bool may_vary;	/* could two nodes get different results for one row? */
	int guards;		/* CASEs and the like around the node being looked at */
	int conditions; /* those, and also ANDs and ORs */
} Shipment;

extern bool take_shipment(Candidate *candidate, const Shipment *shipment,
						  double rows);
extern bool can_ship(Node *node, Shipment *shipment);
extern bool can_ship_columns(int count);
extern bool can_ship_keys(Keys keys, Shipment *shipment);
extern bool can_ship_full_join(List *restrictlist);
extern bool is_coordinator_value(Node *node);
extern bool is_indivisible(Node *node, List *grouped);

/* ship_object.c */
extern void note_table_objects(Oid relid, bool is_on_all_nodes);
extern bool can_ship_type(Oid type);
extern bool can_ship_collation(Oid collation);
extern bool can_ship_column(Expr *expr);
extern bool can_ship_function(Oid function);
extern bool can_ship_operator(Oid operator);
extern bool can_ship_cast(Oid source, Oid target);
extern bool is_standard_search_config(Oid config);

/* stock_scan.c */
extern void init_stock_scans(void);

/* subplan.c */
extern SubPlan *choose_subplan(Node *node);
extern Candidate *subplan_candidate(PlannerInfo *root, SubPlan *subplan);
extern bool initplan_may_fail(const PlannerInfo *root, int paramid);
extern bool can_ship_subplan(SubPlan *subplan, Shipment *shipment);

#endif /* DIST_JOIN_PLANNER_H */
