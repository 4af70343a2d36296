/*
 * correlated.c
 *		The ways for a correlated subquery to reach its tables, and their costs.
 *
 * The subquery has been planned as a query with parameters, so its candidate has the cost of
 * one run.  The parts that use no parameter run only once.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/config.h"
#include "common/fragment.h"
#include "planner/paths/expr.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

/* Putting a row into the index of a stream takes as long as scanning so many. */
#define ROWS_PER_INDEXED_ROW 12
#define ROWS_PER_SPILLED_ROW 60

/* Its bytes there, beyond those of its columns. */
#define INDEXED_ROW_OVERHEAD 64

/* What one way takes. */
typedef struct Estimate
{
	const Dependence *dependence;
	Bitmapset *params;
	bool sees_all_rows; /* or else the part at hand runs on each node's share */
	Cost once;
	bool has_streams;
	int penalty;
} Estimate;

Bitmapset *
dependence_params(const Dependence *dependence)
{
	Bitmapset *params = NULL;

	foreach_int (paramid, dependence->paramids)
		params = bms_add_member(params, paramid);
	return params;
}

/* The PARAM_EXEC that a scan's distribution key must equal, or -1. */
static int
pinning_param(const Candidate *scan)
{
	Expr *value = list_length(scan->dist.keys) == 1
					  ? key_value(linitial(scan->dist.keys))
					  : NULL;
	const Param *param = value ? (Param *) strip_relabel(value) : NULL;

	return param && IsA(param, Param) && param->paramkind == PARAM_EXEC
			   ? param->paramid
			   : -1;
}

/* Are all the rows that a scan can find on the outer row's node? */
bool
finds_rows_at_home(const Candidate *scan, const Dependence *dependence)
{
	return dependence->reach == REACH_IN_PLACE &&
		   pinning_param(scan) == dependence->home_paramid &&
		   hashed_alike(&scan->dist, &dependence->home);
}

/*
 * The part of a subquery whose rows each node sends to the one that has asked.  That is all
 * but what would have to run on a single node anyway.  NULL if it needs no asking.
 */
Candidate *
find_reply(Candidate *rows, const Dependence *dependence)
{
	while (rows->dist.kind == DIST_SINGLE && rows->input &&
		   rows->kind != CANDIDATE_JOIN && rows->kind != CANDIDATE_APPLY)
	{
		bool is_moved = rows->kind == CANDIDATE_STREAM;

		rows = rows->input;
		if (is_moved)
			break;
	}
	return is_partitioned(&rows->dist) &&
				   bms_overlap(rows->needs.params,
							   dependence_params(dependence))
			   ? rows
			   : NULL;
}

static void
add_broadcast(Estimate *estimate, const Candidate *candidate, double rows)
{
	Candidate moved = *candidate;

	if (candidate->dist.kind == DIST_REPLICATED)
		return;
	moved.rows = rows;
	estimate->once += movement_cost(&moved, DIST_REPLICATED,
									list_length(planning->datanodes));
	estimate->penalty += movement_penalty(&moved, DIST_REPLICATED);
	estimate->has_streams = true;
}

/* Has it a qual "column = value", by which the rows of a stream can be looked up? */
static bool
has_lookup_key(const Candidate *candidate)
{
	foreach_ptr (OpExpr, op, candidate->quals)
	{
		if (IsA(op, OpExpr) && list_length(op->args) == 2 &&
			op_hashjoinable(op->opno, exprType(linitial(op->args))) &&
			is_fixed_value(linitial(op->args)) !=
				is_fixed_value(lsecond(op->args)) &&
			pull_paramids((Expr *) op) != NULL)
			return true;
	}
	return false;
}

/* An index that outgrows hash memory is sorted into a file; see hashed_rows.c. */
static Cost
indexing_cost(double rows, int width)
{
	double bytes = rows * (2 * width + INDEXED_ROW_OVERHEAD);

	return rows * cpu_tuple_cost *
		   (bytes > get_hash_memory_limit() ? ROWS_PER_SPILLED_ROW
											: ROWS_PER_INDEXED_ROW);
}

/* Of applying a candidate's quals to so many rows of a stream. */
static Cost
search_cost(Estimate *estimate, const Candidate *candidate, double rows)
{
	if (!has_lookup_key(candidate))
		return rows * cpu_tuple_cost;
	estimate->once += indexing_cost(rows, candidate->width);
	return STREAM_INDEX_PROBE_COST + candidate->rows * cpu_tuple_cost;
}

