/*
 * lock_row.c
 *		Locking one row for a coordinator.
 *
 * SELECT ... WHERE ctid = $1 FOR UPDATE will not do.  It loses a row that was
 * updated meanwhile, because the newer version has another ctid.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/varlena.h"

#include "executor/fragment/lock_row.h"

static Relation
open_table(const char *name)
{
	Relation rel =
		table_openrv(makeRangeVarFromNameList(
						 textToQualifiedNameList(cstring_to_text(name))),
					 RowShareLock);
	Oid relid = RelationGetRelid(rel);

	if (pg_class_aclcheck(relid, GetUserId(), ACL_UPDATE | ACL_DELETE) !=
			ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_UPDATE,
								  ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE,
					   RelationGetRelationName(rel));

	if (rel->rd_rel->relkind != RELKIND_RELATION || RELATION_IS_OTHER_TEMP(rel))
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot lock or change rows of \"%s\" one by one",
				   RelationGetRelationName(rel)),
			errdetail("A ctid identifies a row only in a plain table."),
			errhint(
				"Point the foreign table at a plain table, or use a statement that the datanode can run whole."));
	return rel;
}

/* Raise the error that core would, or return if it would skip the row. */
static void
check_failure(const Statement *statement, TM_Result result,
			  const TM_FailureData *failure)
{
	if (result == TM_SelfModified && statement->lock_purpose != LOCK_TO_READ &&
		failure->cmax != GetActiveSnapshot()->curcid)
		ereport(
			ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg(
				"tuple to be updated was already modified by an operation triggered by the current command"),
			errhint(
				"Consider using an AFTER trigger instead of a BEFORE trigger to propagate changes to other rows."));

	if ((result == TM_Updated || result == TM_Deleted) &&
		IsolationUsesXactSnapshot())
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			result == TM_Deleted && statement->lock_purpose != LOCK_TO_READ
				? errmsg("could not serialize access due to concurrent delete")
				: errmsg(
					  "could not serialize access due to concurrent update"));

	if (result != TM_WouldBlock && result != TM_SelfModified &&
		result != TM_Deleted)
		elog(ERROR, "unexpected table_tuple_lock status: %u", result);
}

/* Under a KEY SHARE lock, the row may have moved on again. */
static void
follow_updates(Relation rel, ItemPointer tid)
{
	TableScanDesc scan;

	PushActiveSnapshot(GetLatestSnapshot());
	scan = table_beginscan_tid(rel, GetActiveSnapshot());
	table_tuple_get_latest_tid(scan, tid);
	table_endscan(scan);
}

/*
 * Lock a row that the active snapshot sees.  For ROW_LOCKED_NEWER, *tid is moved to
 * the newer version, and the caller must pop a snapshot that sees that.
 */
LockOutcome
lock_row(const Statement *statement, ItemPointer tid)
{
	Relation rel = open_table(statement->lock_table);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	Snapshot snapshot = GetActiveSnapshot();
	int flags = TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS;
	TM_FailureData failure;
	TM_Result result;

	/* table_tuple_lock() trusts its caller that there is such a row. */
	require_valid(ItemPointerIsValid(tid) &&
				  BlockNumberIsValid(ItemPointerGetBlockNumber(tid)) &&
				  table_tuple_fetch_row_version(rel, tid, snapshot, slot));
	PreventCommandIfReadOnly("SELECT FOR UPDATE");

	if (!IsolationUsesXactSnapshot())
		flags |= TUPLE_LOCK_FLAG_FIND_LAST_VERSION;
	result = table_tuple_lock(rel, tid, snapshot, slot, snapshot->curcid,
							  statement->lock_mode, statement->lock_wait, flags,
							  &failure);
	ExecDropSingleTupleTableSlot(slot);

	if (result != TM_Ok)
		check_failure(statement, result, &failure);
	else if (failure.traversed)
		follow_updates(rel, tid);
	table_close(rel, NoLock);

	if (result != TM_Ok)
		return result == TM_SelfModified ? ROW_ALREADY_CHANGED : ROW_SKIPPED;
	return failure.traversed ? ROW_LOCKED_NEWER : ROW_LOCKED;
}

/* Would a DELETE by the current user do nothing but take a row out? */
static bool
is_bare_deletion(Relation rel)
{
	const TriggerDesc *triggers = rel->trigdesc;

	return pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), ACL_DELETE) ==
			   ACLCHECK_OK &&
		   !rel->rd_rel->relrowsecurity && !rel->rd_rel->relhasrules &&
		   (triggers == NULL || !(triggers->trig_delete_before_row ||
								  triggers->trig_delete_after_row ||
								  triggers->trig_delete_before_statement ||
								  triggers->trig_delete_after_statement));
}

/*
 * Delete a row that we have locked, as core does one that moves to another partition.
 * Whoever waits for it then gets an error, and does not take it for gone.  Returns false
 * if it takes a real DELETE.
 */
bool
delete_as_moved(const Statement *statement, ItemPointer tid)
{
	Relation rel = open_table(statement->lock_table);
	Snapshot snapshot = GetActiveSnapshot();
	bool is_bare = is_bare_deletion(rel);
	TM_FailureData failure;

	if (is_bare)
	{
		LockRelationOid(RelationGetRelid(rel), RowExclusiveLock);
		CheckCmdReplicaIdentity(rel, CMD_DELETE);
		if (table_tuple_delete(rel, tid, snapshot->curcid, snapshot,
							   InvalidSnapshot, true, &failure, true) != TM_Ok)
			elog(ERROR, "could not delete a row that was locked");
	}
	table_close(rel, NoLock);
	return is_bare;
}
