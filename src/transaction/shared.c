/*
 * shared.c
 *		What the transactions of one coordinator know about each other.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "transaction/shared.h"
#include "transaction/transaction.h"

SharedState *shared = NULL;

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

static Size
shared_size(void)
{
	return offsetof(SharedState, backends) + MaxBackends * sizeof(BackendSlot);
}

static void
request_shared_state(void)
{
	if (next_shmem_request)
		next_shmem_request();
	RequestAddinShmemSpace(shared_size());
}

static void
attach_shared_state(void)
{
	bool found;

	if (next_shmem_startup)
		next_shmem_startup();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct("dist_join transactions", shared_size(), &found);
	if (!found)
	{
		memset(shared, 0, shared_size());
		pg_atomic_init_u64(&shared->phases_begun, 1);
		pg_atomic_init_u64(&shared->phases_ended, 1);
		pg_atomic_init_u64(&shared->commits, 1);
		pg_atomic_init_u64(&shared->doubts, 1);
		SpinLockInit(&shared->mutex);
		for (int i = 0; i < MaxBackends; i++)
		{
			pg_atomic_init_u64(&shared->backends[i].writing_since, 0);
			pg_atomic_init_u64(&shared->backends[i].copy_writer, 0);
			pg_atomic_init_flag(&shared->backends[i].is_victim);
		}
	}
	LWLockRelease(AddinShmemInitLock);
}

BackendSlot *
backend_slot(const PGPROC *proc)
{
	Assert(proc - ProcGlobal->allProcs < MaxBackends);
	return &shared->backends[proc - ProcGlobal->allProcs];
}

void
init_transactions(void)
{
	next_shmem_request = shmem_request_hook;
	shmem_request_hook = request_shared_state;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = attach_shared_state;

	init_fdw_wrapper();
	init_commit();
	init_snapshots();
	init_early_snapshots();
	init_deadlocks();
	init_monitor();
}
