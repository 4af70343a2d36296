/*
 * move.c
 *		Moving a table's rows between the coordinator and the datanodes.
 *
 * Rows are moved as they are stored, past triggers, rules and policies, and
 * as of the latest snapshot: callers hold a lock that keeps writers out.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "commands/progress.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/keyhash.h"
#include "common/settings.h"
#include "common/typewalk.h"
#include "write/load.h"
#include "write/move.h"
#include "write/read_as_owner.h"

#define FETCH_BYTES (4 * 1024 * 1024)
#define PROGRESS_ROWS 1024
#define PROGRESS_NOTICE_MS 10000

typedef struct Progress
{
	Relation rel;
	int64 rows;
	TimestampTz last_notice;
} Progress;

static Progress
start_progress(Relation rel, int64 direction)
{
	pgstat_progress_start_command(PROGRESS_COMMAND_COPY, RelationGetRelid(rel));
	pgstat_progress_update_param(PROGRESS_COPY_COMMAND, direction);
	pgstat_progress_update_param(PROGRESS_COPY_TYPE,
								 PROGRESS_COPY_TYPE_CALLBACK);
	return (Progress){.rel = rel, .last_notice = GetCurrentTimestamp()};
}

static void
count_row(Progress *progress)
{
	TimestampTz now;

	CHECK_FOR_INTERRUPTS();
	if (++progress->rows % PROGRESS_ROWS != 0)
		return;

	pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED,
								 progress->rows);
	now = GetCurrentTimestamp();
	if (TimestampDifferenceExceeds(progress->last_notice, now,
								   PROGRESS_NOTICE_MS))
	{
		ereport(NOTICE, errmsg("moved %lld rows of table \"%s\" so far",
							   (long long) progress->rows,
							   RelationGetRelationName(progress->rel)));
		progress->last_notice = now;
	}
}

/* The hash partition that PostgreSQL would choose for a row. */
static int
remainder_of(TupleTableSlot *slot, AttrNumber key, KeyHash *hash, int modulus)
{
	bool isnull;
	Datum value = slot_getattr(slot, key, &isnull);

	return isnull ? 0 : keyhash_add(hash, 0, value) % modulus;
}

static void
send_rows(TableScanDesc scan, List *targets, AttrNumber key, Progress *progress)
{
	TupleTableSlot *slot = table_slot_create(scan->rs_rd, NULL);
	MemoryContext row_context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join move", ALLOCSET_DEFAULT_SIZES);
	KeyHash hash;

	if (key != InvalidAttrNumber)
	{
		Form_pg_attribute column =
			TupleDescAttr(slot->tts_tupleDescriptor, key - 1);

		keyhash_init(&hash, column->atttypid, column->attcollation);
	}

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		if (key != InvalidAttrNumber)
			load_row(list_nth(targets, remainder_of(slot, key, &hash,
													list_length(targets))),
					 slot);
		else
		{
			foreach_ptr (LoadTarget, target, targets)
				load_row(target, slot);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
		count_row(progress);
	}
	MemoryContextDelete(row_context);
	ExecDropSingleTupleTableSlot(slot);
}

/*
 * Send a plain table's rows to the tables of the same name on some datanodes:
 * each row to the one that its key hashes to, or without a key to all.
 */
int64
send_table(Relation rel, List *nodes, Oid userid, AttrNumber key, bool is_new)
{
	Progress progress = start_progress(rel, PROGRESS_COPY_COMMAND_TO);
	Load *load =
		begin_load(LOAD_OVERLAP | LOAD_AS_OWNER | (is_new ? LOAD_FREEZE : 0),
				   GetCurrentCommandId(true));
	List *targets = add_load_targets(load, nodes, userid, rel);
	TableScanDesc scan;

	PushActiveSnapshot(GetLatestSnapshot());
	scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	send_rows(scan, targets, key, &progress);
	finish_load(load);
	table_endscan(scan);
	PopActiveSnapshot();

	pgstat_progress_end_command();
	return progress.rows;
}

