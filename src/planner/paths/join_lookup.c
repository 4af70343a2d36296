/*
 * join_lookup.c
 *		Joining a few rows with a large table, by that table's index.
 *
 * For an inner join, it is enough to send the few rows.  The outer side of any other join
 * must not be on every node, so only its keys go, and fetch the rows that it can match.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "planner/paths/join_search.h"

/*
 * Of finding a side's matches for so many rows, which are distributed as given.  Further
 * tables in that side are taken to have indexes too.
 */
Cost
lookup_cost(const JoinSearch *search, int side, const Candidate *table,
			double probes, DistributionKind probes_are)
{
	int ntables = bms_num_members(
		bms_intersect(search->rels[side]->relids, search->root->all_baserels));
	Cost probing = probes * INDEX_PROBE_COST;
	Cost fetching = probes * search->matches[side] *
					(INDEX_FETCH_COST + (ntables - 1) * INDEX_PROBE_COST);

	if (probes_are == DIST_HASHED || probes_are == DIST_SCATTERED)
		return (probing + fetching) / search->nnodes;
	return probing + fetching / (table->dist.kind == DIST_REPLICATED
									 ? 1
									 : count_nodes(&table->needs));
}

/* The rows of the inner side that have one of the keys; or NULL. */
static Candidate *
fetch_matches(const JoinSearch *search, Candidate *table, Candidate *outer)
{
	Candidate *keys = move_with_latency(outer, (Distribution){DIST_REPLICATED},
										&search->context);
	Candidate *matches = make_candidate(CANDIDATE_JOIN, table);

	matches->rel = search->rels[1];
	matches->grouped = NIL;
	matches->join.inner = keys;
	matches->join.type = JOIN_SEMI;
	foreach_ptr (JoinKey, key, search->keys)
		matches->join.quals = lappend(matches->join.quals, key->clause);

	matches->rows =
		Min(table->rows, clamp_row_est(outer->rows * search->matches[1]));
	matches->startup_cost = keys->total_cost;
	matches->total_cost =
		keys->total_cost +
		lookup_cost(search, 1, table, outer->rows, DIST_REPLICATED);
	return merge_needs(search->root, &matches->needs, &keys->needs) ? matches
																	: NULL;
}

void
consider_lookup(JoinSearch *search)
{
	Candidate *table = search->cheapest[1];
	Candidate *outer = search->cheapest[0];
	List *columns = search->rels[0]->reltarget->exprs;
	JoinSearch *narrowed;
	Candidate *readers[2];
	Candidate *matches;

	if (search->type == JOIN_INNER || search->matches[1] < 0 ||
		search->fixed >= 0 || !is_partitioned(&table->dist) ||
		table->needs.has_streams || search->context.deferred != NIL ||
		lookup_cost(search, 1, table, outer->rows, DIST_REPLICATED) >=
			table->total_cost)
		return;

	if (!is_partitioned(&outer->dist))
		outer = on_one_node(outer, &search->context);
	for (int i = 0; i < 2; i++)
	{
		readers[i] = read_shared(outer, columns);
		readers[i]->rel = search->rels[0];
	}
	readers[0]->total_cost += outer->total_cost;
	if ((matches = fetch_matches(search, table, readers[1])) == NULL)
		return;

	narrowed = palloc(sizeof(JoinSearch));
	*narrowed = *search;
	if (!set_join_sides(narrowed, list_make1(readers[0]), list_make1(matches)))
		return;
	consider_all_moves(narrowed);
	search->results = narrowed->results;
	search->best = narrowed->best;
	search->has_improved = narrowed->has_improved;
}
