/*
 * candidate.c
 *		Making, costing and comparing candidates.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "planner/paths/ship.h"

/* Costs that differ by less than this fraction differ by rounding alone. */
#define COST_EPSILON 1e-12

/* In a chain of WITH queries, penalties can double with every link. */
#define MAX_PENALTY (PG_INT32_MAX / 4)

/* A candidate for a relation, with nothing below it yet. */
Candidate *
make_leaf(CandidateKind kind, PlannerInfo *root, RelOptInfo *rel)
{
	Candidate *candidate = palloc0(sizeof(Candidate));

	candidate->kind = kind;
	candidate->root = root;
	candidate->rel = rel;
	candidate->scale = 1;
	if (rel)
	{
		candidate->rows = rel->rows;
		candidate->width = rel->reltarget->width;
	}
	return candidate;
}

/* A candidate that so far does nothing to its input. */
Candidate *
make_candidate(CandidateKind kind, Candidate *input)
{
	Candidate *candidate = make_leaf(kind, input->root, NULL);

	candidate->input = input;
	candidate->dist = input->dist;
	candidate->needs = input->needs;
	candidate->rows = input->rows;
	candidate->scale = input->scale;
	candidate->width = input->width;
	candidate->scanned = input->scanned;
	candidate->is_guess = input->is_guess;
	candidate->startup_cost = input->startup_cost;
	candidate->total_cost = input->total_cost;
	candidate->grouped = input->grouped;
	return candidate;
}

/* The caller sees to it that the quals can be shipped. */
Candidate *
make_filter(Candidate *input, List *quals)
{
	Candidate *filter = make_candidate(CANDIDATE_FILTER, input);

	filter->quals = quals;
	filter->filter.node = -1;
	return filter;
}

static Oid
effective_user(Oid user)
{
	return OidIsValid(user) ? user : GetUserId();
}

/* Sets are shared between candidates, so they are never changed in place. */
static Bitmapset *
shared_union(Bitmapset *a, Bitmapset *b)
{
	return bms_is_subset(b, a) ? a : bms_union(a, b);
}

/* Add to some needs; false if one fragment cannot meet both. */
bool
merge_needs(PlannerInfo *root, Needs *needs, const Needs *more)
{
	if (needs->reads_tables && more->reads_tables && needs->user != more->user)
	{
		if (effective_user(needs->user) != effective_user(more->user))
			return refuse(
				"Give the views one owner, or set security_invoker on them.",
				"tables are read with the user mappings of different roles");
		root->glob->dependsOnRole = true;
	}
	if (more->reads_tables)
		needs->user = more->user;

	if (bms_num_members(more->nodes) > bms_num_members(needs->nodes) ||
		needs->home == NIL)
		needs->home = more->home ? more->home : needs->home;
	needs->nodes = shared_union(needs->nodes, more->nodes);
	needs->params = shared_union(needs->params, more->params);
	needs->reads_tables |= more->reads_tables;
	needs->reads_shards |= more->reads_shards;
	needs->has_inputs |= more->has_inputs;
	needs->has_detour |= more->has_detour;
	if (more->initplans != NIL)
		needs->initplans = list_union_ptr(needs->initplans, more->initplans);
	needs->has_subqueries |= more->has_subqueries;
	needs->has_streams |= more->has_streams;
	needs->has_joins |= more->has_joins;
	needs->may_be_large |= more->may_be_large;
	needs->penalty = Min(needs->penalty + more->penalty, MAX_PENALTY);
	if (more->deferred != NIL)
		needs->deferred = list_concat_copy(needs->deferred, more->deferred);
	needs->obeyed = shared_union(needs->obeyed, more->obeyed);
	needs->broken = shared_union(needs->broken, more->broken);
	return true;
}

/* Charge for work that is shared out like the candidate's rows. */
void
add_work(Candidate *candidate, Cost work)
{
	if (candidate->dist.kind == DIST_HASHED ||
		candidate->dist.kind == DIST_SCATTERED)
		work /= count_nodes(&candidate->needs);
	candidate->total_cost += work;
}

