/*
 * join.c
 *		Candidates for a join: which side moves, and how.
 *
 * Sides are numbered: 0 is the outer, 1 the inner.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/write.h"
#include "planner/paths/ship.h"
#include "planner/paths/paths.h"

/* In a query of more tables, a join keeps only its cheapest few candidates. */
#define MANY_TABLES 8
#define FEW_CANDIDATES 3

typedef struct JoinSearch
{
	PlannerInfo *root;
	RelOptInfo *rel;
	JoinType type;
	RelOptInfo *rels[2];
	List *candidates[2];
	Candidate *cheapest[2];
	Needs context; /* of the two cheapest together */
	int nnodes;
	int fixed; /* the side with the table that a fragment writes to, or -1 */

	List *keys; /* JoinKeys */
	List *join_quals;
	List *quals;
	List *hidden;
	List *stand_ins;
	Shipment shipment;
	Cost work; /* the same wherever the rows meet */

	Decision *decision;
	List *results;
	Candidate *best;   /* of the results */
	bool has_improved; /* has this search added any? */
} JoinSearch;

/* A side, and where it must go first; NULL to stay. */
typedef struct Move
{
	Candidate *input;
	const Distribution *to;
} Move;

static const Distribution everywhere = {DIST_REPLICATED};

/*
 * Each node would return the unmatched rows of a copied side, or its matches.
 */
static bool
may_be_copied(JoinType type, int side)
{
	return type == JOIN_INNER || (side == 1 && type != JOIN_FULL);
}

static void
add_join_key(JoinSearch *search, const RestrictInfo *restriction)
{
	const OpExpr *op = (OpExpr *) restriction->clause;
	int left_side;
	JoinKey *key;
	Hasher other;

	if (!restriction->can_join || !OidIsValid(restriction->hashjoinoperator))
		return;

	left_side = bms_is_subset(restriction->left_relids, search->rels[0]->relids)
					? 0
					: 1;
	if (!bms_is_subset(restriction->left_relids,
					   search->rels[left_side]->relids) ||
		!bms_is_subset(restriction->right_relids,
					   search->rels[1 - left_side]->relids) ||
		contain_subplans((Node *) op) || !op_strict(op->opno))
		return;

	key = palloc(sizeof(JoinKey));
	key->sides[left_side] = linitial(op->args);
	key->sides[1 - left_side] = lsecond(op->args);
	if (find_hasher(key->sides[0], op->opno, op->inputcollid, &key->hasher) &&
		find_hasher(key->sides[1], op->opno, op->inputcollid, &other) &&
		same_hasher(&key->hasher, &other))
		search->keys = lappend(search->keys, key);
}

/*
 * Core lets later joins use a semijoin's inner columns, when they are known
 * equal to outer ones.  EXISTS returns no columns, so use the outer ones.
 */
static bool
find_stand_in(JoinSearch *search, Expr *column)
{
	foreach_ptr (JoinKey, key, search->keys)
	{
		Expr *outer = key->sides[0];

		if (exprType((Node *) outer) == exprType((Node *) column) &&
			exprCollation((Node *) outer) == exprCollation((Node *) column) &&
			same_expr(key->sides[1], column))
		{
			search->hidden = lappend(search->hidden, column);
			search->stand_ins = lappend(search->stand_ins, outer);
			return true;
		}
	}
	return false;
}

/*
 * Sort the join's clauses and outputs, and say whether they can all be shipped.
 */
static bool
analyze_join(JoinSearch *search, List *restrictlist)
{
	if (!can_ship_columns(list_length(search->rel->reltarget->exprs)))
		return false;

	foreach_node (RestrictInfo, restriction, restrictlist)
	{
		if (!can_ship((Node *) restriction->clause, &search->shipment))
			return false;

		if (IS_OUTER_JOIN(search->type) &&
			RINFO_IS_PUSHED_DOWN(restriction, search->rel->relids))
			search->quals = lappend(search->quals, restriction->clause);
		else
		{
			search->join_quals =
				lappend(search->join_quals, restriction->clause);
			add_join_key(search, restriction);
		}
	}

	foreach_ptr (Expr, output, search->rel->reltarget->exprs)
	{
		if (!IsA(output, Var) &&
			!(can_ship_column(output) &&
			  can_ship((Node *) output, &search->shipment)))
			return false;
		if (search->type == JOIN_SEMI &&
			bms_overlap(pull_varnos(search->root, (Node *) output),
						search->rels[1]->relids) &&
			!find_stand_in(search, output))
			return false;
	}
	return true;
}

