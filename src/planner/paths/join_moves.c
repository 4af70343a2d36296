/*
 * join_moves.c
 *		Which side of a join moves, and how.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "common/fragment.h"
#include "planner/paths/join_search.h"
#include "planner/paths/paths.h"

/* In a query of more tables, a join keeps only its cheapest few candidates. */
#define MANY_TABLES 8
#define FEW_CANDIDATES 3

/* Costs within this fraction of each other count as the same there. */
#define TIE_SHARE 0.01

/* What is left of a row's cost in a stream, if a run-time filter drops it. */
#define FILTERED_ROW_SHARE 0.5

/* With fewer rows, waiting for the filters takes about as long as they save. */
#define FILTERED_STREAM_MIN_ROWS 200000

/* A side, and where it must go first; NULL to stay. */
typedef struct Move
{
	Candidate *input;
	const Distribution *to;
} Move;

static const Distribution everywhere = {DIST_REPLICATED};

/*
 * May a side be on every node?  Not if its unmatched rows are returned, nor the
 * outer side of a semijoin: several nodes would return the same row.
 */
static bool
may_be_copied(JoinType type, int side)
{
	return type == JOIN_INNER || (side == 1 && type != JOIN_FULL);
}

static bool
drops_unmatched(JoinType type, int side)
{
	return type == JOIN_SEMI || may_be_copied(type, side);
}

static double
join_rows(const JoinSearch *search)
{
	return clamp_row_est(search->rel->rows * search->scale);
}

/* What a hash join would do, or without an equality a nested loop. */
static Cost
join_work(const JoinSearch *search)
{
	double outer = search->cheapest[0]->rows;
	double inner = search->cheapest[1]->rows;
	Cost per_pair = search->shipment.per_row;

	if (search->keys == NIL)
		return outer * inner * per_pair + join_rows(search) * cpu_tuple_cost;
	return (outer + inner) * cpu_operator_cost +
		   Min(outer, inner) * cpu_tuple_cost +
		   join_rows(search) * (cpu_tuple_cost + per_pair);
}

/* Begin, or go on with other candidates for the sides.  False if no fragment can have both. */
bool
set_join_sides(JoinSearch *search, List *outer, List *inner)
{
	search->candidates[0] = outer;
	search->candidates[1] = inner;
	search->context = (Needs){0};
	search->scale = 1 / search->selectivity;
	for (int side = 0; side < 2; side++)
	{
		search->cheapest[side] = cheapest_candidate(search->candidates[side]);
		if (search->cheapest[side] == NULL ||
			!merge_needs(search->root, &search->context,
						 &search->cheapest[side]->needs))
			return false;
		if (side == 0 || search->type == JOIN_INNER)
			search->scale *= search->cheapest[side]->scale;
	}
	search->nnodes = count_nodes(&search->context);
	search->work = join_work(search);
	search->best = cheapest_candidate(search->results);
	search->decision = palloc(sizeof(Decision));
	*search->decision = (Decision){-1, -1};
	return true;
}

/* What a side saves by staying in place, and being looked up in an index. */
static Cost
index_saving(const JoinSearch *search, const Move moves[2], int side)
{
	const Move *other = &moves[1 - side];
	const Candidate *table = moves[side].input;

	if (moves[side].to || search->matches[side] < 0 || table->needs.has_streams)
		return 0;
	return table->total_cost + search->work / search->nnodes -
		   lookup_cost(search, side, table, other->input->rows,
					   other->to ? other->to->kind : other->input->dist.kind);
}

/* What a side saves as it is redistributed, by the filter of the other's hash table. */
static Cost
filter_saving(const JoinSearch *search, const Move moves[2], int side)
{
	const Candidate *probe = moves[side].input;
	const Candidate *build = moves[1 - side].input;

	if (moves[side].to == NULL || moves[side].to->kind != DIST_HASHED ||
		!is_partitioned(&probe->dist) || !drops_unmatched(search->type, side) ||
		probe->rows <
			Max(FILTERED_STREAM_MIN_ROWS, FILTER_MIN_ROWS * search->nnodes) ||
		build->rows > probe->rows || join_rows(search) >= probe->rows ||
		build->rows * build->width >
			(double) get_hash_memory_limit() * search->nnodes)
		return 0;
	return (1 - FILTERED_ROW_SHARE) * (1 - join_rows(search) / probe->rows) *
		   movement_cost(probe, DIST_HASHED, search->nnodes);
}

/* At most one of these applies. */
static Cost
best_saving(const JoinSearch *search, const Move moves[2])
{
	Cost saving = 0;

	for (int side = 0; side < 2; side++)
		saving = Max(saving, Max(index_saving(search, moves, side),
								 filter_saving(search, moves, side)));
	return saving;
}

