/*
 * connection.c
 *		Opening a libpq connection, noticing its silence, and relaying its errors.
 *
 * A datanode may compute, or decline to read, for hours.  So silence alone
 * proves nothing, and tcp_user_timeout would end healthy queries.  Instead we
 * ping a node that has owed us an answer for a while.  If the ping goes
 * unanswered too, we shut the socket down, and libpq reports it as lost.
 */
#include "postgres.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/config.h"
#include "session/connection.h"

/* Options of libpq are DefElems.  Of two with one name, the later counts. */
List *
add_conninfo(List *options, const char *name, const char *value)
{
	return lappend(
		options,
		makeDefElem(pstrdup(name),
					value ? (Node *) makeString(pstrdup(value)) : NULL, -1));
}

/* The options in a connection string, and perhaps the rest without a value. */
List *
conninfo_options(const char *conninfo, bool only_given)
{
	char *error = NULL;
	PQconninfoOption *parsed = PQconninfoParse(conninfo, &error);
	List *options = NIL;

	if (parsed == NULL)
	{
		char *cause = error ? pchomp(error) : "out of memory";

		PQfreemem(error);
		ereport(
			ERROR, errcode(ERRCODE_SYNTAX_ERROR),
			errmsg("invalid connection string: %s", cause),
			errhint("Write it as \"host=... port=... dbname=... user=...\"."));
	}

	for (const PQconninfoOption *option = parsed; option->keyword; option++)
	{
		if (option->val || !only_given)
			options = add_conninfo(options, option->keyword, option->val);
	}
	PQconninfoFree(parsed);
	return options;
}

/* Waiting for a socket takes a descriptor too, so leave one for that. */
static void
acquire_descriptor(const char *node_name)
{
	if (AcquireExternalFD())
	{
		bool has_spare = AcquireExternalFD();

		ReleaseExternalFD();
		if (has_spare)
			return;
	}
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
			errmsg("too many open files for a connection to datanode \"%s\"",
				   node_name),
			errhint("Raise \"max_files_per_process\"."));
}

/* libpq would print it.  A session has a receiver of its own. */
static void
ignore_notice(void *arg, const char *message)
{
}

static void
start_connecting(Connection *connection, const char *node_name, List *options)
{
	const char **keywords =
		palloc0((list_length(options) + 1) * sizeof(char *));
	const char **values = palloc0((list_length(options) + 1) * sizeof(char *));

	foreach_node (DefElem, option, options)
	{
		keywords[foreach_current_index(option)] = option->defname;
		values[foreach_current_index(option)] = strVal(option->arg);
	}

	connection_close(connection);
	namestrcpy(&connection->node_name, node_name);
	connection->timed_out = connection->has_own_timeout = false;
	acquire_descriptor(node_name);
	connection->conn = PQconnectStartParams(keywords, values, false);
	if (connection->conn == NULL)
		ReleaseExternalFD();
	PQsetNoticeProcessor(connection->conn, ignore_notice, NULL);
}

static bool
finish_connecting(Connection *connection, TimestampTz deadline,
				  uint32 wait_event)
{
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;

	while (status != PGRES_POLLING_OK)
	{
		long timeout =
			TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
		int events;

		if (PQstatus(connection->conn) == CONNECTION_BAD)
			return false;
		events = WaitLatchOrSocket(
			MyLatch,
			WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH |
				(status == PGRES_POLLING_READING ? WL_SOCKET_READABLE
												 : WL_SOCKET_WRITEABLE),
			PQsocket(connection->conn), timeout, wait_event);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();

		connection->timed_out = (events & WL_TIMEOUT) != 0;
		if (connection->timed_out)
			return false;
		if (events & WL_SOCKET_MASK)
			status = PQconnectPoll(connection->conn);
	}
	return PQsetnonblocking(connection->conn, true) == 0;
}

/* Take the first host out of the lists of them.  False if it is the last. */
static bool
skip_host(List *options)
{
	bool skipped = false;

	foreach_node (DefElem, option, options)
	{
		char *comma = strchr(strVal(option->arg), ',');

		if (comma && (strcmp(option->defname, "host") == 0 ||
					  strcmp(option->defname, "hostaddr") == 0 ||
					  strcmp(option->defname, "port") == 0))
		{
			option->arg = (Node *) makeString(comma + 1);
			skipped = true;
		}
	}
	return skipped;
}

/*
 * Returns false on failure, for connection_failure() to describe.  The caller
 * must close the connection then, and also after an error.
 *
 * Unless it blocks, libpq leaves connect_timeout to us, and with it the step from
 * a silent host to the next.
 */
bool
connection_open(Connection *connection, const char *node_name, List *options,
				TimestampTz deadline, uint32 wait_event)
{
	double given = real_option(options, "connect_timeout", 0);
	int64 timeout_ms =
		1000 * (given > 0 ? Min(given, node_timeout) : node_timeout);

	options = copyObject(options);
	for (;;)
	{
		TimestampTz host_deadline =
			TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms);

		start_connecting(connection, node_name, options);
		if (finish_connecting(connection, Min(host_deadline, deadline),
							  wait_event))
			return true;
		connection->has_own_timeout = given > 0 && given < node_timeout;
		if (!connection->timed_out || host_deadline >= deadline ||
			!skip_host(options))
			return false;
	}
}

void
connection_close(Connection *connection)
{
	if (connection->conn == NULL)
		return;
	connection_heard(connection);

	/* Closing a socket with unread data would reset the connection. */
	if (PQstatus(connection->conn) == CONNECTION_OK)
		PQconsumeInput(connection->conn);
	PQfinish(connection->conn);
	ReleaseExternalFD();
	connection->conn = NULL;
}

