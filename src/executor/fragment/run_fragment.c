/*
 * run_fragment.c
 *		Running a fragment on a datanode.
 *
 * The coordinator calls dist_join.run_fragment() and gets one row per batch.
 * A set-returning function would have to leave its settings, its inbox and
 * parallel mode in place while the caller's statement runs between calls.  So
 * this one writes those rows to the client itself, and returns only the last.
 */
#include "postgres.h"

/* libpq.h would want Kerberos headers, for a part of it that we do not use. */
#undef ENABLE_GSS

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "catalog/copy_version.h"
#include "session/watch.h"
#include "common/compat.h"
#include "executor/fragment/explain.h"
#include "executor/fragment/stream.h"
#include "common/settings.h"

#define COORDINATOR_CHECK_INTERVAL_MS 1000

PG_FUNCTION_INFO_V1(dist_join_run_fragment);

/* Find out if the coordinator's host vanishes, unless that has been seen to. */
static void
keep_alive(void)
{
	if (tcp_keepalives_idle != 0)
		return;

	/* These do nothing the second time. */
	pq_setkeepalivesidle(KEEPALIVE_IDLE_S, MyProcPort);
	pq_setkeepalivesinterval(KEEPALIVE_INTERVAL_S, MyProcPort);
	pq_setkeepalivescount(KEEPALIVE_COUNT, MyProcPort);
}

static int
apply_settings(const Request *request)
{
	List *own = list_make4("client_connection_check_interval",
						   CppAsString2(COORDINATOR_CHECK_INTERVAL_MS),
						   "dist_join.enabled", "off");
	int nest_level = push_settings(list_concat_copy(request->settings, own));

	/* Notice a coordinator that has gone, however long we compute or wait. */
	enable_timeout_after(CLIENT_CONNECTION_CHECK_TIMEOUT,
						 COORDINATOR_CHECK_INTERVAL_MS);
	return nest_level;
}

/* Raises the coordinator's error, once a row turns out to need the value. */
static ParamExternData *
fetch_param(ParamListInfo params, int paramid, bool speculative,
			ParamExternData *workspace)
{
	const Request *request = params->paramFetchArg;

	if (paramid >= FIRST_VALUE_PARAM_ID && !speculative)
	{
		const ParamValue *given =
			list_nth(request->params, paramid - FIRST_VALUE_PARAM_ID);

		if (given->failure)
			ThrowErrorData(given->failure);
	}
	return &params->params[paramid - 1];
}

static ParamListInfo
make_params(const Fragment *fragment, const Request *request, Oid **types)
{
	int count = FIRST_VALUE_PARAM_ID - 1 + list_length(request->params);
	ParamListInfo params = makeParamList(count);

	*types = palloc(count * sizeof(Oid));
	(*types)[NODE_PARAM_ID - 1] = INT4OID;
	params->params[NODE_PARAM_ID - 1] =
		(ParamExternData){.value = Int32GetDatum(request->node),
						  .pflags = PARAM_FLAG_CONST,
						  .ptype = INT4OID};

	foreach_ptr (ParamValue, given, request->params)
	{
		int i = foreach_current_index(given);
		ParamExternData *param = &params->params[FIRST_VALUE_PARAM_ID - 1 + i];
		Oid type = DatumGetObjectId(DirectFunctionCall1(
			regtypein, CStringGetDatum(list_nth(fragment->param_types, i))));

		/* Input functions of pseudo-types are no way to make up a value. */
		if (get_typtype(type) == TYPTYPE_PSEUDO)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("a fragment cannot have a parameter of type %s",
						   format_type_be(type)));

		(*types)[FIRST_VALUE_PARAM_ID - 1 + i] = type;
		*param = (ParamExternData){
			.isnull = given->text == NULL,
			.pflags = given->is_constant ? PARAM_FLAG_CONST : 0,
			.ptype = given->is_known ? type : InvalidOid};
		if (given->failure)
		{
			params->paramFetch = fetch_param;
			params->paramFetchArg = unconstify(Request *, request);
		}
		if (given->text)
		{
			Oid input;
			Oid ioparam;

			getTypeInputInfo(type, &input, &ioparam);
			param->value =
				OidInputFunctionCall(input, given->text, ioparam, -1);
		}
	}
	return params;
}

static void
refuse_statement(void)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("a fragment must be a single SELECT that changes nothing"));
}

