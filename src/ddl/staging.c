/*
 * staging.c
 *		Filling and emptying the table through which rows move between datanodes.
 *
 * See sql/extension/47_redistribute.sql.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/as_owner.h"
#include "common/compat.h"
#include "ddl/run_insert.h"

#define INSERT_OPTIONS \
	(TABLE_INSERT_SKIP_FSM | TABLE_INSERT_FROZEN | TABLE_INSERT_NO_LOGICAL)

/* is_own_xid(xid): is it this transaction, or a part of it? */
PG_FUNCTION_INFO_V1(dist_join_is_own_xid);
Datum
dist_join_is_own_xid(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(
		TransactionIdIsCurrentTransactionId(PG_GETARG_TRANSACTIONID(0)));
}

/* An owner can revoke its own right to read a table. */
static void
waive_read_rights(Query *insert)
{
	Query *select = llast_node(RangeTblEntry, insert->rtable)->subquery;
	RangeTblEntry *table = linitial(select->rtable);

	query_permissions(select, table)->requiredPerms = ACL_NO_RIGHTS;
}

/* Until restore_role(). */
static void
set_option(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
}

/*
 * fill_staging(staging, insert, may_stream) runs an INSERT ... SELECT.  That can call the
 * functions of the tables' owner, so it runs as the owner, though free of forced policies.
 */
PG_FUNCTION_INFO_V1(dist_join_fill_staging);
Datum
dist_join_fill_staging(PG_FUNCTION_ARGS)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Query *insert;
	FormerRole former;
	uint64 rows;

	/* The owner may have no right to look into the schemas. */
	insert = parse_analyze_fixedparams(
		linitial_node(RawStmt, pg_parse_query(sql)), sql, NULL, 0, NULL);
	waive_read_rights(insert);

	former = become_owner(PG_GETARG_OID(0));
	SetUserIdAndSecContext(GetUserId(), former.security |
											SECURITY_RESTRICTED_OPERATION |
											SECURITY_NOFORCE_RLS);
	set_option("dist_join.analyze_after_load", "off");
	set_option("dist_join.force", "on");
	if (!PG_GETARG_BOOL(2))
		set_option("dist_join.enabled", "off");

	PushActiveSnapshot(GetLatestSnapshot());
	rows = run_insert(insert, sql, NULL, NULL);
	PopActiveSnapshot();
	restore_role(former);
	PG_RETURN_INT64(rows);
}

static Relation
open_new_table(Oid relid)
{
	Relation rel = table_open(relid, AccessExclusiveLock);

	if (rel->rd_rel->relkind != RELKIND_RELATION || rel->rd_rel->relhasindex ||
		rel->rd_createSubid == InvalidSubTransactionId)
		elog(ERROR, "\"%s\" is not a new table without indexes",
			 RelationGetRelationName(rel));
	CheckTableNotInUse(rel, "distribute");
	return rel;
}

/* For each column of the shard, that of the staging table; none if it is virtual. */
static AttrMap *
map_columns(Relation staging, Relation shard)
{
	TupleDesc desc = RelationGetDescr(shard);
	AttrMap *map = make_attrmap(desc->natts);

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->attgenerated &&
			column->attgenerated != ATTRIBUTE_GENERATED_STORED)
			continue;
		map->attnums[i] =
			get_attnum(RelationGetRelid(staging), NameStr(column->attname));
		if (map->attnums[i] <= 0 ||
			get_atttype(RelationGetRelid(staging), map->attnums[i]) !=
				column->atttypid)
			elog(ERROR, "staging table lacks column \"%s\"",
				 NameStr(column->attname));
	}
	return map;
}

/*
 * freeze_staged_rows(staging, shard), on a datanode, moves rows as they are stored,
 * so no code of the owner's runs.  Frozen, they are seen by older snapshots too.
 *
 * As in any rewrite of a table, they are kept from logical decoding.  A subscriber
 * would not know the name that the shard has meanwhile.
 */
PG_FUNCTION_INFO_V1(dist_join_freeze_staged_rows);
Datum
dist_join_freeze_staged_rows(PG_FUNCTION_ARGS)
{
	Relation staging = open_new_table(PG_GETARG_OID(0));
	Relation shard = open_new_table(PG_GETARG_OID(1));
	AttrMap *map = map_columns(staging, shard);
	TupleTableSlot *staged = table_slot_create(staging, NULL);
	TupleTableSlot *row =
		MakeSingleTupleTableSlot(RelationGetDescr(shard), &TTSOpsVirtual);
	MemoryContext row_context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join row", ALLOCSET_DEFAULT_SIZES);
	BulkInsertState bulk = GetBulkInsertState();
	TableScanDesc scan;
	int64 rows = 0;

	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	scan = table_beginscan(staging, GetActiveSnapshot(), 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, staged))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		table_tuple_insert(shard, execute_attr_map_slot(map, staged, row),
						   GetCurrentCommandId(true), INSERT_OPTIONS, bulk);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
		rows++;
	}
	table_endscan(scan);
	PopActiveSnapshot();

	FreeBulkInsertState(bulk);
	table_finish_bulk_insert(shard, INSERT_OPTIONS);
	MemoryContextDelete(row_context);
	ExecDropSingleTupleTableSlot(row);
	ExecDropSingleTupleTableSlot(staged);
	table_close(shard, NoLock);

	/* TRUNCATE would be decoded. */
	heap_truncate_one_rel(staging);
	table_close(staging, NoLock);
	PG_RETURN_INT64(rows);
}
