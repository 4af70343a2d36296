/*
 * deadlock.c
 *		Ending deadlocks that no single node can see.
 *
 * A monitor collects the lock waits of all nodes and looks for a cycle; see
 * dist_join_internal.find_deadlocks().  It picks a backend that waits
 * for a datanode, and wakes it to raise the error.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/builtins.h"

#include "common/compat.h"
#include "common/config.h"
#include "transaction/shared.h"
#include "transaction/transaction.h"

static void
wake_victim(int pid, const char *description)
{
	PGPROC *proc = BackendPidGetProc(pid);
	BackendSlot *slot;

	if (proc == NULL)
		return;
	slot = backend_slot(proc);
	strlcpy(slot->deadlock, description,
			pg_mbcliplen(description, strlen(description),
						 sizeof(slot->deadlock) - 1) +
				1);
	pg_atomic_test_set_flag(&slot->is_victim);
	SetLatch(&proc->procLatch);
}

static void
find_victims(void *arg)
{
	/* Nobody writes on the datanodes until the update. */
	if (!schema_is_current())
		return;

	SPI_connect();
	if (SPI_execute("SELECT * FROM dist_join_internal.find_deadlocks()", false,
					0) != SPI_OK_SELECT)
		elog(ERROR, "could not look for deadlocks");

	for (uint64 i = 0; i < SPI_processed; i++)
	{
		HeapTuple row = SPI_tuptable->vals[i];

		wake_victim(pg_strtoint32(SPI_getvalue(row, SPI_tuptable->tupdesc, 1)),
					SPI_getvalue(row, SPI_tuptable->tupdesc, 2));
	}
	SPI_finish();
}

/* Each silent node is waited for, and then left out, in both rounds. */
void
break_deadlocks(int nnodes)
{
	int64 waits_ms = 2 * nnodes * (int64) node_timeout * 1000;

	try_in_transaction(find_victims, NULL,
					   Min(NODE_TIMEOUT_MS + waits_ms, PG_INT32_MAX));
}

/* The error that a monitor has told us to raise, if it has. */
static ErrorData *
deadlock_error(void)
{
	BackendSlot *slot = backend_slot(MyProc);
	ErrorData *error;

	if (pg_atomic_unlocked_test_flag(&slot->is_victim))
		return NULL;
	pg_read_barrier();

	error = palloc(sizeof(ErrorData));
	*error = (ErrorData){.elevel = ERROR,
						 .filename = __FILE__,
						 .lineno = __LINE__,
						 .funcname = __func__,
						 .sqlerrcode = ERRCODE_T_R_DEADLOCK_DETECTED,
						 .message = "deadlock detected across nodes",
						 .detail = pstrdup(slot->deadlock),
						 .hint = "The transaction might succeed if retried."};
	pg_atomic_clear_flag(&slot->is_victim);
	return error;
}

void
init_deadlocks(void)
{
	session_interrupt_hook = deadlock_error;
}