static void
note_decision(const JoinSearch *search, const Move moves[2])
{
	double *best = &search->decision->redistribute;
	double units = 0;

	for (int side = 0; side < 2; side++)
	{
		if (moves[side].to == NULL)
			continue;
		units += movement_units(moves[side].input, moves[side].to->kind,
								search->nnodes);
		if (moves[side].to->kind == DIST_REPLICATED)
			best = &search->decision->broadcast;
	}
	if (units > 0 && (*best < 0 || units < *best))
		*best = units;
}

static bool
has_many_tables(const JoinSearch *search)
{
	return bms_num_members(search->root->all_baserels) > MANY_TABLES;
}

/* Would keep_join() drop it, or just swap it for another that is as good? */
static bool
is_one_too_many(const JoinSearch *search, Cost cost)
{
	foreach_ptr (Candidate, result, search->results)
	{
		if (cost < result->total_cost * (1 - TIE_SHARE))
			return false;
	}
	return list_length(search->results) >= FEW_CANDIDATES &&
		   has_many_tables(search);
}

/*
 * No distribution is worth more than the stream that would bring it about, and
 * one that the best result has already is worth nothing.
 */
static bool
is_hopeless(const JoinSearch *search, const Move moves[2], Cost saving)
{
	const Candidate *best = search->best;
	Cost cost = search->work / search->nnodes - saving;
	int penalty = 0;

	if (best == NULL || best->needs.has_detour || planning->hints != NIL)
		return false;

	for (int side = 0; side < 2; side++)
	{
		const Move *move = &moves[side];

		cost += move->input->total_cost;
		penalty += move->input->needs.penalty;
		if (move->to)
		{
			cost += movement_cost(move->input, move->to->kind, search->nnodes);
			penalty += movement_penalty(move->input, move->to->kind);
		}
	}

	if (penalty != best->needs.penalty)
		return penalty > best->needs.penalty;
	if (is_one_too_many(search, cost))
		return true;
	if (cost <= best->total_cost)
		return false;

	for (int side = 0; side < 2; side++)
	{
		if (moves[side].to && distribution_covers(&best->dist, moves[side].to))
			return true;
	}
	return cost >
		   best->total_cost + movement_cost(best, DIST_HASHED, search->nnodes);
}

/* The equality that joins one side's hash key to "other", or to anything. */
static const JoinKey *
find_join_key(const JoinSearch *search, const HashKey *key, int side,
			  const HashKey *other)
{
	foreach_ptr (JoinKey, join_key, search->keys)
	{
		if (hasher_respects(&key->hasher, &join_key->hasher) &&
			key_has_expr(key, join_key->sides[side], true) &&
			(other == NULL ||
			 key_has_expr(other, join_key->sides[1 - side], true)))
			return join_key;
	}
	return NULL;
}

/* Where a side that is already hashed like the moving one would be sent. */
static const Distribution *
same_place(const JoinSearch *search, const Distribution *moving,
		   int moving_side)
{
	const HashKey *key = linitial(moving->keys);
	Distribution *place = palloc(sizeof(Distribution));

	*place =
		hashed_on(moving->route,
				  list_make1(make_hash_key(
					  key->hasher, find_join_key(search, key, moving_side, NULL)
									   ->sides[1 - moving_side])));
	return place;
}

/* Let the larger side that is skewed keep its hot rows; true if one does. */
static bool
spread_skew(const JoinSearch *search, const Move moves[2], Candidate *sides[2])
{
	int larger = sides[0]->rows >= sides[1]->rows ? 0 : 1;

	for (int i = 0; i < 2; i++)
	{
		int side = i == 0 ? larger : 1 - larger;
		const Skew *skew;

		if (moves[side].to == NULL || moves[side].to->kind != DIST_HASHED)
			continue;
		skew = find_skew(sides[side], may_be_copied(search->type, 1 - side),
						 search->nnodes);
		if (skew == NULL)
			continue;

		keep_skew_local(sides[side], skew, search->nnodes);
		if (skew->nhot > 0)
			sides[1 - side] = broadcast_hot_rows(
				sides[1 - side],
				moves[1 - side].to ? NULL
								   : same_place(search, moves[side].to, side),
				skew, search->nnodes);
		return true;
	}
	return false;
}

