/*
 * planning.h
 *		What we know during one run of core's planner.
 */
#ifndef DIST_JOIN_PLANNING_H
#define DIST_JOIN_PLANNING_H

#include "nodes/extensible.h"
#include "utils/hsearch.h"

#include "planner/paths/candidate.h"

/* The state of one run of the standard planner. */
typedef struct Planning
{
	MemoryContext context;
	List *datanodes;
	bool reads_shards; /* as far as has been seen */
	List *hints;	   /* Hints */
	Bitmapset *obeyed; /* as in Needs, of the plan's GATHERs */
	Bitmapset *broken;
	bool may_defer;			/* leave unshippable quals until after the joins? */
	bool has_deferred;		/* has a join made use of that? */
	Bitmapset *shared_ctes; /* plan_ids of WITH queries with candidates */

	/* WITH queries to keep on the coordinator, each as its location + 1. */
	Bitmapset *unshared;

	const CustomPathMethods *gather_methods; /* turn a path into a plan */
	bool has_fdw_costs;						 /* looked up once, on first use */
	Cost fdw_startup_cost;
	Cost fdw_tuple_cost;
	HTAB *rels;				/* RelStates */
	List *known_objects;	/* OIDs of types, collations and extensions */
	List *doubtful_objects; /* see note_foreign_columns() */
	List *approved_objects; /* ObjectAddresses that passed can_provide() */
	List *roles; /* as which datanodes may act, beside the current one */
	bool has_other_tables; /* than shards, whose servers we leave as they are */
	bool trusts_objects;   /* see list_needs() */
	bool depends_on_role;
	List *functions;	   /* OIDs of those that fragments may call */
	List *refusals;		   /* see refusal.c */
	List *pages;		   /* see first_page.c */
	List *gathers;		   /* the plan nodes made so far, */
	List *combiners;	   /* to be tidied up at the end */
	int finalized;		   /* see external_params() */
	Bitmapset *absorbed;   /* plan_ids of SubPlans that run inside fragments */
	Bitmapset *unstreamed; /* numbers of writes that cannot be streamed */
} Planning;

/* What we know about a RelOptInfo. */
typedef struct RelState
{
	RelOptInfo *rel;
	List *candidates;	/* the cheapest for each useful distribution */
	List *first_page;	/* those for only the first rows of the leading table */
	Candidate *lateral; /* for a LATERAL item, which has no others */
	Dependence *dependence;
	bool knows_indexes;
	List *indexes;			  /* see index_cost.c */
	Candidate *offered;		  /* the last one that became a path */
	bool prefers_coordinator; /* did its aggregates best finish there? */
} RelState;

/* planning.c */
extern Planning *planning; /* NULL unless distributed plans are possible */
extern RelState *rel_state(RelOptInfo *rel);
extern List *rel_candidates(RelOptInfo *rel);

/* refusal.c */
extern bool refuse(const char *hint, const char *format, ...)
	pg_attribute_printf(2, 3);
extern void report_refusals(const Planning *finished,
							const PlannedStmt *statement);

#endif /* DIST_JOIN_PLANNING_H */
