/*
 * dispatch.c
 *		Running a fragment on the datanodes, from the coordinator.
 *
 * At most one run is active, meaning that it occupies the borrowed sessions.
 * Whoever needs them next has the rest of its rows spooled first.  No run stays
 * active past the executor call that started it; see guard.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "session/cancel.h"
#include "transaction/copies.h"
#include "session/remote.h"
#include "session/session.h"
#include "session/watch.h"
#include "common/compat.h"
#include "executor/gather/dispatch.h"
#include "transport/router.h"
#include "transport/link.h"
#include "transport/spool.h"
#include "common/waits.h"

/* How long a fragment that is stopped early may take to report its figures. */
#define EXPLAIN_GRACE_MS 250

typedef struct NodeRun
{
	const Datanode *datanode;
	PGconn *conn;
	bool busy; /* are results still to come? */
	Spool *spool;
	SpoolReader *reader;
} NodeRun;

struct Dispatch
{
	MemoryContext context;
	const Fragment *fragment;
	Request request;

	/* Only with a savepoint can we cancel and keep the remote transaction. */
	bool has_savepoint;
	bool stopped;
	ErrorData *failure; /* raised while spooling for someone else */

	Outbox *outbox; /* for the streams that we feed */
	int fed_stream;

	bool has_rows;
	int fallback; /* that a node has asked for */
	char *plan_text;
	int next_node; /* where to look first for a batch from any node */
	int nnodes;
	NodeRun nodes[FLEXIBLE_ARRAY_MEMBER];
};

static Dispatch *active = NULL;

static void release_for_others(void);

static void
set_active(Dispatch *dispatch)
{
	active = dispatch;
	session_release_hook = dispatch ? release_for_others : NULL;
}

static void
report_failure(const NodeRun *node, PGresult *result)
{
	ErrorData *error = remote_error(node->datanode->name, node->conn, result);

	/* A copy may not be what we took it for. */
	if (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE)
		forget_copy_versions();
	PQclear(result);
	ThrowErrorData(error);
}

/* Run a short command on all nodes at once. */
static void
command_all(Dispatch *dispatch, const char *sql)
{
	for (int i = 0; i < dispatch->nnodes; i++)
	{
		NodeRun *node = &dispatch->nodes[i];

		if (node->conn && !PQsendQuery(node->conn, sql))
			report_failure(node, NULL);
		node->busy = node->conn != NULL;
	}
	for (int i = 0; i < dispatch->nnodes; i++)
	{
		NodeRun *node = &dispatch->nodes[i];

		if (node->busy)
			PQclear(remote_last_result(node->datanode->name, node->conn));
		node->busy = false;
	}
}

static void
accept_row(Dispatch *dispatch, NodeRun *node, const PGresult *result)
{
	const char *reply = PQgetvalue(result, 0, 0);
	int size = PQgetlength(result, 0, 0) - 1;

	if (size >= 0 && reply[0] == REPLY_BATCH)
	{
		spool_append(node->spool, reply + 1, size);
		dispatch->has_rows = true;
	}
	else if (size >= 0 && reply[0] == REPLY_OVERRUN)
		dispatch->fallback = atoi(reply + 1);
	else if (size >= 0 && reply[0] == REPLY_PLAN)
		dispatch->plan_text = pnstrdup(reply + 1, size);
}

/* Spool what a node has sent, without waiting. */
static void
receive(Dispatch *dispatch, NodeRun *node)
{
	bool connected = PQconsumeInput(node->conn);

	while (node->busy && !PQisBusy(node->conn))
	{
		PGresult *result = PQgetResult(node->conn);

		if (result == NULL)
			node->busy = false;
		else if (PQresultStatus(result) == PGRES_SINGLE_TUPLE)
		{
			PG_TRY();
			{
				accept_row(dispatch, node, result);
			}
			PG_FINALLY();
			{
				PQclear(result);
			}
			PG_END_TRY();
		}
		else if (PQresultStatus(result) == PGRES_TUPLES_OK)
			PQclear(result);
		else
			report_failure(node, result);
	}
	if (!connected)
		report_failure(node, NULL);
}

/*
 * Wait for any node, or for one more socket, and spool what comes.  A node that
 * we did not read might block, and with it the peers that it has to send to.
 */
static void
wait_for_nodes(Dispatch *dispatch, pgsocket socket, int socket_events,
			   long timeout_ms)
{
	MemoryContext caller = MemoryContextSwitchTo(dispatch->context);
	int capacity = dispatch->nnodes + 3;
	WaitEvent *events = palloc(capacity * sizeof(WaitEvent));
	WaitEventSet *set = CreateWaitEventSetCompat(capacity);
	volatile int nevents = 0;

	watch_resume();
	PG_TRY();
	{
		AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL,
						  NULL);
		if (socket != PGINVALID_SOCKET)
			AddWaitEventToSet(set, socket_events, socket, NULL, NULL);
		for (int i = 0; i < dispatch->nnodes; i++)
		{
			NodeRun *node = &dispatch->nodes[i];

			if (node->busy)
				AddWaitEventToSet(set, WL_SOCKET_READABLE, PQsocket(node->conn),
								  NULL, node);
		}
		nevents = WaitEventSetWait(set, timeout_ms, events, capacity,
								   wait_event(WAIT_GATHER));
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(set);
	}
	PG_END_TRY();

	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();

	for (int i = 0; i < nevents; i++)
	{
		if (events[i].user_data)
			receive(dispatch, events[i].user_data);
	}
	pfree(events);
	MemoryContextSwitchTo(caller);
}

