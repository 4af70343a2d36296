/*
 * dispatch.c
 *		Running a fragment on the datanodes, from the coordinator.
 *
 * At most one run is active, meaning that it occupies the sessions.  Whoever needs
 * them next has the rest of its rows spooled first.  No run stays active past the
 * executor call that started it; see gather_run.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "executor/gather/dispatch.h"
#include "executor/gather/gather_copy.h"
#include "transport/link.h"
#include "transport/router.h"
#include "transport/spool.h"

/* How long a fragment that is stopped early may take to report its figures. */
#define EXPLAIN_GRACE_MS 250

typedef struct NodeRun
{
	Dispatch *dispatch;
	Command command; /* has no participant if the node takes no part */
	Spool *spool;
	SpoolReader *reader;
} NodeRun;

struct Dispatch
{
	MemoryContext context;
	const Fragment *fragment;
	Request request;
	List *commands; /* of the nodes that take part */
	List *sessions;
	bool stopped;
	ErrorData *failure; /* raised while spooling for someone else */

	Outbox *outbox; /* for the streams that we feed */
	int fed_stream;

	uint64 processed; /* by all nodes, once they have ended */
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
accept_reply(void *arg, char kind, const char *data, int size)
{
	NodeRun *node = arg;
	Dispatch *dispatch = node->dispatch;
	MemoryContext caller = MemoryContextSwitchTo(dispatch->context);

	if (kind == REPLY_BATCH)
	{
		spool_append(node->spool, data, size);
		dispatch->has_rows = true;
	}
	else if (kind == REPLY_OVERRUN)
		dispatch->fallback = atoi(data);
	else if (kind == REPLY_PLAN)
		dispatch->plan_text = pnstrdup(data, size);
	MemoryContextSwitchTo(caller);
}

/*
 * Wait for any node, or for one more socket, and spool what comes.  A node that
 * we did not read might block, and with it the peers that it has to send to.
 */
static void
wait_for_nodes(Dispatch *dispatch, pgsocket socket, int events, long timeout_ms)
{
	sessions_wait(dispatch->sessions, socket, events, timeout_ms,
				  wait_event(WAIT_GATHER));
}

static void
wait_for_link(void *arg, pgsocket socket, int events)
{
	wait_for_nodes(arg, socket, events, -1);
}

static bool
any_node_is_busy(const Dispatch *dispatch)
{
	return dispatch == active && sessions_are_busy(dispatch->sessions);
}

static bool
node_is_busy(const NodeRun *node)
{
	return node->dispatch == active && node->command.participant &&
		   session_is_busy(node->command.participant->session);
}

static void
deactivate(Dispatch *dispatch)
{
	set_active(NULL);
	dispatch->stopped = true;
	if (dispatch->outbox)
		outbox_close(dispatch->outbox);
}

/* After an error.  A rollback will follow. */
void
dispatch_abandon_active(void)
{
	Dispatch *dispatch = active;

	if (dispatch == NULL)
		return;
	deactivate(dispatch);
	sessions_abandon(dispatch->sessions);

	/* The error may be that a copy is not what we took it for. */
	forget_copy_versions();
}

/* Wait for every node to end, keeping their rows. */
void
dispatch_complete(Dispatch *dispatch)
{
	const Command *first = linitial(dispatch->commands);

	if (dispatch != active)
		return;

	/* A cancel must not leave it open whether that has committed. */
	if (first->stands_alone && first->header.writes)
		await_command(first);
	while (any_node_is_busy(dispatch))
		wait_for_nodes(dispatch, PGINVALID_SOCKET, 0, -1);
	foreach_ptr (Session, session, dispatch->sessions)
	{
		session_check(session);
		dispatch->processed += session->status.processed;
	}
	set_active(NULL);
}

uint64
dispatch_processed(const Dispatch *dispatch)
{
	return dispatch->processed;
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

	if (((Command *) linitial(dispatch->commands))->may_cancel &&
		any_node_is_busy(dispatch))
	{
		cancel_commands(dispatch->commands);
		deactivate(dispatch);
	}
	else
		dispatch_complete(dispatch);
}

static void
prepare_node(Dispatch *dispatch, int number, const Command *pattern)
{
	NodeRun *node = &dispatch->nodes[number];

	node->command = *pattern;
	node->command.serverid =
		((Datanode *) list_nth(dispatch->fragment->datanodes, number))
			->serverid;
	node->command.receiver = (Receiver){accept_reply, node, true};
	prepare_command(&node->command);

	dispatch->commands = lappend(dispatch->commands, &node->command);
	dispatch->sessions =
		lappend(dispatch->sessions, node->command.participant->session);
}

/*
 * Start a fragment, with a Command like "pattern" for each node.  request->node is
 * the one that explains its plan, if that is wanted, and the only one to run if
 * request->alone.
 */
Dispatch *
dispatch_start(const Fragment *fragment, const bytea *packed,
			   const Request *request, const Command *pattern)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join dispatch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int nnodes = list_length(fragment->datanodes);
	Dispatch *dispatch =
		palloc0(offsetof(Dispatch, nodes) + nnodes * sizeof(NodeRun));

	dispatch->context = context;
	dispatch->fragment = fragment;
	dispatch->request = *request;
	dispatch->nnodes = nnodes;
	if ((fragment->streams != NIL || request->in_order) &&
		!pg_strong_random(&dispatch->request.token, sizeof(Token)))
		elog(ERROR, "could not generate a random token");

	for (int i = 0; i < nnodes; i++)
	{
		NodeRun *node = &dispatch->nodes[i];

		node->dispatch = dispatch;
		if (request->alone && i != request->node)
			continue;
		node->spool = spool_create(false);
		node->reader = spool_reader(node->spool);
		prepare_node(dispatch, i, pattern);
	}

	set_active(dispatch);
	for (int i = 0; i < nnodes; i++)
	{
		Request own = dispatch->request;

		own.node = i;
		own.explain.node = request->node;
		if (dispatch->nodes[i].command.participant)
			send_command(&dispatch->nodes[i].command, packed,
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
read_node(const NodeRun *node, BatchCursor *batch)
{
	return node->reader && spool_read(node->reader, batch);
}

static bool
read_any_node(Dispatch *dispatch, BatchCursor *batch)
{
	for (int n = 0; n < dispatch->nnodes; n++)
	{
		int i = dispatch->next_node;

		dispatch->next_node = (i + 1) % dispatch->nnodes;
		if (read_node(&dispatch->nodes[i], batch))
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
							 : read_node(&dispatch->nodes[node], batch))
			return true;

		if (!any_node_is_busy(dispatch))
		{
			dispatch_complete(dispatch);
			return false;
		}
		if (node != ANY_NODE && !node_is_busy(&dispatch->nodes[node]))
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
	{
		if (dispatch->nodes[i].spool)
			spool_destroy(dispatch->nodes[i].spool);
	}
	plan_text = dispatch->plan_text ? pstrdup(dispatch->plan_text) : NULL;
	MemoryContextDelete(dispatch->context);
	return plan_text;
}
