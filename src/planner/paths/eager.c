/*
 * eager.c
 *		Aggregating below a join.
 *
 * If all aggregates read one side of a join, that side can be grouped first, by the columns
 * that anything else needs of it.  The join then repeats or drops a group as it would have
 * each of its rows, and the second phase adds up what is left.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/paths/join_search.h"
#include "planner/paths/paths.h"

/* So many times fewer rows make it worth a further step. */
#define MIN_GAIN 4

typedef struct Eager
{
	List *aggregates;
	Relids relids; /* that they read */
} Eager;

/* Are values that its type's equality lumps together the very same? */
static bool
is_equal_only_to_itself(Node *column)
{
	Oid type = getBaseType(exprType(column));
	const TypeCacheEntry *entry =
		lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
	Oid function = get_opfamily_proc(entry->btree_opf, entry->btree_opintype,
									 entry->btree_opintype, BTEQUALIMAGE_PROC);

	/* char(n) ignores trailing blanks, which only a length makes alike. */
	return OidIsValid(function) &&
		   (type != BPCHAROID || exprTypmod(column) >= 0) &&
		   DatumGetBool(
			   OidFunctionCall1Coll(function, exprCollation(column),
									ObjectIdGetDatum(entry->btree_opintype)));
}

/* Group a side by those of its columns that some expressions use; or NULL. */
static Candidate *
group_side(const Eager *eager, Candidate *side, List *used)
{
	List *columns = NIL;

	foreach_ptr (Node, column,
				 pull_var_clause((Node *) used, PVC_INCLUDE_PLACEHOLDERS))
	{
		if (!IsA(column, Var))
			return NULL;
		if (!bms_is_member(((Var *) column)->varno, relids_of(side)))
			continue;
		if (!is_equal_only_to_itself(column))
			return NULL;
		columns = list_append_unique(columns, strip_nulling(column));
	}
	return columns != NIL && is_partitioned(&side->dist)
			   ? group_locally(side, columns, eager->aggregates, MIN_GAIN)
			   : NULL;
}

static Candidate *
before_moving(Candidate *side)
{
	return side->kind == CANDIDATE_STREAM ? side->input : side;
}

/* The cheapest variant of a join with a group somewhere below it; or NULL. */
static Candidate *
push_into_join(const Eager *eager, const Candidate *join, List *used)
{
	Candidate *sides[2];
	Candidate *best = NULL;
	int side;

	check_stack_depth();
	if (join->kind != CANDIDATE_JOIN || join->join.search == NULL ||
		join->join.lateral || join->join.type == JOIN_FULL ||
		join->join.hidden != NIL)
		return NULL;
	sides[0] = before_moving(join->input);
	sides[1] = before_moving(join->join.inner);

	/* For count(*) alone, either will do. */
	if (bms_is_empty(eager->relids))
		side = join->join.type == JOIN_INNER && sides[1]->rows > sides[0]->rows;
	else
		side = !bms_is_subset(eager->relids, relids_of(sides[0]));
	if (!bms_is_subset(eager->relids, relids_of(sides[side])) ||
		(side == 1 && join->join.type != JOIN_INNER))
		return NULL;

	/* A join that drops most rows costs less than grouping them would. */
	if (join->rows * MIN_GAIN < sides[side]->rows)
		return NULL;

	used = list_concat(list_concat_copy(used, join->quals), join->join.quals);
	foreach_ptr (Candidate, grouped,
				 list_make2(group_side(eager, sides[side], used),
							push_into_join(eager, sides[side], used)))
	{
		Candidate *variant =
			grouped ? join_again(join, side == 0 ? grouped : sides[0],
								 side == 0 ? sides[1] : grouped)
					: NULL;

		if (variant == NULL)
			continue;
		variant->join.aggregated = side;
		if (best == NULL || is_cheaper(variant, best))
			best = variant;
	}
	return best;
}

/*
 * A join whose rows have the first phases of some aggregates; or NULL.  The keys are all else
 * that is wanted of it.
 */
Candidate *
group_before_joins(Candidate *input, List *aggregates, List *keys)
{
	Eager eager = {aggregates, pull_varnos(input->root, (Node *) aggregates)};

	/* They would be computed for rows that a join drops. */
	if (input->kind != CANDIDATE_JOIN || may_fail((Node *) aggregates) ||
		!can_split_aggregates(aggregates, &(Distribution){DIST_SCATTERED}))
		return NULL;
	foreach_ptr (
		Node, column,
		pull_var_clause((Node *) aggregates,
						PVC_RECURSE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS))
	{
		if (!IsA(column, Var))
			return NULL;
	}
	return push_into_join(&eager, input, keys);
}
