/*
 * watch.c
 *		Noticing a datanode that has fallen silent.
 *
 * A datanode may compute, or decline to read, for hours.  So silence alone
 * proves nothing, and tcp_user_timeout would end healthy queries.  Instead we
 * ping a node that has owed us an answer for a while.  If the ping goes
 * unanswered too, we shut the socket down, and whoever waits on it sees a lost
 * connection.
 *
 * Many of those waits are inside postgres_fdw, so this runs from a timer, in a
 * signal handler.  It makes only system calls that are safe there, and uses
 * only those functions of libpq that return a field.
 */
#include "postgres.h"

#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "access/xact.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "libpq-events.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "session/session.h"
#include "session/watch.h"
#include "common/compat.h"

#define TICK_MS 1000

/* A ping has half of the timeout, and takes two ticks. */
#define MIN_TIMEOUT_S 4

/* Never freed but reused, so that the timer may walk the list at any time. */
typedef struct Watch
{
	struct Watch *next;
	PGconn *conn; /* NULL if unused */
	NameData node_name;
	int silence; /* in ticks, so that a pause of our own does not count */
	pgsocket ping;
	bool timed_out;
	bool reported; /* has an error told of its loss? */
} Watch;

/* In seconds. */
int node_timeout = 20;

static volatile Watch *volatile watches = NULL;
static TimeoutId timer = MAX_TIMEOUTS;

/*
 * While postgres_fdw opens a session: where its connection is, if it has one.
 */
static PGconn *const *volatile opening = NULL;
static volatile sig_atomic_t opening_ticks;
static volatile sig_atomic_t opening_timed_out;

/* Returns 0, or an errno. */
static int
start_ping(const PGconn *conn, volatile pgsocket *ping)
{
	struct sockaddr_storage storage;
	struct sockaddr *address = (struct sockaddr *) &storage;
	socklen_t length = sizeof(storage);

	if (getpeername(PQsocket(conn), address, &length) != 0 ||
		(*ping = socket(address->sa_family, SOCK_STREAM, 0)) < 0 ||
		!pg_set_noblock(*ping) || connect(*ping, address, length) != 0)
		return errno == EINPROGRESS ? 0 : errno;
	return 0;
}

static void
end_ping(volatile pgsocket *ping)
{
	if (*ping != PGINVALID_SOCKET)
		closesocket(*ping);
	*ping = PGINVALID_SOCKET;
}

/*
 * Connect to a connection's server once more, and say nothing.  A server that
 * is alive hangs up without complaint, even if it is full.
 *
 * This does not wait: call it until it returns true, or call end_ping().
 * *ping starts out as PGINVALID_SOCKET.
 */
static bool
answers_ping(const PGconn *conn, volatile pgsocket *ping)
{
	int error = *ping == PGINVALID_SOCKET ? start_ping(conn, ping) : 0;

	if (error == 0)
	{
		struct pollfd state = {.fd = *ping, .events = POLLIN | POLLOUT};
		socklen_t length = sizeof(error);

		if (poll(&state, 1, 0) <= 0)
			return false;
		if (state.revents == POLLOUT)
		{
			shutdown(*ping, SHUT_WR);
			return false;
		}
		getsockopt(*ping, SOL_SOCKET, SO_ERROR, &error, &length);
	}
	end_ping(ping);

	/* A refusal is an answer, and a failure of our own proves nothing. */
	return error != EHOSTUNREACH && error != EHOSTDOWN &&
		   error != ENETUNREACH && error != ENETDOWN && error != ETIMEDOUT;
}

static void
end_silence(volatile Watch *watch)
{
	end_ping(&watch->ping);
	watch->silence = 0;
}

static bool
is_silent(const PGconn *conn)
{
	struct pollfd state = {.fd = PQsocket(conn), .events = POLLIN};

	return PQtransactionStatus(conn) == PQTRANS_ACTIVE &&
		   poll(&state, 1, 0) == 0;
}

static void
time_out_opening(void)
{
	opening_timed_out = true;
	QueryCancelPending = InterruptPending = true;
}

static void
check_watch(volatile Watch *watch)
{
	if (!is_silent(watch->conn))
	{
		end_silence(watch);
		return;
	}

	if (++watch->silence < node_timeout / 2)
		return;
	if (answers_ping(watch->conn, &watch->ping))
		end_silence(watch);
	else if (watch->silence >= node_timeout)
	{
		end_silence(watch);
		watch->timed_out = true;
		shutdown(PQsocket(watch->conn), SHUT_RDWR);

		/* postgres_fdw would go on to try a new connection. */
		if (opening && *opening == watch->conn)
			time_out_opening();
	}
}

static void
tick(void)
{
	int saved_errno = errno;
	bool in_use = opening != NULL;

	for (volatile Watch *watch = watches; watch; watch = watch->next)
	{
		if (PQstatus(watch->conn) != CONNECTION_OK)
			continue;
		in_use |= PQtransactionStatus(watch->conn) != PQTRANS_IDLE;
		check_watch(watch);
	}

	if (opening && *opening == NULL && ++opening_ticks == node_timeout + 1)
		time_out_opening();
	if (in_use)
		enable_timeout_after(timer, TICK_MS);
	errno = saved_errno;
}

