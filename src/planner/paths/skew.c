/*
 * skew.c
 *		Keys so common that hashing them would overload one datanode.
 *
 * Rows with such a key stay where they are, and the other side's rows with that
 * key go to every node instead.  Null keys match nothing, so they simply stay.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "common/compat.h"
#include "common/keyhash.h"
#include "planner/paths/candidate.h"

/*
 * A key is hot if it adds this much to a node's even share, and this many rows.
 */
#define HOT_SHARE 0.2
#define HOT_MIN_ROWS 10000

/* Passing rows through a stream that mostly leaves them where they are. */
#define IN_PLACE_COST_FRACTION 0.25

static bool
is_hot(double fraction, double rows, int nnodes)
{
	return fraction * nnodes > HOT_SHARE && fraction * rows >= HOT_MIN_ROWS;
}

/* The most common values come first. */
static void
find_hot_values(Skew *skew, HeapTuple statistics, Expr *key, double rows,
				int nnodes)
{
	AttStatsSlot common;
	KeyHash hash;

	if (!get_attstatsslot(&common, statistics, STATISTIC_KIND_MCV, InvalidOid,
						  ATTSTATSSLOT_NUMBERS))
		return;
	while (skew->nhot < common.nnumbers &&
		   is_hot(common.numbers[skew->nhot], rows, nnodes))
		skew->fraction += common.numbers[skew->nhot++];
	free_attstatsslot(&common);
	if (skew->nhot == 0)
		return;

	get_attstatsslot(&common, statistics, STATISTIC_KIND_MCV, InvalidOid,
					 ATTSTATSSLOT_VALUES);
	keyhash_init(&hash, exprType((Node *) key), exprCollation((Node *) key));
	skew->hot = palloc(skew->nhot * sizeof(uint64));
	for (int i = 0; i < skew->nhot; i++)
		skew->hot[i] = keyhash_add(&hash, 0, common.values[i]);
	free_attstatsslot(&common);
}

/*
 * What is skewed about the key of a REDISTRIBUTE, or NULL.  Hot values count
 * only if the other side of the join may be copied.
 */
const Skew *
find_skew(const Candidate *stream, bool may_copy_other, int nnodes)
{
	const Distribution *from = &stream->input->dist;
	VariableStatData column;
	Skew *skew;
	Expr *key;

	if (stream->rows < HOT_MIN_ROWS ||
		list_length(stream->stream.routing) != 1 ||
		(from->kind != DIST_HASHED && from->kind != DIST_SCATTERED))
		return NULL;
	key = linitial(stream->stream.routing);
	if (!IsA(key, Var))
		return NULL;

	skew = palloc0(sizeof(Skew));
	examine_variable(stream->root, (Node *) key, 0, &column);
	if (HeapTupleIsValid(column.statsTuple))
	{
		double nulls =
			((Form_pg_statistic) GETSTRUCT(column.statsTuple))->stanullfrac;

		skew->nulls = is_hot(nulls, stream->rows, nnodes);
		skew->fraction = skew->nulls ? nulls : 0;
		if (may_copy_other)
			find_hot_values(skew, column.statsTuple, key, stream->rows, nnodes);
	}
	ReleaseVariableStats(column);
	return skew->fraction > 0 ? skew : NULL;
}

/* Have a REDISTRIBUTE keep its skewed rows at home. */
void
keep_skew_local(Candidate *stream, const Skew *skew, int nnodes)
{
	stream->stream.skew = skew;
	stream->stream.keeps_skew = true;
	stream->total_cost -=
		skew->fraction * movement_cost(stream->input, DIST_HASHED, nnodes);
}

/*
 * Have the other side send its rows with hot keys to every node.  If it was not
 * going to move, it needs a stream for that, to the given distribution.
 */
Candidate *
broadcast_hot_rows(Candidate *other, const Distribution *in_place,
				   const Skew *skew, int nnodes)
{
	if (in_place)
	{
		other = move_to(other, *in_place, nnodes);
		other->total_cost -= (1 - IN_PLACE_COST_FRACTION) *
							 movement_cost(other->input, DIST_HASHED, nnodes);
	}
	other->stream.skew = skew;
	return other;
}
