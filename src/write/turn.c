/*
 * turn.c
 *		Keeping two statements from locking a table's shards in opposite orders.
 *
 * On one server, two statements that want the same rows in the same order do not
 * deadlock: the second waits at the first row.  Started on all datanodes at once, each
 * might get ahead on a different one.  So they take turns, unless they are small
 * enough to visit the nodes in order.
 *
 * A turn soon expires, because the two may have no row in common.  Whoever then goes
 * ahead is still so far behind on every node that it will hardly overtake.
 */
#include "postgres.h"

#include "catalog/pg_partitioned_table.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "transaction/shared.h"
#include "write/turn.h"

#define MAX_NAP_MS 10

/* The turn that we have, and what we have stored in it. */
static pg_atomic_uint64 *own_turn = NULL;
static uint64 own_start;

static bool
has_written(void)
{
	foreach_ptr (Participant, participant, participants)
	{
		if (participant->may_write)
			return true;
	}
	return false;
}

/* Take a turn once it is free, or older than our patience. */
static void
await_turn(pg_atomic_uint64 *turn, int patience_ms)
{
	TimestampTz arrival = GetCurrentTimestamp();

	for (int naps = 1;; naps++)
	{
		uint64 start = pg_atomic_read_u64(turn);

		/* Others may keep getting in first, or the clock may have been set back. */
		own_start = GetCurrentTimestamp();
		if ((start == 0 ||
			 TimestampDifferenceExceeds(Min((TimestampTz) start, arrival),
										own_start, patience_ms)) &&
			pg_atomic_compare_exchange_u64(turn, &start, own_start))
			break;

		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  Min(naps, MAX_NAP_MS), wait_event(WAIT_TURN));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	own_turn = turn;
}

/* Returns whether end_turn() is due.  A statement within another needs no turn of its own. */
bool
take_turn(Oid relid)
{
	pg_atomic_uint64 *turn =
		&shared->turns[hash_combine(MyDatabaseId, relid) % TURNS];
	int patience =
		LockTimeout > 0 ? Min(LockTimeout, DeadlockTimeout) : DeadlockTimeout;

	if (own_turn)
		return false;

	/* The other might be waiting for a row of ours. */
	if (has_written())
		await_turn(turn, patience / 20);
	else if (LockTimeout > 0)
		await_turn(turn, patience);
	else
	{
		/* Stand in line, so that patience does not run out while others get in first. */
		LockDatabaseObject(PartitionedRelationId, relid, 0, ExclusiveLock);
		await_turn(turn, patience);
		UnlockDatabaseObject(PartitionedRelationId, relid, 0, ExclusiveLock);
	}
	return true;
}

/* After an error too. */
void
end_turn(void)
{
	if (own_turn)
		pg_atomic_compare_exchange_u64(own_turn, &own_start, 0);
	own_turn = NULL;
}
