/*
 * copy_in.c
 *		COPY FROM STDIN on postgres_fdw's sessions.
 *
 * One set of commands runs at a time, until it is ended or somebody borrows a
 * session.  postgres_fdw's abort would loop for ever on a session in COPY mode,
 * so any error meanwhile must be followed by abandon_copies().
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/memutils.h"

#include "session/cancel.h"
#include "session/remote.h"
#include "session/session.h"
#include "write/copy_in.h"
#include "common/compat.h"
#include "common/waits.h"

/* How long one full socket keeps us from looking at the others. */
#define POLL_MS 2

static List *running = NIL;

static void
check_sent(const CopyIn *copy, bool success)
{
	if (!success)
		ThrowErrorData(remote_error(copy->node_name, copy->conn, NULL));
}

/*
 * The context of an error would name a line of the datanode's COPY, and the
 * line that our own has reached since; neither is the bad one.
 */
static void
await_answer(const CopyIn *copy)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		PQclear(remote_last_result(copy->node_name, copy->conn));
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		error->context =
			psprintf("while storing rows on datanode \"%s\"", copy->node_name);
		ReThrowError(error);
	}
	PG_END_TRY();
}

static void
await_socket(PGconn *conn)
{
	WaitLatchOrSocket(MyLatch,
					  WL_LATCH_SET | WL_SOCKET_WRITEABLE | WL_TIMEOUT |
						  WL_EXIT_ON_PM_DEATH,
					  PQsocket(conn), POLL_MS, wait_event(WAIT_COMMAND));
	ResetLatch(MyLatch);
}

/* A datanode that waits for a lock stops reading, so this can be canceled. */
static void
flush_copies(void)
{
	for (;;)
	{
		PGconn *full = NULL;

		foreach_ptr (CopyIn, copy, running)
		{
			int unsent = PQflush(copy->conn);

			check_sent(copy,
					   unsent >= 0 && PQstatus(copy->conn) == CONNECTION_OK);
			if (unsent)
				full = copy->conn;
		}
		if (full == NULL)
			return;
		await_socket(full);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * Whoever wants a session may catch an error that is raised here, as a column's
 * default with an EXCEPTION block would.  So keep it for the load to raise again.
 */
static void
release_for_others(void)
{
	CopyIn *first = linitial(running);

	PG_TRY();
	{
		end_copies();
	}
	PG_CATCH();
	{
		MemoryContext caller =
			MemoryContextSwitchTo(GetMemoryChunkContext(first->rows.data));

		first->failure = CopyErrorData();
		MemoryContextSwitchTo(caller);
		abandon_copies();
		PG_RE_THROW();
	}
	PG_END_TRY();
}

static void
abandon_at_exit(int code, Datum arg)
{
	abandon_copies();
}

/* Start these CopyIns, no two of which may be on one session. */
void
start_copies(List *copies)
{
	static bool exit_callback_registered = false;

	/* The signature, no flags and no header extension. */
	static const char header[19] = "PGCOPY\n\377\r\n";

	Assert(running == NIL);
	if (!exit_callback_registered)
		before_shmem_exit(abandon_at_exit, 0);
	exit_callback_registered = true;

	running = copies;
	session_release_hook = release_for_others;

	foreach_ptr (CopyIn, copy, copies)
		check_sent(copy, PQsendQuery(copy->conn, copy->command));
	foreach_ptr (CopyIn, copy, copies)
	{
		await_answer(copy);
		check_sent(copy, PQsetnonblocking(copy->conn, true) == 0);
		if (copy->binary)
			check_sent(copy,
					   PQputCopyData(copy->conn, header, sizeof(header)) == 1);
		copy->sent = 0;
	}
}

bool
copy_is_running(const CopyIn *copy)
{
	return list_member_ptr(running, copy);
}

/* Send the rows that the running commands have collected. */
void
feed_copies(void)
{
	foreach_ptr (CopyIn, copy, running)
	{
		check_sent(copy, PQputCopyData(copy->conn, copy->rows.data,
									   copy->rows.len) == 1);
		copy->sent += copy->rows.len;
		resetStringInfo(&copy->rows);
	}
	flush_copies();
}

/* Wait until the rows that were sent are stored. */
void
end_copies(void)
{
	List *copies = running;

	if (copies == NIL)
		return;

	foreach_ptr (CopyIn, copy, copies)
		check_sent(copy, PQputCopyEnd(copy->conn, NULL) == 1);
	flush_copies();
	foreach_ptr (CopyIn, copy, copies)
		PQsetnonblocking(copy->conn, false);

	foreach_ptr (CopyIn, copy, copies)
		await_answer(copy);

	running = NIL;
	session_release_hook = NULL;
	list_free(copies);
}

/* Get the sessions out of COPY mode, wherever an error has caught them. */
void
abandon_copies(void)
{
	List *conns = NIL;

	if (running == NIL)
		return;

	foreach_ptr (CopyIn, copy, running)
		conns = lappend(conns, copy->conn);
	running = NIL;
	session_release_hook = NULL;

	cancel_commands(conns);
	foreach_ptr (PGconn, conn, conns)
		PQsetnonblocking(conn, false);
}
