/*
 * movement.c
 *		Moving rows between datanodes, and what that costs.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "common/compat.h"
#include "common/config.h"
#include "planner/paths/candidate.h"

/* A row's fixed cost in a stream, as that of so many bytes. */
#define ROW_OVERHEAD_BYTES 32

/* Movement is counted in rows of this width. */
#define UNIT_WIDTH 8

/*
 * With this many distinct values a node, hashing shares rows out well enough.
 */
#define VALUES_PER_NODE 20

int
count_nodes(const Needs *needs)
{
	return Max(bms_num_members(needs->nodes), 1);
}

/*
 * Redistributing R rows costs R.  Broadcasting them to D nodes costs
 * R * (D + 1): sent once, received D times.  Sending them all to one node counts
 * as R * D, because the other nodes stand idle meanwhile.
 */
double
movement_units(const Candidate *input, DistributionKind to, int nnodes)
{
	double bytes = input->rows * (input->width + ROW_OVERHEAD_BYTES);
	double units = bytes / (UNIT_WIDTH + ROW_OVERHEAD_BYTES);

	if (to == DIST_SINGLE)
		return units * nnodes;
	if (to != DIST_REPLICATED)
		return units;

	/*
	 * Every node also writes out a hash table that does not fit, and reads it.
	 */
	return units * (nnodes + 1) +
		   (bytes > get_hash_memory_limit() ? units * nnodes : 0);
}

/*
 * A narrow row crosses a stream in about the time that a scan takes to return
 * it.  fdw_tuple_cost is no yardstick, being twenty times greater since 17.
 */
Cost
movement_cost(const Candidate *input, DistributionKind to, int nnodes)
{
	Cost work = movement_units(input, to, nnodes) * cpu_tuple_cost;

	return input->dist.kind == DIST_COORDINATOR && to != DIST_SINGLE
			   ? work
			   : work / nnodes;
}

int
movement_penalty(const Candidate *input, DistributionKind to)
{
	if (to != DIST_REPLICATED)
		return dist_join_enable_redistribute ? 0 : PENALTY_DISABLED;
	return (dist_join_enable_broadcast ? 0 : PENALTY_DISABLED) +
		   (input->is_guess ? PENALTY_GUESSED : 0);
}

/* Of a replicated relation's copies, use one. */
Candidate *
keep_one_copy(Candidate *input, int node)
{
	Candidate *filter = make_filter(input, NIL);

	filter->filter.node = node;
	filter->dist = single_node(node);
	filter->needs.nodes = bms_add_member(bms_copy(input->needs.nodes), node);
	return filter;
}

/* Stream to a distribution.  A hashed one has one expression for each key. */
Candidate *
move_to(Candidate *input, Distribution to, int nnodes)
{
	Candidate *stream;

	if (input->dist.kind == DIST_REPLICATED)
	{
		if (to.kind == DIST_REPLICATED)
			return input;
		input = keep_one_copy(input, linitial_int(to.route));
	}
	if (to.kind == DIST_SINGLE && distribution_covers(&input->dist, &to))
		return input;

	stream = make_candidate(CANDIDATE_STREAM, input);
	stream->dist = to;
	foreach_ptr (HashKey, key, to.keys)
		stream->stream.routing = lappend(
			stream->stream.routing,
			routing_expr(&key->hasher, linitial(key->exprs), input->grouped));

	foreach_int (node, to.route)
	{
		if (!bms_is_member(node, stream->needs.nodes))
			stream->needs.nodes =
				bms_add_member(bms_copy(stream->needs.nodes), node);
	}
	stream->needs.has_streams = true;
	stream->needs.penalty += movement_penalty(input, to.kind);
	stream->total_cost += movement_cost(input, to.kind, nnodes);

	/* The coordinator's rows are all computed before any is sent. */
	if (input->dist.kind == DIST_COORDINATOR)
		stream->startup_cost = stream->total_cost;
	return stream;
}

/* A stream that has no rival stream, only the coordinator. */
Candidate *
move_with_latency(Candidate *input, Distribution to, const Needs *context)
{
	Candidate *moved = move_to(input, to, count_nodes(context));

	if (moved != input && moved->kind == CANDIDATE_STREAM)
	{
		moved->startup_cost += STREAM_LATENCY_COST;
		moved->total_cost += STREAM_LATENCY_COST;
	}
	return moved;
}

/* Put all rows on one of the nodes that take part in the given context. */
Candidate *
on_one_node(Candidate *input, const Needs *context)
{
	if (input->dist.kind == DIST_SINGLE)
		return input;
	return move_with_latency(
		input, single_node(bms_next_member(context->nodes, -1)), context);
}

/*
 * Distinct values of an expression before any filter, as join estimates want.
 */
double
estimate_distinct(PlannerInfo *root, Expr *expr, double rows)
{
	VariableStatData statistics;
	bool is_default;
	double count;

	while (IsA(expr, RelabelType) || IsA(expr, CoerceViaIO))
		expr = IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg
									  : ((CoerceViaIO *) expr)->arg;
	if (is_fixed_value(expr))
		return 1;
	if (!IsA(expr, Var) || ((Var *) expr)->varno == 0)
		return rows;

	examine_variable(root, (Node *) expr, 0, &statistics);
	count = get_variable_numdistinct(&statistics, &is_default);
	ReleaseVariableStats(statistics);
	return is_default ? rows : count;
}

bool
spreads_evenly(PlannerInfo *root, Expr *expr, double rows, int nnodes)
{
	return estimate_distinct(root, expr, rows) >= VALUES_PER_NODE * nnodes;
}

/*
 * Redistribute on some of the keys; NULL if none will do.  One key serves more
 * later steps than several, so take more only when each has few values.
 */
Candidate *
hash_on_best_keys(Candidate *input, Keys keys, const Needs *context)
{
	List *hash_keys = NIL;

	if (context->home == NIL)
		return NULL;

	foreach_ptr (Expr, expr, keys.exprs)
	{
		const SortGroupClause *clause =
			list_nth(keys.clauses, foreach_current_index(expr));
		Hasher hasher;

		if (!find_hasher(expr, clause->eqop, exprCollation((Node *) expr),
						 &hasher) ||
			hasher.method == HASH_OID || is_fixed_value(expr))
			continue;

		if (IsA(expr, Var) && spreads_evenly(input->root, expr, input->rows,
											 count_nodes(context)))
		{
			hash_keys = list_make1(make_hash_key(hasher, expr));
			break;
		}
		hash_keys = lappend(hash_keys, make_hash_key(hasher, expr));
	}

	if (hash_keys == NIL)
		return NULL;
	return move_with_latency(input, hashed_on(context->home, hash_keys),
							 context);
}

/* Put rows that agree on the keys on the same node, moving them if need be. */
Candidate *
bring_together(Candidate *input, Keys keys)
{
	Candidate *hashed;

	if (keeps_together(&input->dist, keys.exprs, keys.clauses))
		return input;

	hashed = hash_on_best_keys(input, keys, &input->needs);
	return hashed ? hashed : on_one_node(input, &input->needs);
}
