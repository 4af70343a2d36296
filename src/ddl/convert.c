/*
 * convert.c
 *		Turning a plain table into a partitioned one, and back, in place.
 *
 * The two kinds differ only in their storage and their partition key.  With
 * its OID the table keeps whatever refers to it: views, grants, policies,
 * triggers, sequences, comments, and functions that use its row type.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/multixact.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opclass.h"
#include "catalog/storage.h"
#include "catalog/toasting.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/tree.h"
#include "common/compat.h"
#include "ddl/convert.h"
#include "transaction/command.h"
#include "write/move.h"

/* Write back a changed copy of a catalog's row. */
static void
update_catalog(Oid catalog, HeapTuple tuple)
{
	Relation rel = table_open(catalog, RowExclusiveLock);

	CatalogTupleUpdate(rel, &tuple->t_self, tuple);
	table_close(rel, RowExclusiveLock);
}

/* A relation's pg_class row, as another kind with nothing known of its size. */
static HeapTuple
blank_class_tuple(Oid relid, char relkind)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class class;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	class = (Form_pg_class) GETSTRUCT(tuple);
	class->relkind = relkind;
	class->relpages = 0;
	class->relallvisible = 0;
	class->reltuples = -1;
	RemoveStatistics(relid, 0);

	/* A parent remembers which of its partitions are leaves. */
	if (class->relispartition)
		CacheInvalidateRelcacheByRelid(get_partition_parent(relid, true));
	return tuple;
}

static void
drop_storage(Oid relid, char relkind)
{
	Relation rel = relation_open(relid, AccessExclusiveLock);
	HeapTuple tuple = blank_class_tuple(relid, relkind);
	Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

	RelationDropStorage(rel);
	relation_close(rel, NoLock);

	class->relfilenode = InvalidOid;
	class->reltoastrelid = InvalidOid;
	class->relfrozenxid = InvalidTransactionId;
	class->relminmxid = InvalidMultiXactId;
	if (relkind == RELKIND_PARTITIONED_TABLE)
		class->relam = InvalidOid;
	update_catalog(RelationRelationId, tuple);
}

/*
 * Core takes a partition key for immutable, and keeps it when it rebuilds a relcache
 * entry.  It does so in place of discarding the entry if the table or its storage is
 * new in this transaction.  Such an entry outlasts the change of its key.
 */
typedef struct KeyChange
{
	Relation rel;
	SubTransactionId subxact;
} KeyChange;

static List *key_changes = NIL;

static void
forget_cached_key(Relation rel)
{
	if (rel->rd_partkeycxt)
		MemoryContextDelete(rel->rd_partkeycxt);
	rel->rd_partkeycxt = NULL;
	rel->rd_partkey = NULL;
}

static void
undo_key_changes(SubXactEvent event, SubTransactionId subxact,
				 SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && key_changes != NIL &&
		   ((KeyChange *) llast(key_changes))->subxact >= subxact)
	{
		forget_cached_key(((KeyChange *) llast(key_changes))->rel);
		key_changes = list_delete_last(key_changes);
	}
}

static void
forget_key_changes(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT ||
		event == XACT_EVENT_PREPARE)
		key_changes = NIL;
}

static void
note_key_change(Relation rel)
{
	static bool is_watching = false;
	MemoryContext caller;
	KeyChange *change;

	forget_cached_key(rel);
	if (rel->rd_createSubid == InvalidSubTransactionId &&
		rel->rd_firstRelfilelocatorSubid == InvalidSubTransactionId)
		return;

	if (!is_watching)
	{
		RegisterXactCallback(forget_key_changes, NULL);
		RegisterSubXactCallback(undo_key_changes, NULL);
	}
	is_watching = true;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	change = palloc(sizeof(KeyChange));
	*change = (KeyChange){rel, GetCurrentSubTransactionId()};
	key_changes = lappend(key_changes, change);
	MemoryContextSwitchTo(caller);
}

static void
store_hash_key(Oid relid, AttrNumber key)
{
	Relation rel = table_open(relid, NoLock);
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), key - 1);
	Oid opclass = GetDefaultOpClass(column->atttypid, HASH_AM_OID);
	Oid collation = column->attcollation;

	StorePartitionKey(rel, PARTITION_STRATEGY_HASH, 1, &key, NIL, &opclass,
					  &collation);
	note_key_change(rel);
	table_close(rel, NoLock);
}