static Cost
scan_cost(Estimate *estimate, const Candidate *scan)
{
	double rows = Max(scan->rows, scan->scanned);

	if (!estimate->sees_all_rows || scan->dist.kind == DIST_REPLICATED ||
		finds_rows_at_home(scan, estimate->dependence))
		return scan->total_cost;

	estimate->once += rows * cpu_tuple_cost / count_nodes(&scan->needs);
	add_broadcast(estimate, scan, rows);
	if (has_lookup_key(scan))
		return search_cost(estimate, scan, rows);

	/* That is never less work than on the shards, whose indexes may do more than we know. */
	return Max(search_cost(estimate, scan, rows),
			   scan->total_cost * count_nodes(&scan->needs));
}

/* Of one run, on one node.  This follows what build_query() will do. */
static Cost
run_cost(Estimate *estimate, const Candidate *candidate, const Candidate *reply)
{
	Cost own = candidate->total_cost;
	Cost below = 0;

	check_stack_depth();
	if (candidate == reply)
	{
		estimate->sees_all_rows = false;
		return run_cost(estimate, candidate, NULL) +
			   STREAM_INDEX_PROBE_COST / count_nodes(&candidate->needs);
	}
	if (!bms_overlap(candidate->needs.params, estimate->params))
	{
		estimate->once += candidate->total_cost;
		estimate->has_streams |= candidate->needs.has_streams;
		if (estimate->sees_all_rows)
			add_broadcast(estimate, candidate, candidate->rows);
		return cpu_operator_cost;
	}
	if (candidate->kind == CANDIDATE_SCAN)
		return scan_cost(estimate, candidate);
	if (candidate->kind == CANDIDATE_SHARED)
		return run_cost(estimate, candidate->shared.producer, reply);
	if (candidate->kind == CANDIDATE_STREAM)
		return run_cost(estimate, candidate->input, reply) +
			   (estimate->sees_all_rows ? 0 : STREAM_INDEX_PROBE_COST);

	foreach_ptr (Candidate, input, candidate_inputs(candidate))
	{
		own -= input->total_cost;
		below += run_cost(estimate, input, reply);
	}

	if (candidate->kind == CANDIDATE_SUBQUERY)
	{
		Cost initplans = initplans_cost(candidate->input->root->init_plans);

		own -= initplans;
		estimate->once += initplans;
	}

	/* It was planned for all nodes to share. */
	if (estimate->sees_all_rows && candidate->dist.kind != DIST_SINGLE &&
		is_partitioned(&candidate->dist))
		own *= count_nodes(&candidate->needs);
	if (candidate->kind == CANDIDATE_SUBQUERY &&
		!bms_overlap(candidate->input->needs.params, estimate->params))
		own = search_cost(estimate, candidate, candidate->input->rows);
	return Max(own, 0) + below;
}

/* Add to a shipment what a subquery takes; its per_row is for one run on one node. */
static bool
ship_subquery(Candidate *rows, const Dependence *dependence, Shipment *shipment)
{
	Estimate estimate = {dependence, dependence_params(dependence), true};
	bool asks = dependence->reach == REACH_BY_REQUEST;
	Needs needs = rows->needs;

	shipment->per_row +=
		run_cost(&estimate, rows, asks ? find_reply(rows, dependence) : NULL);
	shipment->once += estimate.once;

	/* A LATERAL item is of the outer query's level, and has counted its initplans. */
	if (rows->root != shipment->root)
	{
		needs.initplans = all_initplans(rows);
		shipment->once += initplans_cost(own_initplans(rows));
	}
	if (asks)
	{
		shipment->once += 2 * STREAM_LATENCY_COST;
		estimate.penalty += dist_join_enable_broadcast ? 0 : PENALTY_DISABLED;
	}

	/*
	 * Those of its streams that use a parameter are left out, unless it asks.  A further
	 * subquery in it may bring a broadcast, even where none was planned.
	 */
	needs.params = bms_difference(needs.params, estimate.params);
	needs.has_streams = estimate.has_streams || asks || needs.has_subqueries;
	needs.has_subqueries = needs.reads_shards;
	needs.penalty = estimate.penalty + (needs.has_streams ? needs.penalty : 0);
	needs.may_be_large &= needs.has_streams;
	needs.has_joins |= dependence->paramids != NIL;
	return merge_needs(shipment->root, &shipment->needs, &needs);
}

/* The way that works for any subquery, correlated or not, wherever it is evaluated. */
bool
ship_by_broadcast(Candidate *rows, List *paramids, Shipment *shipment)
{
	return ship_subquery(rows, &(Dependence){paramids}, shipment);
}

