/*
 * guard.c
 *		Keeping the borrowed sessions idle whenever postgres_fdw may use them.
 *
 * A GATHER streams its rows while it has the sessions to itself.  These hooks
 * see to it that the rest is spooled before any other statement is planned or
 * run, and before control returns to whoever holds a cursor.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "tcop/utility.h"

#include "session/session.h"
#include "session/watch.h"
#include "common/compat.h"
#include "executor/gather/dispatch.h"
#include "executor/fragment/explain.h"
#include "executor/gather/gather.h"

static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;
static ExecutorEnd_hook_type next_executor_end;
static ProcessUtility_hook_type next_process_utility;

static uint64 gathers_begun = 0;
static ExplainStmt *current_explain = NULL;

/* Lets statements without a GATHER skip the look at their plan. */
void
guard_note_gather(void)
{
	gathers_begun++;
}

/*
 * What the EXPLAIN ANALYZE that is running, if any, will want of the datanodes.
 */
ExplainRequest
guard_explain_request(void)
{
	if (current_explain == NULL)
		return auto_explain_request();
	return explain_analyze_request(current_explain->options);
}

static bool
may_use_sessions(PlanState *node, void *context)
{
	return IsA(node, ForeignScanState) || IsA(node, ModifyTableState) ||
		   planstate_tree_walker(node, may_use_sessions, context);
}

/* Does a node read all of its input before it returns anything? */
static bool
drains_input(const PlanState *node)
{
	if (IsA(node, AggState))
		return ((const Agg *) node->plan)->aggstrategy != AGG_SORTED;
	return IsA(node, SortState) || IsA(node, HashState) || is_gather(node);
}

static bool
set_gather_uses(PlanState *node, GatherUse *use)
{
	GatherUse below = drains_input(node) ? GATHER_DRAINED : GATHER_PARTIAL;

	if (is_gather(node))
		gather_set_use(node, *use);
	return planstate_tree_walker(node, set_gather_uses, &below);
}

static void
guard_executor_start(QueryDesc *query, int eflags)
{
	uint64 gathers_before = gathers_begun;
	GatherUse use = GATHER_DRAINED;

	release_sessions();
	(next_executor_start ? next_executor_start
						 : standard_ExecutorStart)(query, eflags);

	/* A GATHER that is not told otherwise takes the sessions to be shared. */
	if (gathers_begun != gathers_before &&
		!query->plannedstmt->hasModifyingCTE &&
		!may_use_sessions(query->planstate, NULL))
		set_gather_uses(query->planstate, &use);
}

static void
guard_executor_run(EXECUTOR_RUN_PARAMS)
{
	ErrorContextCallback context = {.previous = error_context_stack,
									.callback = name_lost_datanodes};

	release_sessions();

	/* The end of the block restores the stack. */
	PG_TRY();
	{
		error_context_stack = &context;
		(next_executor_run ? next_executor_run
						   : standard_ExecutorRun)(EXECUTOR_RUN_ARGS);

		if (count == 0 || query->estate->es_processed < count)
			dispatch_stop_active();
		else
			release_sessions();
	}
	PG_FINALLY();
	{
		dispatch_abandon_active();
	}
	PG_END_TRY();
}

static void
guard_executor_finish(QueryDesc *query)
{
	release_sessions();

	PG_TRY();
	{
		(next_executor_finish ? next_executor_finish
							  : standard_ExecutorFinish)(query);
	}
	PG_FINALLY();
	{
		dispatch_abandon_active();
	}
	PG_END_TRY();
}

static void
guard_executor_end(QueryDesc *query)
{
	release_sessions();
	(next_executor_end ? next_executor_end : standard_ExecutorEnd)(query);
}

static void
guard_process_utility(PlannedStmt *statement, const char *sql,
					  bool read_only_tree, ProcessUtilityContext context,
					  ParamListInfo params, QueryEnvironment *environment,
					  DestReceiver *dest, QueryCompletion *completion)
{
	ExplainStmt *outer_explain = current_explain;

	release_sessions();

	if (IsA(statement->utilityStmt, ExplainStmt))
		current_explain = (ExplainStmt *) statement->utilityStmt;
	PG_TRY();
	{
		(next_process_utility ? next_process_utility : standard_ProcessUtility)(
			statement, sql, read_only_tree, context, params, environment, dest,
			completion);
	}
	PG_FINALLY();
	{
		current_explain = outer_explain;
	}
	PG_END_TRY();
}

void
init_guard(void)
{
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = guard_executor_start;
	next_executor_run = ExecutorRun_hook;
	ExecutorRun_hook = guard_executor_run;
	next_executor_finish = ExecutorFinish_hook;
	ExecutorFinish_hook = guard_executor_finish;
	next_executor_end = ExecutorEnd_hook;
	ExecutorEnd_hook = guard_executor_end;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = guard_process_utility;
}