/* This discards the table's rows. */
static void
make_partitioned(Oid relid, AttrNumber key)
{
	Relation rel = table_open(relid, AccessExclusiveLock);
	List *indexes = RelationGetIndexList(rel);
	ObjectAddress toast;

	if (rel->rd_rel->relkind != RELKIND_RELATION || key < 1 ||
		key > RelationGetNumberOfAttributes(rel))
		elog(ERROR, "cannot partition \"%s\"", RelationGetRelationName(rel));
	CheckTableNotInUse(rel, "distribute");
	ObjectAddressSet(toast, RelationRelationId, rel->rd_rel->reltoastrelid);
	RelationClearMissing(rel);
	table_close(rel, NoLock);

	foreach_oid (index, indexes)
		drop_storage(index, RELKIND_PARTITIONED_INDEX);
	drop_storage(relid, RELKIND_PARTITIONED_TABLE);
	deleteDependencyRecordsFor(RelationRelationId, toast.objectId, false);
	CommandCounterIncrement();

	store_hash_key(relid, key);
	CommandCounterIncrement();

	if (OidIsValid(toast.objectId))
		performDeletion(&toast, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

/* make_partitioned(table, key attnum) */
PG_FUNCTION_INFO_V1(dist_join_make_partitioned);
Datum
dist_join_make_partitioned(PG_FUNCTION_ARGS)
{
	make_partitioned(PG_GETARG_OID(0), PG_GETARG_INT16(1));
	PG_RETURN_VOID();
}

static void
create_storage(Oid relid, char relkind)
{
	Relation rel = relation_open(relid, AccessExclusiveLock);
	HeapTuple tuple = blank_class_tuple(relid, relkind);
	Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);
	Oid tablespace = OidIsValid(class->reltablespace) ? class->reltablespace
													  : MyDatabaseTableSpace;

	class->relfilenode =
		GetNewRelFileNumber(tablespace, NULL, class->relpersistence);
	RelationCreateStorage(
		(RelFileLocator){tablespace, MyDatabaseId, class->relfilenode},
		class->relpersistence, true);
	RelationAssumeNewRelfilelocator(rel);
	if (relkind == RELKIND_RELATION)
	{
		class->relam = HEAP_TABLE_AM_OID;
		class->relfrozenxid = RecentXmin;
		class->relminmxid = GetOldestMultiXactId();
		class->relhassubclass = false;
	}
	update_catalog(RelationRelationId, tuple);
	relation_close(rel, NoLock);
}

static void
remove_hash_key(Oid relid)
{
	RemovePartitionKeyByRelId(relid);
	deleteDependencyRecordsForClass(RelationRelationId, relid,
									OperatorClassRelationId, DEPENDENCY_NORMAL);

	/* The key's column could not be dropped without the table. */
	deleteDependencyRecordsForSpecific(RelationRelationId, relid,
									   DEPENDENCY_INTERNAL, RelationRelationId,
									   relid);
}

/* change_hash_key(table, key attnum).  Its foreign partitions have been dropped. */
PG_FUNCTION_INFO_V1(dist_join_change_hash_key);
Datum
dist_join_change_hash_key(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Relation rel = table_open(relid, AccessExclusiveLock);
	AttrNumber key = PG_GETARG_INT16(1);

	if (!is_distributed_table(relid) ||
		find_inheritance_children(relid, NoLock) != NIL || key < 1 ||
		key > RelationGetNumberOfAttributes(rel))
		elog(ERROR, "cannot change the key of \"%s\"",
			 RelationGetRelationName(rel));
	CheckTableNotInUse(rel, "distribute");
	table_close(rel, NoLock);

	remove_hash_key(relid);
	CommandCounterIncrement();
	store_hash_key(relid, key);
	CommandCounterIncrement();
	PG_RETURN_VOID();
}

/* The foreign partitions have been dropped.  The indexes have yet to be built. */
static void
make_empty(Oid relid)
{
	Relation rel = table_open(relid, AccessExclusiveLock);
	List *indexes = RelationGetIndexList(rel);

	if (!is_distributed_table(relid) ||
		find_inheritance_children(relid, NoLock) != NIL)
		elog(ERROR, "\"%s\" is not an emptied distributed table",
			 RelationGetRelationName(rel));
	CheckTableNotInUse(rel, "undistribute");
	table_close(rel, NoLock);

	remove_hash_key(relid);
	create_storage(relid, RELKIND_RELATION);
	foreach_oid (index, indexes)
		create_storage(index, RELKIND_INDEX);
	CommandCounterIncrement();
}

/* make_plain(table, anchors) fills the table from its shards. */
PG_FUNCTION_INFO_V1(dist_join_make_plain);
Datum
dist_join_make_plain(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	ReindexParams reindex = {0};
	Relation rel;

	make_empty(relid);
	NewRelationCreateToastTable(relid, (Datum) 0);

	rel = table_open(relid, NoLock);
	fetch_table(rel, datanodes_of(PG_GETARG_DATUM(1)));
	table_close(rel, NoLock);

	reindex_table(
		relid, REINDEX_REL_SUPPRESS_INDEX_USE | REINDEX_REL_CHECK_CONSTRAINTS,
		&reindex);
	PG_RETURN_VOID();
}

typedef struct Disguise
{
	Oid relid;
	AttrNumber key;
	float4 rows;
} Disguise;

/* Unlike REINDEX, this leaves an invalid index invalid. */
static void
build_empty_indexes(Oid relid)
{
	Relation rel = table_open(relid, NoLock);

	foreach_oid (indexid, RelationGetIndexList(rel))
	{
		Relation index = index_open(indexid, NoLock);

		index_build(rel, index, BuildDummyIndexInfo(index), true, false);
		index_close(index, NoLock);
	}
	table_close(rel, NoLock);
}

/*
 * Let the leaves of a tree, which have lost their foreign partitions, pass for empty
 * plain tables.  Returns what end_disguises() needs.
 */
List *
disguise_as_plain(Oid root)
{
	List *disguises = NIL;

	foreach_oid (relid, leaf_tables(root))
	{
		Disguise *disguise = palloc(sizeof(Disguise));
		Relation rel = table_open(relid, AccessExclusiveLock);

		*disguise =
			(Disguise){relid, hash_key_of(relid), rel->rd_rel->reltuples};
		table_close(rel, NoLock);
		disguises = lappend(disguises, disguise);

		make_empty(relid);
		build_empty_indexes(relid);
	}
	return disguises;
}

void
end_disguises(List *disguises)
{
	foreach_ptr (Disguise, disguise, disguises)
	{
		HeapTuple tuple;

		CommandCounterIncrement();
		make_partitioned(disguise->relid, disguise->key);
		CommandCounterIncrement();

		/* By this, propagate() knows to analyze it again. */
		tuple = blank_class_tuple(disguise->relid, RELKIND_PARTITIONED_TABLE);
		((Form_pg_class) GETSTRUCT(tuple))->reltuples = disguise->rows;
		update_catalog(RelationRelationId, tuple);
	}
}

/* An index that core has made for a plain table becomes that of a leaf. */
void
make_index_partitioned(Oid indexid)
{
	drop_storage(indexid, RELKIND_PARTITIONED_INDEX);
	CommandCounterIncrement();
}

/* Can a table be partitioned by hash on a column of this type? */
PG_FUNCTION_INFO_V1(dist_join_is_hashable);
Datum
dist_join_is_hashable(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(OidIsValid(
		lookup_type_cache(PG_GETARG_OID(0), TYPECACHE_HASH_EXTENDED_PROC)
			->hash_extended_proc));
}

/*
 * agrees_with_hash(opclass, type).  The only other kind of unique index is that
 * of a key WITHOUT OVERLAPS, which compares its other columns with "=".
 */
PG_FUNCTION_INFO_V1(dist_join_agrees_with_hash);
Datum
dist_join_agrees_with_hash(PG_FUNCTION_ARGS)
{
	Oid opclass = PG_GETARG_OID(0);
	Oid type = get_opclass_input_type(opclass);

	if (GetSysCacheOid1(CLAOID, Anum_pg_opclass_opcmethod,
						ObjectIdGetDatum(opclass)) != BTREE_AM_OID)
		PG_RETURN_BOOL(true);
	PG_RETURN_BOOL(op_in_opfamily(
		get_opfamily_member(get_opclass_family(opclass), type, type,
							BTEqualStrategyNumber),
		lookup_type_cache(PG_GETARG_OID(1), TYPECACHE_HASH_OPFAMILY)
			->hash_opf));
}
