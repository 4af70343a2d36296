/*
 * row_versions.c
 *		Following a cursor's row through its updates, for WHERE CURRENT OF.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/snapmgr.h"

#include "common/compat.h"

static Datum
version_under(Relation rel, Datum ctid, Snapshot snapshot)
{
	ItemPointer tid = palloc(sizeof(ItemPointerData));
	TableScanDesc scan = table_beginscan_tid(rel, snapshot);

	*tid = *(ItemPointer) DatumGetPointer(ctid);
	table_tuple_get_latest_tid(scan, tid);
	table_endscan(scan);
	return PointerGetDatum(tid);
}

/* Has the row left the shard?  Its last version then says so, but not where to. */
static bool
has_moved(Relation rel, Datum ctid)
{
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool moved =
		!table_tuple_fetch_row_version(rel, (ItemPointer) DatumGetPointer(ctid),
									   GetActiveSnapshot(), slot) &&
		table_tuple_fetch_row_version(
			rel,
			(ItemPointer) DatumGetPointer(
				version_under(rel, ctid, SnapshotAny)),
			SnapshotAny, slot) &&
		HeapTupleHeaderIndicatesMovedPartitions(
			ExecFetchSlotHeapTuple(slot, false, NULL)->t_data);

	ExecDropSingleTupleTableSlot(slot);
	return moved;
}

/*
 * row_versions(table, ctid) has the ctid of that row as the statement sees it, and as
 * it is by now.  An UPDATE that has waited for another writer calls it again, and its
 * recheck must then accept the newer version.
 */
PG_FUNCTION_INFO_V1(dist_join_row_versions);
Datum
dist_join_row_versions(PG_FUNCTION_ARGS)
{
	Relation rel = table_open(PG_GETARG_OID(0), AccessShareLock);
	Datum versions[2];
	Snapshot latest;

	if (pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), ACL_SELECT) !=
		ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE,
					   RelationGetRelationName(rel));
	if (rel->rd_rel->relkind != RELKIND_RELATION || RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot use WHERE CURRENT OF on \"%s\"",
					   RelationGetRelationName(rel)),
				errdetail("A ctid identifies a row only in a plain table."));

	versions[0] = version_under(rel, PG_GETARG_DATUM(1), GetActiveSnapshot());
	if (has_moved(rel, versions[0]))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot use WHERE CURRENT OF on a row that has moved"),
			errdetail(
				"The distribution or partition key of the row in table \"%s\" has changed since the cursor read it.",
				RelationGetRelationName(rel)),
			errhint("Find the row by its new key."));
	latest = RegisterSnapshot(GetLatestSnapshot());
	versions[1] = version_under(rel, versions[0], latest);
	UnregisterSnapshot(latest);
	table_close(rel, NoLock);

	PG_RETURN_ARRAYTYPE_P(construct_array(versions, lengthof(versions), TIDOID,
										  sizeof(ItemPointerData), false,
										  TYPALIGN_SHORT));
}
