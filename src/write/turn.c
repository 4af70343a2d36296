/*
 * turn.c
 *		Keeping two statements from locking a table's shards in opposite orders.
 *
 * On one server, two statements that want the same rows in the same order do not
 * deadlock: the second waits at the first row.  Started on all datanodes at once, each
 * might get ahead on a different one.  So they take turns.
 *
 * The wait for a turn is short, because the two may have no row in common.  Whoever
 * then goes ahead is still so far behind on every node that it will hardly overtake.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "transaction/transaction.h"
#include "write/turn.h"

/* In the last field of an advisory lock's tag, where SQL's functions have 1 or 2. */
#define TURN_LOCK_CLASS 0x646a

#define MAX_NAP_MS 10

static LOCKTAG
turn_tag(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, relid, TURN_LOCK_CLASS);
	return tag;
}

/* Less if whoever has the turn might be waiting for a row of ours. */
static int
patience_ms(void)
{
	int patience =
		LockTimeout > 0 ? Min(LockTimeout, DeadlockTimeout) : DeadlockTimeout;

	foreach_ptr (Participant, participant, participants)
	{
		if (participant->may_write)
			return patience / 20;
	}
	return patience;
}

/* Returns whether end_turn() is due.  An error ends the turn too. */
bool
take_turn(Oid relid)
{
	LOCKTAG tag = turn_tag(relid);
	TimestampTz start = GetCurrentTimestamp();

	for (int naps = 1;
		 LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL;
		 naps++)
	{
		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(),
									   patience_ms()))
			return false;
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  Min(naps, MAX_NAP_MS), wait_event(WAIT_TURN));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

void
end_turn(Oid relid)
{
	LOCKTAG tag = turn_tag(relid);

	LockRelease(&tag, ExclusiveLock, false);
}
