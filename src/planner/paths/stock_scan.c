/*
 * stock_scan.c
 *		Keeping from postgres_fdw what it would send to a datanode wrongly.
 *
 * Where there is no GATHER, postgres_fdw decides what runs on a datanode, by
 * rules that are laxer than those of ship.c.  It has no hook for that.  But it
 * never sends a COALESCE, and its callbacks can be skipped.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/cluster.h"
#include "session/fdw_hook.h"
#include "common/compat.h"
#include "planner/paths/paths.h"
#include "common/portable.h"
#include "common/typewalk.h"

static FdwRoutine stock;

static bool
is_array(Oid type)
{
	return type_is_array(type);
}

/* Its sessions do not have the user's quote_all_identifiers. */
static bool
is_misleading_function(Oid function, void *context)
{
	return function == F_QUOTE_IDENT || is_node_dependent(function);
}

static bool
has_initplan_param(Node *node, void *context)
{
	return node != NULL &&
		   ((IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC) ||
			expression_tree_walker(node, has_initplan_param, context));
}

static bool
is_misleading(Node *node, void *context)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_RestrictInfo:
			return is_misleading((Node *) ((RestrictInfo *) node)->clause,
								 NULL);

		/* It runs a subquery beforehand, even one that CASE or OR would skip. */
		case T_BoolExpr:
		case T_CaseExpr:
			if (has_initplan_param(node, NULL))
				return true;
			break;

		/* No datanode can read such a constant. */
		case T_Const:
			return exprType(node) == RECORDOID ||
				   exprType(node) == RECORDARRAYOID;

		default:
			break;
	}
	return loses_operator(node) ||
		   check_functions_in_node(node, is_misleading_function, NULL) ||
		   expression_tree_walker(node, is_misleading, NULL);
}

/* Returns a list of RestrictInfos in which those are hidden. */
static List *
hide_misleading(List *restrictions)
{
	List *result = NIL;

	foreach_node (RestrictInfo, restriction, restrictions)
	{
		if (is_misleading((Node *) restriction, NULL))
		{
			restriction = copyObject(restriction);
			restriction->clause =
				(Expr *) coalesce(list_make1(restriction->clause));
			restriction->orclause = NULL;
		}
		result = lappend(result, restriction);
	}
	return result;
}

static void
get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	if (has_datanodes())
		rel->baserestrictinfo = hide_misleading(rel->baserestrictinfo);
	stock.GetForeignRelSize(root, rel, relid);
}

/* Sorting is by expressions of the select list. */
static void
get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	List *pathkeys = root->query_pathkeys;

	if (pathkeys != NIL && has_datanodes() &&
		is_misleading((Node *) root->processed_tlist, NULL))
		root->query_pathkeys = NIL;
	stock.GetForeignPaths(root, rel, relid);
	root->query_pathkeys = pathkeys;
}

/* A parameterized scan has a join's conditions as well. */
static ForeignScan *
get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path,
		 List *tlist, List *clauses, Plan *outer)
{
	if (path->path.param_info && has_datanodes())
		clauses = hide_misleading(clauses);
	return stock.GetForeignPlan(root, rel, relid, path, tlist, clauses, outer);
}

static bool
misleads(const PlannerInfo *root, Node *quals)
{
	return has_datanodes() &&
		   (is_misleading((Node *) root->processed_tlist, NULL) ||
			is_misleading(quals, NULL));
}

static void
get_join_paths(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
			   RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	if (!misleads(root, (Node *) extra->restrictlist))
		stock.GetForeignJoinPaths(root, rel, outer, inner, type, extra);
}

static void
get_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	if (!misleads(root, root->parse->havingQual))
		stock.GetForeignUpperPaths(root, stage, input, output, extra);
}

static bool
plan_direct_modify(PlannerInfo *root, ModifyTable *plan, Index target,
				   int subplan)
{
	return !misleads(root, NULL) &&
		   stock.PlanDirectModify(root, plan, target, subplan);
}

/* It reads the datanode's text under the user's settings. */
static void
begin_scan(ForeignScanState *scan, int eflags)
{
	TupleDesc desc = scan->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	for (int i = 0; !Array_nulls && has_datanodes() && i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			type_contains(TupleDescAttr(desc, i)->atttypid, is_array))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"a Foreign Scan cannot read arrays while \"array_nulls\" is off"),
				errhint("Set \"array_nulls\" to on."));
	}
	stock.BeginForeignScan(scan, eflags);
}

static void
amend(FdwRoutine *routine)
{
	stock = *routine;
	routine->GetForeignRelSize = get_rel_size;
	routine->GetForeignPaths = get_paths;
	routine->GetForeignPlan = get_plan;
	routine->GetForeignJoinPaths = get_join_paths;
	routine->GetForeignUpperPaths = get_upper_paths;
	routine->PlanDirectModify = plan_direct_modify;
	routine->BeginForeignScan = begin_scan;
}

void
init_stock_scans(void)
{
	amend_postgres_fdw(amend);
}
