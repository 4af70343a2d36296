/*
 * stream_plan.c
 *		Planning a fragment on a datanode.
 *
 * A fragment's SQL spells each stream as a materialized WITH query.  So its
 * producer is planned exactly once, as a subplan, whatever becomes of those who
 * read it; and here every scan of it becomes a scan of the stream.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "utils/selfuncs.h"

#include "common/compat.h"
#include "common/key_joins.h"
#include "common/plan_tree.h"
#include "common/statistics.h"
#include "executor/fragment/stream.h"
#include "executor/vector/vectorize.h"

StreamSet *current_streams = NULL;

/* False for a function that it calls.  A fragment's generic plan is made without the parameters. */
static bool
is_planning_fragment(const PlannerInfo *root)
{
	return current_streams != NULL &&
		   (root->glob->boundParams == current_streams->params ||
			(root->glob->boundParams == NULL &&
			 current_streams->nstreams == 0));
}

static Stream *
stream_named(const PlannerInfo *root, const char *name)
{
	int number;

	if (!is_planning_fragment(root) ||
		strncmp(name, STREAM_NAME_PREFIX, strlen(STREAM_NAME_PREFIX)) != 0)
		return NULL;

	number = atoi(name + strlen(STREAM_NAME_PREFIX));
	if (number < 1 || number > current_streams->nstreams)
		return NULL;
	return &current_streams->streams[number - 1];
}

static Stream *
stream_of(const PlannerInfo *root, const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_CTE ? stream_named(root, rte->ctename) : NULL;
}

static Plan *
plan_stream_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path,
				 List *tlist, List *clauses, List *custom_plans)
{
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];
	const Stream *stream = stream_of(root, rte);
	CustomScan *scan = makeNode(CustomScan);

	for (int i = 0; i < list_length(rte->coltypes); i++)
	{
		Var *column = makeVar(rel->relid, i + 1, list_nth_oid(rte->coltypes, i),
							  list_nth_int(rte->coltypmods, i),
							  list_nth_oid(rte->colcollations, i), 0);

		scan->custom_scan_tlist =
			lappend(scan->custom_scan_tlist,
					makeTargetEntry((Expr *) column, i + 1, NULL, false));
	}

	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = extract_actual_clauses(clauses, false);
	scan->flags = path->flags;
	scan->custom_private = list_make3(NIL, NIL, makeInteger(stream->number));
	scan->methods = &stream_scan_methods[stream->spec->kind];
	return &scan->scan.plan;
}

static const CustomPathMethods stream_path_methods = {
	.CustomName = "Streaming",
	.PlanCustomPath = plan_stream_scan,
};

/* Those that only the reader has.  Any others repeat what the producer has applied. */
static List *
own_quals(const Stream *stream, const RelOptInfo *rel)
{
	List *quals = NIL;

	foreach_node (RestrictInfo, restriction, rel->baserestrictinfo)
	{
		if (stream->spec->kind == STREAM_LOCAL ||
			pull_paramids(restriction->clause) != NULL)
			quals = lappend(quals, restriction);
	}
	return quals;
}

static bool
is_copy(const RangeTblEntry *rte)
{
	if (current_streams == NULL || rte->rtekind != RTE_RELATION)
		return false;

	foreach_ptr (CopyScan, copy, current_streams->fragment->copies)
	{
		if (RangeVarGetRelid(makeRangeVar(copy->schema, copy->table, -1),
							 NoLock, true) == rte->relid)
			return true;
	}
	return false;
}

static Path *
make_stream_path(PlannerInfo *root, RelOptInfo *rel, Relids required_outer)
{
	CustomPath *path = makeNode(CustomPath);

	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.param_info =
		get_baserel_parampathinfo(root, rel, required_outer);
	path->path.rows = rel->rows;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->methods = &stream_path_methods;
	return &path->path;
}

static bool
is_correlated(const PlannerInfo *root)
{
	while ((root = root->parent_root) != NULL)
	{
		if (root->plan_params != NIL)
			return true;
	}
	return false;
}

static bool
is_member(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *equals,
		  EquivalenceMember *member, void *column)
{
	return equal(as_var(member->em_expr), column);
}

