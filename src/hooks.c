/*
 * hooks.c
 *		Where PostgreSQL calls dist_join.
 *
 * Each hook is installed once, and its function here lists its users in order.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/objectaccess.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/ipc.h"
#include "utils/snapmgr.h"

#include "catalog/copies.h"
#include "common/compat.h"
#include "ddl/analyze.h"
#include "ddl/dump.h"
#include "ddl/foreign_keys.h"
#include "ddl/objects.h"
#include "executor/fragment/role.h"
#include "executor/fragment/serve.h"
#include "executor/fragment/stream.h"
#include "executor/fragment/tracking.h"
#include "executor/gather/dispatch.h"
#include "executor/gather/gather.h"
#include "hooks.h"
#include "executor/vector/cached_pages.h"
#include "keys/pending.h"
#include "objects/body.h"
#include "planner/paths/paths.h"
#include "planner/planner.h"
#include "transaction/readers.h"
#include "transaction/snapshot.h"
#include "transaction/statement.h"
#include "transport/inbox.h"
#include "write/access.h"
#include "write/deferred.h"
#include "write/load.h"
#include "write/lock_rows.h"
#include "write/replicate.h"
#include "write/turn.h"

/* What was installed before us.  Where core has a standard function, never NULL. */
static struct
{
	shmem_request_hook_type request_memory;
	shmem_startup_hook_type attach_memory;
	planner_hook_type planner;
	get_relation_info_hook_type relation_info;
	set_rel_pathlist_hook_type scan_paths;
	set_join_pathlist_hook_type join_paths;
	join_search_hook_type join_search;
	create_upper_paths_hook_type upper_paths;
	get_relation_stats_hook_type statistics;
	ExecutorStart_hook_type start;
	ExecutorRun_hook_type run;
	ExecutorFinish_hook_type finish;
	ExecutorEnd_hook_type end;
	ProcessUtility_hook_type utility;
	object_access_hook_type object_access;
} next;

#define INSTALL(hook, own, previous, standard) \
	((previous) = (hook) ? (hook) : (standard), (hook) = (own))

static void on_executor_run(EXECUTOR_RUN_PARAMS);

static void
on_request_memory(void)
{
	/* All modules are loaded by now, so ours is called first; see tracking.c. */
	INSTALL(ExecutorRun_hook, on_executor_run, next.run, standard_ExecutorRun);

	if (next.request_memory)
		next.request_memory();
	request_shared_state();
	request_inboxes();
	request_buffer_hints();
}

static void
on_attach_memory(void)
{
	if (next.attach_memory)
		next.attach_memory();
	attach_shared_state();
	attach_inboxes();
	attach_buffer_hints();
}

static PlannedStmt *
on_planner(Query *query, const char *sql, int options, ParamListInfo params)
{
	bool scrolls = might_scroll(query, options);
	bool is_updatable = add_cursor_columns(query, options);
	List *readers = builtin_readers_in(query);
	PlannedStmt *statement;

	reveal_shards();
	adjust_dump_query(query);
	statement = plan_distributed(next.planner, query, sql, options, params);
	statement->invalItems = list_concat(statement->invalItems, readers);
	vectorize_fragment(statement, sql);
	add_row_locks(statement);
	if (is_updatable)
		keep_current_row(statement);
	if (scrolls)
		allow_scrolling(statement);
	return statement;
}

static void
on_relation_info(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	if (!include_shards(root, rel) && next.relation_info)
		next.relation_info(root, relid, is_parent, rel);
}

static void
on_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index rtindex,
			  RangeTblEntry *rte)
{
	if (next.scan_paths)
		next.scan_paths(root, rel, rtindex, rte);
	set_scan_paths(root, rel, rte);
	set_stream_paths(root, rel, rte);
}

static void
on_join_paths(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
			  RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	if (next.join_paths)
		next.join_paths(root, rel, outer, inner, type, extra);
	set_join_paths(root, rel, outer, inner, type, extra);
	avoid_risky_joins(root, rel, outer, inner, type, extra);
}

