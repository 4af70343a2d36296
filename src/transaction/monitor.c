/*
 * monitor.c
 *		The background workers that resolve transactions and break deadlocks.
 *
 * A launcher starts a monitor for a database when there is cause: the server
 * has started, a backend has asked for it, or a writer is taking long.  The
 * monitor makes one pass and exits, so it does not hinder DROP DATABASE.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "common/compat.h"
#include "common/waits.h"
#include "transaction/shared.h"
#include "transaction/transaction.h"

#define LAUNCHER_TICK_MS 500
#define RETRY_MS 3000
#define DEADLOCK_INTERVAL_MS 2000

/* A crashed coordinator's last PREPARE may take effect after the first pass. */
#define SECOND_PASS_MS 30000

/* What the launcher knows of a database. */
typedef struct Database
{
	Oid oid;
	bool wants_resolving;
	bool was_resolved;
	TimestampTz next_deadlock_check;
	BackgroundWorkerHandle *monitor;
} Database;

/* A monitor's orders. */
typedef struct Duties
{
	bool is_first_pass;
	bool resolve;
	bool check_deadlocks;
} Duties;

PGDLLEXPORT void dist_join_launcher_main(Datum arg);
PGDLLEXPORT void dist_join_monitor_main(Datum arg);

static List *databases = NIL;
static int next_pass_ms = -1;

/* Have a database's in-doubt transactions resolved, after at most a delay. */
void
request_monitor(Oid database, int delay_ms)
{
	TimestampTz due =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay_ms);
	MonitorRequest *request = NULL;
	Latch *launcher;

	SpinLockAcquire(&shared->mutex);
	for (int i = 0; i < MAX_MONITOR_REQUESTS; i++)
	{
		MonitorRequest *entry = &shared->requests[i];

		if (entry->database == database)
		{
			request = entry;
			due = Min(due, entry->due);
			break;
		}
		if (request == NULL && !OidIsValid(entry->database))
			request = entry;
	}
	if (request)
		*request = (MonitorRequest){database, due};
	else
		shared->monitor_all = true;
	launcher = shared->launcher;
	SpinLockRelease(&shared->mutex);

	if (launcher && delay_ms == 0)
		SetLatch(launcher);
}

/* Run one step of a background worker. An error is logged, and returns false. */
bool
try_in_transaction(void (*work)(void *arg), void *arg, int timeout_ms)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile bool succeeded = true;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		PushActiveSnapshot(GetTransactionSnapshot());
		enable_timeout_after(STATEMENT_TIMEOUT, timeout_ms);
		work(arg);
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
		succeeded = false;
	}
	PG_END_TRY();

	disable_timeout(STATEMENT_TIMEOUT, false);
	MemoryContextSwitchTo(caller);
	return succeeded;
}

static void
list_datanodes(void *arg)
{
	List **nodes = arg;

	/* A clone of the coordinator does not know what the original decided. */
	MemoryContextSwitchTo(TopMemoryContext);
	*nodes = datanodes_are_claimed() ? get_datanodes() : NIL;
}

static void
request_next_pass(int code, Datum arg)
{
	if (next_pass_ms >= 0)
		request_monitor(MyDatabaseId, next_pass_ms);
}

void
dist_join_monitor_main(Datum arg)
{
	List *nodes = NIL;
	Duties duties;

	memcpy(&duties, MyBgworkerEntry->bgw_extra, sizeof(duties));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(arg), InvalidOid,
											  0);
	SetConfigOption("search_path", "pg_catalog", PGC_USERSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed",
					PGC_USERSET, PGC_S_OVERRIDE);

	/* pg_stat_statements leaves out a query that has no ID. */
	SetConfigOption("compute_query_id", "off", PGC_SUSET, PGC_S_OVERRIDE);

	next_pass_ms = duties.resolve ? RETRY_MS : -1;
	before_shmem_exit(request_next_pass, 0);
	if (!try_in_transaction(list_datanodes, &nodes, NODE_TIMEOUT_MS))
		return;

	if (nodes == NIL)
		next_pass_ms = -1;
	else if (duties.resolve && resolve_in_doubt(nodes))
		next_pass_ms = duties.is_first_pass ? SECOND_PASS_MS : -1;

	if (nodes != NIL && duties.check_deadlocks)
		break_deadlocks(list_length(nodes));
}

