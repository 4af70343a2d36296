/*
 * renew.c
 *		Taking a snapshot on a datanode at a time of the coordinator's choosing.
 *
 * postgres_fdw's transactions are REPEATABLE READ, whose snapshot dates from
 * the first query.  In a coordinator's session we take it with START
 * TRANSACTION instead, which tells the coordinator when at no cost, and bring
 * it up to date on request.
 */
#include "postgres.h"

#include "fmgr.h"
#include "tcop/utility.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "transaction/transaction.h"

static ProcessUtility_hook_type next_process_utility;

static bool serves_coordinator = false;

/* A snapshot whose subtransactions overflowed has a count and no array. */
static TransactionId *
copy_xids(TransactionId *old, int old_count, const TransactionId *xids,
		  int count)
{
	Size size = count * sizeof(TransactionId);

	if (count == 0)
		return old;
	return memcpy(old && count <= old_count
					  ? old
					  : MemoryContextAlloc(TopTransactionContext, size),
				  xids, size);
}

/*
 * Make a snapshot see what has committed by now.  It is changed in place, since
 * others point to it.  Its xmin stays, which is registered and only a shortcut.
 */
void
renew_snapshot(Snapshot snapshot)
{
	Snapshot latest = GetLatestSnapshot();

	Assert(snapshot->copied);
	snapshot->xip =
		copy_xids(snapshot->xip, snapshot->xcnt, latest->xip, latest->xcnt);
	snapshot->subxip = copy_xids(snapshot->subxip, snapshot->subxcnt,
								 latest->subxip, latest->subxcnt);
	snapshot->xmax = latest->xmax;
	snapshot->xcnt = latest->xcnt;
	snapshot->subxcnt = latest->subxcnt;
	snapshot->suboverflowed = latest->suboverflowed;
	snapshot->takenDuringRecovery = latest->takenDuringRecovery;
}

/* renew_snapshot(), for the transaction unless it is serializable. */
PG_FUNCTION_INFO_V1(dist_join_renew_snapshot);
Datum
dist_join_renew_snapshot(PG_FUNCTION_ARGS)
{
	serves_coordinator = true;
	AcceptInvalidationMessages();
	if (XactIsoLevel == XACT_REPEATABLE_READ)
		renew_snapshot(GetTransactionSnapshot());
	PG_RETURN_VOID();
}

static void
process_utility(PlannedStmt *statement, const char *sql, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *dest,
				QueryCompletion *completion)
{
	const Node *stmt = statement->utilityStmt;
	bool starts = serves_coordinator && IsA(stmt, TransactionStmt) &&
				  ((const TransactionStmt *) stmt)->kind == TRANS_STMT_START;

	if (IsA(stmt, TransactionStmt) &&
		((const TransactionStmt *) stmt)->kind == TRANS_STMT_PREPARE)
		note_prepared(((const TransactionStmt *) stmt)->gid);

	next_process_utility(statement, sql, read_only_tree, context, params,
						 environment, dest, completion);
	if (starts && XactIsoLevel == XACT_REPEATABLE_READ)
		GetTransactionSnapshot();
}

void
init_early_snapshots(void)
{
	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
