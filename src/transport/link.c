/*
 * link.c
 *		Sending batches to datanodes.
 *
 * A link is a libpq connection, as the peer's link role, that calls
 * dist_join.deliver() once per parcel in pipeline mode.  Links outlive the
 * query.  They carry no state, so an idle one can be replaced at any time.
 */
#include "postgres.h"

#include <poll.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "session/connection.h"
#include "transport/link.h"

/*
 * The peer ends a link that has been idle for a minute.  We stop using it well
 * before, so that no message crosses that.
 */
#define LINK_OPTIONS \
	"-c idle_session_timeout=60s -c client_connection_check_interval=1s " \
	"-c statement_timeout=0 -c jit=off"
#define LINK_REUSE_MS 45000

/* Less than a new link would take. */
#define FIRST_PARCEL_GRACE_MS 5

typedef struct Link
{
	char *node_id;
	char *conninfo;
	Connection connection;
	int unacknowledged; /* parcels sent and not known to be delivered */
	bool is_abandoned;	/* are those of a fragment that has ended? */
	TimestampTz last_sent;
} Link;

typedef struct Recipient
{
	const Datanode *datanode;
	Link *link;			   /* NULL for the sender itself */
	StringInfoData parcel; /* messages that are yet to be sent */
	uint64 nmessages;
	uint64 nparcels;
} Recipient;

struct Outbox
{
	WaitCallback wait;
	void *wait_arg;
	MessageHeader header; /* what all of our messages have in common */
	bool holds;
	int nrecipients;
	Recipient recipients[FLEXIBLE_ARRAY_MEMBER];
};

static List *links = NIL; /* in TopMemoryContext */

static void
close_link(Link *link)
{
	connection_close(&link->connection);
	link->unacknowledged = 0;
	link->is_abandoned = false;
}

static void
report_link_failure(const Recipient *to, PGresult *result)
{
	ErrorData *error = connection_error(&to->link->connection, result);

	PQclear(result);
	close_link(to->link);
	ThrowErrorData(error);
}

static List *
link_options(const Link *link)
{
	List *options = NIL;

	options = add_conninfo(options, "keepalives_idle",
						   CppAsString2(KEEPALIVE_IDLE_S));
	options = add_conninfo(options, "keepalives_interval",
						   CppAsString2(KEEPALIVE_INTERVAL_S));
	options = add_conninfo(options, "keepalives_count",
						   CppAsString2(KEEPALIVE_COUNT));
	options = list_concat(options, conninfo_options(link->conninfo, true));
	options = add_conninfo(options, "options", LINK_OPTIONS);
	return add_conninfo(options, "application_name", "dist_join link");
}

/* Connecting depends on no fragment, so there is no need to drain meanwhile. */
static void
connect_link(const Recipient *to)
{
	Link *link = to->link;

	if (!connection_open(&link->connection, to->datanode->name,
						 link_options(link), NO_DEADLINE,
						 wait_event(WAIT_LINK_CONNECT)))
	{
		const char *reason = connection_failure(&link->connection);

		close_link(link);
		ereport(
			ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
			errmsg("could not open a link to datanode \"%s\"",
				   to->datanode->name),
			errdetail_internal("%s", reason),
			errhint(
				"The datanode must accept its link role from every other node: check its pg_hba.conf and \"max_connections\"."));
	}

	/* The first parcel's acknowledgement covers the preparation. */
	if (!PQenterPipelineMode(link->connection.conn) ||
		!PQsendPrepare(link->connection.conn, "deliver",
					   "SELECT dist_join.deliver($1)", 0, NULL))
		report_link_failure(to, NULL);
}

/* Keep a link if the peer has got through what an earlier fragment has left in it. */
static void
take_over_link(Link *link)
{
	PGconn *conn = link->connection.conn;
	bool is_sound = PQconsumeInput(conn);

	while (is_sound && link->unacknowledged > 0 && !PQisBusy(conn))
	{
		PGresult *result = PQgetResult(conn);

		is_sound = PQstatus(conn) == CONNECTION_OK &&
				   !(result && PQresultStatus(result) == PGRES_FATAL_ERROR);
		link->unacknowledged -=
			result && PQresultStatus(result) == PGRES_PIPELINE_SYNC;
		PQclear(result);
	}
	link->is_abandoned = false;
	connection_heard(&link->connection);
	if (!is_sound || link->unacknowledged > 0)
		close_link(link);
}

