/*
 * safe_join.c
 *		Keeping a fragment from joins that only an estimate speaks for.
 *
 * A few joins of streams are soon thought to leave one row.  Core then reads the next input
 * once for each row, which saves next to nothing if that is true, and takes hours if it is not.
 *
 * Core also judges a hash table by one of its keys alone, and so may sort both inputs where
 * several keys have few values each.  A Vector Hash Join takes a tenth of that time.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/paths.h"

#include "common/compat.h"
#include "common/config.h"
#include "executor/fragment/stream.h"

static bool
can_hash(const JoinPathExtraData *extra, const RelOptInfo *rel,
		 const RelOptInfo *outer, const RelOptInfo *inner, JoinType type)
{
	foreach_node (RestrictInfo, clause, extra->restrictlist)
	{
		if (clause->can_join && OidIsValid(clause->hashjoinoperator) &&
			!(IS_OUTER_JOIN(type) &&
			  RINFO_IS_PUSHED_DOWN(clause, rel->relids)) &&
			((bms_is_subset(clause->left_relids, outer->relids) &&
			  bms_is_subset(clause->right_relids, inner->relids)) ||
			 (bms_is_subset(clause->left_relids, inner->relids) &&
			  bms_is_subset(clause->right_relids, outer->relids))))
			return enable_hashjoin &&
				   !bms_overlap(inner->lateral_relids, outer->relids);
	}
	return false;
}

typedef bool (*RiskTest)(const Path *path, const RelOptInfo *outer,
						 const RelOptInfo *inner);

/* A loop over these inputs that does not use the outer row to find the inner ones. */
static bool
is_blind_loop(const Path *path, const RelOptInfo *outer,
			  const RelOptInfo *inner)
{
	const JoinPath *join = (const JoinPath *) path;

	return IsA(join, NestPath) &&
		   bms_equal(join->innerjoinpath->parent->relids, inner->relids) &&
		   !bms_overlap(PATH_REQ_OUTER(join->innerjoinpath), outer->relids);
}

static bool
is_large_sorting_merge(const Path *path, const RelOptInfo *outer,
					   const RelOptInfo *inner)
{
	const MergePath *join = (const MergePath *) path;

	return IsA(join, MergePath) &&
		   (join->outersortkeys != NIL || join->innersortkeys != NIL) &&
		   path->total_cost >= dist_join_vector_above_cost;
}

/* Returns whether there were any. */
static bool
drop_paths(RelOptInfo *rel, RiskTest is_risky, const RelOptInfo *outer,
		   const RelOptInfo *inner)
{
	List **lists[] = {&rel->pathlist, &rel->partial_pathlist};
	bool found = false;

	for (size_t i = 0; i < lengthof(lists); i++)
	{
		ListCell *cell;

		foreach (cell, *lists[i])
		{
			if (is_risky(lfirst(cell), outer, inner))
			{
				*lists[i] = foreach_delete_current(*lists[i], cell);
				found = true;
			}
		}
	}
	return found;
}

/* For a set_join_pathlist_hook. */
void
avoid_risky_joins(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
				  RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	bool may_loop = enable_nestloop;
	bool may_merge = enable_mergejoin;
	bool had_loops;
	bool had_merges;

	if (current_streams == NULL || current_streams->nstreams == 0 ||
		root->glob->boundParams != current_streams->params ||
		!bms_is_empty(rel->lateral_relids) ||
		!can_hash(extra, rel, outer, inner, type))
		return;

	had_loops = may_loop && drop_paths(rel, is_blind_loop, outer, inner);
	had_merges = may_merge && dist_join_enable_vector &&
				 drop_paths(rel, is_large_sorting_merge, outer, inner);
	if (!had_loops && !had_merges)
		return;

	/* They have pushed out the paths that cost a little more. */
	PG_TRY();
	{
		enable_nestloop &= !had_loops;
		enable_mergejoin &= !had_merges;
		add_paths_to_joinrel(root, rel, outer, inner, type, extra->sjinfo,
							 extra->restrictlist);
	}
	PG_FINALLY();
	{
		enable_nestloop = may_loop;
		enable_mergejoin = may_merge;
	}
	PG_END_TRY();
}
