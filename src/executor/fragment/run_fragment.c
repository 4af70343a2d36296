/*
 * run_fragment.c
 *		Running a fragment on a datanode.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "tcop/utility.h"
#include "utils/backend_status.h"
#include "utils/snapmgr.h"

#include "catalog/copy_version.h"
#include "common/client.h"
#include "common/compat.h"
#include "common/config.h"
#include "executor/fragment/bulk_insert.h"
#include "executor/fragment/explain.h"
#include "executor/fragment/plan_cache.h"
#include "executor/fragment/serve.h"
#include "executor/fragment/stream.h"
#include "executor/fragment/tracking.h"

#define FRAGMENT_RANDOM_PAGE_COST 1.3

static bool
has_failure(List *params)
{
	foreach_ptr (ParamValue, param, params)
	{
		if (param->failure)
			return true;
	}
	return false;
}

/*
 * Where the datanodes of a host already keep its processors busy, parallel workers only add
 * their start, and their copies of each hash table.  A setup cost of zero asks for them anyway.
 */
static bool
has_room_for_workers(const Request *request)
{
	static long processors = 0;

	if (request->per_host <= 1 || parallel_setup_cost == 0)
		return true;
	if (processors == 0)
		processors = sysconf(_SC_NPROCESSORS_ONLN);
	return processors > request->per_host;
}

/*
 * The coordinator has moved rows as if an index lookup mostly found its pages in memory.  With
 * core's default, which is for spinning disks, we would then scan the table after all.
 *
 * Parallel workers cannot share a Vector Hash Join's table, so each is to have its own.
 */
static CachedPlan *
plan_fragment(CachedPlanSource *source, ParamListInfo params,
			  ResourceOwner owner)
{
	double chosen = random_page_cost;
	bool shares_tables = enable_parallel_hash;
	CachedPlan *volatile plan = NULL;

	PG_TRY();
	{
		if (chosen == DEFAULT_RANDOM_PAGE_COST &&
			seq_page_cost == DEFAULT_SEQ_PAGE_COST)
			random_page_cost = FRAGMENT_RANDOM_PAGE_COST;
		enable_parallel_hash &= !dist_join_enable_vector;
		plan = get_plan(source, params, owner);
	}
	PG_FINALLY();
	{
		random_page_cost = chosen;
		enable_parallel_hash = shares_tables;
	}
	PG_END_TRY();
	return plan;
}

/* A fragment with streams is planned for one run of them. */
static CachedPlanSource *
parse_fragment(const Header *header, const Fragment *fragment,
			   const Request *request, const char *sql)
{
	/* Starting a parallel worker fetches every parameter. */
	bool is_fallible = has_failure(request->params);
	TaskSql task = {.sql = sql,
					.param_types =
						lcons("integer", list_copy(fragment->param_types)),
					.cursor_options = is_fallible || header->writes ||
											  !has_room_for_workers(request)
										  ? 0
										  : CURSOR_OPT_PARALLEL_OK,
					.may_stop_early = request->send_early,
					.settings = header->settings};

	if (fragment->streams != NIL || request->explain.wanted || is_fallible)
		return parse_once(&task);

	/* Planning counts for little in a query that needs several nodes. */
	if (request->params == NIL)
		task.cursor_options |= CURSOR_OPT_GENERIC_PLAN;
	else if (!request->alone && list_length(fragment->datanodes) > 1)
		task.cursor_options |= CURSOR_OPT_CUSTOM_PLAN;
	return parse_or_reuse(&task);
}

/* Only the streams of a write are planned for the rechecks that row locks bring. */
static PlannedStmt *
only_statement(const CachedPlan *plan, bool may_write)
{
	PlannedStmt *statement =
		list_length(plan->stmt_list) == 1 ? linitial(plan->stmt_list) : NULL;

	if (statement == NULL || statement->utilityStmt)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a fragment must be a single statement"),
			errhint(
				"Drop the rules on the shard, or set dist_join.enabled to off."));
	if (!may_write && !CommandIsReadOnly(statement))
		ereport(
			ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg(
				"a fragment that reads must be a SELECT that changes nothing"));
	return statement;
}

/* The coordinator may have gone by what it saw in an earlier statement. */
static void
check_copies(const Fragment *fragment, const Request *request)
{
	foreach_ptr (CopyScan, copy, fragment->copies)
	{
		if (copy->stream == 0 &&
			get_copy_version(
				RangeVarGetRelid(makeRangeVar(copy->schema, copy->table, -1),
								 AccessShareLock, false),
				GetActiveSnapshot()) !=
				request->copy_versions[foreach_current_index(copy)])
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg(
					"the copy of table \"%s\" is not the version that the coordinator has",
					copy->table),
				errhint("Try again. If it persists, see dist_join.check()."));
	}
}

/* Say that a broadcast has outgrown its estimate. */
void
report_overrun(int fallback)
{
	const char *number = psprintf("%d", fallback);

	reply(REPLY_OVERRUN, number, strlen(number));
	pq_flush();
}

