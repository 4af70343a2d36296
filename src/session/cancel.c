/*
 * cancel.c
 *		Stopping what runs on datanodes, in bounded time.
 *
 * Nothing here raises an error, because a rollback calls it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "session/session.h"

/* A command that is about to end is cheaper to wait for than to cancel. */
#define GRACE_MS 10

/* A request is lost if it overtakes the command, so it is repeated. */
#define RETRY_MS 250
#define TIMEOUT_S 10
#define POLL_MS 1

static TimestampTz
in_milliseconds(int delay)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay);
}

static bool
settle(List *sessions, int timeout_ms)
{
	return sessions_settle(sessions, in_milliseconds(timeout_ms),
						   wait_event(WAIT_CANCEL));
}

static void
give_up(Session *session)
{
	connection_give_up(&session->connection);
	while (session_is_open(session))
		session_receive(session);
}

/* Close those that still owe an answer, as if they had been lost. */
void
sessions_give_up(List *sessions)
{
	foreach_ptr (Session, session, sessions)
	{
		if (session_is_busy(session))
			give_up(session);
	}
}

/* Send one request for each busy session, and wait until they have arrived. */
static void
request_cancels(List *sessions, TimestampTz deadline)
{
	List *requests = NIL;

	foreach_ptr (Session, session, sessions)
		requests = lappend(
			requests,
			session_is_busy(session)
				? cancel_request_start(session->connection.conn, TIMEOUT_S)
				: NULL);

	foreach_ptr (CancelRequest, request, requests)
	{
		Session *session = list_nth(sessions, foreach_current_index(request));

		if (request == NULL)
			continue;
		while (!cancel_request_is_done(request) && session_is_open(session))
		{
			/* The others advance only when they are asked. */
			foreach_ptr (CancelRequest, other, requests)
			{
				if (other)
					cancel_request_is_done(other);
			}
			sessions_poll(sessions, PGINVALID_SOCKET, 0, POLL_MS,
						  wait_event(WAIT_CANCEL));

			/* It might yet arrive, and cancel some later command. */
			if (GetCurrentTimestamp() >= deadline && session_is_open(session))
				give_up(session);
		}
	}

	foreach_ptr (CancelRequest, request, requests)
	{
		if (request)
			cancel_request_end(request);
	}
	list_free(requests);
}

/* Leave each session idle, or else closed.  Its error says if it was too late. */
void
sessions_cancel(List *sessions)
{
	TimestampTz deadline = in_milliseconds(TIMEOUT_S * 1000);
	int patience = GRACE_MS;

	HOLD_INTERRUPTS();
	while (!settle(sessions, patience) && GetCurrentTimestamp() < deadline)
	{
		request_cancels(sessions, deadline);
		patience = RETRY_MS;
	}
	sessions_give_up(sessions);
	RESUME_INTERRUPTS();
}

/* The same, when nobody wants their replies or errors any more. */
void
sessions_abandon(List *sessions)
{
	bool is_copying;

	/* A COPY that has only just been sent has yet to ask for its data. */
	do
	{
		is_copying = false;
		foreach_ptr (Session, session, sessions)
		{
			session_disown(session);
			session_end_copy(session, "canceled by the coordinator");
		}
		sessions_cancel(sessions);
		foreach_ptr (Session, session, sessions)
		{
			is_copying |= session->is_copying;
			session_disown(session);
		}
	} while (is_copying);
}
