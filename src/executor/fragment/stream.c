/*
 * stream.c
 *		Running the producers of a fragment's streams.
 *
 * One process does it all: a consumer that is out of rows runs its own stream's
 * producer until a batch is full.  Rows that stay on this node travel in
 * batches as well, so no consumer points into a producer's memory, and a
 * producer can be run out of turn.  The README explains why this cannot
 * deadlock.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "libpq/pqformat.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/pack.h"
#include "executor/fragment/stream.h"
#include "executor/vector/node.h"

#define FILTER_MIN_WAIT_MS 20

/* About that of scanning a few thousand rows. */
#define SMALL_PRODUCER_COST 100.0

StreamSet *
streams_create(const Fragment *fragment, ParamListInfo params)
{
	int nstreams = list_length(fragment->streams);
	StreamSet *set =
		palloc0(offsetof(StreamSet, streams) + nstreams * sizeof(Stream));

	set->fragment = fragment;
	set->params = params;
	set->context = CurrentMemoryContext;
	set->inflows = palloc0((nstreams + 1) * sizeof(Inflow));
	set->nstreams = nstreams;
	for (int i = 0; i < nstreams; i++)
		set->streams[i] = (Stream){
			.set = set, .number = i, .spec = list_nth(fragment->streams, i)};
	return set;
}

static void
report_mismatch(const Stream *stream)
{
	ereport(
		ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
		errmsg("stream %d does not match its description", stream->number + 1));
}

/* Find the producers in the started statement. */
void
streams_prepare(StreamSet *set, EState *estate)
{
	for (int i = 0; i < set->nstreams; i++)
	{
		Stream *stream = &set->streams[i];

		foreach_ptr (ScanState, consumer, stream->consumers)
		{
			if (consumer->ss_ScanTupleSlot->tts_tupleDescriptor->natts <
				stream->spec->ncolumns)
				report_mismatch(stream);
		}

		if (stream->spec->from_coordinator)
			continue;
		if (stream->plan_id > 0)
			stream->producer =
				list_nth(estate->es_subplanstates, stream->plan_id - 1);
		if (stream->producer == NULL ||
			ExecGetResultType(stream->producer)->natts < stream->spec->ncolumns)
			report_mismatch(stream);
	}
}

static void
send_batch(void *arg, int node, uint32 flags, const char *batch, Size size)
{
	Stream *stream = arg;
	Exchange *exchange = stream->set->exchange;

	if (stream->spec->fallback > 0 && node == stream->set->request->node &&
		stream->rows_produced <= stream->spec->row_limit)
	{
		/* The coordinator decides; it may be too late to start over. */
		stream->rows_produced += batch_row_count(batch, size);
		if (stream->rows_produced > stream->spec->row_limit)
			report_overrun(stream->spec->fallback);
	}

	stream->report.time_waited -= exchange_time_waited(exchange);
	exchange_send(exchange, node, stream->number, flags, batch, size);
	stream->report.time_waited += exchange_time_waited(exchange);
}

static void
wait_for_stream(Stream *stream, long timeout_ms)
{
	Exchange *exchange = stream->set->exchange;

	stream->report.time_waited -= exchange_time_waited(exchange);
	exchange_wait(exchange, timeout_ms);
	stream->report.time_waited += exchange_time_waited(exchange);
}

/* A node's message has any number of filters, each its columns and then its words. */
static void
accept_filter(Stream *stream, int node, const char *data, Size size)
{
	StringInfoData message = {.data = unconstify(char *, data), .len = size};

	stream->nfilters++;
	while (stream->router && message.cursor < message.len)
	{
		List *attnos = unpack_ints(&message, stream->spec->ncolumns + 1);
		Bloom filter = {.nwords = unpack_count(&message)};
		Size bytes = filter.nwords * sizeof(uint64);

		require_valid(filter.nwords > 0 && bytes <= size &&
					  !list_member_int(attnos, 0));
		filter.words = palloc(bytes);
		pq_copymsgbytes(&message, (char *) filter.words, bytes);
		router_add_filter(stream->router, node, attnos, filter);
	}
}

