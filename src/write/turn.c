/*
 * turn.c
 *		Keeping two statements from locking a table's shards in opposite orders.
 *
 * On one server, two statements that want the same rows in the same order do not
 * deadlock: the second waits at the first row.  Started on all datanodes at once, each
 * might get ahead on a different one.  So they take turns.
 *
 * A turn soon expires, because the two may have no row in common.  Whoever then goes
 * ahead is still so far behind on every node that it will hardly overtake.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "transaction/shared.h"
#include "write/turn.h"

#define MAX_NAP_MS 10

/* The turn that we have, and what we have stored in it. */
static pg_atomic_uint64 *own_turn = NULL;
static uint64 own_start;

/* How old another's turn must be for us to take it. */
static int
patience_ms(bool has_few_rows)
{
	int patience =
		LockTimeout > 0 ? Min(LockTimeout, DeadlockTimeout) : DeadlockTimeout;
	bool is_hurried = has_few_rows;

	/* The other might be waiting for a row of ours. */
	foreach_ptr (Participant, participant, participants)
		is_hurried |= participant->may_write;
	return is_hurried ? patience / 20 : patience;
}

/* Returns whether end_turn() is due.  A statement within another needs no turn of its own. */
bool
take_turn(Oid relid, bool has_few_rows)
{
	pg_atomic_uint64 *turn =
		&shared->turns[hash_combine(MyDatabaseId, relid) % TURNS];
	TimestampTz arrival = GetCurrentTimestamp();
	int patience = patience_ms(has_few_rows);

	if (own_turn)
		return false;

	for (int naps = 1;; naps++)
	{
		uint64 start = pg_atomic_read_u64(turn);

		/* Others may keep getting in first, or the clock may have been set back. */
		own_start = GetCurrentTimestamp();
		if ((start == 0 ||
			 TimestampDifferenceExceeds(Min((TimestampTz) start, arrival),
										own_start, patience)) &&
			pg_atomic_compare_exchange_u64(turn, &start, own_start))
			break;

		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  Min(naps, MAX_NAP_MS), wait_event(WAIT_TURN));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	own_turn = turn;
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
