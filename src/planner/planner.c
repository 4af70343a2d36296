/*
 * planner.c
 *		Where core's planner calls ours.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "foreign/fdwapi.h"
#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "common/config.h"
#include "common/write.h"
#include "planner/deparse/plans.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"
#include "planner/planner.h"
#include "planner/rewrite/rewrite.h"
#include "planner/with_queries.h"

/* Rows that are locked or changed must come from a Foreign Scan, with their ctid. */
static bool
may_distribute(const PlannerInfo *root)
{
	CmdType command = root->parse->commandType;

	return planning && (command == CMD_SELECT || command == CMD_INSERT) &&
		   root->rowMarks == NIL;
}

static bool
offer_gather(RelOptInfo *rel, bool force)
{
	return offer_path(
		rel, cheapest_streaming_path(rel, rel_candidates(rel), rel->reltarget),
		force || dist_join_force);
}

/*
 * Core rebuilds the paths of the last relation, without ours, if it is
 * partitioned.
 */
static void
offer_last_gather(RelOptInfo *rel, bool force)
{
	const Candidate *best = cheapest_candidate(rel_candidates(rel));
	Path *path =
		cheapest_streaming_path(rel, rel_candidates(rel), rel->reltarget);

	if (path &&
		offer_path(rel, path,
				   force || dist_join_force || belongs_on_datanodes(best)) &&
		IS_PARTITIONED_REL(rel))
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

void
set_scan_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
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

	/* A scan of a WITH query looks cheap, since core has charged for its rows elsewhere. */
	else if (bms_equal(rel->relids, root->all_baserels))
		offer_last_gather(rel, rte->rtekind == RTE_CTE);
	else
		offer_gather(rel, rte->rtekind == RTE_CTE);
}

void
set_join_paths(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *outerrel,
			   RelOptInfo *innerrel, JoinType jointype,
			   JoinPathExtraData *extra)
{
	Candidate *best;

	if (!may_distribute(root) || IS_OTHER_REL(joinrel))
		return;

	/* Core joins a semijoin's inner side early, to a table that has the same key. */
	if (jointype == JOIN_UNIQUE_INNER && !is_write_query(root->parse) &&
		!bms_is_subset(extra->sjinfo->min_lefthand, outerrel->relids))
		jointype = JOIN_SEMI;
	add_join_candidates(root, joinrel, outerrel, innerrel, jointype,
						extra->restrictlist);

	best = cheapest_candidate(rel_candidates(joinrel));
	if (best == NULL ||
		(best == rel_state(joinrel)->offered && !dist_join_force))
		return;
	rel_state(joinrel)->offered = best;
	if (offer_gather(joinrel, false) && dist_join_force)
		joinrel->nparts = 0;
}

/* Could some wrapper push down a join of its own? */
static bool
may_join_remotely(List *rels)
{
	foreach_node (RelOptInfo, rel, rels)
	{
		if (rel->fdwroutine && rel->fdwroutine->GetForeignJoinPaths)
			return true;
	}
	return enable_partitionwise_join;
}

/* "search" is another extension's, or NULL.  Others may be making join paths too. */
RelOptInfo *
search_joins(PlannerInfo *root, int levels_needed, List *initial_rels,
			 join_search_hook_type search, bool others_make_joins)
{
	bool has_pseudoconstants = root->hasPseudoConstantQuals;
	RelOptInfo *rel;

	/*
	 * We put such quals in the fragment, so core need not keep the join from
	 * us.
	 */
	if (JOIN_HOOK_SKIPS_PSEUDOCONSTANTS && may_distribute(root) &&
		planning->rels && !others_make_joins &&
		!may_join_remotely(initial_rels))
		root->hasPseudoConstantQuals = false;

	if (may_distribute(root))
		adjust_estimates(root, initial_rels);

	if (search)
		rel = search(root, levels_needed, initial_rels);
	else if (enable_geqo && levels_needed >= geqo_threshold)
		rel = geqo(root, levels_needed, initial_rels);
	else
		rel = standard_join_search(root, levels_needed, initial_rels);
	root->hasPseudoConstantQuals = has_pseudoconstants;

	if (may_distribute(root) && !IS_DUMMY_REL(rel))
	{
		offer_last_gather(rel, false);
		set_cheapest(rel);
	}
	return rel;
}

void
set_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	if (is_write_query(root->parse))
	{
		if (stage == UPPERREL_FINAL)
			set_write_path(root, input, output);
	}
	else if (may_distribute(root) && planning->rels)
		plan_upper_stage(root, stage, input, output, extra);
}

/* Run core's planner, with our hooks using "state" or doing nothing if NULL. */
static PlannedStmt *
run_planner(planner_hook_type plan, Planning *state, Query *query,
			const char *sql, int options, ParamListInfo params)
{
	Planning *outer = planning;
	PlannedStmt *volatile statement = NULL;

	PG_TRY();
	{
		planning = state;
		statement = plan(query, sql, options, params);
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
		statement->dependsOnRole |= state->depends_on_role;
	}
	return statement;
}

/* What core's planner is called with, beside the query. */
typedef struct PlannerCall
{
	planner_hook_type plan;
	const char *sql;
	int options;
	ParamListInfo params;
} PlannerCall;