static void
accept_control(void *arg, const MessageHeader *header, const char *data,
			   Size size)
{
	StreamSet *set = arg;
	Stream *stream = &set->streams[header->stream];
	bool is_valid =
		header->sender < set->nnodes && header->stream < set->nstreams;

	if (is_valid && (header->flags & MESSAGE_FILTER))
		accept_filter(stream, header->sender, data, size);
	else if (is_valid && stream->all_reports && size == sizeof(StreamReport))
	{
		memcpy(&stream->all_reports[header->sender], data, size);
		set->nreports++;
	}
	else
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("received an unexpected message on stream %d",
					   header->stream + 1));
}

static bool
explains_the_run(const Request *request)
{
	return request->explain.wanted && request->explain.node == request->node;
}

/* Join the other nodes.  Producers run only when they are needed. */
void
streams_start(StreamSet *set, const Request *request)
{
	set->request = request;
	set->nnodes = list_length(set->fragment->datanodes);
	set->started = GetCurrentTimestamp();

	for (int i = 0; i < set->nstreams; i++)
	{
		Stream *stream = &set->streams[i];

		if (list_member_int(stream_receivers(stream->spec, set->nnodes),
							request->node))
			set->inflows[i].senders =
				stream->producer && stream->spec->kind != STREAM_LOCAL
					? set->nnodes
					: 1;
		if (stream->producer)
			stream->router =
				router_create(stream->spec, ExecGetResultType(stream->producer),
							  set->nnodes, request->node, send_batch, stream);
		if (explains_the_run(request))
			stream->all_reports = palloc0(set->nnodes * sizeof(StreamReport));
	}

	/* The baton is one more stream, without rows. */
	if (request->in_order)
		set->inflows[set->nstreams].senders = request->node > 0;
	if (set->nstreams > 0 || request->in_order)
		set->exchange = exchange_open(&request->token, set->fragment->datanodes,
									  request->node, set->inflows,
									  set->nstreams + request->in_order,
									  accept_control, set);
}

/*
 * Tell the producers which keys we want, and give the other nodes a while to do
 * the same: as long again as we have taken.  Their plans may have no such join.
 */
void
stream_share_filters(Stream *stream, List *filters)
{
	StreamSet *set = stream->set;
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz deadline = TimestampTzPlusMilliseconds(
		now + (now - set->started), FILTER_MIN_WAIT_MS);
	StringInfoData message;
	long timeout;

	/* A node that receives nothing could have ended before it hears from us. */
	if (list_length(stream_receivers(stream->spec, set->nnodes)) < set->nnodes)
		return;

	/* The nodes after us will not get this far until we have ended. */
	if (set->request->in_order)
		return;

	initStringInfo(&message);
	foreach_ptr (RuntimeFilter, filter, filters)
		pack_stream_filter(&message, filter);
	for (int node = 0; node < set->nnodes; node++)
		send_batch(stream, node, MESSAGE_FILTER, message.data, message.len);

	while (message.len > 0 && stream->router &&
		   stream->nfilters < set->nnodes &&
		   (timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
													  deadline)) > 0)
		wait_for_stream(stream, timeout);
}

/* These two return false once the producer has ended. */
static bool
produce_rows(Stream *stream)
{
	TupleTableSlot *slot;

	do
		slot = ExecProcNode(stream->producer);
	while (!TupIsNull(slot) && !router_add(stream->router, slot));
	return !TupIsNull(slot);
}

static bool
produce_vectors(Stream *stream)
{
	const VectorBatch *batch;

	do
		batch = vector_next(stream->producer);
	while (batch && !router_add_vectors(stream->router, batch));
	return batch != NULL;
}

/* Run a producer until it has sent a batch, or has ended. */
static void
produce(Stream *stream)
{
	const VectorNode *vector = as_vector_node(stream->producer);

	/*
	 * Only a fragment that no coordinator made has a stream that reads itself.
	 */
	if (stream->is_producing)
		report_mismatch(stream);

	stream->is_producing = true;
	if (vector && vector->projector && router_takes_vectors(stream->router)
			? produce_vectors(stream)
			: produce_rows(stream))
	{
		stream->is_producing = false;
		return;
	}

	stream->report.rows_filtered += router_finish(stream->router);
	stream->router = NULL;

	/* Others may have a use for its parallel workers. */
	ExecShutdownNode(stream->producer);
}

/*
 * For a small stream, the trip costs more than the rows.  So those that wait for
 * no other are all produced at the start, and share one.
 */
