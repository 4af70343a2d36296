/*
 * run_statement.c
 *		Running a Statement on a datanode: a scan, a write or a row lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/backend_status.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "common/settings.h"
#include "executor/fragment/lock_row.h"
#include "executor/fragment/open_scan.h"
#include "executor/fragment/plan_cache.h"
#include "executor/fragment/serve.h"
#include "executor/fragment/visibility.h"
#include "transport/batch.h"

/* The rows that are to go to the coordinator. */
typedef struct Output
{
	MemoryContext context;
	TupleDesc desc; /* NULL if the statement returns none */
	Tuplestorestate *rows;
} Output;

/* That of the statement that is running, for send_conflict(). */
static Output *current_output = NULL;

static DestReceiver *
receive_into(Output *output, TupleDesc desc)
{
	MemoryContext caller = MemoryContextSwitchTo(output->context);
	DestReceiver *receiver;

	if (output->desc == NULL)
	{
		output->desc = CreateTupleDescCopy(desc);
		output->rows = tuplestore_begin_heap(false, false, work_mem);
	}
	MemoryContextSwitchTo(caller);

	receiver = CreateDestReceiver(DestTuplestore);
	SetTuplestoreDestReceiverParams(receiver, output->rows, output->context,
									false, NULL, NULL);
	return receiver;
}

