/*
 * fallback.c
 *		What to run instead if a broadcast turns out to be far too large.
 *
 * A BROADCAST is chosen for an input that is thought to be small, and costs
 * each node the whole of it.  So an expensive fragment comes with a variant for
 * each such join, which redistributes.  If the input outgrows the size at which
 * that would have won, and no row has been returned yet, the GATHER starts
 * over.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "common/config.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"

/*
 * Being able to start over takes a savepoint, so it is not for cheap fragments.
 */
#define FALLBACK_MIN_COST 2000.0

/* Nor is it for estimates that are merely inexact. */
#define FALLBACK_MIN_ERROR 4

/* Does a candidate count on where one of its inputs has its rows? */
static bool
relies_on(const Candidate *parent, const Candidate *input,
		  bool parent_is_relied_on)
{
	switch (parent->kind)
	{
		case CANDIDATE_STREAM:
			return false;
		case CANDIDATE_FILTER:
		case CANDIDATE_SUBQUERY:
			return parent_is_relied_on;
		case CANDIDATE_ORDER:
			return parent_is_relied_on || parent->order.distinct.exprs != NIL;
		case CANDIDATE_GROUP:
			return parent_is_relied_on || !parent->group.anywhere;
		case CANDIDATE_JOIN:
			return parent_is_relied_on || parent->join.lateral ||
				   (input == parent->input ? parent->join.inner : parent->input)
						   ->dist.kind != DIST_REPLICATED;
		default:
			return true;
	}
}

static Candidate *
with_input(const Candidate *parent, const Candidate *old, Candidate *new)
{
	Candidate *copy = palloc(sizeof(Candidate));
	ListCell *cell;

	*copy = *parent;
	if (parent->kind == CANDIDATE_SETOP)
	{
		copy->setop.inputs = list_copy(parent->setop.inputs);
		foreach (cell, copy->setop.inputs)
		{
			if (lfirst(cell) == old)
				lfirst(cell) = new;
		}
	}
	else if (parent->input == old)
		copy->input = new;
	else
		copy->join.inner = new;
	return copy;
}

/* Send a join's result to where the broadcast would have left it; or NULL. */
static Candidate *
put_back(Candidate *result, const Distribution *dist)
{
	if (dist->kind == DIST_SCATTERED ||
		distribution_covers(&result->dist, dist))
		return result;

	foreach_ptr (HashKey, key, dist->keys)
	{
		if (key->exprs == NIL || key->hasher.method == HASH_OID)
			return NULL;
	}
	return move_to(result, *dist, count_nodes(&result->needs));
}

static Fallback *
fallback_for(const Candidate *join, const Candidate *broadcast,
			 bool is_relied_on, const Bitmapset *nodes)
{
	const Decision *decision = broadcast->stream.decision;
	Fallback *fallback = palloc(sizeof(Fallback));
	double per_row;

	if (decision == NULL || decision->redistribute < 0)
		return NULL;

	per_row = movement_units(broadcast->input, DIST_REPLICATED,
							 bms_num_members(nodes)) /
			  broadcast->rows;
	fallback->broadcast = broadcast;
	fallback->row_limit = Max(decision->redistribute / per_row,
							  FALLBACK_MIN_ERROR * broadcast->rows);
	fallback->candidate = join_without_broadcast(join, 2 * fallback->row_limit);
	if (fallback->candidate)
		fallback->candidate->join.aggregated = join->join.aggregated;
	if (fallback->candidate && is_relied_on)
		fallback->candidate = put_back(fallback->candidate, &join->dist);

	return fallback->candidate &&
				   bms_is_subset(fallback->candidate->needs.nodes, nodes)
			   ? fallback
			   : NULL;
}

static List *
find_fallbacks(const Candidate *candidate, bool is_relied_on,
			   const Bitmapset *nodes)
{
	List *fallbacks = NIL;

	check_stack_depth();

	foreach_ptr (Candidate, input, candidate_inputs(candidate))
	{
		Fallback *own = NULL;

		/* Its streams are those of one run, and are not there as planned. */
		if (candidate->kind == CANDIDATE_JOIN && candidate->join.lateral &&
			input != candidate->input)
			continue;

		foreach_ptr (Fallback, below,
					 find_fallbacks(input,
									relies_on(candidate, input, is_relied_on),
									nodes))
		{
			below->candidate = with_input(candidate, input, below->candidate);
			fallbacks = lappend(fallbacks, below);
		}

		if (candidate->kind == CANDIDATE_JOIN &&
			input->kind == CANDIDATE_STREAM &&
			input->dist.kind == DIST_REPLICATED)
			own = fallback_for(candidate, input, is_relied_on, nodes);
		if (own)
			fallbacks = lappend(fallbacks, own);
	}
	return fallbacks;
}

/* The Fallbacks for a whole fragment. */
List *
plan_fallbacks(const Candidate *candidate)
{
	/* The coordinator's rows cannot be had a second time, nor a write's join be turned round. */
	if (candidate->kind == CANDIDATE_WRITE ||
		Max(candidate->total_cost, candidate->scanned * cpu_tuple_cost /
									   count_nodes(&candidate->needs)) <
			FALLBACK_MIN_COST ||
		candidate->needs.has_inputs || !dist_join_enable_redistribute)
		return NIL;
	return find_fallbacks(candidate, false, candidate->needs.nodes);
}