/* The join of two sides that are where they must be, without its own work; or NULL. */
Candidate *
make_join(const JoinSearch *search, Candidate *outer, Candidate *inner)
{
	Candidate *join = make_leaf(CANDIDATE_JOIN, search->root, search->rel);
	const Candidate *smaller = outer->rows < inner->rows ? outer : inner;

	join->input = outer;
	join->quals = search->quals;
	join->join.inner = inner;
	join->join.type = search->type;
	join->join.quals = search->join_quals;
	join->join.hidden = search->hidden;
	join->join.stand_ins = search->stand_ins;
	join->join.search = search;
	join->dist = join_distribution(search->type, &outer->dist, &inner->dist,
								   search->keys, search->rel->reltarget->exprs);
	join->rows = join_rows(search);
	join->scale = search->scale;
	join->scanned = outer->scanned + inner->scanned;
	join->is_guess = outer->is_guess || inner->is_guess;
	join->startup_cost =
		smaller->total_cost + (smaller == outer ? inner : outer)->startup_cost;
	join->total_cost = outer->total_cost + inner->total_cost;

	join->needs = outer->needs;
	join->needs.has_joins = true;
	return merge_needs(search->root, &join->needs, &inner->needs) &&
				   take_shipment(join, &search->shipment, 0)
			   ? join
			   : NULL;
}

void
keep_join(JoinSearch *search, Candidate *join)
{
	if (search->late != NIL)
	{
		join = add_subquery_quals(join, search->late,
								  join->input->rows * join->join.inner->rows);
		if (join == NULL)
			return;
	}
	search->results = keep_candidate(search->results, join);
	if (list_length(search->results) > FEW_CANDIDATES &&
		has_many_tables(search))
		search->results = drop_dearest_candidate(search->results);
	if (llast(search->results) == join)
	{
		search->best = cheapest_candidate(search->results);
		search->has_improved = true;
	}
}

static void
consider(JoinSearch *search, const Move moves[2])
{
	Candidate *sides[2];
	Candidate *join;
	Cost saving;
	bool skewed;

	if (search->fixed >= 0 && moves[search->fixed].to)
		return;
	note_decision(search, moves);
	saving = best_saving(search, moves);
	if (is_hopeless(search, moves, saving))
		return;

	for (int side = 0; side < 2; side++)
	{
		sides[side] = moves[side].input;
		if (moves[side].to)
			sides[side] = move_to(sides[side], *moves[side].to, search->nnodes);
		if (sides[side] != moves[side].input &&
			sides[side]->kind == CANDIDATE_STREAM)
			sides[side]->stream.decision = search->decision;
	}

	skewed = search->fixed < 0 && spread_skew(search, moves, sides);
	if ((join = make_join(search, sides[0], sides[1])) == NULL)
		return;
	if (skewed)
		join->dist = (Distribution){DIST_SCATTERED};
	add_work(join, search->work);
	join->total_cost -= saving;
	join->startup_cost = Min(join->startup_cost, join->total_cost);

	for (int side = 0; side < 2 && planning->hints != NIL; side++)
		judge_move(search, side,
				   sides[side] != moves[side].input ? moves[side].to : NULL,
				   &join->needs);
	keep_join(search, join);
}

static void
consider_moving(JoinSearch *search, Candidate *staying, int side,
				const Distribution *to)
{
	Move moves[2];

	moves[side] = (Move){staying};
	moves[1 - side] = (Move){search->cheapest[1 - side], to};
	consider(search, moves);
}

/* Can every row meet its matches where it is? */
static bool
are_colocated(const JoinSearch *search, const Distribution *outer,
			  const Distribution *inner)
{
	if (outer->kind == DIST_COORDINATOR || inner->kind == DIST_COORDINATOR)
		return false;
	if (outer->kind == DIST_REPLICATED)
		return inner->kind == DIST_REPLICATED || may_be_copied(search->type, 0);
	if (inner->kind == DIST_REPLICATED)
		return may_be_copied(search->type, 1);
	if (outer->kind == DIST_SINGLE)
		return distribution_covers(outer, inner);
	if (!hashed_alike(outer, inner))
		return false;

	foreach_ptr (HashKey, key, outer->keys)
	{
		const HashKey *other =
			list_nth(inner->keys, foreach_current_index(key));
		Expr *value = key_value(key);

		if (!(value && key_has_expr(other, value, false)) &&
			!find_join_key(search, key, 0, other))
			return false;
	}
	return true;
}

/* Send the other side's rows to where their matches already are. */
static void
consider_redistributing_other(JoinSearch *search, Candidate *staying, int side)
{
	Distribution to = staying->dist;

	if (to.kind != DIST_HASHED && to.kind != DIST_SINGLE)
		return;

	to.keys = NIL;
	foreach_ptr (HashKey, key, staying->dist.keys)
	{
		const JoinKey *join_key = find_join_key(search, key, side, NULL);

		if (join_key == NULL || key->hasher.method == HASH_OID)
			return;
		to.keys = lappend(
			to.keys, make_hash_key(key->hasher, join_key->sides[1 - side]));
	}
	consider_moving(search, staying, side, &to);
}