static RelOptInfo *
on_join_search(PlannerInfo *root, int levels_needed, List *initial_rels)
{
	prepare_fragment_joins(root, initial_rels);
	return search_joins(root, levels_needed, initial_rels, next.join_search,
						next.join_paths != NULL);
}

static void
on_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
			   RelOptInfo *output, void *extra)
{
	if (next.upper_paths)
		next.upper_paths(root, stage, input, output, extra);
	set_upper_paths(root, stage, input, output, extra);
	claim_producers(root, stage);
}

static bool
on_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
			  VariableStatData *data)
{
	return get_stream_stats(root, rte, attnum, data) ||
		   get_planned_stats(root, rte, attnum, data) ||
		   (next.statistics && next.statistics(root, rte, attnum, data));
}

static void
on_executor_start(QueryDesc *query, int eflags)
{
	const PlannedStmt *statement = query->plannedstmt;

	release_sessions();
	check_tables_allowed(statement);
	if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) || IsParallelWorker() ||
		!has_datanodes())
	{
		next.start(query, eflags);
		return;
	}

	check_planned_tables(statement);
	if (statement->commandType != CMD_SELECT || statement->hasModifyingCTE)
		send_key_modes();
	start_with_snapshots(query, eflags, next.start,
						 mixes_nodes(statement) ? planned_reads(statement)
												: NIL);
	set_gather_uses(query);
}

/* A foreign key's action leaves them to the statement that has caused it. */
static bool
fires_triggers(const QueryDesc *query)
{
	return !(query->estate->es_top_eflags & EXEC_FLAG_SKIP_TRIGGERS) ||
		   (query->operation == CMD_SELECT &&
			!query->plannedstmt->hasModifyingCTE);
}

/*
 * Around each call that runs a plan.  Functions must see the snapshot that
 * start_with_snapshots() may have given it, which its caller does not know of.
 */
static bool
enter_executor(const QueryDesc *query)
{
	bool pushes =
		has_cluster_snapshot(query->snapshot) &&
		!(ActiveSnapshotSet() && GetActiveSnapshot() == query->snapshot);

	release_sessions();
	if (pushes)
		PushActiveSnapshot(query->snapshot);
	enter_statement(false);
	if (fires_triggers(query))
		enter_trigger_level();
	return pushes;
}

/* After an error too. */
static void
leave_executor(const QueryDesc *query)
{
	if (fires_triggers(query))
		leave_trigger_level();
	leave_statement(false);
	dispatch_abandon_active();
}

static void
on_executor_run(EXECUTOR_RUN_PARAMS)
{
	bool has_pushed = enter_executor(query);

	PG_TRY();
	{
		if (conceal_command(query))
			standard_ExecutorRun(EXECUTOR_RUN_ARGS);
		else
			next.run(EXECUTOR_RUN_ARGS);
		pause_gathers(query, count);
	}
	PG_FINALLY();
	{
		leave_executor(query);
	}
	PG_END_TRY();

	if (has_pushed)
		PopActiveSnapshot();
}

static void
on_executor_finish(QueryDesc *query)
{
	bool has_pushed = enter_executor(query);

	PG_TRY();
	{
		next.finish(query);
		if (fires_triggers(query))
			defer_pending_keys();
	}
	PG_FINALLY();
	{
		leave_executor(query);
	}
	PG_END_TRY();

	if (has_pushed)
		PopActiveSnapshot();
}

static void
on_executor_end(QueryDesc *query)
{
	uint64 rows = query->estate->es_processed;
	Oid loaded = rows > 0 ? inserted_table(query->plannedstmt) : InvalidOid;

	release_sessions();
	next.end(query);

	/* A rule's next statement will advance this very snapshot. */
	if (query->operation != CMD_SELECT || !query->plannedstmt->canSetTag)
		release_cluster_snapshot(query->snapshot);
	if (OidIsValid(loaded))
		analyze_after_load(loaded, rows);
}

