/*
 * write_plan.c
 *		Putting a Write node above the plan of a write's SELECT.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/partition.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/tree.h"
#include "common/compat.h"
#include "common/write.h"
#include "planner/deparse/deparse.h"
#include "planner/deparse/plans.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"

/* About that of an index lookup for each of FEW_ROWS rows. */
#define SMALL_WRITE_COST 1000.0

static List *
returning_list(const Query *query)
{
	const MergeAction *step = find_step(query->mergeActionList, STEP_RETURNING);

	return step ? (List *) strip_nulling((Node *) step->targetList) : NIL;
}

static AttrNumber
input_column(const Plan *input, Node *expr)
{
	foreach_node (TargetEntry, column, input->targetlist)
	{
		if (equal(strip_nulling((Node *) column->expr), expr))
			return column->resno;
	}
	elog(ERROR, "a column of a write is missing from its input");
}

/* Give the node a scan column for each Var in its expressions. */
static void
describe_columns(CustomScan *scan, const Write *write, const Plan *input)
{
	List *columns = list_concat_unique(
		NIL, pull_var_clause((Node *) list_make2(scan->custom_exprs,
												 scan->scan.plan.targetlist),
							 PVC_INCLUDE_PLACEHOLDERS));
	List *versions = NIL;
	List *attnums = NIL;

	foreach_ptr (Var, column, columns)
	{
		int version = IsA(column, Var) && !write->is_streamed
						  ? version_of(write, column)
						  : FROM_INPUT;

		versions = lappend_int(versions, version);
		attnums =
			lappend_int(attnums, version == FROM_INPUT
									 ? input_column(input, (Node *) column)
									 : column->varattno);
	}
	scan->custom_private = list_make2(versions, attnums);

	/* For write_plan_target(). */
	columns = lappend(columns, makeVar(write->target, TableOidAttributeNumber,
									   OIDOID, -1, InvalidOid, 0));
	foreach_ptr (Expr, column, columns)
		scan->custom_scan_tlist =
			lappend(scan->custom_scan_tlist,
					makeTargetEntry(column, foreach_current_index(column) + 1,
									NULL, false));
}

/* No scan names the partitions of an INSERT's table, but the plan depends on them. */
static void
add_written_tables(Query *query, Oid target, const Candidate *candidate)
{
	List *tables = NIL;

	foreach_oid (leaf, candidate->write.leaves)
	{
		tables = lappend_oid(list_concat(tables, shards_of(leaf)), leaf);
		if (leaf != target)
			tables =
				list_concat_unique_oid(tables, get_partition_ancestors(leaf));
	}

	foreach_oid (relid, tables)
	{
		LockRelationOid(relid, RowExclusiveLock);
		query->rtable = lappend(
			query->rtable, make_bare_entry(relid, get_rel_name(relid), NIL));
	}
}

/* Would it lose little if the nodes did their parts one after the other? */
static bool
is_small_write(const Candidate *write)
{
	return write->input == NULL || (write->input->rows <= FEW_ROWS &&
									write->total_cost <= SMALL_WRITE_COST);
}

static Plan *
plan_write(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		   List *clauses, List *inputs)
{
	Query *query = root->parse;
	Write write = decode_write(query->mergeActionList);
	CustomScan *scan = makeNode(CustomScan);

	/* The datanodes' own steps are only of use to tell the statement's commands by. */
	foreach_node (MergeAction, step, query->mergeActionList)
	{
		if (write.is_streamed && is_action(step))
			step = make_step(step_kind(step), step->commandType, NULL, NIL);
		if (step_kind(step) != STEP_RETURNING)
			scan->custom_exprs =
				lappend(scan->custom_exprs, strip_nulling((Node *) step));
	}
	scan->scan.plan.targetlist = tlist;
	scan->custom_plans = inputs;
	scan->methods = GetCustomScanMethods(WRITE_NODE_NAME, false);
	describe_columns(scan, &write, linitial(inputs));
	scan->custom_private =
		lappend(scan->custom_private, query->withCheckOptions);

	if (write.is_streamed)
	{
		const Candidate *candidate =
			((StreamingPath *) linitial(path->custom_paths))->candidate;

		write.is_small = is_small_write(candidate);
		linitial(scan->custom_exprs) = encode_write(&write);
		if (write.command == CMD_INSERT)
			add_written_tables(
				query, rt_fetch(write.target, query->rtable)->relid, candidate);
	}

	/* Core labels the plan's columns from this. */
	root->processed_tlist = returning_list(query);
	return &scan->scan.plan;
}

static Path *
cheapest_path(const RelOptInfo *rel)
{
	Path *cheapest = NULL;

	foreach_ptr (Path, path, rel->pathlist)
	{
		if (cheapest == NULL ||
			compare_path_costs(path, cheapest, TOTAL_COST) < 0)
			cheapest = path;
	}
	return cheapest;
}

/* Whoever reads a WITH query looks for statistics through its RETURNING list. */
static List *
opaque_columns(List *tlist)
{
	List *columns = copyObject(tlist);

	foreach_node (TargetEntry, column, columns)
		column->expr = (Expr *) null_like((Node *) column->expr);
	return columns;
}

/* Replace the paths of a write's final relation. */
void
set_write_path(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	static const CustomPathMethods methods = {.CustomName = WRITE_NODE_NAME,
											  .PlanCustomPath = plan_write};
	Write write = decode_write(root->parse->mergeActionList);
	List *returning = returning_list(root->parse);
	Path *rows = write.is_streamed
					 ? create_streamed_write_path(root, input, output)
					 : cheapest_path(output);
	CustomPath *path;

	root->parse->returningList = opaque_columns(returning);
	if (rows == NULL)
	{
		planning->unstreamed =
			bms_add_member(planning->unstreamed, write.number);
		return;
	}

	path = makeNode(CustomPath);
	path->path.pathtype = T_CustomScan;
	path->path.parent = output;
	path->path.pathtarget = create_pathtarget(root, returning);
	path->path.rows = returning != NIL ? rows->rows : 0;
	path->path.startup_cost = rows->startup_cost;
	path->path.total_cost = write.is_streamed
								? rows->total_cost
								: coordinator_write_cost(root, rows);
	path->custom_paths = list_make1(rows);
	path->methods = &methods;
	output->pathlist = list_make1(path);
	output->partial_pathlist = NIL;
}