/* One run of the planner. */
typedef struct Outcome
{
	Planning state;
	PlannedStmt *statement;
	Repeats repeats;
} Outcome;

/* Core's planner scribbles on the query. */
static Outcome
plan_once(const PlannerCall *call, Planning state, Query *query)
{
	Outcome outcome = {state};

	outcome.statement = run_planner(call->plan, &outcome.state, query,
									call->sql, call->options, call->params);
	outcome.repeats = settle_with_queries(outcome.statement, &outcome.state);
	return outcome;
}

static bool
is_better(const Outcome *a, const Outcome *b)
{
	int obedience =
		bms_num_members(a->state.obeyed) - bms_num_members(b->state.obeyed);

	if (a->repeats.are_wrong != b->repeats.are_wrong)
		return b->repeats.are_wrong;
	if (bms_is_empty(a->state.unstreamed) != bms_is_empty(b->state.unstreamed))
		return bms_is_empty(a->state.unstreamed);
	if (obedience != 0)
		return obedience > 0;
	return a->statement->planTree->total_cost + a->repeats.cost <
		   b->statement->planTree->total_cost + b->repeats.cost;
}

/* Plan a query, and again with those WITH queries on the coordinator that it would repeat. */
static Outcome
plan_with_queries(const PlannerCall *call, Planning state, const Query *query)
{
	Outcome best =
		plan_once(call, state, copyObject(unconstify(Query *, query)));
	Outcome last = best;

	while (!bms_is_subset(last.repeats.locations, state.unshared))
	{
		state.unshared = bms_union(state.unshared, last.repeats.locations);
		last = plan_once(call, state, copyObject(unconstify(Query *, query)));
		best = is_better(&last, &best) ? last : best;
	}
	return best;
}

/* Plan a query with quals deferred past its joins, and if there are any, without. */
static Outcome
plan_form(const PlannerCall *call, Planning state, const Query *query)
{
	Outcome deferring;
	Outcome other;

	state.may_defer = true;
	deferring = plan_with_queries(call, state, query);
	if (!deferring.state.has_deferred)
		return deferring;

	state.may_defer = false;
	other = plan_with_queries(call, state, query);
	return is_better(&other, &deferring) ? other : deferring;
}

/* A query of one table has only one form, and is worth no copy. */
static bool
is_simple(const Query *query)
{
	return list_length(query->rtable) <= 1 && query->cteList == NIL &&
		   !query->hasSubLinks &&
		   (query->rtable == NIL ||
			linitial_node(RangeTblEntry, query->rtable)->rtekind ==
				RTE_RELATION);
}

static Outcome
choose_form(Outcome best, Outcome rewritten)
{
	return rewritten.state.gathers != NIL &&
				   bms_is_empty(rewritten.state.unstreamed) &&
				   is_better(&rewritten, &best)
			   ? rewritten
			   : best;
}

/* Plan a query as it is, and perhaps rewritten. */
static Outcome
plan_best_form(const PlannerCall *call, Planning state, Query *query)
{
	Outcome best;

	if (state.datanodes == NIL)
		return (Outcome){state, run_planner(call->plan, NULL, query, call->sql,
											call->options, call->params)};
	if (is_simple(query))
		return plan_once(call, state, query);

	limit_exists((Node *) query, NULL);
	best = plan_form(call, state, query);
	foreach_node (Query, form,
				  best.state.reads_shards ? other_forms(query) : NIL)
		best = choose_form(best, plan_form(call, state, form));
	return best;
}

/* Try the ways to carry out a statement's writes, until there is a plan for each. */
static Outcome
plan_statement(PlannerCall call, Planning blank, Query *query)
{
	List *choices = list_write_choices(query, blank.datanodes != NIL);
	Outcome best;

	if (choices != NIL)
		call.options &= ~CURSOR_OPT_PARALLEL_OK;
	do
	{
		best =
			plan_best_form(&call, blank, apply_write_choices(query, choices));
		blank.refusals = best.state.refusals;
	} while (
		revise_write_choices(choices, best.statement, best.state.unstreamed));

	if (choices != NIL)
	{
		best.statement->commandType = query->commandType;
		best.statement->hasReturning = query->returningList != NIL;
	}
	return best;
}

/* Have "plan" plan a query, with our hooks offering it distributed paths. */
PlannedStmt *
plan_distributed(planner_hook_type plan, Query *query, const char *sql,
				 int options, ParamListInfo params)
{
	PlannerCall call = {plan, sql, options, params};
	Planning blank = {.context = CurrentMemoryContext,
					  .gather_methods = &gather_path_methods};
	Query *by_key;
	Outcome best;

	if (dist_join_enabled && schema_is_current())
		blank.datanodes = get_datanodes();
	if (blank.datanodes != NIL)
		blank.hints = parse_hints(sql, query->stmt_location);

	include_target_shards(query);
	by_key = precompute_by_key(query, blank.datanodes);
	best = plan_statement(call, blank, query);
	if (by_key)
		best = choose_form(best, plan_statement(call, blank, by_key));

	if (best.state.datanodes != NIL)
	{
		report_refusals(&best.state, best.statement);
		report_hints(&best.state);
	}
	return best.statement;
}
