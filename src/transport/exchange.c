/*
 * exchange.c
 *		A datanode's streams of batches to and from its peers.
 *
 * Every wait here moves whatever has arrived into the streams' spools, so two
 * nodes that both want to send never block each other.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "common/waits.h"
#include "transport/exchange.h"

/* How often a waiting node looks whether one of its links has failed. */
#define LINK_CHECK_INTERVAL_MS 1000

typedef struct Sender
{
	uint64 origin; /* of its first message */
	uint64 nreceived;
	StringInfoData pieces; /* of a batch too large for one message */
} Sender;

struct Exchange
{
	int self;
	Outbox *outbox;
	int nstreams;
	Inflow *inflows;
	ControlHandler handler;
	void *handler_arg;
	int64 time_waited;
	int nsenders;
	Sender senders[FLEXIBLE_ARRAY_MEMBER];
};

static void
accept_whole(Exchange *exchange, const MessageHeader *header, const char *data,
			 Size size)
{
	Inflow *inflow = &exchange->inflows[header->stream];

	if (header->flags & (MESSAGE_FILTER | MESSAGE_REPORT))
	{
		exchange->handler(exchange->handler_arg, header, data, size);
		return;
	}

	inflow->received->rows += batch_row_count(data, size);
	inflow->received->bytes += size;
	if (size > 0 && inflow->spool)
		spool_append(inflow->spool, data, size);
	if (header->flags & MESSAGE_LAST)
		inflow->senders--;
}

/*
 * Whoever starts a fragment chooses its token, and could start two as the same
 * sender.  Mixing their messages would pass off a piece of a value as a batch.
 */
static bool
is_next_from(const Sender *sender, const MessageHeader *header)
{
	return header->sequence == sender->nreceived &&
		   (header->sequence == 0 || header->origin == sender->origin);
}

static void
accept_message(void *arg, const Message *message)
{
	Exchange *exchange = arg;
	const MessageHeader *header = &message->header;
	Size size = header->size;
	Sender *sender;

	if (header->sender < 0 || header->sender >= exchange->nsenders ||
		header->stream < 0 || header->stream >= exchange->nstreams ||
		!is_next_from(&exchange->senders[header->sender], header))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("received a batch out of sequence"));
	sender = &exchange->senders[header->sender];
	sender->origin = header->origin;
	sender->nreceived++;

	if (sender->pieces.len == 0 && !(header->flags & MESSAGE_CONTINUED))
	{
		accept_whole(exchange, header, message->payload, size);
		return;
	}

	appendBinaryStringInfo(&sender->pieces, message->payload, size);
	if (!(header->flags & MESSAGE_CONTINUED))
	{
		accept_whole(exchange, header, sender->pieces.data, sender->pieces.len);
		resetStringInfo(&sender->pieces);
	}
}

/* Spool what has arrived, without waiting, and say if anything had. */
bool
exchange_receive(Exchange *exchange)
{
	return inbox_drain(accept_message, exchange);
}

/* Unless something has arrived, sleep; true if that timed out. */
static bool
receive_or_sleep(Exchange *exchange, pgsocket socket, int events,
				 long timeout_ms)
{
	TimestampTz started;

	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	if (exchange_receive(exchange))
		return false;

	started = GetCurrentTimestamp();
	events |= WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
	if (socket == PGINVALID_SOCKET)
		events = WaitLatch(MyLatch, events, timeout_ms,
						   wait_event(WAIT_STREAM_RECEIVE));
	else
		events = WaitLatchOrSocket(MyLatch, events, socket, timeout_ms,
								   wait_event(WAIT_STREAM_SEND));
	exchange->time_waited += GetCurrentTimestamp() - started;
	return (events & WL_TIMEOUT) != 0;
}

static void
wait_for_link(void *arg, pgsocket socket, int events)
{
	receive_or_sleep(arg, socket, events, LINK_CHECK_INTERVAL_MS);
}

/*
 * Wait for something to arrive, for as long as it takes if -1.  May return
 * sooner.
 */
void
exchange_wait(Exchange *exchange, long timeout_ms)
{
	if (timeout_ms < 0 || timeout_ms > LINK_CHECK_INTERVAL_MS)
		timeout_ms = LINK_CHECK_INTERVAL_MS;

	/* A peer that misses a batch of ours would never send its own. */
	if (receive_or_sleep(exchange, PGINVALID_SOCKET, 0, timeout_ms))
		outbox_check(exchange->outbox);
}

/* In microseconds, since the exchange was opened. */
int64
exchange_time_waited(const Exchange *exchange)
{
	return exchange->time_waited;
}

/* Join an exchange as datanode number "self".  The caller owns the inflows. */
Exchange *
exchange_open(const Token *token, List *datanodes, int self, Inflow *inflows,
			  int nstreams, ControlHandler handler, void *arg)
{
	int nsenders = list_length(datanodes) + 1;
	Exchange *exchange =
		palloc0(offsetof(Exchange, senders) + nsenders * sizeof(Sender));
	Address address = {.token = *token, .node = self};
	Traffic *shown;

	exchange->self = self;
	exchange->nstreams = nstreams;
	exchange->inflows = inflows;
	exchange->handler = handler;
	exchange->handler_arg = arg;
	exchange->nsenders = nsenders;
	for (int i = 0; i < nsenders; i++)
		initStringInfo(&exchange->senders[i].pieces);

	exchange->outbox =
		outbox_open(token, datanodes, self, wait_for_link, exchange);
	shown = inbox_open(&address, nstreams);
	for (int i = 0; i < nstreams; i++)
		inflows[i].received =
			i < SHOWN_STREAMS ? &shown[i] : palloc0(sizeof(Traffic));
	return exchange;
}

void
exchange_send(Exchange *exchange, int node, int stream, uint32 flags,
			  const char *batch, Size size)
{
	MessageHeader header = {.sender = node, .stream = stream, .flags = flags};

	if (node == exchange->self)
		accept_whole(exchange, &header, batch, size);
	else
		outbox_send(exchange->outbox, node, stream, flags, batch, size);
}

/* See outbox_hold(). */
void
exchange_hold(Exchange *exchange, bool hold)
{
	outbox_hold(exchange->outbox, hold);
}

/* Wait until all that we sent is delivered. */
void
exchange_flush(Exchange *exchange)
{
	outbox_flush(exchange->outbox);
}

/* Leave the exchange.  Must be called after an error, too. */
void
exchange_close(Exchange *exchange)
{
	inbox_close();
	outbox_close(exchange->outbox);
}