/* Has the socket one of these events of poll(), or has it failed? */
bool
connection_is_ready(const Connection *connection, short events)
{
	struct pollfd state = {.fd = PQsocket(connection->conn), .events = events};

	return poll(&state, 1, 0) > 0;
}

/* Returns 0, or an errno. */
static int
start_ping(Connection *connection)
{
	struct sockaddr_storage storage;
	struct sockaddr *address = (struct sockaddr *) &storage;
	socklen_t length = sizeof(storage);

	if (getpeername(PQsocket(connection->conn), address, &length) != 0 ||
		(connection->ping = socket(address->sa_family, SOCK_STREAM, 0)) < 0)
		return errno;

	connection->is_pinging = true;
	if (!pg_set_noblock(connection->ping) ||
		connect(connection->ping, address, length) != 0)
		return errno == EINPROGRESS ? 0 : errno;
	return 0;
}

static void
end_ping(Connection *connection)
{
	if (connection->is_pinging)
		closesocket(connection->ping);
	connection->is_pinging = false;
}

/*
 * Connect to the same server once more, and say nothing.  A server that is alive
 * hangs up without complaint, even if it is full.  This does not wait.
 */
static bool
answers_ping(Connection *connection)
{
	int error = connection->is_pinging ? 0 : start_ping(connection);

	if (error == 0)
	{
		struct pollfd state = {.fd = connection->ping,
							   .events = POLLIN | POLLOUT};
		socklen_t length = sizeof(error);

		if (poll(&state, 1, 0) <= 0)
			return false;
		if (state.revents == POLLOUT)
		{
			shutdown(connection->ping, SHUT_WR);
			return false;
		}
		getsockopt(connection->ping, SOL_SOCKET, SO_ERROR, &error, &length);
	}
	end_ping(connection);

	/* A refusal is an answer, and a failure of our own proves nothing. */
	return error != EHOSTUNREACH && error != EHOSTDOWN &&
		   error != ENETUNREACH && error != ENETDOWN && error != ETIMEDOUT;
}

/*
 * Call this at least once a second while waiting for the node.  It counts one
 * second at a time, so that a pause of our own is not held against the node.
 */
void
connection_watch(Connection *connection)
{
	TimestampTz now = GetCurrentTimestamp();

	if (connection->last_tick == 0)
		connection->last_tick = now;
	if (!TimestampDifferenceExceeds(connection->last_tick, now, 1000))
		return;
	connection->last_tick = now;

	if (++connection->silence < node_timeout / 2)
		return;
	if (answers_ping(connection))
		connection_heard(connection);
	else if (connection->silence >= node_timeout)
		connection_give_up(connection);
}

void
connection_heard(Connection *connection)
{
	end_ping(connection);
	connection->silence = 0;
	connection->last_tick = 0;
}

/* The next read will find the connection lost. */
void
connection_give_up(Connection *connection)
{
	connection_heard(connection);
	connection->timed_out = true;
	shutdown(PQsocket(connection->conn), SHUT_RDWR);
}

/* Why a connection has failed, as the detail of an error. */
char *
connection_failure(const Connection *connection)
{
	if (connection->timed_out && connection->has_own_timeout)
		return pstrdup(
			"The datanode did not answer within its \"connect_timeout\".");
	if (connection->timed_out)
		return psprintf(
			"The datanode did not answer within \"dist_join.node_timeout\" (%d s).",
			node_timeout);
	return pchomp(PQerrorMessage(connection->conn));
}

static char *
error_field(const PGresult *result, int field)
{
	const char *value = PQresultErrorField(result, field);

	return value ? pstrdup(value) : NULL;
}

/*
 * A datanode's error as our own, for ThrowErrorData().  Without a result it
 * describes the failure of the connection.
 */
ErrorData *
connection_error(const Connection *connection, const PGresult *result)
{
	ErrorData *error = palloc0(sizeof(ErrorData));
	const char *node_name = NameStr(connection->node_name);
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);

	error->elevel = ERROR;
	error->filename = __FILE__;
	error->lineno = __LINE__;
	error->funcname = __func__;

	if (state == NULL)
	{
		error->sqlerrcode = ERRCODE_CONNECTION_FAILURE;
		error->message =
			psprintf("lost connection to datanode \"%s\"", node_name);
		error->detail = connection_failure(connection);
		error->hint =
			pstrdup("Check that the datanode is running and reachable.");
		return error;
	}

	error->sqlerrcode =
		MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
	error->message = error_field(result, PG_DIAG_MESSAGE_PRIMARY);
	error->detail = error_field(result, PG_DIAG_MESSAGE_DETAIL);
	error->hint = error_field(result, PG_DIAG_MESSAGE_HINT);
	error->schema_name = error_field(result, PG_DIAG_SCHEMA_NAME);
	error->table_name = error_field(result, PG_DIAG_TABLE_NAME);
	error->column_name = error_field(result, PG_DIAG_COLUMN_NAME);
	error->datatype_name = error_field(result, PG_DIAG_DATATYPE_NAME);
	error->constraint_name = error_field(result, PG_DIAG_CONSTRAINT_NAME);
	error->context = psprintf("%s%son datanode \"%s\"", context ? context : "",
							  context ? "\n" : "", node_name);

	if (error->message && ((error->sqlerrcode == ERRCODE_UNDEFINED_SCHEMA &&
							strstr(error->message, "dist_join_internal")) ||
						   (error->sqlerrcode == ERRCODE_UNDEFINED_FUNCTION &&
							strstr(error->message, "dist_join.serve"))))
		error->hint =
			pstrdup("Run ALTER EXTENSION dist_join UPDATE on the coordinator.");
	return error;
}
