/*
 * gate.c
 *		Keeping snapshots out of the phase in which a commit is partly visible.
 *
 * The gate is a lock with two modes that conflict with each other and not with
 * themselves.  Commits pass together, and so do readers.
 *
 * An epoch is a time between commit phases, named by how many came before.
 * Snapshots from one epoch agree on every transaction that spans nodes.  So a
 * reader who finds that the epoch has not changed has no need of the lock.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "transaction/shared.h"
#include "transaction/transaction.h"

#define COMMIT_MODE RowExclusiveLock
#define SNAPSHOT_MODE ShareLock

/* Tells our locks from those of other extensions; also in lock_waits(). */
#define OWN_LOCK_SUBID 25706

static bool in_commit_phase = false;

void
set_own_locktag(LOCKTAG *tag, Oid serverid, int pid)
{
	*tag = (LOCKTAG){.locktag_field1 = MyDatabaseId,
					 .locktag_field2 = serverid,
					 .locktag_field3 = pid,
					 .locktag_field4 = OWN_LOCK_SUBID,
					 .locktag_type = LOCKTAG_USERLOCK,
					 .locktag_lockmethodid = DEFAULT_LOCKMETHOD};
}

static LOCKTAG
gate(void)
{
	LOCKTAG tag;

	set_own_locktag(&tag, InvalidOid, 0);
	return tag;
}

/* The lock is released with the transaction's others. */
void
hold_off_readers(void)
{
	LOCKTAG tag = gate();

	LockAcquire(&tag, COMMIT_MODE, false, false);
}

void
begin_commit_phase(void)
{
	if (in_commit_phase)
		return;
	hold_off_readers();
	pg_atomic_fetch_add_u64(&shared->phases_begun, 1);
	in_commit_phase = true;
}

void
end_commit_phase(void)
{
	if (in_commit_phase)
		pg_atomic_fetch_add_u64(&shared->phases_ended, 1);
	in_commit_phase = false;
}

/* Wait for this database's commit phases to end.  Returns the epoch. */
uint64
hold_off_commits(void)
{
	LOCKTAG tag = gate();

	LockAcquire(&tag, SNAPSHOT_MODE, false, false);
	return pg_atomic_read_u64(&shared->phases_begun);
}

void
allow_commits(void)
{
	LOCKTAG tag = gate();

	LockRelease(&tag, SNAPSHOT_MODE, false);
}

/* 0 during a commit phase. */
uint64
current_epoch(void)
{
	uint64 ended;

	pg_memory_barrier();
	ended = pg_atomic_read_u64(&shared->phases_ended);
	pg_memory_barrier();
	return ended == pg_atomic_read_u64(&shared->phases_begun) ? ended : 0;
}
