/*
 * doubt.c
 *		Keeping snapshots off a datanode that has yet to complete a commit.
 *
 * A transaction is in doubt on a node that has prepared it and has not heard the
 * decision.  That comes only of a lost connection, so a session asks when it is
 * new, and again whenever a backend has had to leave a commit unfinished.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "transaction/shared.h"

#define RESOLUTION_POLL_MS 20

/* Even the last question gets this long for its answer. */
#define ANSWER_US 500000

/* A transaction has committed, and some datanode may not know. */
void
note_doubt(void)
{
	pg_atomic_fetch_add_u64(&shared->doubts, 1);
}

/* As far as is known without asking. */
bool
has_no_doubts(const Participant *participant)
{
	return participant->node_id == NULL ||
		   participant->session->doubts == pg_atomic_read_u64(&shared->doubts);
}

static void
ask_for_prepared(Participant *participant)
{
	participant->level =
		Max(participant->level, GetCurrentTransactionNestLevel());
	session_queue_sql(participant->session,
					  prepared_gids_query(participant->node_id));
	session_send(participant->session);
}

/* Those in the answer that have committed, and are among the earlier if any. */
static List *
committed_gids(Session *session, List *earlier)
{
	List *gids = NIL;

	foreach_ptr (List, row, session_rows(session))
	{
		String *gid = makeString(linitial(row));
		Outcome outcome = get_outcome(strVal(gid));

		if (outcome != OUTCOME_UNKNOWN && !is_being_finished(strVal(gid)))
			request_monitor(MyDatabaseId, 0);
		if (outcome == OUTCOME_COMMIT &&
			(earlier == NIL || list_member(earlier, gid)))
			gids = lappend(gids, gid);
	}
	return gids;
}

/* Returns false if the node fails, or has not completed them by the deadline. */
bool
is_resolved_by(Participant *participant, TimestampTz deadline)
{
	Session *session = participant->session;
	uint64 doubts = pg_atomic_read_u64(&shared->doubts);
	List *sessions = list_make1(session);
	List *gids = NIL;

	while (!has_no_doubts(participant))
	{
		ask_for_prepared(participant);
		sessions_settle(sessions,
						Max(deadline, GetCurrentTimestamp() + ANSWER_US),
						wait_event(WAIT_COMMAND));
		sessions_give_up(sessions);
		if (session->error)
			return false;

		if ((gids = committed_gids(session, gids)) == NIL)
		{
			session->doubts = doubts;
			doubts = pg_atomic_read_u64(&shared->doubts);
			continue;
		}
		if (GetCurrentTimestamp() > deadline)
			return false;

		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  RESOLUTION_POLL_MS, wait_event(WAIT_RESOLUTION));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

void
await_resolution(Participant *participant)
{
	if (has_no_doubts(participant) ||
		is_resolved_by(participant, node_deadline()))
		return;

	session_check(participant->session);
	ereport(
		ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
		errmsg("datanode \"%s\" has yet to complete a committed transaction",
			   session_name(participant->session)),
		errhint(
			"Try again. If it persists, see the view dist_join.in_doubt_transactions and the server log."));
}