static void
wait_for_link(void *arg, pgsocket socket, int events)
{
	wait_for_nodes(arg, socket, events, -1);
}

static bool
any_node_is_busy(const Dispatch *dispatch)
{
	for (int i = 0; i < dispatch->nnodes; i++)
	{
		if (dispatch->nodes[i].busy)
			return true;
	}
	return false;
}

/* After an error: leave the sessions idle, for postgres_fdw to roll back. */
void
dispatch_abandon_active(void)
{
	Dispatch *dispatch = active;
	List *conns = NIL;

	if (dispatch == NULL)
		return;

	set_active(NULL);
	dispatch->stopped = true;
	if (dispatch->outbox)
		outbox_close(dispatch->outbox);

	for (int i = 0; i < dispatch->nnodes; i++)
	{
		if (dispatch->nodes[i].busy)
			conns = lappend(conns, dispatch->nodes[i].conn);
		dispatch->nodes[i].busy = false;
	}
	cancel_commands(conns);
	list_free(conns);
}

static void
abandon_at_exit(int code, Datum arg)
{
	dispatch_abandon_active();
}

/* Wait for every node to end, keeping their rows. */
void
dispatch_complete(Dispatch *dispatch)
{
	if (dispatch != active)
		return;

	while (any_node_is_busy(dispatch))
		wait_for_nodes(dispatch, PGINVALID_SOCKET, 0, -1);
	if (dispatch->has_savepoint)
		command_all(dispatch, "RELEASE SAVEPOINT dist_join");
	set_active(NULL);
}

/*
 * The newcomer may catch an error that is raised here, so keep it to be raised
 * again in the query that it belongs to.
 */
static void
release_for_others(void)
{
	Dispatch *dispatch = active;

	PG_TRY();
	{
		dispatch_complete(dispatch);
	}
	PG_CATCH();
	{
		MemoryContext caller = MemoryContextSwitchTo(dispatch->context);

		dispatch->failure = CopyErrorData();
		MemoryContextSwitchTo(caller);
		dispatch_abandon_active();
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* No more rows are wanted.  The remote transactions carry on. */
void
dispatch_stop_active(void)
{
	Dispatch *dispatch = active;
	TimestampTz deadline;
	long timeout;

	if (dispatch == NULL)
		return;

	deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), EXPLAIN_GRACE_MS);
	while (dispatch->request.explain.wanted && any_node_is_busy(dispatch) &&
		   (timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
													  deadline)) > 0)
		wait_for_nodes(dispatch, PGINVALID_SOCKET, 0, timeout);

	if (!dispatch->has_savepoint || !any_node_is_busy(dispatch))
	{
		dispatch_complete(dispatch);
		return;
	}

	dispatch_abandon_active();
	command_all(dispatch,
				"ROLLBACK TO SAVEPOINT dist_join; RELEASE SAVEPOINT dist_join");
}

static void
send_fragment(NodeRun *node, const bytea *packed, const bytea *packed_request)
{
	const char *const values[] = {VARDATA(packed), VARDATA(packed_request)};
	const int lengths[] = {VARSIZE(packed) - VARHDRSZ,
						   VARSIZE(packed_request) - VARHDRSZ};
	const int binary[] = {1, 1};

	if (!PQsendQueryParams(node->conn, "SELECT dist_join.run_fragment($1, $2)",
						   2, NULL, values, lengths, binary, 1))
		report_failure(node, NULL);
	node->busy = true;
	PQsetSingleRowMode(node->conn);
}

/*
 * Start a fragment.  request->node is the node that explains its plan, if that
 * is wanted, and the only one to run if request->alone.
 */
Dispatch *
dispatch_start(const Fragment *fragment, const bytea *packed, Oid userid,
			   const Request *request)
{
	static bool exit_callback_registered = false;
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join dispatch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int nnodes = list_length(fragment->datanodes);
	Dispatch *dispatch =
		palloc0(offsetof(Dispatch, nodes) + nnodes * sizeof(NodeRun));

	if (!exit_callback_registered)
		before_shmem_exit(abandon_at_exit, 0);
	exit_callback_registered = true;

	dispatch->context = context;
	dispatch->fragment = fragment;
	dispatch->request = *request;
	dispatch->nnodes = nnodes;
	if (!pg_strong_random(&dispatch->request.token, sizeof(Token)))
		elog(ERROR, "could not generate a random token");

	for (int i = 0; i < nnodes; i++)
	{
		NodeRun *node = &dispatch->nodes[i];

		node->datanode = list_nth(fragment->datanodes, i);
		node->spool = spool_create(false);
		node->reader = spool_reader(node->spool);
		if (!request->alone || i == request->node)
			node->conn = borrow_session_to_read(node->datanode->anchor, userid);
	}

	set_active(dispatch);
	if (request->may_cancel)
		command_all(dispatch, "SAVEPOINT dist_join");
	dispatch->has_savepoint = request->may_cancel;

	for (int i = 0; i < nnodes; i++)
	{
		Request own = dispatch->request;

		own.node = i;
		own.explain.node = request->node;
		if (dispatch->nodes[i].conn)
			send_fragment(&dispatch->nodes[i], packed,
						  request_pack(&own, fragment));
	}

	MemoryContextSwitchTo(caller);
	return dispatch;
}