/* A table's columns, as a select list for its shard. */
char *
column_list(TupleDesc desc)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		bool stored = !column->attisdropped &&
					  (column->attgenerated == '\0' ||
					   column->attgenerated == ATTRIBUTE_GENERATED_STORED);

		appendStringInfo(&list, "%s%s", i > 0 ? ", " : "",
						 stored ? quote_identifier(NameStr(column->attname))
								: "NULL");
	}
	return list.data;
}

/* A row that run_script() returned for a column_list(). */
static HeapTuple
tuple_from_row(AttInMetadata *input, List *row)
{
	char **values = palloc(list_length(row) * sizeof(char *));

	foreach_ptr (char, value, row)
		values[foreach_current_index(value)] = value;
	return BuildTupleFromCStrings(input, values);
}

/* Input functions can run a domain's checks, which are the owner's code. */
static void
store_rows(Relation rel, List *rows, BulkInsertState bulk, Progress *progress)
{
	AttInMetadata *input =
		TupleDescGetAttInMetadata(without_domains(RelationGetDescr(rel)));
	int settings = push_portable_settings();
	Oid userid;
	int security;

	GetUserIdAndSecContext(&userid, &security);
	SetUserIdAndSecContext(rel->rd_rel->relowner,
						   security | SECURITY_RESTRICTED_OPERATION);
	foreach_ptr (List, row, rows)
	{
		heap_insert(rel, tuple_from_row(input, row), GetCurrentCommandId(true),
					HEAP_INSERT_SKIP_FSM | HEAP_INSERT_FROZEN, bulk);
		count_row(progress);
	}
	SetUserIdAndSecContext(userid, security);
	pop_settings(settings);
}

static void
fetch_shard(Relation rel, const Datanode *node, Progress *progress)
{
	MemoryContext batch_context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join move", ALLOCSET_DEFAULT_SIZES);
	BulkInsertState bulk = GetBulkInsertState();
	Oid userid = current_actor();
	char *name = qualified_name(RelationGetRelid(rel));
	char *declare = psprintf(
		"DECLARE dist_join_rows NO SCROLL CURSOR FOR SELECT %s FROM %s",
		column_list(RelationGetDescr(rel)), name);
	int wanted = 1;
	bool more = true;

	run_script(node, userid, as_owner_command(name, declare));
	while (more)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch_context);
		List *rows = run_script(
			node, userid,
			read_as_owner_command(
				name, psprintf("FETCH %d FROM dist_join_rows", wanted),
				RelationGetDescr(rel), WHOLE_VALUES));

		store_rows(rel, rows, bulk, progress);
		more = list_length(rows) == wanted;

		/* Only the rows themselves show how wide they are. */
		if (MemoryContextMemAllocated(batch_context, false) < FETCH_BYTES)
			wanted *= 2;
		else
			wanted = Max(wanted / 2, 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(batch_context);
	}
	run_script(node, userid, "CLOSE dist_join_rows");

	FreeBulkInsertState(bulk);
	MemoryContextDelete(batch_context);
}

/*
 * Fill a table whose storage is new, but not its indexes, from its shards.  The
 * rows are frozen, so that older snapshots see them too.
 */
void
fetch_table(Relation rel, List *nodes)
{
	Progress progress = start_progress(rel, PROGRESS_COPY_COMMAND_FROM);

	foreach_ptr (Datanode, node, nodes)
		fetch_shard(rel, node, &progress);
	pgstat_progress_end_command();
}

/* send_rows(table, anchors, key attnum or 0, is_new) */
PG_FUNCTION_INFO_V1(dist_join_send_rows);
Datum
dist_join_send_rows(PG_FUNCTION_ARGS)
{
	Relation rel = table_open(PG_GETARG_OID(0), AccessShareLock);
	List *nodes = datanodes_of(PG_GETARG_DATUM(1));
	AttrNumber key = PG_GETARG_INT16(2);
	int64 rows;

	if (rel->rd_rel->relkind != RELKIND_RELATION || nodes == NIL || key < 0 ||
		key > RelationGetNumberOfAttributes(rel))
		elog(ERROR, "cannot send the rows of \"%s\"",
			 RelationGetRelationName(rel));

	rows = send_table(rel, nodes, current_actor(), key, PG_GETARG_BOOL(3));
	table_close(rel, NoLock);
	PG_RETURN_INT64(rows);
}