/* Values are computed under the user's settings, and written under portable ones. */
static void
send_output(Output *output, bool as_text)
{
	RowCodec *codec = as_text ? codec_create_for_text(output->desc)
							  : codec_create(output->desc, output->desc->natts);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(output->desc, &TTSOpsMinimalTuple);
	int nest_level = codec_reads_in_place(codec) ? push_input_settings()
												 : push_portable_settings();
	StringInfoData batch;

	initStringInfo(&batch);
	while (tuplestore_gettupleslot(output->rows, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		batch_append(codec, &batch, slot->tts_values, slot->tts_isnull);
		if (batch.len >= BATCH_SIZE)
		{
			reply(REPLY_BATCH, batch.data, batch.len);
			resetStringInfo(&batch);
		}
	}
	if (batch.len > 0)
		reply(REPLY_BATCH, batch.data, batch.len);

	pop_settings(nest_level);
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(output->rows);
}

static void
execute(PlannedStmt *plan, const char *sql, ParamListInfo params,
		Output *output, CommandStatus *status)
{
	QueryDesc *query =
		CreateQueryDesc(plan, sql, GetActiveSnapshot(), InvalidSnapshot,
						None_Receiver, params, NULL, 0);
	EState *estate;

	ExecutorStart(query, 0);
	estate = query->estate;
	estate->es_output_cid = GetActiveSnapshot()->curcid;
	if (plan->canSetTag &&
		(plan->commandType == CMD_SELECT || plan->hasReturning))
		query->dest = receive_into(output, query->tupDesc);

	run_executor_to_end(query);
	if (plan->canSetTag)
		status->processed += estate->es_processed;
	status->may_defer_work |= may_defer_work(estate);
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
}

/* Rules on this node can make several statements of one. */
static void
execute_all(const Header *header, CachedPlanSource *source,
			ParamListInfo params, Output *output, CommandStatus *status)
{
	CachedPlan *plan = get_plan(source, params, CurrentResourceOwner);

	foreach_node (PlannedStmt, stmt, plan->stmt_list)
	{
		require_valid(header->writes || CommandIsReadOnly(stmt));
		PushCopiedSnapshot(GetActiveSnapshot());
		if (foreach_current_index(stmt) > 0)
		{
			CommandCounterIncrement();
			UpdateActiveSnapshotCommandId();
		}

		if (stmt->utilityStmt)
			ProcessUtility(stmt, source->query_string, true,
						   PROCESS_UTILITY_QUERY, params, NULL, None_Receiver,
						   NULL);
		else
			execute(stmt, source->query_string, params, output, status);
		PopActiveSnapshot();
	}
	ReleaseCachedPlan(plan, CurrentResourceOwner);
}

/* Returns RUN_ flags for what the status and the output do not tell. */
static int
lock_and_execute(const Header *header, const Statement *statement,
				 CachedPlanSource *source, ParamListInfo params, Output *output,
				 CommandStatus *status)
{
	const ParamExternData *param = &params->params[0];
	ItemPointer tid;
	LockOutcome outcome;

	require_valid(header->writes && params->numParams == 1 &&
				  param->ptype == TIDOID && !param->isnull);
	tid = (ItemPointer) DatumGetPointer(param->value);
	outcome = lock_row(statement, tid);
	if (outcome == ROW_SKIPPED || outcome == ROW_ALREADY_CHANGED)
		return outcome == ROW_SKIPPED ? 0 : RUN_ALREADY_CHANGED;

	if (outcome == ROW_LOCKED && (statement->lock_purpose == LOCK_TO_WRITE ||
								  (statement->lock_purpose == LOCK_TO_MOVE &&
								   delete_as_moved(statement, tid))))
		status->processed++;
	else
		execute_all(header, source, params, output, status);
	if (outcome == ROW_LOCKED)
		return 0;

	PopActiveSnapshot();
	status->has_newer_version = true;
	return RUN_NEWER;
}

static int64
count_rows(const Output *output)
{
	return output->rows ? tuplestore_tuple_count(output->rows) : 0;
}

static CachedPlanSource *
parse_statement(const Header *header, const Statement *statement, int options)
{
	return parse_or_reuse(&(TaskSql){statement->sql, statement->param_types,
									 options, .settings = header->settings});
}

static void
run_each(const Header *header, const Statement *statement,
		 const StatementArguments *arguments, Output *output,
		 CommandStatus *status)
{
	CachedPlanSource *source = parse_statement(header, statement, 0);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join statement", ALLOCSET_DEFAULT_SIZES);
	char *outcomes = palloc(list_length(arguments->runs));
	MemoryContext caller = MemoryContextSwitchTo(context);

	foreach_ptr (List, values, arguments->runs)
	{
		ParamListInfo params = bind_params(source, values);
		uint64 processed = status->processed;
		int64 returned = count_rows(output);
		int outcome = 0;

		if (statement->lock_table)
			outcome = lock_and_execute(header, statement, source, params,
									   output, status);
		else
			execute_all(header, source, params, output, status);
		outcomes[foreach_current_index(values)] =
			outcome | (status->processed > processed ? RUN_PROCESSED : 0) |
			(count_rows(output) > returned ? RUN_RETURNED : 0);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);

	if (arguments->wants_outcomes)
		reply(REPLY_OUTCOMES, outcomes, list_length(arguments->runs));
}

static Portal
start_scan(const Header *header, const Statement *statement,
		   const bytea *packed)
{
	CachedPlanSource *source = parse_statement(
		header, statement, CURSOR_OPT_FAST_PLAN | CURSOR_OPT_NO_SCROLL);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dist_join scan parameters",
							  ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const StatementArguments *arguments = arguments_unpack(packed);
	ParamListInfo params = bind_params(source, linitial(arguments->runs));
	Portal portal;

	MemoryContextSwitchTo(caller);
	portal = open_scan(arguments->scan, source, params);
	MemoryContextSetParent(context, portal->portalContext);
	return portal;
}

void
run_statement(const Header *header, const bytea *task, const bytea *packed,
			  CommandStatus *status)
{
	const Statement *statement = statement_unpack(task);
	const StatementArguments *arguments = arguments_unpack(packed);
	Output output = {CurrentMemoryContext};

	pgstat_report_activity(STATE_RUNNING, statement->sql);
	if (arguments->scan != 0)
	{
		Portal portal = arguments->runs != NIL
							? start_scan(header, statement, packed)
							: find_scan(arguments->scan);

		status->processed =
			PortalRunFetch(portal, FETCH_FORWARD, arguments->rows,
						   receive_into(&output, portal->tupDesc));
	}
	else
	{
		PG_TRY();
		{
			current_output = &output;
			if (statement->sees_latest)
				see_latest_commits();
			run_each(header, statement, arguments, &output, status);
		}
		PG_FINALLY();
		{
			current_output = NULL;
		}
		PG_END_TRY();
	}

	if (output.desc)
		send_output(&output, statement->as_text);
}

static bool
has_same_types(TupleDesc a, TupleDesc b)
{
	for (int i = 0; a->natts == b->natts && i < a->natts; i++)
	{
		if (TupleDescAttr(a, i)->atttypid != TupleDescAttr(b, i)->atttypid)
			return false;
	}
	return a->natts == b->natts;
}

/*
 * send_conflict(record) is the WHERE of an ON CONFLICT DO UPDATE; see write/statements.c.  It
 * returns the row that is in the way as if RETURNING had, and declines the update.
 */
PG_FUNCTION_INFO_V1(dist_join_send_conflict);
Datum
dist_join_send_conflict(PG_FUNCTION_ARGS)
{
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(0);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row),
						   .t_data = row};

	require_valid(current_output && current_output->desc &&
				  has_same_types(current_output->desc,
								 lookup_rowtype_tupdesc_copy(
									 HeapTupleHeaderGetTypeId(row),
									 HeapTupleHeaderGetTypMod(row))));
	tuplestore_puttuple(current_output->rows, &tuple);
	PG_RETURN_BOOL(false);
}