static void
send_batch(void *arg, int node, uint32 flags, const char *batch, Size size)
{
	const Dispatch *dispatch = arg;

	outbox_send(dispatch->outbox, node, dispatch->fed_stream, flags, batch,
				size);
}

StreamFeed *
make_stream_feed(int stream, TupleDesc desc, Tuplestorestate *rows)
{
	StreamFeed *feed = palloc(sizeof(StreamFeed));

	*feed = (StreamFeed){stream, desc, rows};
	return feed;
}

/* Send a feed's rows, and free them. */
void
dispatch_feed(Dispatch *dispatch, StreamFeed *feed)
{
	const Fragment *fragment = dispatch->fragment;
	MemoryContext caller = MemoryContextSwitchTo(dispatch->context);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(feed->desc, &TTSOpsMinimalTuple);
	Router *router =
		router_create(list_nth(fragment->streams, feed->stream), feed->desc,
					  dispatch->nnodes, -1, send_batch, dispatch);

	if (dispatch->outbox == NULL)
		dispatch->outbox =
			outbox_open(&dispatch->request.token, fragment->datanodes,
						dispatch->nnodes, wait_for_link, dispatch);
	dispatch->fed_stream = feed->stream;

	while (tuplestore_gettupleslot(feed->rows, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		router_add(router, slot);
	}
	router_finish(router);
	outbox_flush(dispatch->outbox);

	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(feed->rows);
	MemoryContextSwitchTo(caller);
}

/*
 * Wait for the first rows.  If a node asks for a fallback sooner, return that.
 */
int
dispatch_await_fallback(Dispatch *dispatch)
{
	while (!dispatch->has_rows && dispatch->fallback == 0 &&
		   any_node_is_busy(dispatch))
		wait_for_nodes(dispatch, PGINVALID_SOCKET, 0, -1);

	/* This run's figures are not worth waiting for. */
	if (dispatch->fallback > 0)
		dispatch->request.explain.wanted = false;
	return dispatch->fallback;
}

static bool
read_any_node(Dispatch *dispatch, BatchCursor *batch)
{
	for (int n = 0; n < dispatch->nnodes; n++)
	{
		int i = dispatch->next_node;

		dispatch->next_node = (i + 1) % dispatch->nnodes;
		if (spool_read(dispatch->nodes[i].reader, batch))
			return true;
	}
	return false;
}

static bool
read_batch(Dispatch *dispatch, int node, BatchCursor *batch)
{
	if (dispatch->failure)
		ReThrowError(dispatch->failure);
	if (dispatch->stopped)
		elog(ERROR, "cannot read from a fragment that was stopped");

	for (;;)
	{
		if (node == ANY_NODE ? read_any_node(dispatch, batch)
							 : spool_read(dispatch->nodes[node].reader, batch))
			return true;

		if (!any_node_is_busy(dispatch))
		{
			dispatch_complete(dispatch);
			return false;
		}
		if (node != ANY_NODE && !dispatch->nodes[node].busy)
			return false;
		wait_for_nodes(dispatch, PGINVALID_SOCKET, 0, -1);
	}
}

/*
 * Fetch the next row of one node or of ANY_NODE; false at the end.  The cursor
 * holds the reader's place, and starts out zeroed.
 */
bool
dispatch_read_row(Dispatch *dispatch, int node, RowCodec *codec,
				  BatchCursor *cursor, Datum *values, bool *isnull)
{
	while (!batch_has_rows(cursor))
	{
		if (!read_batch(dispatch, node, cursor))
			return false;
		batch_open(codec, cursor);
	}
	batch_read(codec, cursor, values, isnull);
	return true;
}

/* Returns the plan that was asked for, if it came. */
char *
dispatch_end(Dispatch *dispatch)
{
	char *plan_text;

	if (dispatch->failure)
		ReThrowError(dispatch->failure);
	if (dispatch == active)
		dispatch_stop_active();

	for (int i = 0; i < dispatch->nnodes; i++)
		spool_destroy(dispatch->nodes[i].spool);
	plan_text = dispatch->plan_text ? pstrdup(dispatch->plan_text) : NULL;
	MemoryContextDelete(dispatch->context);
	return plan_text;
}