static Link *
find_link(const Datanode *datanode, const char *conninfo)
{
	MemoryContext caller;
	Link *link;

	if (conninfo == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("datanode \"%s\" is not known on this node", datanode->name),
			errhint("Call dist_join.refresh_links() on the coordinator."));

	foreach_ptr (Link, known, links)
	{
		if (strcmp(known->node_id, datanode->node_id) != 0)
			continue;
		if (strcmp(known->conninfo, conninfo) != 0)
		{
			char *replaced = known->conninfo;

			close_link(known);
			known->conninfo = MemoryContextStrdup(TopMemoryContext, conninfo);
			pfree(replaced);
		}
		if (known->is_abandoned)
			take_over_link(known);
		return known;
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	link = palloc0(sizeof(Link));
	link->node_id = pstrdup(datanode->node_id);
	link->conninfo = pstrdup(conninfo);
	links = lappend(links, link);
	MemoryContextSwitchTo(caller);
	return link;
}

/* Get ready to send to the Datanodes, as the one numbered "sender". */
Outbox *
outbox_open(const Token *token, List *datanodes, int sender, WaitCallback wait,
			void *arg)
{
	Outbox *outbox = palloc(offsetof(Outbox, recipients) +
							list_length(datanodes) * sizeof(Recipient));
	List *conninfos = get_link_conninfos(datanodes);

	outbox->wait = wait;
	outbox->wait_arg = arg;
	outbox->holds = false;
	outbox->header =
		(MessageHeader){.to.token = *token,
						.sender = sender,
						.origin = pg_prng_uint64(&pg_global_prng_state)};
	outbox->nrecipients = list_length(datanodes);

	foreach_ptr (Datanode, datanode, datanodes)
	{
		int node = foreach_current_index(datanode);

		outbox->recipients[node] = (Recipient){
			.datanode = datanode,
			.link = node == sender
						? NULL
						: find_link(datanode, list_nth(conninfos, node))};
		initStringInfo(&outbox->recipients[node].parcel);
	}
	return outbox;
}

/* Read the acknowledgements that have come, without waiting. */
static void
collect_acknowledgements(const Recipient *to)
{
	Link *link = to->link;

	if (link->unacknowledged > 0 && !PQconsumeInput(link->connection.conn))
		report_link_failure(to, NULL);

	while (link->unacknowledged > 0 && !PQisBusy(link->connection.conn))
	{
		PGresult *result = PQgetResult(link->connection.conn);

		if (PQstatus(link->connection.conn) == CONNECTION_BAD ||
			(result && PQresultStatus(result) == PGRES_FATAL_ERROR))
			report_link_failure(to, result);
		if (result && PQresultStatus(result) == PGRES_PIPELINE_SYNC)
			link->unacknowledged--;
		PQclear(result);
		connection_heard(&link->connection);
	}
	if (link->unacknowledged > 0)
		connection_watch(&link->connection);
}

static void
await_acknowledgements(const Outbox *outbox, const Recipient *to)
{
	for (;;)
	{
		collect_acknowledgements(to);
		if (to->link->unacknowledged == 0)
			break;
		outbox->wait(outbox->wait_arg, PQsocket(to->link->connection.conn),
					 WL_SOCKET_READABLE);
	}
}

/* Has the peer closed this idle link, or could it be about to? */
static bool
is_stale(Link *link, TimestampTz now)
{
	/* The first read may find only the peer's last words. */
	return TimestampDifferenceExceeds(link->last_sent, now, LINK_REUSE_MS) ||
		   !PQconsumeInput(link->connection.conn) ||
		   !PQconsumeInput(link->connection.conn);
}

static void
send_parcel(const Outbox *outbox, Recipient *to)
{
	Link *link = to->link;
	const char *value = to->parcel.data;
	int length = to->parcel.len;
	int binary = 1;
	int unflushed;
	TimestampTz now;

	/*
	 * The first parcel may have to wait for the fragment to start.  Were more
	 * queued behind it, the peer could not notice that we have gone.
	 */
	if (to->nparcels == 1)
		await_acknowledgements(outbox, to);
	else
		collect_acknowledgements(to);

	now = GetCurrentTimestamp();
	if (link->connection.conn && link->unacknowledged == 0 &&
		(to->nparcels == 0 ||
		 TimestampDifferenceExceeds(link->last_sent, now, LINK_REUSE_MS)) &&
		is_stale(link, now))
		close_link(link);

	/* Counted from here, so that an error leaves no half-made link behind. */
	link->unacknowledged++;
	link->last_sent = now;
	if (link->connection.conn == NULL)
		connect_link(to);

	to->nparcels++;
	if (!PQsendQueryPrepared(link->connection.conn, "deliver", 1, &value,
							 &length, &binary, 1) ||
		!PQpipelineSync(link->connection.conn))
		report_link_failure(to, NULL);
	resetStringInfo(&to->parcel);

	/* Leave nothing in libpq's buffer: no one would come back to send it. */
	while ((unflushed = PQflush(link->connection.conn)) > 0)
	{
		outbox->wait(outbox->wait_arg, PQsocket(link->connection.conn),
					 WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE);
		collect_acknowledgements(to);
	}
	if (unflushed < 0)
		report_link_failure(to, NULL);
}

/* Send a batch of any size, even none, with the given MESSAGE_ flags. */
void
outbox_send(Outbox *outbox, int node, int stream, uint32 flags,
			const char *batch, Size size)
{
	Recipient *to = &outbox->recipients[node];
	MessageHeader header = outbox->header;

	header.to.node = node;
	header.stream = stream;
	do
	{
		header.size = Min(size, MESSAGE_PAYLOAD_SIZE);
		header.flags = header.size < size ? MESSAGE_CONTINUED : flags;
		header.sequence = to->nmessages++;

		if (to->parcel.len + header.size > MESSAGE_PAYLOAD_SIZE)
			send_parcel(outbox, to);
		appendBinaryStringInfo(&to->parcel, (char *) &header, sizeof(header));
		appendBinaryStringInfo(&to->parcel, batch, header.size);
		if (!outbox->holds)
			send_parcel(outbox, to);

		batch += header.size;
		size -= header.size;
	} while (size > 0);
}

/*
 * Begin or end keeping messages back, so that small ones travel together.  The
 * caller must not wait for a peer in between.
 */
void
outbox_hold(Outbox *outbox, bool hold)
{
	outbox->holds = hold;
	for (int node = 0; !hold && node < outbox->nrecipients; node++)
	{
		if (outbox->recipients[node].parcel.len > 0)
			send_parcel(outbox, &outbox->recipients[node]);
	}
}

/* Raise an error if a message is known to be lost. */
void
outbox_check(Outbox *outbox)
{
	for (int node = 0; node < outbox->nrecipients; node++)
	{
		if (outbox->recipients[node].link)
			collect_acknowledgements(&outbox->recipients[node]);
	}
}

/* Wait until everything has been delivered. */
void
outbox_flush(Outbox *outbox)
{
	for (int node = 0; node < outbox->nrecipients; node++)
	{
		if (outbox->recipients[node].link)
			await_acknowledgements(outbox, &outbox->recipients[node]);
	}
}

/* Has the peer taken our first parcel, or does it within a moment? */
static bool
is_past_first(const Recipient *to)
{
	struct pollfd reply = {.fd = PQsocket(to->link->connection.conn),
						   .events = POLLIN};

	return to->nparcels > 1 ||
		   (to->nparcels == 1 && poll(&reply, 1, FIRST_PARCEL_GRACE_MS) > 0);
}

/*
 * Give up on undelivered messages.  Must be called after an error, too.
 *
 * A first parcel may be waiting for a fragment that will never start, and only closing the link
 * ends that.  Later ones are discarded by a peer that has ended.
 */
void
outbox_close(Outbox *outbox)
{
	for (int node = 0; node < outbox->nrecipients; node++)
	{
		Link *link = outbox->recipients[node].link;

		if (link == NULL || link->unacknowledged == 0)
			continue;
		if (link->connection.conn && PQflush(link->connection.conn) == 0 &&
			is_past_first(&outbox->recipients[node]))
			link->is_abandoned = true;
		else
			close_link(link);
	}
}