/* Returns the number of rows.  Those of a write without RETURNING are only counted. */
static uint64
send_result(PlanState *top, const StreamSet *streams, bool send_early)
{
	uint64 rows = 0;
	int ncolumns = streams->fragment->ncolumns;
	RowCodec *codec = codec_create(ExecGetResultType(top), ncolumns);
	int threshold = send_early ? 1 : BATCH_SIZE;
	StringInfoData batch;

	initStringInfo(&batch);
	for (;;)
	{
		TupleTableSlot *slot = ExecProcNode(top);

		if (TupIsNull(slot))
			break;
		rows++;
		if (streams->writes && ncolumns == 0)
			continue;
		slot_getsomeattrs(slot, ncolumns);
		batch_append(codec, &batch, slot->tts_values, slot->tts_isnull);
		if (batch.len >= threshold)
		{
			threshold = Min(Min(batch.len, BATCH_SIZE) * 4, BATCH_SIZE);
			reply(REPLY_BATCH, batch.data, batch.len);
			resetStringInfo(&batch);
			pq_flush();
		}
	}

	if (batch.len > 0)
		reply(REPLY_BATCH, batch.data, batch.len);
	if (!streams_are_finished(streams))
		pq_flush();
	return rows;
}

/*
 * Run the MERGEs in a WITH list that return nothing, while the streams are still open.
 * Returns how many rows they have written.
 */
static uint64
finish_merges(const EState *estate)
{
	uint64 rows = 0;

	foreach_node (ModifyTableState, write, estate->es_auxmodifytables)
	{
		if (write->operation != CMD_MERGE ||
			((ModifyTable *) write->ps.plan)->returningLists != NIL)
			continue;
		ExecProcNode(&write->ps);
		rows += write->mt_merge_inserted + write->mt_merge_updated +
				write->mt_merge_deleted;
	}
	return rows;
}

typedef struct Execution
{
	QueryDesc *query;
	StreamSet *streams;
	const Request *request;
	CommandStatus *status;
} Execution;

/* In place of core's loop, which would end parallel mode before producers do. */
static void
run_plan(void *arg)
{
	const Execution *execution = arg;
	PlanState *top = execution->query->planstate;
	EState *estate = top->state;
	StreamSet *streams = execution->streams;
	CommandStatus *status = execution->status;

	streams_send_small(streams);
	streams_await_baton(streams);
	estate->es_output_cid = estate->es_snapshot->curcid;
	if (can_insert_in_bulk(top))
		estate->es_processed = insert_in_bulk(top);
	else
		status->processed =
			send_result(top, streams, execution->request->send_early);
	if (execution->query->operation != CMD_SELECT)
		status->processed = estate->es_processed;
	status->processed += finish_merges(estate);
	estate->es_processed = status->processed;
	streams_pass_baton(streams);
	status->may_defer_work = may_defer_work(estate);
	ExecShutdownNode(top);
	streams_finish(streams);
}

static void
execute(QueryDesc *query, StreamSet *streams, const Request *request,
		CommandStatus *status)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);

	streams->context = query->estate->es_query_cxt;
	stream_scans_connect(streams, query->planstate);
	streams_start(streams, request);
	run_executor_with(query, run_plan,
					  &(Execution){query, streams, request, status});
	streams_close(streams);
	MemoryContextSwitchTo(caller);
	ExecutorFinish(query);
}

static void
run(StreamSet *streams, const Request *request, PlannedStmt *plan,
	const char *sql, CommandStatus *status)
{
	const ExplainRequest *explain = &request->explain;
	bool explains = explain->wanted && explain->node == request->node;
	bool plan_only = explain->wanted && !explain->analyze;
	QueryDesc *query;

	if (!plan_only)
		check_copies(streams->fragment, request);
	query = CreateQueryDesc(plan, sql, GetActiveSnapshot(), InvalidSnapshot,
							None_Receiver, streams->params, NULL,
							explains ? explain_instrument_options(explain) : 0);
	ExecutorStart(query, plan_only ? EXEC_FLAG_EXPLAIN_ONLY : 0);
	if (ExecGetResultType(query->planstate)->natts <
		streams->fragment->ncolumns)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("fragment does not match its description"));
	streams_prepare(streams, query->estate);

	if (!plan_only)
		execute(query, streams, request, status);

	/* auto_explain may want the plan even if the coordinator does not. */
	stream_scans_show_producers(streams);
	if (explains)
	{
		const char *text = explain_fragment(query, explain);

		reply(REPLY_PLAN, text, strlen(text));
	}

	ExecutorEnd(query);
	FreeQueryDesc(query);
}

void
run_fragment(const Header *header, const bytea *task, const bytea *arguments,
			 CommandStatus *status)
{
	const Fragment *fragment = fragment_unpack(task);
	const Request *request = request_unpack(arguments, fragment);
	char *sql =
		psprintf(FRAGMENT_MARK "%s", fragment_sql(fragment, request->node));
	CachedPlanSource *source;
	List *params;
	StreamSet *streams;

	pgstat_report_activity(STATE_RUNNING, sql);
	source = parse_fragment(header, fragment, request, sql);
	params = lcons(text_param(psprintf("%d", request->node)),
				   list_copy(request->params));
	streams = streams_create(fragment, bind_params(source, params));
	streams->writes = header->writes;
	streams->may_stop_early = request->send_early;

	PG_TRY();
	{
		ResourceOwner owner = source->is_saved ? CurrentResourceOwner : NULL;
		CachedPlan *plan;

		current_streams = streams;
		plan = plan_fragment(source, streams->params, owner);
		run(streams, request,
			only_statement(plan, header->writes || (request->explain.wanted &&
													!request->explain.analyze)),
			sql, status);
		ReleaseCachedPlan(plan, owner);
	}
	PG_FINALLY();
	{
		current_streams = NULL;
		streams_close(streams);
	}
	PG_END_TRY();
}