/*
 * Does only the set of the inner side's keys matter, not how often each occurs?
 */
static bool
needs_only_inner_keys(const JoinSearch *search)
{
	List *columns = search->rels[1]->reltarget->exprs;

	if ((search->type != JOIN_SEMI && search->type != JOIN_ANTI) ||
		columns == NIL ||
		list_length(search->keys) != list_length(search->join_quals) ||
		!is_partitioned(&search->cheapest[1]->dist))
		return false;

	foreach_ptr (JoinKey, key, search->keys)
	{
		if (!IsA(key->sides[1], Var))
			return false;
	}

	/* The join might tell apart what the column's collation takes as equal. */
	foreach_ptr (Node, column, columns)
	{
		if (!IsA(column, Var) || OidIsValid(exprCollation(column)))
			return false;
	}
	return true;
}

/* What a hash join would do, or without an equality a nested loop. */
static Cost
join_work(const JoinSearch *search)
{
	double outer = search->rels[0]->rows;
	double inner = search->rels[1]->rows;
	Cost per_pair = search->shipment.per_row;

	if (search->keys == NIL)
		return outer * inner * per_pair + search->rel->rows * cpu_tuple_cost;
	return (outer + inner) * cpu_operator_cost +
		   Min(outer, inner) * cpu_tuple_cost +
		   search->rel->rows * (cpu_tuple_cost + per_pair);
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

/*
 * No distribution is worth more than the stream that would bring it about, and
 * one that the best result has already is worth nothing.
 */
static bool
is_hopeless(const JoinSearch *search, const Move moves[2])
{
	const Candidate *best = search->best;
	Cost cost = search->work / search->nnodes;
	int penalty = 0;

	if (best == NULL)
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

static void
consider(JoinSearch *search, const Move moves[2])
{
	Candidate *sides[2];
	Candidate *join;
	bool skewed;
	int smaller;

	if (search->fixed >= 0 && moves[search->fixed].to)
		return;
	note_decision(search, moves);
	if (is_hopeless(search, moves))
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

	join = make_leaf(CANDIDATE_JOIN, search->root, search->rel);
	join->input = sides[0];
	join->quals = search->quals;
	join->join.inner = sides[1];
	join->join.type = search->type;
	join->join.quals = search->join_quals;
	join->join.hidden = search->hidden;
	join->join.stand_ins = search->stand_ins;
	if (skewed)
		join->dist.kind = DIST_SCATTERED;
	else
		join->dist =
			join_distribution(search->type, &sides[0]->dist, &sides[1]->dist,
							  search->keys, search->rel->reltarget->exprs);
	join->scanned = sides[0]->scanned + sides[1]->scanned;
	join->is_guess = sides[0]->is_guess || sides[1]->is_guess;

	smaller = sides[0]->rows < sides[1]->rows ? 0 : 1;
	join->startup_cost =
		sides[smaller]->total_cost + sides[1 - smaller]->startup_cost;
	join->total_cost = sides[0]->total_cost + sides[1]->total_cost;

	join->needs = sides[0]->needs;
	if (!merge_needs(search->root, &join->needs, &sides[1]->needs) ||
		!take_shipment(join, &search->shipment, 0))
		return;
	add_work(join, search->work);

	search->results = keep_candidate(search->results, join);
	if (list_length(search->results) > FEW_CANDIDATES &&
		bms_num_members(search->root->all_baserels) > MANY_TABLES)
		search->results = drop_dearest_candidate(search->results);
	if (llast(search->results) == join)
	{
		search->best = cheapest_candidate(search->results);
		search->has_improved = true;
	}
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
	int larger = search->rels[0]->rows >= search->rels[1]->rows ? 0 : 1;
	List *coarse_keys = NIL;
	bool tried = false;

	foreach_ptr (JoinKey, key, search->keys)
	{
		if (key->hasher.method == HASH_OID)
			continue;

		if (list_length(search->keys) > 1 &&
			!spreads_evenly(search->root, key->sides[larger],
							search->rels[larger]->rows, search->nnodes))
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

/*
 * A datanode must be able to say it as a write on its shard, with the other tables in
 * FROM or under EXISTS.  A MERGE has a single source, and outer joins of its own.
 */
static bool
can_join_target(const JoinSearch *search)
{
	RelOptInfo *target = search->rels[search->fixed];

	if (rel_candidates(target) == NIL)
		return false;
	if (decode_write(search->root->parse->mergeActionList).command == CMD_MERGE)
		return IS_SIMPLE_REL(target) && search->type != JOIN_SEMI &&
			   search->type != JOIN_ANTI;
	return search->type == JOIN_INNER ||
		   (search->fixed == 0 &&
			(search->type == JOIN_SEMI || search->type == JOIN_ANTI));
}

/* Returns whether the relation has gained a candidate. */
static bool
search_join(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *outerrel,
			RelOptInfo *innerrel, JoinType jointype, List *restrictlist)
{
	JoinSearch search = {.root = root,
						 .rel = joinrel,
						 .type = jointype,
						 .rels = {outerrel, innerrel},
						 .fixed = -1,
						 .shipment = {.root = root}};
	Index target = streamed_target(root);

	if (bms_is_member(target, joinrel->relids))
	{
		search.fixed = bms_is_member(target, outerrel->relids) ? 0 : 1;
		if (!can_join_target(&search))
			return false;
	}

	for (int side = 0; side < 2; side++)
	{
		search.candidates[side] = candidates_or_input(root, search.rels[side]);
		search.cheapest[side] = cheapest_candidate(search.candidates[side]);
		if (search.cheapest[side] == NULL ||
			!merge_needs(root, &search.context, &search.cheapest[side]->needs))
			return false;
	}
	if ((jointype == JOIN_FULL && !can_ship_full_join(restrictlist)) ||
		!analyze_join(&search, restrictlist))
		return false;

	if (needs_only_inner_keys(&search))
		search.cheapest[1] = drop_local_duplicates(search.cheapest[1],
												   innerrel->reltarget->exprs);

	search.nnodes = count_nodes(&search.context);
	search.work = join_work(&search);
	search.results = rel_candidates(joinrel);
	search.best = cheapest_candidate(search.results);
	search.decision = palloc(sizeof(Decision));
	*search.decision = (Decision){
		-1, -1, memcpy(palloc(sizeof(search)), &search, sizeof(search))};

	foreach_ptr (Candidate, outer, search.candidates[0])
	{
		foreach_ptr (Candidate, inner, search.candidates[1])
		{
			if (are_colocated(&search, &outer->dist, &inner->dist))
				consider(&search, (Move[2]){{outer}, {inner}});
		}
	}

	/* Without a distributed table, no datanode has been chosen to move to. */
	if (!bms_is_empty(search.context.nodes))
		consider_movements(&search);

	if (search.has_improved)
		rel_state(joinrel)->candidates = search.results;
	else if (jointype == JOIN_FULL && search.results == NIL)
		refuse("Join on an equality of a type that can be hashed.",
			   "a full join has no key to redistribute on");
	return search.has_improved;
}

void
add_join_candidates(PlannerInfo *root, RelOptInfo *joinrel,
					RelOptInfo *outerrel, RelOptInfo *innerrel,
					JoinType jointype, List *restrictlist)
{
	MemoryContext context;
	MemoryContext caller;
	bool has_improved;

	/* Core offers every pair both ways round, and we need one. */
	if (jointype == JOIN_INNER || jointype == JOIN_FULL
			? bms_next_member(outerrel->relids, -1) >
				  bms_next_member(innerrel->relids, -1)
			: jointype != JOIN_LEFT && jointype != JOIN_SEMI &&
				  jointype != JOIN_ANTI)
		return;

	if (!bms_is_empty(joinrel->lateral_relids) ||
		(rel_candidates(outerrel) == NIL && rel_candidates(innerrel) == NIL))
		return;

	/* Among many tables, most searches find nothing better and can be freed. */
	context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join join search", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(context);
	has_improved =
		search_join(root, joinrel, outerrel, innerrel, jointype, restrictlist);
	MemoryContextSwitchTo(caller);
	if (!has_improved)
		MemoryContextDelete(context);
}

/*
 * The best other way of a join that broadcasts, given that side's rows; or
 * NULL.
 */
Candidate *
join_without_broadcast(const Candidate *join, double rows)
{
	const Candidate *sides[2] = {join->input, join->join.inner};
	int copied = sides[0]->dist.kind == DIST_REPLICATED ? 0 : 1;
	JoinSearch search = *sides[copied]->stream.decision->search;
	Candidate *larger = make_filter(sides[copied]->input, NIL);

	larger->rows = rows;
	search.cheapest[copied] = larger;
	search.cheapest[1 - copied] = unconstify(Candidate *, sides[1 - copied]);
	for (int side = 0; side < 2; side++)
		search.candidates[side] = list_make1(search.cheapest[side]);
	search.results = NIL;
	search.best = NULL;
	search.decision = palloc(sizeof(Decision));
	*search.decision = (Decision){-1, -1};

	consider_redistributing(&search);
	return search.best;
}
