/*
 * pause.c
 *		Holding back the commits of all nodes, for a moment.
 *
 * The gate keeps a commit on several nodes whole, but knows nothing of those on one.
 * A backup must not have the later of two such commits without the earlier, which it
 * may have relied on.  So each passes a lock on pause_catalog, on its own node.  One
 * that is past it when a pause begins can rely only on what has committed by then.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "catalog/own_table.h"
#include "common/compat.h"
#include "common/waits.h"
#include "transaction/transaction.h"

#define PAUSE_TABLE "pause_catalog"

/* On any node, before a commit.  Unless there is a pause, the lock is a fast-path one. */
void
await_end_of_pause(void)
{
	Oid relid;

	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()) ||
		!schema_is_current() || !OidIsValid(relid = own_relid(PAUSE_TABLE)))
		return;
	LockRelationOid(relid, RowShareLock);
	UnlockRelationOid(relid, RowShareLock);
}

/* Run statements on Participants.  All writers may be waiting, so the time is limited. */
void
run_promptly(List *some_participants, List *statements)
{
	List *sessions = sessions_of(some_participants);

	foreach_ptr (Participant, participant, some_participants)
	{
		queue_begin(participant, GetCurrentTransactionNestLevel());
		foreach_ptr (char, sql, statements)
			session_queue_sql(participant->session, sql);
		session_send(participant->session);
	}
	sessions_settle(sessions, node_deadline(), wait_event(WAIT_COMMAND));
	sessions_give_up(sessions);
	foreach_ptr (Session, session, sessions)
		session_check(session);
}

/*
 * On the coordinator and these Participants, none of which takes a snapshot by it.
 * The caller must be inside the gate: a commit that is there may yet come to the lock
 * on a datanode.  An error ends the pause.
 */
void
pause_commits(List *some_participants)
{
	note_nodes_asked();
	LockRelationOid(own_relid(PAUSE_TABLE), ExclusiveLock);
	run_promptly(some_participants,
				 list_make2("SAVEPOINT pause", "LOCK dist_join." PAUSE_TABLE
											   " IN EXCLUSIVE MODE"));
}

void
resume_commits(List *some_participants)
{
	UnlockRelationOid(own_relid(PAUSE_TABLE), ExclusiveLock);
	run_promptly(some_participants,
				 list_make2("ROLLBACK TO pause", "RELEASE pause"));
}