static void
on_utility(PlannedStmt *statement, const char *sql, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo params,
		   QueryEnvironment *environment, DestReceiver *dest,
		   QueryCompletion *completion)
{
	const Node *stmt = statement->utilityStmt;
	const ExplainStmt *outer_explain = current_explain;
	bool is_execute = IsA(stmt, ExecuteStmt) && !is_nested_statement();

	release_sessions();
	check_roles_utility(stmt);
	if (IsA(stmt, TransactionStmt) &&
		((const TransactionStmt *) stmt)->kind == TRANS_STMT_PREPARE)
		note_prepared(((const TransactionStmt *) stmt)->gid);
	if (IsA(stmt, VariableSetStmt) &&
		((const VariableSetStmt *) stmt)->kind == VAR_SET_MULTI &&
		strcmp(((const VariableSetStmt *) stmt)->name,
			   "TRANSACTION SNAPSHOT") == 0)
		note_imported_snapshot();
	follow_transaction_snapshot(statement, context);

	enter_statement(is_execute);
	enter_trigger_level();
	PG_TRY();
	{
		if (IsA(stmt, ExplainStmt))
			current_explain = (const ExplainStmt *) stmt;
		process_with_foreign_keys(
			&(UtilityCall){statement, sql, read_only_tree, context, params,
						   environment, dest, completion, next.utility});
		defer_pending_keys();
	}
	PG_FINALLY();
	{
		current_explain = outer_explain;
		leave_trigger_level();
		leave_statement(is_execute);
	}
	PG_END_TRY();
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column,
				 void *arg)
{
	if (next.object_access)
		next.object_access(access, class, object, column, arg);
	note_object_access(access, class, object);
	if (access == OAT_DROP)
		note_dropped_object(class, object, column);
	else if (access == OAT_POST_CREATE)
		note_created_object(class, object);
	else if (access == OAT_FUNCTION_EXECUTE)
		will_call(object);
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		send_changes_to_copies();
	else
	{
		forget_loads(1);
		end_turn();
		forget_changed_tables();
		forget_key_modes();
		forget_object_changes();
		forget_pending_keys();
		forget_statements();
		discard_transient_plans();
	}
	end_remote_transactions(event);
	end_serving(event);
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId subxact,
				  SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		forget_loads(GetCurrentTransactionNestLevel());
		forget_changes_since(subxact);
		roll_back_pending_keys(subxact);
		end_turn();
	}
	end_key_modes(event);
	end_remote_subtransactions(event);
}

void
install_hooks(void)
{
	INSTALL(shmem_request_hook, on_request_memory, next.request_memory, NULL);
	INSTALL(shmem_startup_hook, on_attach_memory, next.attach_memory, NULL);

	INSTALL(planner_hook, on_planner, next.planner, standard_planner);
	INSTALL(get_relation_info_hook, on_relation_info, next.relation_info, NULL);
	INSTALL(set_rel_pathlist_hook, on_scan_paths, next.scan_paths, NULL);
	INSTALL(set_join_pathlist_hook, on_join_paths, next.join_paths, NULL);
	INSTALL(join_search_hook, on_join_search, next.join_search, NULL);
	INSTALL(create_upper_paths_hook, on_upper_paths, next.upper_paths, NULL);
	INSTALL(get_relation_stats_hook, on_statistics, next.statistics, NULL);

	INSTALL(ExecutorStart_hook, on_executor_start, next.start,
			standard_ExecutorStart);
	INSTALL(ExecutorFinish_hook, on_executor_finish, next.finish,
			standard_ExecutorFinish);
	INSTALL(ExecutorEnd_hook, on_executor_end, next.end, standard_ExecutorEnd);
	INSTALL(ProcessUtility_hook, on_utility, next.utility,
			standard_ProcessUtility);
	INSTALL(object_access_hook, on_object_access, next.object_access, NULL);

	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
}