/* Make a candidate responsible for expressions that have passed can_ship(). */
bool
take_shipment(Candidate *candidate, const Shipment *shipment, double rows)
{
	if (shipment->may_vary && candidate->dist.kind == DIST_REPLICATED)
		return false;
	if (!merge_needs(candidate->root, &candidate->needs, &shipment->needs))
		return false;

	candidate->startup_cost += shipment->once;
	candidate->total_cost += shipment->once;
	add_work(candidate, shipment->per_row * rows);
	return true;
}

/* Have a candidate evaluate expressions for so many rows, if it can. */
bool
evaluate_in(Candidate *candidate, Node *exprs, double rows)
{
	Shipment shipment = {.root = candidate->root,
						 .computed = candidate->grouped};

	return can_ship(exprs, &shipment) &&
		   take_shipment(candidate, &shipment, rows);
}

static int
obedience(const Needs *needs)
{
	return bms_num_members(needs->obeyed) - bms_num_members(needs->broken);
}

/* Exact, unlike add_path(), whose fuzz would blur the choice of movement. */
bool
is_cheaper(const Candidate *a, const Candidate *b)
{
	if (a->needs.penalty != b->needs.penalty)
		return a->needs.penalty < b->needs.penalty;
	if (a->needs.has_detour != b->needs.has_detour)
		return b->needs.has_detour;
	if (planning->hints != NIL && obedience(&a->needs) != obedience(&b->needs))
		return obedience(&a->needs) > obedience(&b->needs);
	return a->total_cost < b->total_cost * (1 - COST_EPSILON);
}

Candidate *
cheapest_candidate(List *candidates)
{
	Candidate *cheapest = NULL;

	foreach_ptr (Candidate, candidate, candidates)
	{
		if (cheapest == NULL || is_cheaper(candidate, cheapest))
			cheapest = candidate;
	}
	return cheapest;
}

/* Add a candidate, which may be NULL, unless one that is as good is there. */
List *
keep_candidate(List *candidates, Candidate *candidate)
{
	ListCell *cell;

	if (candidate == NULL)
		return candidates;

	foreach_ptr (Candidate, old, candidates)
	{
		if (!is_cheaper(candidate, old) &&
			distribution_covers(&old->dist, &candidate->dist))
			return candidates;
	}
	foreach (cell, candidates)
	{
		const Candidate *old = lfirst(cell);

		if (!is_cheaper(old, candidate) &&
			distribution_covers(&candidate->dist, &old->dist))
			candidates = foreach_delete_current(candidates, cell);
	}
	return lappend(candidates, candidate);
}

/* Of several that cost the same, the newest goes. */
List *
drop_dearest_candidate(List *candidates)
{
	Candidate *dearest = linitial(candidates);

	foreach_ptr (Candidate, candidate, candidates)
	{
		if (!is_cheaper(candidate, dearest))
			dearest = candidate;
	}
	return list_delete_ptr(candidates, dearest);
}

/* The candidates directly below one.  A shared producer belongs to none of its readers. */
List *
candidate_inputs(const Candidate *candidate)
{
	if (candidate->kind == CANDIDATE_SETOP)
		return candidate->setop.inputs;
	if (candidate->kind == CANDIDATE_JOIN)
		return list_make2(candidate->input, candidate->join.inner);
	return candidate->input ? list_make1(candidate->input) : NIL;
}

Relids
relids_of(const Candidate *candidate)
{
	while (candidate->rel == NULL)
		candidate = candidate->input;
	return candidate->rel->relids;
}

/* The side of a join that has a table, or the other. */
Candidate *
joined_side(const Candidate *join, Index rtindex, bool has_it)
{
	return bms_is_member(rtindex, relids_of(join->input)) == has_it
			   ? join->input
			   : join->join.inner;
}

/* The keys that SortGroupClauses name in the query's target list. */
Keys
keys_for_clauses(PlannerInfo *root, List *clauses)
{
	return (Keys){
		.exprs = (List *) strip_nulling(
			(Node *) get_sortgrouplist_exprs(clauses, root->processed_tlist)),
		.clauses = clauses};
}
