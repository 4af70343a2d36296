/*
 * copy_version.c
 *		The version of a replicated table, and of each of its copies.
 *
 * Every node keeps these in dist_join.copy_catalog, and changes one in the
 * transaction that changes the rows.  So under any two snapshots, on any two
 * nodes, equal versions mean equal rows.  A version is a random number: a
 * counter would come to the same value again after a failover.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "catalog/as_owner.h"
#include "catalog/cluster.h"
#include "catalog/copy_version.h"
#include "catalog/own_table.h"
#include "common/compat.h"

int64
new_copy_version(void)
{
	int64 version;

	if (!pg_strong_random(&version, sizeof(version)))
		elog(ERROR, "could not generate a random number");
	return version != NO_COPY_VERSION ? version : 1;
}

/*
 * A table's row, or NULL.  A scan under the snapshot itself would make all
 * serializable writers of replicated tables conflict with all of their readers.
 */
static HeapTuple
find_version(Relation catalog, Oid relid, Snapshot snapshot)
{
	TableScanDesc scan = table_beginscan(catalog, SnapshotAny, 0, NULL);
	TupleTableSlot *slot = table_slot_create(catalog, NULL);
	HeapTuple found = NULL;

	while (found == NULL &&
		   table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		HeapTuple row = ExecFetchSlotHeapTuple(slot, false, NULL);

		if (DatumGetObjectId(own_value(catalog, row, "relid")) == relid &&
			table_tuple_satisfies_snapshot(catalog, slot, snapshot))
			found = heap_copytuple(row);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	return found;
}

static int64
version_in(Relation catalog, HeapTuple row)
{
	return row ? DatumGetInt64(own_value(catalog, row, "version"))
			   : NO_COPY_VERSION;
}

static Relation
open_catalog(LOCKMODE lockmode)
{
	require_current_schema();
	return table_open(own_relid("copy_catalog"), lockmode);
}

int64
get_copy_version(Oid relid, Snapshot snapshot)
{
	Relation catalog = open_catalog(AccessShareLock);
	int64 version = version_in(catalog, find_version(catalog, relid, snapshot));

	table_close(catalog, AccessShareLock);
	return version;
}

/*
 * Returns the version until now.  From here to the end of the transaction, no
 * other can change it.
 */
int64
set_copy_version(Oid relid, int64 version)
{
	static const char *const columns[] = {"relid", "version"};
	Datum values[] = {ObjectIdGetDatum(relid), Int64GetDatum(version)};
	Relation catalog = open_catalog(RowExclusiveLock);
	HeapTuple new = own_tuple(catalog, lengthof(columns), columns, values);
	HeapTuple old;
	int64 old_version;

	LockDatabaseObject(RelationRelationId, relid, 0, ExclusiveLock);
	old = find_version(catalog, relid, SnapshotSelf);
	old_version = version_in(catalog, old);

	if (old && version != NO_COPY_VERSION)
		CatalogTupleUpdate(catalog, &old->t_self, new);
	else if (old)
		simple_heap_delete(catalog, &old->t_self);
	else if (version != NO_COPY_VERSION)
		simple_heap_insert(catalog, new);
	table_close(catalog, NoLock);
	CommandCounterIncrement();
	return old_version;
}

PG_FUNCTION_INFO_V1(dist_join_new_copy_version);
Datum
dist_join_new_copy_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(new_copy_version());
}

/* copy_version(table) */
PG_FUNCTION_INFO_V1(dist_join_copy_version);
Datum
dist_join_copy_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(get_copy_version(PG_GETARG_OID(0), GetActiveSnapshot()));
}

/* set_copy_version(table, version) */
PG_FUNCTION_INFO_V1(dist_join_set_copy_version);
Datum
dist_join_set_copy_version(PG_FUNCTION_ARGS)
{
	require_ownership(PG_GETARG_OID(0));
	PG_RETURN_INT64(set_copy_version(PG_GETARG_OID(0), PG_GETARG_INT64(1)));
}
