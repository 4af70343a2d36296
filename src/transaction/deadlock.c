/*
 * deadlock.c
 *		Ending deadlocks that no single node can see.
 *
 * A monitor collects the lock waits of all nodes and looks for a cycle; see
 * dist_join_internal.find_deadlocks().  It cancels one of the transactions, whose
 * backend then reports the deadlock in place of the cancellation.
 */
#include "postgres.h"

#include <signal.h>

#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "session/watch.h"
#include "common/compat.h"
#include "transaction/shared.h"
#include "transaction/transaction.h"

static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;
static ProcessUtility_hook_type next_process_utility;

static void
cancel_victim(int pid, const char *description)
{
	const PGPROC *proc = BackendPidGetProc(pid);
	BackendSlot *slot;

	if (proc == NULL)
		return;
	slot = backend_slot(proc);
	strlcpy(slot->deadlock, description,
			pg_mbcliplen(description, strlen(description),
						 sizeof(slot->deadlock) - 1) +
				1);
	pg_atomic_test_set_flag(&slot->is_victim);
	kill(pid, SIGINT);
}

static void
find_and_cancel(void *arg)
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

		cancel_victim(
			pg_strtoint32(SPI_getvalue(row, SPI_tuptable->tupdesc, 1)),
			SPI_getvalue(row, SPI_tuptable->tupdesc, 2));
	}
	SPI_finish();
}

/* Each silent node is waited for, and then left out, in both rounds. */
void
break_deadlocks(int nnodes)
{
	int64 waits_ms = 2 * nnodes * (int64) node_timeout * 1000;

	try_in_transaction(find_and_cancel, NULL,
					   Min(NODE_TIMEOUT_MS + waits_ms, PG_INT32_MAX));
}

/* In PG_CATCH(): if the error is a monitor's cancellation, say why. */
void
report_if_deadlocked(void)
{
	BackendSlot *slot = backend_slot(MyProc);

	if (geterrcode() != ERRCODE_QUERY_CANCELED ||
		pg_atomic_unlocked_test_flag(&slot->is_victim))
		return;

	pg_atomic_clear_flag(&slot->is_victim);
	MemoryContextSwitchTo(TopTransactionContext);
	FlushErrorState();
	ereport(ERROR, errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
			errmsg("deadlock detected across nodes"),
			errdetail_internal("%s", slot->deadlock),
			errhint("The transaction might succeed if retried."));
}

#define REPORTING_DEADLOCK(call) \
	do \
	{ \
		PG_TRY(); \
		{ \
			call; \
		} \
		PG_CATCH(); \
		{ \
			report_if_deadlocked(); \
			PG_RE_THROW(); \
		} \
		PG_END_TRY(); \
	} while (0)

static void
run_executor(EXECUTOR_RUN_PARAMS)
{
	REPORTING_DEADLOCK(next_executor_run(EXECUTOR_RUN_ARGS));
}

static void
finish_executor(QueryDesc *query)
{
	REPORTING_DEADLOCK(next_executor_finish(query));
}

static void
process_utility(PlannedStmt *statement, const char *sql, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *dest,
				QueryCompletion *completion)
{
	REPORTING_DEADLOCK(next_process_utility(statement, sql, read_only_tree,
											context, params, environment, dest,
											completion));
}

void
init_deadlocks(void)
{
	next_executor_run =
		ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run_executor;
	next_executor_finish =
		ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = finish_executor;
	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
