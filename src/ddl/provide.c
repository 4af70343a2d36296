/*
 * provide.c
 *		Putting on the datanodes an object that a query is the first to need.
 *
 * A background worker does it, in a transaction of its own.  The query's may be read
 * only, roll back, or stay open for long.  Whatever goes wrong goes to the log, and the
 * coordinator then does that part of the query itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/literal.h"
#include "common/waits.h"
#include "ddl/call.h"
#include "ddl/objects.h"
#include "objects/kept.h"
#include "transaction/transaction.h"

/* How long a query waits for the worker, and that for another transaction. */
#define PATIENCE_MS 5000
#define LOCK_TIMEOUT_SETTING "1s"

PGDLLEXPORT void dist_join_provider_main(Datum arg);

static List *
address_arguments(const ObjectAddress *address)
{
	return list_make2(oid_literal(address->classId),
					  oid_literal(address->objectId));
}

static void
provide(void *address)
{
	call_as_superuser(
		"SELECT dist_join_internal.provide_for_query($1::oid, $2::oid)",
		address_arguments(address));
}

void
dist_join_provider_main(Datum arg)
{
	ObjectAddress address;

	memcpy(&address, MyBgworkerEntry->bgw_extra, sizeof(address));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(arg), InvalidOid,
											  0);
	SetConfigOption("default_transaction_isolation", "read committed",
					PGC_USERSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_read_only", "off", PGC_USERSET,
					PGC_S_OVERRIDE);
	SetConfigOption("lock_timeout", LOCK_TIMEOUT_SETTING, PGC_USERSET,
					PGC_S_OVERRIDE);
	try_in_transaction(provide, &address, NODE_TIMEOUT_MS);
}

static void
provide_by_worker(ObjectAddress address)
{
	BackgroundWorker worker =
		describe_worker("dist_join provider", "dist_join_provider_main");
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PATIENCE_MS);
	BackgroundWorkerHandle *handle;
	pid_t pid;
	long left;

	worker.bgw_main_arg = ObjectIdGetDatum(MyDatabaseId);
	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &address, sizeof(address));
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		return;

	while (GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED &&
		   (left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
												   deadline)) > 0)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  left, wait_event(WAIT_PROVIDER));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	AcceptInvalidationMessages();
}

static void
provide_object(ObjectAddress address)
{
	if (!coordinates() || !schema_is_current() || IsInParallelMode())
		return;

	if (!has_changed_objects())
		provide_by_worker(address);
	else
	{
		call_as_superuser(
			"SELECT dist_join_internal.try_to_provide($1::oid, $2::oid)",
			address_arguments(&address));
		CommandCounterIncrement();
	}
}

void
init_providing(void)
{
	provide_object_hook = provide_object;
}
