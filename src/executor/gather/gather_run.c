/*
 * gather_run.c
 *		How a statement as a whole treats its GATHERs.
 *
 * A GATHER streams its rows while it has the sessions to itself.  The rest is
 * spooled before any other statement runs, and before control returns to whoever
 * holds a cursor.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "catalog/lookup.h"
#include "common/plan_tree.h"
#include "common/write.h"
#include "executor/gather/dispatch.h"
#include "executor/gather/gather.h"
#include "executor/gather/gather_explain.h"
#include "transaction/statement.h"

/* The one that is running, if any. */
const ExplainStmt *current_explain = NULL;

/* What whoever has asked for instrumentation will want of the datanodes. */
ExplainRequest
wanted_explain(void)
{
	if (current_explain == NULL)
		return auto_explain_request();
	return explain_analyze_request(current_explain->options);
}

/* Is a node sure to read all of its input, once it has begun? */
static bool
drains_input(const PlanState *node)
{
	if (IsA(node, AggState))
		return ((const Agg *) node->plan)->aggstrategy != AGG_SORTED;
	return IsA(node, SortState) || IsA(node, HashState) ||
		   IsA(node, ModifyTableState) || is_write_plan(node->plan) ||
		   is_gather(node);
}

static bool
set_uses(PlanState *node, GatherUse *use)
{
	GatherUse below = drains_input(node) ? GATHER_DRAINED : GATHER_PARTIAL;

	if (is_gather(node))
		gather_set_use(node, *use);
	return planstate_tree_walker(node, set_uses, &below);
}

/* After ExecutorStart().  A WITH query that writes may go on after ExecutorRun(). */
void
set_gather_uses(QueryDesc *query)
{
	GatherUse use = GATHER_DRAINED;

	if (!query->plannedstmt->hasModifyingCTE)
		set_uses(query->planstate, &use);
}

/* After ExecutorRun() for so many rows. */
void
pause_gathers(const QueryDesc *query, uint64 count)
{
	if (count == 0 || query->estate->es_processed < count)
		dispatch_stop_active();
	else
		release_sessions();
}

/* A Read for each scan of a datanode in a plan. */
List *
planned_reads(const PlannedStmt *statement)
{
	List *reads = NIL;

	foreach_ptr (Plan, plan, plan_nodes(statement))
	{
		if (IsA(plan, ForeignScan) &&
			uses_our_wrapper(((ForeignScan *) plan)->fs_server))
			reads =
				add_read(reads, ((ForeignScan *) plan)->fs_server,
						 planned_scan_user((ForeignScan *) plan, statement));
		else if (is_gather_plan(plan))
		{
			List *private = ((CustomScan *) plan)->custom_private;

			foreach_oid (serverid, list_nth(private, GATHER_SERVERS))
				reads = add_read(reads, serverid,
								 intVal(list_nth(private, GATHER_USER)));
		}
	}
	return reads;
}
