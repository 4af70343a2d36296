/*
 * cost.c
 *		When vector nodes pay, and what core's planner should know of that.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "common/config.h"
#include "common/plan_tree.h"
#include "executor/vector/convert.h"

/* What a Vector Seq Scan costs, as a share of a Seq Scan. */
#define VECTOR_SCAN_SHARE 0.5

/*
 * A row that an index names in a large table misses every cache, and takes as long as so
 * many that are scanned.
 */
#define LOOKUP_ROWS 30

/* A plan that aggregates need not turn its vectors back into rows, and so gains much sooner. */
#define AGGREGATING_SHARE 0.25

static bool
has_aggregation(const PlannedStmt *statement)
{
	foreach_ptr (Plan, node, plan_nodes(statement))
	{
		if (IsA(node, Agg))
			return true;
	}
	return false;
}

/*
 * Vector nodes take longer to set up, and their buffers are cold.  It is all of a plan or
 * none, since a node that is expected to get one row often gets a million.
 */
bool
vectors_pay(const PlannedStmt *statement, const Bitmapset *producers)
{
	Cost cost = statement->planTree->total_cost;

	if (!dist_join_enable_vector || dist_join_force_vector)
		return dist_join_enable_vector;

	foreach_ptr (Plan, subplan, statement->subplans)
	{
		if (subplan &&
			bms_is_member(foreach_current_index(subplan) + 1, producers))
			cost += subplan->total_cost;
	}
	return cost >= dist_join_vector_above_cost ||
		   (cost >= dist_join_vector_above_cost * AGGREGATING_SHARE &&
			has_aggregation(statement));
}

/* Core takes a page for free once any earlier lookup has read it. */
static void
charge_for_fetches(const RelOptInfo *rel, Path *path)
{
	Selectivity share = 0;
	Cost ignored;

	if (path->pathtype == T_IndexScan)
		share = ((IndexPath *) path)->indexselectivity;
	else if (path->pathtype == T_BitmapHeapScan)
		cost_bitmap_tree_node(((BitmapHeapPath *) path)->bitmapqual, &ignored,
							  &share);
	path->total_cost += share * rel->tuples * LOOKUP_ROWS * cpu_tuple_cost;
}

/*
 * While core plans, lower the cost of a table's scans if they will be vector nodes; but not so
 * far that they no longer would be.  Lookups in such a table must then be priced to match.
 */
void
discount_seq_scan(PlannerInfo *root, RelOptInfo *rel)
{
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];
	Path *path;
	double share;

	if (!dist_join_enable_vector || IS_DUMMY_REL(rel) || rte->inh ||
		rte->relkind != RELKIND_RELATION || rte->tablesample)
		return;

	/* An index path may have pushed out core's own Seq Scan. */
	path = create_seqscan_path(root, rel, rel->lateral_relids, 0);
	if (path->total_cost - path->startup_cost <= dist_join_vector_above_cost)
		return;

	share = Max(dist_join_vector_above_cost /
					(path->total_cost - path->startup_cost),
				VECTOR_SCAN_SHARE);
	foreach_ptr (Path, scan, lappend(list_copy(rel->partial_pathlist), path))
	{
		if (scan->pathtype == T_SeqScan)
			scan->total_cost = scan->startup_cost +
							   (scan->total_cost - scan->startup_cost) * share;
	}
	foreach_ptr (Path, lookup, rel->pathlist)
	{
		if (lookup->param_info != NULL)
			charge_for_fetches(rel, lookup);
	}
	add_path(rel, path);
}
