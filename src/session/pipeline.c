/*
 * pipeline.c
 *		Sending to a datanode, and taking in its answers, without waiting.
 *
 * Statements are queued and then sent together, so BEGIN and savepoints cost no
 * trip of their own.  Nothing here raises a datanode's error, so that it can be
 * used while a transaction ends.  session_check() does.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/compat.h"
#include "session/session.h"

typedef enum PendingKind
{
	PENDING_SQL,
	PENDING_PREPARATION, /* of SERVE_SQL */
	PENDING_COMMAND,
	PENDING_SYNC, /* the end of what was sent together */
} PendingKind;

/* Something that the datanode has yet to answer. */
typedef struct Pending
{
	PendingKind kind;
	Receiver receiver;
	bool is_disowned; /* nobody cares how it ends */
} Pending;

static void
note_error(Session *session, const PGresult *result)
{
	MemoryContext caller;

	if (session->error)
		return;
	MemoryContextReset(session->error_context);
	caller = MemoryContextSwitchTo(session->error_context);
	session->error = connection_error(&session->connection, result);
	if (session->hides_details &&
		ERRCODE_TO_CATEGORY(session->error->sqlerrcode) ==
			ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		session->error->detail = NULL;
	MemoryContextSwitchTo(caller);
}

static void
note_loss(Session *session)
{
	note_error(session, NULL);
	session_close(session);
}

/* libpq wants to be told of this for each query as its turn comes. */
static void
begin_receiving(Session *session)
{
	if (session->pending != NIL &&
		((Pending *) linitial(session->pending))->receiver.at_once)
		PQsetSingleRowMode(session->connection.conn);
}

/* Takes the result of the libpq call that has sent it. */
static void
add_pending(Session *session, bool was_sent, PendingKind kind,
			Receiver receiver)
{
	MemoryContext caller;
	Pending *pending;

	if (!was_sent)
	{
		note_loss(session);
		return;
	}

	caller = MemoryContextSwitchTo(session->context);
	pending = palloc(sizeof(Pending));
	*pending = (Pending){kind, receiver};
	session->pending = lappend(session->pending, pending);
	MemoryContextSwitchTo(caller);

	if (list_length(session->pending) == 1)
	{
		connection_heard(&session->connection);
		begin_receiving(session);
	}
}

static void
finish_pending(Session *session)
{
	pfree(linitial(session->pending));
	session->pending = list_delete_first(session->pending);
	begin_receiving(session);
}

/* One statement that needs no parameters. */
void
session_queue_sql(Session *session, const char *sql)
{
	PGconn *conn = session->connection.conn;

	add_pending(session,
				PQenterPipelineMode(conn) &&
					PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0),
				PENDING_SQL, (Receiver){0});
}

static bool
awaits(const Session *session, PendingKind kind)
{
	foreach_ptr (Pending, pending, session->pending)
	{
		if (pending->kind == kind)
			return true;
	}
	return false;
}

/* The task and its arguments may be NULL. */
void
session_queue_command(Session *session, const bytea *header, const bytea *task,
					  const bytea *arguments, Receiver receiver)
{
	const bytea *parts[] = {header, task, arguments};
	const int binary[] = {1, 1, 1};
	const char *values[lengthof(parts)];
	int lengths[lengthof(parts)];
	PGconn *conn = session->connection.conn;

	for (int i = 0; i < lengthof(parts); i++)
	{
		values[i] = parts[i] ? VARDATA(parts[i]) : "";
		lengths[i] = parts[i] ? VARSIZE(parts[i]) - VARHDRSZ : 0;
	}

	if (!session->knows_serve && !awaits(session, PENDING_PREPARATION))
	{
		add_pending(
			session,
			PQenterPipelineMode(conn) &&
				PQsendPrepare(conn, SERVE_STATEMENT_NAME, SERVE_SQL, 0, NULL),
			PENDING_PREPARATION, (Receiver){0});
		conn = session->connection.conn;
	}

	/* Count on that only once it is answered: an error before it would have it skipped. */
	add_pending(session,
				PQenterPipelineMode(conn) &&
					(session->knows_serve
						 ? PQsendQueryPrepared(conn, SERVE_STATEMENT_NAME,
											   lengthof(parts), values, lengths,
											   binary, 1)
						 : PQsendQueryParams(conn, SERVE_SQL, lengthof(parts),
											 NULL, values, lengths, binary, 1)),
				PENDING_COMMAND, receiver);
}

/*
 * Send what has been queued.  After an error the datanode skips the rest of it,
 * and outside a transaction block it commits at the end.
 */
void
session_send(Session *session)
{
	add_pending(session, PQpipelineSync(session->connection.conn), PENDING_SYNC,
				(Receiver){0});
}

/* Send any number of statements, or a COPY, over a session that is idle. */
void
session_send_script(Session *session, const char *sql)
{
	PGconn *conn = session->connection.conn;

	Assert(session->pending == NIL);
	add_pending(session, PQexitPipelineMode(conn) && PQsendQuery(conn, sql),
				PENDING_SQL, (Receiver){0});
}

void
session_put_copy_data(Session *session, const char *data, int size)
{
	if (session->is_copying &&
		PQputCopyData(session->connection.conn, data, size) != 1)
		note_loss(session);
}