/* The timer stops once every connection is idle.  Call this before a wait. */
void
watch_resume(void)
{
	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, tick);
	if (!get_timeout_active(timer))
		enable_timeout_after(timer, TICK_MS);
}

/* An error stops all timers, and postgres_fdw has yet to roll back. */
static void
resume_on_abort(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		watch_resume();
}

static void
resume_on_subabort(SubXactEvent event, SubTransactionId subxact,
				   SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		watch_resume();
}

static volatile Watch *
find_watch(const PGconn *conn)
{
	volatile Watch *watch = watches;

	while (watch && watch->conn != conn)
		watch = watch->next;
	return watch;
}

static int
notice_closing(PGEventId event, void *info, void *arg)
{
	volatile Watch *watch = arg;

	if (event == PGEVT_CONNDESTROY)
	{
		watch->conn = NULL;
		end_silence(watch);
	}
	return true;
}

/* Watch an open connection until it is closed. */
void
watch_connection(PGconn *conn, const char *node_name)
{
	Watch *watch = unvolatize(Watch *, find_watch(NULL));

	if (watch == NULL)
	{
		watch = MemoryContextAllocZero(TopMemoryContext, sizeof(Watch));
		watch->next = unvolatize(Watch *, watches);
		watch->ping = PGINVALID_SOCKET;
		pg_compiler_barrier();
		watches = watch;
	}

	namestrcpy(&watch->node_name, node_name);
	watch->timed_out = watch->reported = false;
	if (!PQregisterEventProc(conn, notice_closing, "dist_join watch", watch))
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	watch->conn = conn;
}

static const char *
server_name(Oid foreign_table)
{
	return GetForeignServer(GetForeignServerIdByRelId(foreign_table))
		->servername;
}

char *
describe_timeout(void)
{
	return psprintf(
		"The datanode did not answer within \"dist_join.node_timeout\" (%d s).",
		node_timeout);
}

/*
 * open_session(), in bounded time: since 16, postgres_fdw ignores
 * connect_timeout.  Before that, nothing else can interrupt its connecting.
 * *known must be the session's connection, and NULL whenever it has none.
 */
PGconn *
watch_opening(PGconn *const *known, Oid foreign_table, Oid userid)
{
	static bool callbacks_registered = false;
	MemoryContext caller = CurrentMemoryContext;
	PGconn *conn;

	release_sessions();
	opening_ticks = 0;
	opening_timed_out = false;

	PG_TRY();
	{
		opening = known;
		watch_resume();
		conn = open_session(foreign_table, userid);
		opening = NULL;
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		opening = NULL;
		if (opening_timed_out)
		{
			QueryCancelPending = false;
			MemoryContextSwitchTo(caller);
			FlushErrorState();
			ereport(
				ERROR,
				errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to datanode \"%s\"",
					   server_name(foreign_table)),
				errdetail_internal("%s", describe_timeout()),
				errhint("Check that the datanode is running and reachable."));
		}
		if (geterrcode() == ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION)
			errhint(
				"Check that the datanode is running and reachable, and its pg_hba.conf and \"max_connections\".");
		PG_RE_THROW();
	}
	PG_END_TRY();

	/* Callbacks run newest first, and postgres_fdw now has its own. */
	if (!callbacks_registered)
	{
		RegisterXactCallback(resume_on_abort, NULL);
		RegisterSubXactCallback(resume_on_subabort, NULL);
		callbacks_registered = true;
	}

	if (*known == conn)
		find_watch(conn)->silence = 0;
	else
		watch_connection(conn, server_name(foreign_table));
	return conn;
}

/* Why a connection has failed, for an error that names its datanode. */
char *
connection_failure(const PGconn *conn)
{
	volatile Watch *watch = conn ? find_watch(conn) : NULL;

	if (watch)
		watch->reported = true;
	return watch && watch->timed_out ? describe_timeout()
									 : pchomp(PQerrorMessage(conn));
}

/* An error context callback, since postgres_fdw's errors name no server. */
void
name_lost_datanodes(void *arg)
{
	if (geterrcode() != ERRCODE_CONNECTION_FAILURE)
		return;

	for (volatile Watch *watch = watches; watch; watch = watch->next)
	{
		if (watch->conn && PQstatus(watch->conn) == CONNECTION_BAD &&
			!watch->reported)
		{
			errcontext("connection to datanode \"%s\"",
					   unvolatize(Watch *, watch)->node_name.data);
			if (watch->timed_out)
				errdetail_internal("%s", describe_timeout());
			watch->reported = true;
		}
	}
}

void
init_watch(void)
{
	DefineCustomIntVariable(
		"dist_join.node_timeout",
		"Sets how long a datanode may be silent before it counts as lost.",
		"A datanode that is merely busy answers pings.", &node_timeout,
		node_timeout, MIN_TIMEOUT_S, INT_MAX / 1000, PGC_USERSET, GUC_UNIT_S,
		NULL, NULL, NULL);
}
