/*
 * wait.c
 *		Waiting for datanodes.
 *
 * Whoever waits listens to every session, so one set of events serves nearly all
 * waits.  Making a new set would cost a tenth of a short statement.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "session/session.h"

#define WATCH_INTERVAL_MS 1000
#define FLUSH_POLL_MS 2
#define MAX_EVENTS 16

/* Returns an error that is to end the wait, or NULL. */
ErrorData *(*session_interrupt_hook)(void) = NULL;

static WaitEventSet *events_set = NULL;
static bool set_is_reusable = false;

/* A session has been opened or closed. */
void
sockets_have_changed(void)
{
	set_is_reusable = false;
}

static bool
has_unsent_data(const Session *session)
{
	return session->pending != NIL && PQflush(session->connection.conn) != 0;
}

static void
prepare_set(pgsocket socket, int socket_events, List *unsent)
{
	bool is_usual = socket == PGINVALID_SOCKET && unsent == NIL;

	if (is_usual && set_is_reusable)
		return;
	if (events_set)
		FreeWaitEventSet(events_set);
	events_set = NULL;
	set_is_reusable = false;

	events_set = create_wait_event_set(list_length(all_sessions) + 3);
	AddWaitEventToSet(events_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch,
					  NULL);
	AddWaitEventToSet(events_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL,
					  NULL);
	if (socket != PGINVALID_SOCKET)
		AddWaitEventToSet(events_set, socket_events, socket, NULL, NULL);
	foreach_ptr (Session, session, all_sessions)
	{
		if (session_is_open(session))
			AddWaitEventToSet(
				events_set,
				WL_SOCKET_READABLE |
					(list_member_ptr(unsent, session) ? WL_SOCKET_WRITEABLE
													  : 0),
				PQsocket(session->connection.conn), NULL, session);
	}
	set_is_reusable = is_usual;
}

/*
 * Wait until something arrives, or one more socket is ready, and take it in.
 * This may return sooner, and does after a second.  It raises no error of a
 * datanode's, and heeds no interrupt.
 */
void
sessions_poll(List *sessions, pgsocket socket, int socket_events,
			  long timeout_ms, uint32 wait_event)
{
	WaitEvent events[MAX_EVENTS];
	List *unsent = NIL;
	int nevents;

	/* A failure to write shows when we read, and libpq may have closed the socket. */
	foreach_ptr (Session, session, all_sessions)
	{
		if (has_unsent_data(session))
			unsent = lappend(unsent, session);
		if (session_is_open(session) &&
			PQstatus(session->connection.conn) == CONNECTION_BAD)
		{
			session_receive(session);
			timeout_ms = 0;
		}
	}

	/* While it writes, libpq also reads, so an answer may be here already. */
	foreach_ptr (Session, session, sessions)
	{
		if (session_is_busy(session) && !PQisBusy(session->connection.conn))
		{
			session_receive(session);
			timeout_ms = 0;
		}
	}

	if (timeout_ms < 0 || timeout_ms > WATCH_INTERVAL_MS)
		timeout_ms = WATCH_INTERVAL_MS;
	prepare_set(socket, socket_events, unsent);
	nevents = WaitEventSetWait(events_set, timeout_ms, events, MAX_EVENTS,
							   wait_event);

	for (int i = 0; i < nevents; i++)
	{
		if (events[i].events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		if (events[i].user_data)
			session_receive(events[i].user_data);
	}
	foreach_ptr (Session, session, sessions)
	{
		if (session_is_busy(session) ||
			(session->is_copying && list_member_ptr(unsent, session)))
			connection_watch(&session->connection);
	}
	list_free(unsent);
}

static ErrorData *
pending_interrupt(void)
{
	return session_interrupt_hook ? session_interrupt_hook() : NULL;
}

static void
check_sessions(List *sessions)
{
	foreach_ptr (Session, session, sessions)
		session_check(session);
}

/* sessions_poll(), with interrupts and with the errors of these sessions. */
void
sessions_wait(List *sessions, pgsocket socket, int events, long timeout_ms,
			  uint32 wait_event)
{
	ErrorData *interrupt;

	CHECK_FOR_INTERRUPTS();
	check_sessions(sessions);
	if ((interrupt = pending_interrupt()) != NULL)
		ThrowErrorData(interrupt);

	sessions_poll(sessions, socket, events, timeout_ms, wait_event);
	check_sessions(sessions);
}

bool
sessions_are_busy(List *sessions)
{
	foreach_ptr (Session, session, sessions)
	{
		if (session_is_busy(session))
			return true;
	}
	return false;
}

/* Wait for all answers.  The first error to come ends the wait. */
void
sessions_await(List *sessions)
{
	while (sessions_are_busy(sessions))
		sessions_wait(sessions, PGINVALID_SOCKET, 0, -1,
					  wait_event(WAIT_COMMAND));
	check_sessions(sessions);
}

void
session_await(Session *session)
{
	List *sessions = list_make1(session);

	sessions_await(sessions);
	list_free(sessions);
}

/* Wait for all answers, whatever they are.  False if the time is up first. */
bool
sessions_settle(List *sessions, TimestampTz deadline, uint32 wait_event)
{
	long timeout;

	while (sessions_are_busy(sessions) &&
		   (timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
													  deadline)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		sessions_poll(sessions, PGINVALID_SOCKET, 0, timeout, wait_event);
	}
	return !sessions_are_busy(sessions);
}

/* Wait until the sockets have taken all COPY data. */
void
sessions_flush(List *sessions)
{
	foreach_ptr (Session, session, sessions)
	{
		/* Each wait flushes once more, which may be the last that is needed. */
		while (has_unsent_data(session))
			sessions_wait(sessions, PGINVALID_SOCKET, 0, FLUSH_POLL_MS,
						  wait_event(WAIT_COMMAND));
	}
	check_sessions(sessions);
}

/*
 * Wait for something that commits on a datanode.  An error tells the client that
 * nothing was committed, so a cancel is passed on, and counts only if it was in
 * time there.
 */
void
sessions_await_commit(List *sessions)
{
	ErrorData *interrupt = NULL;

	HOLD_CANCEL_INTERRUPTS();
	while (sessions_are_busy(sessions))
	{
		CHECK_FOR_INTERRUPTS();
		if (QueryCancelPending || (interrupt = pending_interrupt()) != NULL)
			sessions_cancel(sessions);
		else
			sessions_poll(sessions, PGINVALID_SOCKET, 0, -1,
						  wait_event(WAIT_COMMAND));
	}
	RESUME_CANCEL_INTERRUPTS();

	foreach_ptr (Session, session, sessions)
	{
		if (session->error &&
			session->error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		{
			CHECK_FOR_INTERRUPTS();
			if (interrupt)
				ThrowErrorData(interrupt);
		}
	}

	disable_timeout(STATEMENT_TIMEOUT, false);
	QueryCancelPending = false;
	check_sessions(sessions);
}
