/*
 * planner.c
 *		Where core's planner calls ours.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "utils/memutils.h"

#include "catalog/cluster.h"
#include "session/session.h"
#include "common/compat.h"
#include "common/config.h"
#include "planner/paths/paths.h"

Planning *planning = NULL;

static planner_hook_type next_planner_hook;
static set_rel_pathlist_hook_type next_set_rel_pathlist_hook;
static set_join_pathlist_hook_type next_set_join_pathlist_hook;
static join_search_hook_type next_join_search_hook;
static create_upper_paths_hook_type next_create_upper_paths_hook;

static void
forget_rel(void *rel)
{
	if (planning && planning->rels)
		hash_search(planning->rels, &rel, HASH_REMOVE, NULL);
}

/* Our state for a relation, made on first use. */
RelState *
rel_state(RelOptInfo *rel)
{
	RelState *state;
	bool found;

	if (planning->rels == NULL)
	{
		HASHCTL control = {.keysize = sizeof(RelOptInfo *),
						   .entrysize = sizeof(RelState),
						   .hcxt = planning->context};

		planning->rels = hash_create("dist_join relations", 32, &control,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}

	state = hash_search(planning->rels, &rel, HASH_ENTER, &found);
	if (found)
		return state;
	*state = (RelState){.rel = rel};

	/*
	 * The genetic optimizer throws its relations away, and reuses the memory.
	 */
	if (GetMemoryChunkContext(rel) != planning->context)
	{
		MemoryContextCallback *callback = MemoryContextAlloc(
			GetMemoryChunkContext(rel), sizeof(MemoryContextCallback));

		*callback = (MemoryContextCallback){.func = forget_rel, .arg = rel};
		MemoryContextRegisterResetCallback(GetMemoryChunkContext(rel),
										   callback);
	}
	return state;
}

List *
rel_candidates(RelOptInfo *rel)
{
	const RelState *state =
		planning->rels ? hash_search(planning->rels, &rel, HASH_FIND, NULL)
					   : NULL;

	return state ? state->candidates : NIL;
}

/*
 * Rows that are locked or changed must come from where postgres_fdw reads them.
 */
static bool
may_distribute(const PlannerInfo *root)
{
	CmdType command = root->parse->commandType;

	return planning && (command == CMD_SELECT || command == CMD_INSERT) &&
		   root->rowMarks == NIL;
}

static bool
offer_gather(RelOptInfo *rel)
{
	return offer_path(
		rel, cheapest_streaming_path(rel, rel_candidates(rel), rel->reltarget),
		dist_join_force);
}

/*
 * Core rebuilds the paths of the last relation, without ours, if it is
 * partitioned.
 */
static void
offer_last_gather(RelOptInfo *rel)
{
	Path *path =
		cheapest_streaming_path(rel, rel_candidates(rel), rel->reltarget);

	if (offer_path(rel, path, dist_join_force) && IS_PARTITIONED_REL(rel))
	{
		offer_path(rel, path, true);
		rel->nparts = 0;
	}
}

static bool
is_partition(const PlannerInfo *root, const RelOptInfo *rel)
{
	return IS_OTHER_REL(rel) &&
		   OidIsValid(root->append_rel_array[rel->relid]->parent_reloid);
}

static void
set_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index rti,
			   RangeTblEntry *rte)
{
	if (next_set_rel_pathlist_hook)
		next_set_rel_pathlist_hook(root, rel, rti, rte);
	if (is_partition(root, rel))
		return;

	if (may_distribute(root))
		add_scan_candidates(root, rel, rte);
	else if (planning && rte->relkind == RELKIND_PARTITIONED_TABLE &&
			 bms_membership(root->all_baserels) == BMS_MULTIPLE)
		refuse("Compute the join in a WITH query marked MATERIALIZED.",
			   "the statement locks, updates or deletes rows");

	if (samples_shards(rte) && !IS_DUMMY_REL(rel))
		set_sample_path(root, rel, may_distribute(root));
	else if (!may_distribute(root))
		return;
	else if (bms_equal(rel->relids, root->all_baserels))
		offer_last_gather(rel);
	else
		offer_gather(rel);
}