/* With a failure, the COPY is to raise that. */
void
session_end_copy(Session *session, const char *failure)
{
	if (session->is_copying &&
		PQputCopyEnd(session->connection.conn, failure) != 1)
		note_loss(session);
	session->is_copying = false;
}

static void
accept_replies(Session *session, const Pending *pending, const PGresult *result)
{
	for (int row = 0; row < PQntuples(result); row++)
	{
		const char *reply = PQgetvalue(result, row, 0);
		int size = PQgetlength(result, row, 0) - 1;

		if (size == sizeof(CommandStatus) && reply[0] == REPLY_STATUS)
			memcpy(&session->status, reply + 1, size);
		else if (size >= 0 && pending->receiver.handler)
			pending->receiver.handler(pending->receiver.arg, reply[0],
									  reply + 1, size);
	}
}

static void
accept_result(Session *session, const Pending *pending)
{
	const PGresult *result = session->current;

	switch (PQresultStatus(result))
	{
		case PGRES_PIPELINE_SYNC:
			finish_pending(session);
			break;

		case PGRES_COPY_IN:
			session->is_copying = true;
			break;

		case PGRES_FATAL_ERROR:
		case PGRES_PIPELINE_ABORTED:
			if (!pending->is_disowned)
				note_error(session, result);
			break;

		default:
			if (pending->kind == PENDING_COMMAND)
				accept_replies(session, pending, result);
			else if (pending->kind == PENDING_PREPARATION)
				session->knows_serve = true;
			else if (pending->kind == PENDING_SQL)
			{
				PQclear(session->rows);
				session->rows = session->current;
				session->current = NULL;
			}
	}
}

/* Take in what has arrived, and send on what the socket had no room for. */
void
session_receive(Session *session)
{
	PGconn *conn = session->connection.conn;
	bool is_connected = PQconsumeInput(conn);

	/* A datanode's last words say more than that it has gone. */
	while (session_is_busy(session) && !PQisBusy(conn))
	{
		const Pending *pending = linitial(session->pending);

		PQclear(session->current);
		session->current = PQgetResult(conn);

		/* A commit at the end of a batch can fail, and the end is still to come. */
		if (session->current)
			accept_result(session, pending);
		else if (pending->kind != PENDING_SYNC)
			finish_pending(session);

		if (PQstatus(conn) == CONNECTION_BAD)
			break;
	}
	PQclear(session->current);
	session->current = NULL;

	if (!is_connected || PQstatus(conn) == CONNECTION_BAD)
		note_loss(session);
	else
		connection_heard(&session->connection);
}

/*
 * A PQnoticeReceiver.  What a command raises comes from the user's statement.  For DDL, every
 * node would only repeat what the coordinator has told the client.
 */
void
session_relay_notice(void *arg, const PGresult *result)
{
	const Session *session = arg;
	const char *severity =
		PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
	int level = 0;

	if (severity == NULL || !awaits(session, PENDING_COMMAND))
		return;
	if (strcmp(severity, "WARNING") == 0)
		level = WARNING;
	else if (strcmp(severity, "NOTICE") == 0)
		level = NOTICE;
	else if (strcmp(severity, "INFO") == 0)
		level = INFO;

	if (level != 0 && PQresultErrorField(result, PG_DIAG_SQLSTATE) != NULL)
	{
		MemoryContext scratch = AllocSetContextCreate(
			CurrentMemoryContext, "dist_join notice", ALLOCSET_SMALL_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		ErrorData *notice = connection_error(&session->connection, result);

		/* A cancel must not jump out of libpq. */
		notice->elevel = level;
		HOLD_INTERRUPTS();
		ThrowErrorData(notice);
		RESUME_INTERRUPTS();
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
}

/* Is any plain SQL, such as a SAVEPOINT, yet to be answered? */
bool
session_awaits_sql(const Session *session)
{
	return awaits(session, PENDING_SQL);
}

/* Nobody wants the replies to what has been sent so far, nor its errors. */
void
session_disown(Session *session)
{
	foreach_ptr (Pending, pending, session->pending)
	{
		pending->receiver.handler = NULL;
		pending->is_disowned = true;
	}
	session->error = NULL;
}

/* Raise the error that has come back, if one has. */
void
session_check(Session *session)
{
	ErrorData *error = session->error;

	session->error = NULL;
	if (error)
		ThrowErrorData(error);
}

/*
 * The rows of the last plain SQL, each a list of strings and NULLs.  A statement
 * that is not a query gives its command tag instead.
 */
List *
session_rows(Session *session)
{
	PGresult *result = session->rows;
	List *rows = NIL;

	if (PQresultStatus(result) != PGRES_TUPLES_OK)
		rows = list_make1(list_make1(pstrdup(PQcmdStatus(result))));

	for (int i = 0; i < PQntuples(result); i++)
	{
		List *row = NIL;

		for (int j = 0; j < PQnfields(result); j++)
			row = lappend(row, PQgetisnull(result, i, j)
								   ? NULL
								   : pstrdup(PQgetvalue(result, i, j)));
		rows = lappend(rows, row);
	}

	PQclear(result);
	session->rows = NULL;
	return rows;
}
