/*
 * hooks.c
 *		Where statements on distributed and replicated tables are intercepted.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/guc.h"

#include "ddl/commands.h"
#include "transaction/copies.h"
#include "common/compat.h"

bool dist_join_propagate_ddl = true;
bool dist_join_analyze_after_load = true;
static bool dump_without_shards = false;

static ProcessUtility_hook_type next_process_utility;
static ExecutorStart_hook_type next_executor_start;
static ExecutorEnd_hook_type next_executor_end;
static planner_hook_type next_planner;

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

	if (is_copy_as_owner(stmt))
		process_copy_as_owner(&call);

	/* Looking at the catalogs takes a working transaction. */
	else if (IsA(stmt, TransactionStmt) || IsA(stmt, VariableSetStmt) ||
			 !has_datanodes())
		run_utility(&call);
	else if (IsA(stmt, CopyStmt))
		process_copy(&call);
	else if (IsA(stmt, TruncateStmt))
		process_truncate(&call);
	else if (IsA(stmt, VacuumStmt))
		process_vacuum(&call);
	else if (IsA(stmt, ReindexStmt))
		process_reindex(&call);
	else if (IsA(stmt, ClusterStmt))
		process_cluster(&call);
	else if (is_own_update(stmt))
		process_update(&call);
	else if (is_ddl(&call))
		process_ddl(&call);
	else
		run_utility(&call);
}

static PlannedStmt *
plan_query(Query *query, const char *sql, int options, ParamListInfo params)
{
	if (query->commandType == CMD_MERGE &&
		is_distributed_table(
			rt_fetch(query->resultRelation, query->rtable)->relid))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot MERGE into a distributed table"),
			errhint(
				"Use INSERT ... ON CONFLICT, or UPDATE, DELETE and INSERT in one transaction."));

	enforce_policies(query);
	return next_planner(query, sql, options, params);
}

/* The distributed table that a statement inserts into, if any. */
static Oid
insert_target(const PlannedStmt *stmt)
{
	const ModifyTable *plan = (ModifyTable *) stmt->planTree;
	Oid relid;

	if (!IsA(plan, ModifyTable) || plan->operation != CMD_INSERT)
		return InvalidOid;
	relid = rt_fetch(plan->nominalRelation, stmt->rtable)->relid;
	return is_distributed_table(relid) ? relid : InvalidOid;
}

static void
start_executor(QueryDesc *query, int flags)
{
	bool runs_here = !(flags & EXEC_FLAG_EXPLAIN_ONLY) && !IsParallelWorker() &&
					 has_datanodes();

	if (runs_here)
		use_planned_tables(query->plannedstmt);
	next_executor_start(query, flags);
	if (runs_here)
		read_before_writing(query);
}

static void
end_executor(QueryDesc *query)
{
	uint64 rows = query->estate->es_processed;
	Oid target = rows > 0 ? insert_target(query->plannedstmt) : InvalidOid;

	next_executor_end(query);
	if (OidIsValid(target))
		analyze_after_load(target, rows);
}

void
init_commands(void)
{
	DefineCustomBoolVariable(
		"dist_join.propagate_ddl",
		"Carries DDL to the shards and copies, and refuses what would break them.",
		NULL, &dist_join_propagate_ddl, true, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"dist_join.analyze_after_load",
		"Analyzes a distributed table after a COPY or INSERT that grew it noticeably.",
		NULL, &dist_join_analyze_after_load, true, PGC_USERSET, 0, NULL, NULL,
		NULL);
	DefineCustomBoolVariable(
		"dist_join.dump_without_shards",
		"Lets pg_dump dump a coordinator, although rows are on the datanodes.",
		NULL, &dump_without_shards, false, PGC_USERSET, 0, NULL, NULL, NULL);

	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_executor_start =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
	next_executor_end =
		ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = end_executor;
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = plan_query;

	init_access();
	init_copies();
	init_ddl();
	init_fdw();
}
