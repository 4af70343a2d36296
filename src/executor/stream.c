/*
 * stream.c
 *		Running the producers of a fragment's streams.
 *
 * One process does it all: a consumer that is out of rows runs its own stream's
 * producer until a batch is full.  Rows that stay on this node travel in
 *batches as well, so no consumer points into a producer's memory, and a
 *producer can be run out of turn.  The README explains why this cannot
 *deadlock.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "compat.h"
#include "executor/stream.h"

StreamSet *
streams_create(const Fragment *fragment, ParamListInfo params)
{
	int nstreams = list_length(fragment->streams);
	StreamSet *set =
		palloc0(offsetof(StreamSet, streams) + nstreams * sizeof(Stream));

	set->fragment = fragment;
	set->params = params;
	set->context = CurrentMemoryContext;
	set->inflows = palloc0(nstreams * sizeof(Inflow));
	set->nstreams = nstreams;
	for (int i = 0; i < nstreams; i++)
		set->streams[i] = (Stream){
			.set = set, .number = i, .spec = list_nth(fragment->streams, i)};
	return set;
}

/* Find the producers in the started statement. */
void
streams_prepare(StreamSet *set, EState *estate)
{
	for (int i = 0; i < set->nstreams; i++)
	{
		Stream *stream = &set->streams[i];

		if (stream->spec->from_coordinator)
			continue;
		if (stream->plan_id > 0)
			stream->producer =
				list_nth(estate->es_subplanstates, stream->plan_id - 1);
		if (stream->producer == NULL ||
			ExecGetResultType(stream->producer)->natts < stream->spec->ncolumns)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("stream %d does not match its description", i + 1));
	}
}

static void
send_batch(void *arg, int node, uint32 flags, const char *batch, Size size)
{
	const Stream *stream = arg;

	exchange_send(stream->set->exchange, node, stream->number, flags, batch,
				  size);
}

/* Join the other nodes.  Producers run only when they are needed. */
void
streams_start(StreamSet *set, const Request *request)
{
	int nnodes = list_length(set->fragment->datanodes);

	for (int i = 0; i < set->nstreams; i++)
	{
		Stream *stream = &set->streams[i];

		if (list_member_int(stream->spec->route, request->node))
			set->inflows[i].senders = stream->producer ? nnodes : 1;
		if (stream->producer)
			stream->router =
				router_create(stream->spec, ExecGetResultType(stream->producer),
							  nnodes, send_batch, stream);
	}

	if (set->nstreams > 0)
		set->exchange =
			exchange_open(&request->token, set->fragment->datanodes,
						  request->node, set->inflows, set->nstreams);
}

/* Run a producer until it has sent a batch, or has ended. */
static void
produce(Stream *stream)
{
	for (;;)
	{
		TupleTableSlot *slot = ExecProcNode(stream->producer);

		if (TupIsNull(slot))
			break;
		if (router_add(stream->router, slot))
			return;
	}

	router_finish(stream->router);
	stream->router = NULL;

	/* Others may have a use for its parallel workers. */
	ExecShutdownNode(stream->producer);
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
		Stream *work;

		if (exchange_receive(set->exchange))
			continue;

		/* The node we would wait for may be waiting for an earlier stream. */
		work =
			stream->router ? stream : unfinished_producer(set, stream->number);
		if (work)
			produce(work);
		else
			exchange_wait(set->exchange);
	}

	MemoryContextSwitchTo(caller);
	return found;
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

	if (inflow->spool)
		spool_destroy(inflow->spool);
	inflow->spool = NULL;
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
	if (set->exchange)
		exchange_finish(set->exchange);
}

/* Must be called after an error, too. */
void
streams_close(StreamSet *set)
{
	if (set->exchange)
		exchange_close(set->exchange);
	set->exchange = NULL;
}