static void
set_join_paths(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *outerrel,
			   RelOptInfo *innerrel, JoinType jointype,
			   JoinPathExtraData *extra)
{
	Candidate *best;

	if (next_set_join_pathlist_hook)
		next_set_join_pathlist_hook(root, joinrel, outerrel, innerrel, jointype,
									extra);
	if (!may_distribute(root) || IS_OTHER_REL(joinrel))
		return;

	add_join_candidates(root, joinrel, outerrel, innerrel, jointype,
						extra->restrictlist);

	best = cheapest_candidate(rel_candidates(joinrel));
	if (best == NULL ||
		(best == rel_state(joinrel)->offered && !dist_join_force))
		return;
	rel_state(joinrel)->offered = best;
	if (offer_gather(joinrel) && dist_join_force)
		joinrel->nparts = 0;
}

/* Could postgres_fdw push down a join of its own? */
static bool
may_join_remotely(List *rels)
{
	foreach_node (RelOptInfo, rel, rels)
	{
		if (rel->fdwroutine)
			return true;
	}
	return enable_partitionwise_join;
}

static RelOptInfo *
search_joins(PlannerInfo *root, int levels_needed, List *initial_rels)
{
	bool has_pseudoconstants = root->hasPseudoConstantQuals;
	RelOptInfo *rel;

	/*
	 * We put such quals in the fragment, so core need not keep the join from
	 * us.
	 */
	if (JOIN_HOOK_SKIPS_PSEUDOCONSTANTS && may_distribute(root) &&
		planning->rels && next_set_join_pathlist_hook == NULL &&
		!may_join_remotely(initial_rels))
		root->hasPseudoConstantQuals = false;

	if (next_join_search_hook)
		rel = next_join_search_hook(root, levels_needed, initial_rels);
	else if (enable_geqo && levels_needed >= geqo_threshold)
		rel = geqo(root, levels_needed, initial_rels);
	else
		rel = standard_join_search(root, levels_needed, initial_rels);
	root->hasPseudoConstantQuals = has_pseudoconstants;

	if (may_distribute(root) && !IS_DUMMY_REL(rel))
	{
		offer_last_gather(rel);
		set_cheapest(rel);
	}
	return rel;
}

static void
create_upper_paths(PlannerInfo *root, UpperRelationKind stage,
				   RelOptInfo *input, RelOptInfo *output, void *extra)
{
	if (next_create_upper_paths_hook)
		next_create_upper_paths_hook(root, stage, input, output, extra);
	if (may_distribute(root) && planning->rels)
		plan_upper_stage(root, stage, input, output, extra);
}

/* Run core's planner, with our hooks using "state" or doing nothing if NULL. */
static PlannedStmt *
run_planner(Planning *state, Query *query, const char *sql, int options,
			ParamListInfo params)
{
	Planning *outer = planning;
	PlannedStmt *volatile statement = NULL;

	PG_TRY();
	{
		planning = state;
		statement = (next_planner_hook ? next_planner_hook : standard_planner)(
			query, sql, options, params);
	}
	PG_FINALLY();
	{
		planning = outer;
	}
	PG_END_TRY();

	if (state)
	{
		dissolve_combiners(state->combiners);
		finish_gathers(state->gathers);
		keep_subplans_out_of_async_scans(statement);
	}
	return statement;
}

static PlannedStmt *
plan_statement(Query *query, const char *sql, int options, ParamListInfo params)
{
	Planning original = {.context = CurrentMemoryContext};
	Planning rewritten;
	PlannedStmt *statement;
	Query *copy;

	/* postgres_fdw may ask the datanodes for estimates. */
	release_sessions();

	if (dist_join_enabled && sessions_can_be_borrowed())
		original.datanodes = get_datanodes();
	if (original.datanodes == NIL)
		return run_planner(NULL, query, sql, options, params);

	rewritten = original;
	copy = rewrite_for_distribution(query);
	statement = run_planner(&original, query, sql, options, params);

	if (copy && original.rels)
	{
		PlannedStmt *other =
			run_planner(&rewritten, copy, sql, options, params);

		if (rewritten.gathers != NIL &&
			other->planTree->total_cost < statement->planTree->total_cost)
		{
			statement = other;
			original = rewritten;
		}
	}

	report_refusals(&original, statement);
	return statement;
}

void
init_planner(void)
{
	next_planner_hook = planner_hook;
	planner_hook = plan_statement;
	next_set_rel_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_scan_paths;
	next_set_join_pathlist_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = set_join_paths;
	next_join_search_hook = join_search_hook;
	join_search_hook = search_joins;
	next_create_upper_paths_hook = create_upper_paths_hook;
	create_upper_paths_hook = create_upper_paths;
	init_stock_scans();
}
