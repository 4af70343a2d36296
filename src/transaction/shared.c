/*
 * shared.c
 *		What the transactions of one coordinator know about each other.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "transaction/shared.h"

#define TRANCHE_NAME "dist_join gate"

SharedState *shared = NULL;

static Size
shared_size(void)
{
	return offsetof(SharedState, backends) + MaxBackends * sizeof(BackendSlot);
}

void
request_shared_state(void)
{
	RequestAddinShmemSpace(shared_size());
	RequestNamedLWLockTranche(TRANCHE_NAME, 1);
}

void
attach_shared_state(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct("dist_join transactions", shared_size(), &found);
	if (!found)
	{
		memset(shared, 0, shared_size());
		pg_atomic_init_u64(&shared->doubts, 1);
		for (int i = 0; i < NODE_STATES; i++)
		{
			pg_atomic_init_u64(&shared->nodes[i].commits, 0);
			pg_atomic_init_u64(&shared->nodes[i].missed_at, 0);
		}
		for (int i = 0; i < TURNS; i++)
			pg_atomic_init_u64(&shared->turns[i], 0);

		shared->gate_lock = &GetNamedLWLockTranche(TRANCHE_NAME)->lock;
		dlist_init(&shared->passes);
		ConditionVariableInit(&shared->gate_changed);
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

/* Of one of this database's datanodes. */
NodeState *
node_state(int bit)
{
	Assert(bit >= 0 && bit < NODE_BITS);
	return &shared->nodes[((uint64) MyDatabaseId * NODE_BITS + bit) %
						  NODE_STATES];
}

/* Before a participant's writes can become visible. */
void
count_commit(const Participant *participant)
{
	if (participant->bit == NO_NODE_BIT)
		return;
	pg_atomic_fetch_add_u64(&node_state(participant->bit)->commits, 1);
	pg_atomic_write_u64(&node_state(participant->bit)->missed_at, 0);
}
