/*
 * hooks.c
 *		Where statements on distributed and replicated tables are intercepted.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "utils/guc.h"

#include "commands/commands.h"
#include "cluster/copies.h"
#include "compat.h"

bool dist_join_propagate_ddl = true;
bool dist_join_analyze_after_load = true;

static ProcessUtility_hook_type next_process_utility;
static ExecutorStart_hook_type next_executor_start;

/* Run a utility statement as if we were not here. */
void
run_utility(const UtilityCall *call)
{
	next_process_utility(call->pstmt, call->query, call->read_only_tree,
						 call->context, call->params, call->environment,
						 call->dest, call->completion);
}

static bool
is_ddl(const UtilityCall *call)
{
	Node *stmt = call->pstmt->utilityStmt;

	return dist_join_propagate_ddl && !IsA(stmt, ExplainStmt) &&
		   !IsA(stmt, ExecuteStmt) && !IsA(stmt, PrepareStmt) &&
		   GetCommandLogLevel(stmt) == LOGSTMT_DDL;
}

static void
process_utility(PlannedStmt *pstmt, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *dest,
				QueryCompletion *completion)
{
	UtilityCall call = {pstmt,	query,		 read_only_tree, context,
						params, environment, dest,			 completion};
	Node *stmt = pstmt->utilityStmt;

	/* Looking at the catalogs takes a working transaction. */
	if (IsA(stmt, TransactionStmt) || IsA(stmt, VariableSetStmt) ||
		!has_datanodes())
		run_utility(&call);
	else if (is_ddl(&call))
		process_ddl(&call);
	else
		run_utility(&call);
}

static void
start_executor(QueryDesc *query, int flags)
{
	next_executor_start(query, flags);
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY) && !IsParallelWorker() &&
		has_datanodes())
		use_planned_tables(query->plannedstmt);
}

void
init_commands(void)
{
	DefineCustomBoolVariable(
		"dist_join.propagate_ddl",
		"Carries DDL to the shards and copies, and refuses what would break them.",
		NULL, &dist_join_propagate_ddl, true, PGC_SUSET, 0, NULL, NULL, NULL);

	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_executor_start =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;

	init_access();
	init_copies();
	init_ddl();
}