void
streams_send_small(StreamSet *set)
{
	if (set->nstreams < 2)
		return;

	exchange_hold(set->exchange, true);
	for (int i = 0; i < set->nstreams; i++)
	{
		Stream *stream = &set->streams[i];

		if (stream->router &&
			stream->producer->plan->total_cost < SMALL_PRODUCER_COST &&
			!reads_streams(stream->producer, NULL))
			produce(stream);
	}
	exchange_hold(set->exchange, false);
}

/* The first stream, of those before "end", that we still have to send on. */
static Stream *
unfinished_producer(StreamSet *set, int end)
{
	for (int i = 0; i < end; i++)
	{
		if (set->streams[i].router)
			return &set->streams[i];
	}
	return NULL;
}

/* Fetch a consumer's next batch; false at the end of the stream. */
bool
stream_read(Stream *stream, SpoolReader *reader, BatchCursor *batch)
{
	StreamSet *set = stream->set;
	MemoryContext caller = MemoryContextSwitchTo(set->context);
	bool found;

	while (!(found = spool_read(reader, batch)) &&
		   set->inflows[stream->number].senders > 0)
	{
		Stream *work = NULL;

		if (exchange_receive(set->exchange))
			continue;

		/* The node we would wait for may be waiting for an earlier stream. */
		if (stream->router)
			work = stream;
		else if (!stream->spec->from_coordinator)
			work = unfinished_producer(set, stream->number);
		if (work)
			produce(work);
		else
			wait_for_stream(stream, -1);
	}

	MemoryContextSwitchTo(caller);
	return found;
}

/*
 * Wait until the node before has done its part of a write.  That may take rows of ours.
 *
 * Two statements that started on all nodes at once could each get a different node's
 * rows first, and deadlock where one server would not.
 */
void
streams_await_baton(StreamSet *set)
{
	while (set->inflows[set->nstreams].senders > 0)
	{
		Stream *work = unfinished_producer(set, set->nstreams);

		if (work)
			produce(work);
		else
			exchange_wait(set->exchange, -1);
	}
}

void
streams_pass_baton(StreamSet *set)
{
	if (set->request->in_order && set->request->node + 1 < set->nnodes)
		exchange_send(set->exchange, set->request->node + 1, set->nstreams,
					  MESSAGE_LAST, "", 0);
}

/* Is there nothing left to produce or to wait for? */
bool
streams_are_finished(const StreamSet *set)
{
	for (int i = 0; i < set->nstreams; i++)
	{
		if (set->streams[i].router || set->inflows[i].senders > 0)
			return false;
	}
	return true;
}

/* Nobody will read any more of a stream here. */
static void
stream_discard(Stream *stream)
{
	Inflow *inflow = &stream->set->inflows[stream->number];

	if (inflow->spool == NULL)
		return;
	stream->report.bytes_spilled = spool_spilled_bytes(inflow->spool);
	spool_destroy(inflow->spool);
	inflow->spool = NULL;
}

/*
 * For EXPLAIN ANALYZE, collect every node's figures on the one that explains.
 */
static void
share_reports(StreamSet *set)
{
	for (int i = 0; i < set->nstreams; i++)
	{
		StreamReport *report = &set->streams[i].report;

		report->rows = set->inflows[i].received->rows;
		report->bytes = set->inflows[i].received->bytes;
		exchange_send(set->exchange, set->request->explain.node, i,
					  MESSAGE_REPORT, (const char *) report,
					  sizeof(StreamReport));
	}

	while (explains_the_run(set->request) &&
		   set->nreports < set->nnodes * set->nstreams)
		exchange_wait(set->exchange, -1);
}

/* Our result is complete, but the peers may still need our rows. */
void
streams_finish(StreamSet *set)
{
	Stream *work;

	for (int i = 0; i < set->nstreams; i++)
	{
		if (set->streams[i].only_for_result)
			stream_discard(&set->streams[i]);
	}

	while ((work = unfinished_producer(set, set->nstreams)) != NULL)
	{
		produce(work);
		exchange_receive(set->exchange);
	}

	for (int i = 0; i < set->nstreams; i++)
		stream_discard(&set->streams[i]);
	for (int i = 0; i < set->nstreams; i++)
	{
		while (set->inflows[i].senders > 0)
			wait_for_stream(&set->streams[i], -1);
	}

	if (set->request->explain.wanted)
		share_reports(set);
	if (set->exchange)
		exchange_flush(set->exchange);
}

/* Must be called after an error, too. */
void
streams_close(StreamSet *set)
{
	if (set->exchange)
		exchange_close(set->exchange);
	set->exchange = NULL;
}