/* Core would probe a hash table with the whole stream in each run of a subquery. */
static void
add_lookup_paths(PlannerInfo *root, RelOptInfo *rel, Expr *column)
{
	List *equalities = generate_implied_equalities_for_column(
		root, rel, is_member, column, rel->lateral_referencers);

	foreach_node (RestrictInfo, equality, equalities)
	{
		Path *path;

		if (!OidIsValid(equality->hashjoinoperator) ||
			!join_clause_is_movable_to(equality, rel))
			continue;
		path =
			make_stream_path(root, rel,
							 bms_del_member(bms_union(equality->clause_relids,
													  rel->lateral_relids),
											rel->relid));
		path->rows = path->param_info->ppi_rows;
		path->total_cost =
			STREAM_INDEX_PROBE_COST + path->rows * cpu_tuple_cost;
		add_path(rel, path);
	}
}

/* Scan the stream, believing the coordinator about how much will arrive. */
void
set_stream_paths(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte)
{
	const Stream *stream = stream_of(root, rte);
	Path *path;

	if (is_copy(rte))
		narrow_to_filtered_rows(rel);
	if (is_planning_fragment(root) && rte->rtekind == RTE_RELATION)
		discount_seq_scan(root, rel);
	if (stream == NULL || IS_DUMMY_REL(rel))
		return;

	rel->tuples = clamp_row_est(stream->spec->rows);
	rel->rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, own_quals(stream, rel), 0,
											 JOIN_INNER, NULL));

	/* A scan that a subquery repeats gets an index; see stream_index.c. */
	path = make_stream_path(root, rel, rel->lateral_relids);
	path->total_cost = (root->parent_root && stream->spec->kind != STREAM_LOCAL
							? rel->rows
							: Max(rel->rows, rel->tuples)) *
					   (cpu_tuple_cost + rel->baserestrictcost.per_tuple);
	rel->pathlist = list_make1(path);

	if (rel->has_eclass_joins && is_correlated(root))
	{
		foreach_ptr (Expr, column, rel->reltarget->exprs)
			add_lookup_paths(root, rel, column);
	}
}

/* For a join_search_hook. */
void
prepare_fragment_joins(PlannerInfo *root, List *rels)
{
	if (is_planning_fragment(root))
		assume_foreign_keys(root, rels);
}

/* Order, uniqueness and local statistics do not survive a stream. */
bool
get_stream_stats(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
				 VariableStatData *vardata)
{
	const Stream *stream = stream_of(root, rte);

	if (stream == NULL)
		return false;

	if (attnum >= 1 && attnum <= stream->spec->ncolumns &&
		stream->spec->ndistinct[attnum - 1] > 0)
		set_distinct_values(vardata, stream->spec->ndistinct[attnum - 1]);
	return true;
}

/* Note each producer's subplan, which is ours to run and not an initplan. */
void
claim_producers(PlannerInfo *root, UpperRelationKind stage)
{
	if (stage != UPPERREL_FINAL || root->parent_root != NULL)
		return;

	foreach_node (CommonTableExpr, cte, root->parse->cteList)
	{
		Stream *stream = stream_named(root, cte->ctename);
		ListCell *cell;

		if (stream == NULL)
			continue;

		stream->plan_id =
			list_nth_int(root->cte_plan_ids, foreach_current_index(cte));
		foreach (cell, root->init_plans)
		{
			if (lfirst_node(SubPlan, cell)->plan_id == stream->plan_id)
				root->init_plans =
					foreach_delete_current(root->init_plans, cell);
		}
	}
}

static bool
is_stream_scan(const Plan *plan)
{
	for (int i = 0; IsA(plan, CustomScan) && i < STREAM_KINDS; i++)
	{
		if (((const CustomScan *) plan)->methods == &stream_scan_methods[i])
			return true;
	}
	return false;
}

/* For any finished plan, which may also be that of a function that a fragment calls. */
void
vectorize_fragment(PlannedStmt *statement, const char *sql)
{
	Vectorizing whole = {.is_source = is_stream_scan};

	if (current_streams == NULL || sql == NULL ||
		strncmp(sql, FRAGMENT_MARK, strlen(FRAGMENT_MARK)) != 0)
		return;

	whole.may_stop_early = current_streams->may_stop_early;
	for (int i = 0; i < current_streams->nstreams; i++)
		whole.producers = bms_add_member(whole.producers,
										 current_streams->streams[i].plan_id);
	vectorize_statement(statement, &whole);
}
