/*
 * standby.c
 *		Commits that a standby of the coordinator may not know of.
 *
 * A promoted standby rolls back a prepared transaction whose decision it lacks.
 * So no datanode is told to commit before the synchronous standbys have that.
 *
 * An asynchronous one cannot be waited for.  Instead each datanode notes the
 * transactions that it prepares, as part of them.  A coordinator that takes over
 * can then see which have committed somewhere, and that it has lost its own part;
 * see take_over_commits().
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/lwlock.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "catalog/own_table.h"
#include "common/compat.h"
#include "common/waits.h"
#include "transaction/transaction.h"

#define STANDBY_PATIENCE_MS 1000
#define STANDBY_POLL_MS 10

static bool
has_synchronous_standbys(void)
{
	return max_wal_senders > 0 && SyncRepStandbyNames != NULL &&
		   SyncRepStandbyNames[0] != '\0';
}

/* Have this transaction's commit wait for them, whatever the session has set. */
void
commit_synchronously(void)
{
	ForceSyncCommit();
	if (has_synchronous_standbys() &&
		synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_FLUSH)
		set_config_option("synchronous_commit", "on", PGC_USERSET,
						  PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

/* Core's own wait ends without telling if it is canceled. */
bool
standbys_have(XLogRecPtr lsn)
{
	XLogRecPtr flushed;

	if (!has_synchronous_standbys())
		return true;

	LWLockAcquire(SyncRepLock, LW_SHARED);
	flushed = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH];
	LWLockRelease(SyncRepLock);
	return flushed >= lsn;
}

/* Wait a little for them to get all that has committed here. */
bool
standbys_catch_up(void)
{
	XLogRecPtr lsn = GetFlushRecPtr(NULL);

	for (int waited = 0; waited < STANDBY_PATIENCE_MS && !standbys_have(lsn);
		 waited += STANDBY_POLL_MS)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  STANDBY_POLL_MS, wait_event(WAIT_RESOLUTION));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return standbys_have(lsn);
}

/* On a datanode, just before PREPARE TRANSACTION. */
void
note_prepared(const char *gid)
{
	static const char *const columns[] = {"gid", "prepared"};
	Datum values[2];
	Relation rel;

	if (!IsTransactionState() || !is_own_gid(gid) || !schema_is_current())
		return;

	values[0] = CStringGetTextDatum(gid);
	values[1] = TimestampTzGetDatum(GetCurrentTimestamp());
	rel = table_open(own_relid("commit_catalog"), RowExclusiveLock);
	simple_heap_insert(rel, own_tuple(rel, lengthof(columns), columns, values));
	table_close(rel, NoLock);
}