static Query *
parse_fragment(const char *sql, const Oid *types, int ntypes)
{
	List *statements = pg_parse_query(sql);
	Query *query = NULL;

	if (list_length(statements) == 1 &&
		IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		query = linitial(pg_analyze_and_rewrite_fixedparams(
			linitial(statements), sql, types, ntypes, NULL));

	if (query == NULL || query->commandType != CMD_SELECT ||
		query->hasModifyingCTE)
		refuse_statement();
	return query;
}

static PlannedStmt *
plan_fragment(Query *query, const char *sql, ParamListInfo params)
{
	/* Starting a parallel worker fetches every parameter. */
	PlannedStmt *plan = pg_plan_query(
		query, sql, params->paramFetch ? 0 : CURSOR_OPT_PARALLEL_OK, params);

	/* A row lock, at any depth, could have a stream's scan rechecked. */
	if (plan->rowMarks != NIL)
		refuse_statement();
	return plan;
}

/* The coordinator has looked too, but over a connection that may not be ours. */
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

/* Send the coordinator a row of one binary column. */
static void
reply(char kind, const char *data, int size)
{
	StringInfoData row;

	pq_beginmessage(&row, 'D');
	pq_sendint16(&row, 1);
	pq_sendint32(&row, 1 + size);
	pq_sendbyte(&row, kind);
	pq_sendbytes(&row, data, size);
	pq_endmessage(&row);
}

/* Say that a broadcast has outgrown its estimate. */
void
report_overrun(int fallback)
{
	const char *number = psprintf("%d", fallback);

	reply(REPLY_OVERRUN, number, strlen(number));
	pq_flush();
}

static void
send_result(PlanState *top, const StreamSet *streams, bool send_early)
{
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
}

/*
 * In place of ExecutorRun(), which would end parallel mode before producers do.
 */
static void
execute(QueryDesc *query, StreamSet *streams, const Request *request)
{
	EState *estate = query->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	streams->context = estate->es_query_cxt;
	stream_scans_connect(streams, query->planstate);
	streams_start(streams, request);

	estate->es_use_parallel_mode = query->plannedstmt->parallelModeNeeded;
	if (estate->es_use_parallel_mode)
		EnterParallelMode();

	/* For auto_explain and pg_stat_statements. */
	if (query->totaltime)
		InstrStartNode(query->totaltime);

	streams_send_small(streams);
	send_result(query->planstate, streams, request->send_early);
	ExecShutdownNode(query->planstate);
	streams_finish(streams);

	if (query->totaltime)
		InstrStopNode(query->totaltime, 0);
	if (estate->es_use_parallel_mode)
		ExitParallelMode();

	streams_close(streams);
	MemoryContextSwitchTo(caller);
	ExecutorFinish(query);
}

/* Returns the plan's text, if that was asked for. */
static char *
run(StreamSet *streams, const Request *request, Query *parsed, const char *sql)
{
	const ExplainRequest *explain = &request->explain;
	bool explains = explain->wanted && explain->node == request->node;
	bool plan_only = explain->wanted && !explain->analyze;
	char *plan_text = NULL;
	QueryDesc *query;

	if (!plan_only)
		check_copies(streams->fragment, request);
	query = CreateQueryDesc(plan_fragment(parsed, sql, streams->params), sql,
							GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
							streams->params, NULL,
							explains ? explain_instrument_options(explain) : 0);
	ExecutorStart(query, plan_only ? EXEC_FLAG_EXPLAIN_ONLY : 0);
	if (ExecGetResultType(query->planstate)->natts <
		streams->fragment->ncolumns)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("fragment does not match its description"));
	streams_prepare(streams, query->estate);

	if (!plan_only)
		execute(query, streams, request);

	/* auto_explain may want the plan even if the coordinator does not. */
	stream_scans_show_producers(streams);
	if (explains)
		plan_text = explain_fragment(query, explain);

	ExecutorEnd(query);
	FreeQueryDesc(query);
	return plan_text;
}

/* dist_join.run_fragment(description bytea, request bytea) */
Datum
dist_join_run_fragment(PG_FUNCTION_ARGS)
{
	const Fragment *fragment = fragment_unpack(PG_GETARG_BYTEA_PP(0));
	const Request *request = request_unpack(PG_GETARG_BYTEA_PP(1), fragment);
	char *sql = psprintf("/* dist_join.run_fragment */ %s",
						 fragment_sql(fragment, request->node));
	StreamSet *streams;
	Query *parsed;
	int nest_level;
	int parsing_level;
	Oid *types;
	char *volatile plan_text = NULL;

	if (whereToSendOutput != DestRemote || current_streams != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a fragment can only be run for a coordinator"));

	keep_alive();
	pgstat_report_activity(STATE_RUNNING, sql);

	/* The text is read as it was written, and then runs as the user's would. */
	nest_level = apply_settings(request);
	parsing_level = push_parser_settings();
	streams = streams_create(fragment, make_params(fragment, request, &types));
	parsed = parse_fragment(sql, types, streams->params->numParams);
	pop_settings(parsing_level);

	PG_TRY();
	{
		current_streams = streams;
		plan_text = run(streams, request, parsed, sql);
	}
	PG_FINALLY();
	{
		current_streams = NULL;
		streams_close(streams);
	}
	PG_END_TRY();

	pop_settings(nest_level);
	if (plan_text == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%c%s", REPLY_PLAN, plan_text)));
}
