/*
 * safe_join.c
 *		Keeping a fragment from nested loops that only an estimate speaks for.
 *
 * A few joins of streams are soon thought to leave one row.  Core then reads the next input
 * once for each row, which saves next to nothing if that is true, and takes hours if it is not.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/paths.h"

#include "common/compat.h"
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

/* Take out the loops over these inputs that do not use the outer row to find the inner ones. */
static bool
drop_blind_loops(List **paths, const RelOptInfo *outer, const RelOptInfo *inner)
{
	int count = list_length(*paths);
	ListCell *cell;

	foreach (cell, *paths)
	{
		const JoinPath *join = lfirst(cell);

		if (IsA(join, NestPath) &&
			bms_equal(join->innerjoinpath->parent->relids, inner->relids) &&
			!bms_overlap(PATH_REQ_OUTER(join->innerjoinpath), outer->relids))
			*paths = foreach_delete_current(*paths, cell);
	}
	return list_length(*paths) < count;
}

/* For a set_join_pathlist_hook. */
void
avoid_blind_loops(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
				  RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	if (current_streams == NULL || current_streams->nstreams == 0 ||
		root->glob->boundParams != current_streams->params ||
		!enable_nestloop || !bms_is_empty(rel->lateral_relids) ||
		!can_hash(extra, rel, outer, inner, type) ||
		!(drop_blind_loops(&rel->pathlist, outer, inner) |
		  drop_blind_loops(&rel->partial_pathlist, outer, inner)))
		return;

	/* They have pushed out the paths that cost a little more. */
	PG_TRY();
	{
		enable_nestloop = false;
		add_paths_to_joinrel(root, rel, outer, inner, type, extra->sjinfo,
							 extra->restrictlist);
	}
	PG_FINALLY();
	{
		enable_nestloop = true;
	}
	PG_END_TRY();
}
