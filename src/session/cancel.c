/*
 * cancel.c
 *		Stopping the commands that run on datanodes, in bounded time.
 *
 * postgres_fdw would cancel them as it rolls back, but one by one and only
 * once.  It would wait for ever on a node that is frozen, before 17, and on a
 * session in COPY mode.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "utils/timestamp.h"

#include "session/cancel.h"
#include "session/watch.h"
#include "common/compat.h"
#include "common/waits.h"

/* A command that is about to end is cheaper to wait for than to cancel. */
#define GRACE_MS 10

/* A request is lost if it overtakes the command, so it is repeated. */
#define RETRY_MS 250
#define TIMEOUT_S 10
#define POLL_US 500

/* A cancel request on its way. */
typedef struct Courier
{
	PGconn *conn;
	pid_t pid;
} Courier;

static bool
is_busy(const PGconn *conn)
{
	return PQtransactionStatus(conn) == PQTRANS_ACTIVE;
}

/* Throw results away, until the connection is idle or the time is up. */
static void
discard_results(PGconn *conn, TimestampTz deadline)
{
	while (is_busy(conn) && PQconsumeInput(conn))
	{
		long timeout;

		while (is_busy(conn) && !PQisBusy(conn))
		{
			PGresult *result = PQgetResult(conn);

			if (PQresultStatus(result) == PGRES_COPY_IN)
				PQputCopyEnd(conn, "canceled by the coordinator");
			PQclear(result);
		}

		timeout =
			TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
		if (!is_busy(conn) || timeout == 0)
			break;
		WaitLatchOrSocket(NULL,
						  WL_SOCKET_READABLE | WL_TIMEOUT |
							  WL_EXIT_ON_PM_DEATH |
							  (PQflush(conn) > 0 ? WL_SOCKET_WRITEABLE : 0),
						  PQsocket(conn), timeout, wait_event(WAIT_CANCEL));
	}
}

/* Returns whether all of the connections are idle, or lost. */
static bool
settle(List *conns, int timeout_ms)
{
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms);
	bool settled = true;

	foreach_ptr (PGconn, conn, conns)
	{
		discard_results(conn, deadline);
		settled &= !is_busy(conn);
	}
	return settled;
}

/* Only its owner may close a connection.  This makes it count as lost. */
static void
break_off(PGconn *conn)
{
	shutdown(PQsocket(conn), SHUT_RDWR);
}

/*
 * PQcancel() blocks for as long as the node is silent, and before 17 libpq has
 * no other way.  So a child process makes the call.  Returns its ID, or -1.
 */
static pid_t
start_request(PGconn *conn)
{
	PGcancel *cancel = PQgetCancel(conn);
	sigset_t blocked;
	sigset_t saved;
	pid_t pid;

	/* None of our handlers may run in the child. */
	sigfillset(&blocked);
	sigprocmask(SIG_SETMASK, &blocked, &saved);
	if ((pid = fork()) == 0)
	{
		char ignored[256];

		/* It must end even if we crash. */
		signal(SIGALRM, SIG_DFL);
		sigdelset(&blocked, SIGALRM);
		sigprocmask(SIG_SETMASK, &blocked, NULL);
		alarm(TIMEOUT_S + 1);

		PQcancel(cancel, ignored, sizeof(ignored));
		_exit(0);
	}
	sigprocmask(SIG_SETMASK, &saved, NULL);
	PQfreeCancel(cancel);
	return pid;
}

/* Is a request delivered, or given up? */
static bool
request_has_ended(const Courier *courier, TimestampTz deadline)
{
	if (waitpid(courier->pid, NULL, WNOHANG) != 0)
		return true;
	if (PQstatus(courier->conn) == CONNECTION_OK &&
		GetCurrentTimestamp() < deadline)
		return false;

	/* It might yet arrive, and cancel some later command. */
	break_off(courier->conn);
	kill(courier->pid, SIGKILL);
	waitpid(courier->pid, NULL, 0);
	return true;
}

static void
request_cancels(List *conns, TimestampTz deadline)
{
	Courier *couriers = palloc(list_length(conns) * sizeof(Courier));
	int count = 0;

	foreach_ptr (PGconn, conn, conns)
	{
		pid_t pid = is_busy(conn) ? start_request(conn) : -1;

		if (pid > 0)
			couriers[count++] = (Courier){conn, pid};
	}

	while (count > 0)
	{
		if (request_has_ended(&couriers[count - 1], deadline))
			count--;
		else
			pg_usleep(POLL_US);
		settle(conns, 0);
	}
	pfree(couriers);
}

/* Leave each of the PGconns idle, or else lost.  Raises no error. */
void
cancel_commands(List *conns)
{
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TIMEOUT_S * 1000);

	watch_resume();
	if (settle(conns, GRACE_MS))
		return;

	while (GetCurrentTimestamp() < deadline)
	{
		request_cancels(conns, deadline);
		if (settle(conns, RETRY_MS))
			return;
	}

	foreach_ptr (PGconn, conn, conns)
	{
		if (is_busy(conn))
			break_off(conn);
	}
	settle(conns, RETRY_MS);
}