/* The largest of a subquery's scans that one of its parameters pins to a node; or NULL. */
static const Candidate *
find_pinned_scan(const Candidate *candidate, const Dependence *dependence)
{
	const Candidate *best = NULL;

	if (candidate->kind == CANDIDATE_SCAN)
		return list_member_int(dependence->paramids, pinning_param(candidate))
				   ? candidate
				   : NULL;

	foreach_ptr (Candidate, input, candidate_inputs(candidate))
	{
		const Candidate *scan = find_pinned_scan(input, dependence);

		if (scan && (best == NULL || scan->scanned > best->scanned))
			best = scan;
	}
	return best;
}

static bool
is_hashed_on(const Distribution *dist, const Distribution *home, Expr *value)
{
	return hashed_alike(dist, home) &&
		   key_has_expr(linitial(dist->keys), value, true);
}

/* The outer rows, each on the node of its value for a parameter; or NULL. */
static Candidate *
move_home(Candidate *outer, const Dependence *dependence, const Needs *context)
{
	const Distribution *home = &dependence->home;
	Hasher hasher = ((HashKey *) linitial(home->keys))->hasher;
	Expr *value = NULL;

	foreach_int (paramid, dependence->paramids)
	{
		if (paramid == dependence->home_paramid)
			value = list_nth(dependence->args, foreach_current_index(paramid));
	}
	if (is_hashed_on(&outer->dist, home, value))
		return outer;

	/* Pruning has left one shard, and with that no trace of its key. */
	if (outer->dist.kind == DIST_SINGLE && !outer->needs.has_streams &&
		IsA(value, Var))
	{
		Distribution placed =
			key_distribution(outer->root, ((Var *) value)->varno);

		if (is_hashed_on(&placed, home, value))
			return outer;
	}

	if (hasher.method == HASH_OID)
		return NULL;
	return move_with_latency(
		outer, hashed_on(home->route, list_make1(make_hash_key(hasher, value))),
		context);
}

/* The outer rows with the cost of the subquery, if that way is possible. */
static Candidate *
try_reach(Candidate *outer, Candidate *rows, const Dependence *dependence)
{
	Shipment shipment = {.root = outer->root};
	Needs context = outer->needs;
	Candidate *result;

	if (!ship_subquery(rows, dependence, &shipment) ||
		!merge_needs(outer->root, &context, &rows->needs))
		return NULL;

	if (dependence->reach == REACH_IN_PLACE)
		outer = move_home(outer, dependence, &context);

	/* Copies could each get another result. */
	else if (!is_partitioned(&outer->dist) && rows->kind != CANDIDATE_FUNCTION)
		outer =
			bms_is_empty(context.nodes) ? NULL : on_one_node(outer, &context);
	if (outer == NULL || outer->dist.kind == DIST_COORDINATOR)
		return NULL;

	/* Every node sees every request. */
	if (dependence->reach == REACH_BY_REQUEST)
	{
		shipment.once +=
			outer->rows * shipment.per_row +
			movement_cost(outer, DIST_REPLICATED, count_nodes(&context));
		shipment.per_row = 0;
	}
	result = make_filter(outer, NIL);
	if (!take_shipment(result, &shipment, outer->rows))
		return NULL;

	/* Only the nodes that have outer rows are needed, unless a further query encloses ours. */
	if (!shipment.needs.has_streams && bms_is_empty(result->needs.params))
		result->needs.nodes = outer->needs.nodes;
	return result;
}

/*
 * Choose how a subquery reaches its tables.  Returns a filter on the outer rows, which are
 * then where they must be, with the subquery's costs and needs; or NULL.
 *
 * Requests are made for all outer rows, even those that would never get to the subquery.
 */
Candidate *
meet_subquery(Candidate *outer, Candidate *rows, Dependence *dependence,
			  bool may_run_early)
{
	const Candidate *pinned = find_pinned_scan(rows, dependence);
	Candidate *best = NULL;
	Dependence way = *dependence;

	if (pinned)
	{
		way.home = pinned->dist;
		way.home_paramid = pinning_param(pinned);
	}

	for (way.reach = REACH_BY_BROADCAST; way.reach <= REACH_BY_REQUEST;
		 way.reach++)
	{
		Candidate *met;

		if ((way.reach == REACH_IN_PLACE && pinned == NULL) ||
			(way.reach == REACH_BY_REQUEST &&
			 !(may_run_early && find_reply(rows, &way))))
			continue;
		met = try_reach(outer, rows, &way);
		if (met && (best == NULL || is_cheaper(met, best)))
		{
			best = met;
			*dependence = way;
		}
	}
	return best;
}