BackgroundWorker
describe_worker(const char *type, const char *function)
{
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS |
								   BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "dist_join"};

	strlcpy(worker.bgw_name, type, BGW_MAXLEN);
	strlcpy(worker.bgw_type, type, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

static Database *
get_database(Oid oid)
{
	Database *database;

	foreach_ptr (Database, known, databases)
	{
		if (known->oid == oid)
			return known;
	}
	database = palloc0(sizeof(Database));
	database->oid = oid;
	databases = lappend(databases, database);
	return database;
}

/* The databases that accept connections. */
static List *
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *oids = NIL;
	Relation rel;
	SysScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	rel = table_open(DatabaseRelationId, AccessShareLock);
	scan = systable_beginscan(rel, InvalidOid, false, NULL, 0, NULL);
	MemoryContextSwitchTo(caller);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);

		if (form->datallowconn && !database_is_invalid_form(form))
			oids = lappend_oid(oids, form->oid);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return oids;
}

static void
collect_requests(TimestampTz now)
{
	Oid due[MAX_MONITOR_REQUESTS];
	int ndue = 0;
	bool all;
	List *existing;

	SpinLockAcquire(&shared->mutex);
	for (int i = 0; i < MAX_MONITOR_REQUESTS; i++)
	{
		MonitorRequest *request = &shared->requests[i];

		if (OidIsValid(request->database) && request->due <= now)
		{
			due[ndue++] = request->database;
			request->database = InvalidOid;
		}
	}
	all = shared->monitor_all;
	shared->monitor_all = false;
	SpinLockRelease(&shared->mutex);

	existing = all || ndue > 0 ? list_databases() : NIL;
	foreach_oid (oid, existing)
	{
		bool wanted = all;

		for (int i = 0; i < ndue; i++)
			wanted |= due[i] == oid;
		if (wanted)
			get_database(oid)->wants_resolving = true;
	}
	list_free(existing);
}

/* Every deadlock across nodes has a writer in it, which is not idle. */
static List *
databases_with_slow_writers(TimestampTz now)
{
	List *oids = NIL;

	for (int i = 0; i < MaxBackends; i++)
	{
		const volatile PGPROC *proc = &ProcGlobal->allProcs[i];
		TimestampTz since =
			pg_atomic_read_u64(&shared->backends[i].writing_since);
		Oid database = proc->databaseId;

		if (since != 0 && OidIsValid(database) &&
			proc->wait_event_info != WAIT_EVENT_CLIENT_READ &&
			TimestampDifferenceExceeds(since, now, DeadlockTimeout))
			oids = list_append_unique_oid(oids, database);
	}
	return oids;
}

static bool
has_monitor(Database *database)
{
	pid_t pid;

	if (database->monitor &&
		GetBackgroundWorkerPid(database->monitor, &pid) == BGWH_STOPPED)
	{
		pfree(database->monitor);
		database->monitor = NULL;
	}
	return database->monitor != NULL;
}

/* Without a free worker slot, the duties wait for the next tick. */
static void
start_monitor(Database *database, Duties duties, TimestampTz now)
{
	BackgroundWorker worker =
		describe_worker("dist_join monitor", "dist_join_monitor_main");

	worker.bgw_main_arg = ObjectIdGetDatum(database->oid);
	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &duties, sizeof(duties));
	if (!RegisterDynamicBackgroundWorker(&worker, &database->monitor))
		return;

	database->wants_resolving = false;
	database->was_resolved |= duties.resolve;
	if (duties.check_deadlocks)
		database->next_deadlock_check =
			TimestampTzPlusMilliseconds(now, DEADLOCK_INTERVAL_MS);
}

static void
start_monitors(void)
{
	TimestampTz now = GetCurrentTimestamp();
	List *slow = databases_with_slow_writers(now);

	collect_requests(now);
	foreach_oid (oid, slow)
		get_database(oid);

	foreach_ptr (Database, database, databases)
	{
		Duties duties = {.is_first_pass = !database->was_resolved,
						 .resolve = database->wants_resolving,
						 .check_deadlocks =
							 list_member_oid(slow, database->oid) &&
							 database->next_deadlock_check <= now};

		if (!has_monitor(database) &&
			(duties.resolve || duties.check_deadlocks))
			start_monitor(database, duties, now);
	}
	list_free(slow);
}

void
dist_join_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);

	SpinLockAcquire(&shared->mutex);
	shared->launcher = MyLatch;
	shared->monitor_all = true;
	SpinLockRelease(&shared->mutex);

	for (;;)
	{
		start_monitors();
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  LAUNCHER_TICK_MS, wait_event(WAIT_MONITOR_MAIN));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	}
}

void
init_monitor(void)
{
	BackgroundWorker launcher =
		describe_worker("dist_join launcher", "dist_join_launcher_main");

	launcher.bgw_restart_time = 1;
	RegisterBackgroundWorker(&launcher);
}