static void
consider_hashing_both(JoinSearch *search, List *join_keys)
{
	Distribution to[2];
	Move moves[2];

	for (int side = 0; side < 2; side++)
	{
		List *keys = NIL;

		foreach_ptr (JoinKey, key, join_keys)
			keys = lappend(keys, make_hash_key(key->hasher, key->sides[side]));
		to[side] = hashed_on(search->context.home, keys);
		moves[side] = (Move){search->cheapest[side], &to[side]};
	}
	consider(search, moves);
}

/* Try each key alone, and use several only if each has too few values. */
static void
consider_redistributing_both(JoinSearch *search)
{
	int larger = search->cheapest[0]->rows >= search->cheapest[1]->rows ? 0 : 1;
	List *coarse_keys = NIL;
	bool tried = false;

	foreach_ptr (JoinKey, key, search->keys)
	{
		if (key->hasher.method == HASH_OID)
			continue;

		if (list_length(search->keys) > 1 &&
			!spreads_evenly(search->root, key->sides[larger],
							search->cheapest[larger]->rows, search->nnodes))
			coarse_keys = lappend(coarse_keys, key);
		else
		{
			consider_hashing_both(search, list_make1(key));
			tried = true;
		}
	}
	if (!tried && coarse_keys != NIL)
		consider_hashing_both(search, coarse_keys);
}

static void
consider_redistributing(JoinSearch *search)
{
	for (int side = 0; side < 2; side++)
	{
		foreach_ptr (Candidate, staying, search->candidates[side])
			consider_redistributing_other(search, staying, side);
	}

	if (search->context.home != NIL)
		consider_redistributing_both(search);
}

/* Movements that cost the same are tried, and preferred, in this order. */
static void
consider_movements(JoinSearch *search)
{
	consider_redistributing(search);

	for (int side = 0; side < 2; side++)
	{
		foreach_ptr (Candidate, staying, search->candidates[side])
		{
			if (is_partitioned(&staying->dist) &&
				may_be_copied(search->type, 1 - side))
				consider_moving(search, staying, side, &everywhere);
		}
	}

	/*
	 * A side that must not be copied, and cannot be hashed, can use one node.
	 */
	for (int side = 0; side < 2 && search->results == NIL; side++)
	{
		if (!is_partitioned(&search->cheapest[side]->dist))
			consider_redistributing_other(
				search, on_one_node(search->cheapest[side], &search->context),
				side);
	}
}

/* Try every way to bring the sides together. */
void
consider_all_moves(JoinSearch *search)
{
	/* Without an index, nothing costs less than moving nothing. */
	if (search->matches[0] < 0 && search->matches[1] < 0 &&
		is_hopeless(search,
					(Move[2]){{search->cheapest[0]}, {search->cheapest[1]}}, 0))
		return;

	foreach_ptr (Candidate, outer, search->candidates[0])
	{
		foreach_ptr (Candidate, inner, search->candidates[1])
		{
			if (are_colocated(search, &outer->dist, &inner->dist))
				consider(search, (Move[2]){{outer}, {inner}});
		}
	}

	/* Without a distributed table, no datanode has been chosen to move to. */
	if (!bms_is_empty(search->context.nodes))
		consider_movements(search);
}

/* A search for a join that has been found before, with other sides; or NULL. */
static JoinSearch *
search_again(const Candidate *join, Candidate *outer, Candidate *inner)
{
	JoinSearch *search = palloc(sizeof(JoinSearch));

	*search = *join->join.search;
	search->results = search->late = NIL;
	return set_join_sides(search, list_make1(outer), list_make1(inner)) ? search
																		: NULL;
}

/* The best way of a join with other sides; or NULL. */
Candidate *
join_again(const Candidate *join, Candidate *outer, Candidate *inner)
{
	JoinSearch *search = search_again(join, outer, inner);

	if (search == NULL)
		return NULL;
	consider_all_moves(search);
	return search->best;
}

/* The best other way of a join that broadcasts, given that side's rows; or NULL. */
Candidate *
join_without_broadcast(const Candidate *join, double rows)
{
	Candidate *sides[2] = {join->input, join->join.inner};
	int copied = sides[0]->dist.kind == DIST_REPLICATED ? 0 : 1;
	JoinSearch *search;

	sides[copied] = make_filter(sides[copied]->input, NIL);
	sides[copied]->rows = rows;
	if ((search = search_again(join, sides[0], sides[1])) == NULL)
		return NULL;
	consider_redistributing(search);
	return search->best;
}
