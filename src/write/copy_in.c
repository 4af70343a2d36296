/*
 * copy_in.c
 *		COPY FROM STDIN on datanodes.
 *
 * One set of them runs at a time, until it is ended or somebody needs a session.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "common/compat.h"
#include "write/copy_in.h"

static List *running = NIL;
static List *sessions = NIL; /* theirs */
static int running_level;	 /* of their subtransaction */

static Session *
session_of(const CopyIn *copy_in)
{
	return copy_in->command.participant->session;
}

/*
 * The context of an error would name a line of the datanode's COPY, and the
 * line that our own has reached since; neither is the bad one.
 */
static void
await_answers(void)
{
	MemoryContext caller = CurrentMemoryContext;

	foreach_ptr (Session, session, sessions)
	{
		PG_TRY();
		{
			session_await(session);
		}
		PG_CATCH();
		{
			ErrorData *error;

			MemoryContextSwitchTo(caller);
			error = CopyErrorData();
			FlushErrorState();
			error->context = psprintf("while storing rows on datanode \"%s\"",
									  session_name(session));
			ReThrowError(error);
		}
		PG_END_TRY();
	}
}

/* After a subtransaction of this level has failed.  Its rollback ends them. */
void
forget_copy_ins(int level)
{
	if (running == NIL || running_level < level)
		return;
	running = sessions = NIL;
	session_release_hook = NULL;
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
		end_copy_ins();
	}
	PG_CATCH();
	{
		MemoryContext caller =
			MemoryContextSwitchTo(GetMemoryChunkContext(first->rows.data));

		first->failure = CopyErrorData();
		MemoryContextSwitchTo(caller);
		sessions_abandon(sessions);
		forget_copy_ins(running_level);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* Start these CopyIns, no two of which may be on one datanode. */
void
start_copy_ins(List *copy_ins)
{
	/* The signature, no flags and no header extension. */
	static const char header[19] = "PGCOPY\n\377\r\n";

	foreach_ptr (CopyIn, copy_in, copy_ins)
		prepare_command(&copy_in->command);

	Assert(running == NIL);
	running = copy_ins;
	running_level = ((CopyIn *) linitial(running))->command.level;
	session_release_hook = release_for_others;
	foreach_ptr (CopyIn, copy_in, running)
	{
		sessions = lappend(sessions, session_of(copy_in));
		send_script(&copy_in->command, copy_in->sql);
	}

	await_answers();
	foreach_ptr (CopyIn, copy_in, running)
	{
		if (copy_in->binary)
			session_put_copy_data(session_of(copy_in), header, sizeof(header));
		copy_in->sent = 0;
	}
}

bool
copy_in_is_running(const CopyIn *copy_in)
{
	return list_member_ptr(running, copy_in);
}

/* Send the rows that the running ones have collected. */
void
feed_copy_ins(void)
{
	foreach_ptr (CopyIn, copy_in, running)
	{
		session_put_copy_data(session_of(copy_in), copy_in->rows.data,
							  copy_in->rows.len);
		copy_in->sent += copy_in->rows.len;
		resetStringInfo(&copy_in->rows);
	}
	sessions_flush(sessions);
}

/* Wait until the rows that were sent are stored. */
void
end_copy_ins(void)
{
	foreach_ptr (Session, session, sessions)
		session_end_copy(session, NULL);
	await_answers();

	list_free(sessions);
	forget_copy_ins(running_level);
}
