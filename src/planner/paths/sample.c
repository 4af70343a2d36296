/*
 * sample.c
 *		TABLESAMPLE on a distributed table.
 *
 * Core ignores the clause for a foreign partition, and returns all of its rows.
 * So here a GATHER does not compete with core's paths, but replaces them.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/cluster.h"
#include "catalog/placement.h"
#include "common/compat.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"

/* Is it a sample of a table that has rows on datanodes? */
bool
samples_shards(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->tablesample &&
		   rte->relkind == RELKIND_PARTITIONED_TABLE &&
		   !bms_is_empty(get_placement(rte->relid, get_datanodes())->nodes);
}

/* With other methods, the shards' samples need not add up to the table's. */
bool
can_ship_sample(Candidate *scan, const TableSampleClause *sample)
{
	List *values = sample->repeatable
					   ? lappend(list_copy(sample->args), sample->repeatable)
					   : sample->args;

	return (sample->tsmhandler == F_BERNOULLI ||
			sample->tsmhandler == F_SYSTEM) &&
		   bms_is_empty(scan->rel->lateral_relids) &&
		   !contain_subplans((Node *) values) &&
		   evaluate_in(scan, (Node *) values, 0) &&
		   bms_is_empty(scan->needs.params);
}

/* A GATHER of the sample, which then applies the table's quals itself. */
static Path *
filtering_path(PlannerInfo *root, RelOptInfo *rel)
{
	Candidate *scan = unfiltered_scan(root, rel);
	PathTarget *columns = create_empty_pathtarget();
	Path *path;

	add_new_columns_to_pathtarget(
		columns,
		pull_var_clause((Node *) list_make2(rel->reltarget->exprs,
											extract_actual_clauses(
												rel->baserestrictinfo, false)),
						PVC_RECURSE_PLACEHOLDERS));
	if (scan == NULL || !evaluate_in(scan, (Node *) columns->exprs, 0) ||
		(path = create_streaming_path(rel, scan, columns)) == NULL)
		return NULL;

	path->pathtarget = rel->reltarget;
	((StreamingPath *) path)->filters = true;
	return path;
}

void
set_sample_path(PlannerInfo *root, RelOptInfo *rel, bool may_distribute)
{
	Path *path = NULL;

	if (may_distribute)
	{
		path =
			cheapest_streaming_path(rel, rel_candidates(rel), rel->reltarget);
		if (path == NULL)
			path = filtering_path(root, rel);
	}
	if (path == NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot use TABLESAMPLE here on distributed table \"%s\"",
				   get_rel_name(root->simple_rte_array[rel->relid]->relid)),
			errdetail(
				"Only BERNOULLI and SYSTEM can sample one, with \"dist_join.enabled\" on, in a query that locks and changes no rows and selects only values that datanodes can send."),
			errhint(
				"Select its columns in a WITH query marked MATERIALIZED, or use WHERE random() < ... instead."));

	offer_path(rel, path, true);

	/* Nor may core join or group its partitions one by one. */
	rel->nparts = 0;
}
