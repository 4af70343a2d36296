/*
 * replicate.c
 *		Keeping the copies of replicated tables.
 *
 * A trigger collects the rows that a transaction adds to and removes from each
 * table, and they are sent just before it commits.  Until then it reads the
 * table itself (see catalog/copies.c).  Sending late lets writers work side by
 * side, and makes the order of their changes irrelevant: a copy is a multiset
 * without unique keys, to which we add and from which we remove.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/copy_version.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/literal.h"
#include "common/settings.h"
#include "write/access.h"
#include "write/load.h"
#include "write/move.h"
#include "write/read_as_owner.h"
#include "write/replicate.h"

/* More changes than this, or than work_mem, and the whole table is sent. */
#define MAX_CHANGE_BYTES (64 * 1024 * 1024)

typedef struct Change
{
	Datum row;
	bool added;
	SubTransactionId subxact;
} Change;

typedef struct ChangedTable
{
	Oid relid;
	bool refill; /* send the whole table, and ignore the changes */
	List *changes;
	Size bytes;
} ChangedTable;

static List *changed_tables = NIL;

static ChangedTable *
find_changed_table(Oid relid)
{
	foreach_ptr (ChangedTable, table, changed_tables)
	{
		if (table->relid == relid)
			return table;
	}
	return NULL;
}

static void
add_change(ChangedTable *table, TupleTableSlot *slot, bool added)
{
	Change *change;

	if (table->bytes > Min(work_mem * (Size) 1024, MAX_CHANGE_BYTES))
		table->refill = true;
	if (table->refill)
		return;

	change = palloc(sizeof(Change));
	change->row = ExecFetchSlotHeapTupleDatum(slot);
	change->added = added;
	change->subxact = GetCurrentSubTransactionId();
	table->changes = lappend(table->changes, change);
	table->bytes += sizeof(Change) + VARSIZE(DatumGetPointer(change->row));
}

/* The trigger on each row of a replicated table, and on TRUNCATE. */
PG_FUNCTION_INFO_V1(dist_join_note_change);
Datum
dist_join_note_change(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	ChangedTable *table;
	MemoryContext caller;
	Oid relid;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called by the trigger manager");
	relid = RelationGetRelid(trigger->tg_relation);

	/* Claiming the datanodes makes the copies anew. */
	if (get_table_kind(relid) != TABLE_REPLICATED || !datanodes_are_claimed())
		return PointerGetDatum(NULL);

	require_datanodes();
	caller = MemoryContextSwitchTo(TopTransactionContext);

	table = find_changed_table(relid);
	if (table == NULL)
	{
		table = palloc0(sizeof(ChangedTable));
		table->relid = relid;
		changed_tables = lappend(changed_tables, table);
	}

	/* Plans that read the copies would now have to send the whole table. */
	if (table->changes == NIL)
		CacheInvalidateRelcache(trigger->tg_relation);

	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		table->refill = true;
	else
		add_change(table, trigger->tg_trigslot,
				   TRIGGER_FIRED_BY_INSERT(trigger->tg_event));
	if (TRIGGER_FIRED_BY_UPDATE(trigger->tg_event))
		add_change(table, trigger->tg_newslot, true);

	MemoryContextSwitchTo(caller);
	return PointerGetDatum(NULL);
}

/*
 * forget_changes(table), when its copies are made anew or change their shape:
 * the changes so far no longer apply.
 */
PG_FUNCTION_INFO_V1(dist_join_forget_changes);
Datum
dist_join_forget_changes(PG_FUNCTION_ARGS)
{
	ChangedTable *table = find_changed_table(PG_GETARG_OID(0));

	if (table)
		table->refill = true;
	PG_RETURN_VOID();
}

/* Copies are compared as text, which every type has. */
typedef struct RowImage
{
	char *text;
	const Change *change;
} RowImage;

static int
compare_images(const void *a, const void *b)
{
	return strcmp(((const RowImage *) a)->text, ((const RowImage *) b)->text);
}

/* The RowImages of those changes that no other one undoes. */
static void
net_changes(List *changes, List **added, List **removed)
{
	int settings = push_portable_settings();
	int count = list_length(changes);
	RowImage *images = palloc(count * sizeof(RowImage));
	FmgrInfo output;

	fmgr_info(F_RECORD_OUT, &output);
	foreach_ptr (Change, change, changes)
		images[foreach_current_index(change)] =
			(RowImage){OutputFunctionCall(&output, change->row), change};
	pop_settings(settings);
	qsort(images, count, sizeof(RowImage), compare_images);

	for (int first = 0, next; first < count; first = next)
	{
		int net = 0;

		for (next = first;
			 next < count && compare_images(&images[first], &images[next]) == 0;
			 next++)
			net += images[next].change->added ? 1 : -1;
		for (; net > 0; net--)
			*added = lappend(*added, &images[first]);
		for (; net < 0; net++)
			*removed = lappend(*removed, &images[first]);
	}
}

static void
add_rows(Relation rel, List *nodes, Oid userid, List *images)
{
	Load *load = begin_load(LOAD_AS_OWNER, GetCurrentCommandId(true));
	List *targets = add_load_targets(load, nodes, userid, rel);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsVirtual);

	foreach_ptr (RowImage, image, images)
	{
		ExecStoreHeapTupleDatum(image->change->row, slot);
		foreach_ptr (LoadTarget, target, targets)
			load_row(target, slot);
	}
	finish_load(load);
	ExecDropSingleTupleTableSlot(slot);
}

/* The columns that indexes have, by attnum. */
static Bitmapset *
indexed_columns(Relation rel)
{
	Bitmapset *columns = NULL;

	foreach_oid (indexid, RelationGetIndexList(rel))
	{
		Relation index = index_open(indexid, AccessShareLock);

		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
			columns =
				bms_add_member(columns, index->rd_index->indkey.values[i]);
		index_close(index, AccessShareLock);
	}
	return columns;
}

/* Does "=", as a datanode finds it, hold for a column of these rows with itself? */
static bool
equals_itself(const FormData_pg_attribute *column, List *images)
{
	static const Oid types[] = {
		BPCHAROID, DATEOID,		 INT2OID,		 INT4OID, INT8OID,	 NUMERICOID,
		TEXTOID,   TIMESTAMPOID, TIMESTAMPTZOID, UUIDOID, VARCHAROID};
	bool is_listed = false;
	bool isnull = false;

	for (int i = 0; i < lengthof(types); i++)
		is_listed |= types[i] == column->atttypid;
	foreach_ptr (RowImage, image, images)
	{
		if (!isnull)
			GetAttributeByNum(DatumGetHeapTupleHeader(image->change->row),
							  column->attnum, &isnull);
	}
	return is_listed && !isnull;
}

/*
 * Deletes one row for each of those given.  It is written here because a query of
 * the datanode's catalogs, under its old snapshot, might not find the table.
 */
static char *
delete_command(Relation rel, List *images)
{
	const char *table = qualified_name(RelationGetRelid(rel));
	Bitmapset *indexed = indexed_columns(rel);
	StringInfoData present, gone, by_index;
	List *texts = NIL;

	initStringInfo(&present);
	initStringInfo(&gone);
	initStringInfo(&by_index);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(RelationGetDescr(rel), i);
		const char *name = quote_identifier(NameStr(column->attname));
		const char *comma = present.len > 0 ? ", " : "";

		if (column->attisdropped || column->attgenerated)
			continue;
		appendStringInfo(&present, "%st.%s", comma, name);
		appendStringInfo(&gone, "%s(gone.old).%s", comma, name);
		if (bms_is_member(column->attnum, indexed) &&
			equals_itself(column, images))
			appendStringInfo(&by_index, " AND t.%s = (gone.old).%s", name,
							 name);
	}
	foreach_ptr (RowImage, image, images)
		texts = lappend(texts, image->text);

	return psprintf(
		"WITH gone AS MATERIALIZED ("
		" SELECT image::%s AS old, count(*) AS times"
		" FROM unnest(%s::text[]) image GROUP BY image)"
		" DELETE FROM %s WHERE ctid = ANY (ARRAY("
		" SELECT ctid FROM ("
		" SELECT t.ctid, gone.times, row_number() OVER (PARTITION BY gone.old::text) AS nth"
		" FROM %s t JOIN gone ON ROW(%s)::text = ROW(%s)::text%s) matches"
		" WHERE nth <= times))",
		table, quote_literal_cstr(array_literal(texts)), table, table,
		present.data, gone.data, by_index.data);
}

/* Run a command on the copies, and say whether each gave the expected number. */
static bool
copies_answer(Relation rel, List *nodes, Oid userid, const char *sql,
			  int64 expected)
{
	foreach_ptr (List, rows, run_everywhere(nodes, userid, sql))
	{
		if (pg_strtoint64(linitial(linitial(rows))) != expected)
		{
			Datanode *node = list_nth(nodes, foreach_current_index(rows));

			ereport(
				WARNING, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg(
					"the copy of table \"%s\" on datanode \"%s\" had diverged",
					RelationGetRelationName(rel), node->name),
				errdetail("The copies are being filled again."));
			return false;
		}
	}
	return true;
}

/* Returns false if a copy did not have all the rows that were to go. */
static bool
apply_changes(Relation rel, List *nodes, Oid userid, List *changes)
{
	List *added = NIL;
	List *removed = NIL;

	net_changes(changes, &added, &removed);
	add_rows(rel, nodes, userid, added);
	return removed == NIL ||
		   copies_answer(rel, nodes, userid,
						 as_owner_command(qualified_name(RelationGetRelid(rel)),
										  delete_command(rel, removed)),
						 list_length(removed));
}

/*
 * DELETE, because TRUNCATE would wait for readers and then show them nothing.
 */
static void
refill(Relation rel, List *nodes, Oid userid)
{
	char *name = qualified_name(RelationGetRelid(rel));

	run_everywhere(nodes, userid,
				   as_owner_command(name, psprintf("DELETE FROM %s", name)));
	if (send_table(rel, nodes, userid, InvalidAttrNumber, false) > 0)
		run_everywhere(nodes, userid,
					   psprintf("ANALYZE (SKIP_LOCKED) %s", name));
}

static void
send_changes(const ChangedTable *table)
{
	Relation rel = table_open(table->relid, RowExclusiveLock);
	Oid userid = upkeep_user(table->relid);
	int64 version = new_copy_version();

	/* From here to its commit, one writer at a time. */
	int64 old_version = set_copy_version(table->relid, version);
	List *nodes = get_datanodes();
	bool were_current =
		copies_answer(rel, nodes, userid,
					  psprintf("SELECT dist_join_internal.set_copy_version("
							   "dist_join_internal.find_table(%s), '%lld')",
							   quote_literal_cstr(qualified_name(table->relid)),
							   (long long) version),
					  old_version);

	note_copies_changed();
	if (!were_current || old_version == NO_COPY_VERSION || table->refill ||
		!apply_changes(rel, nodes, userid, table->changes))
		refill(rel, nodes, userid);
	table_close(rel, NoLock);
}

static int
compare_tables(const ListCell *a, const ListCell *b)
{
	Oid x = ((ChangedTable *) lfirst(a))->relid;
	Oid y = ((ChangedTable *) lfirst(b))->relid;

	return (x > y) - (x < y);
}

/* This must come before the datanodes' transactions end. */
void
send_changes_to_copies(void)
{
	List *tables = changed_tables;

	if (tables == NIL)
		return;
	changed_tables = NIL;
	list_sort(tables, compare_tables);
	CommandCounterIncrement();

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach_ptr (ChangedTable, table, tables)
	{
		if (get_table_kind(table->relid) == TABLE_REPLICATED &&
			(table->changes != NIL || table->refill))
			send_changes(table);
	}
	PopActiveSnapshot();

	/* Core would check this only after the datanodes have committed. */
	PreCommit_CheckForSerializationFailure();
}

/* Forget what a subtransaction that has failed, and those within it, did. */
void
forget_changes_since(SubTransactionId subxact)
{
	foreach_ptr (ChangedTable, table, changed_tables)
	{
		while (table->changes != NIL &&
			   ((Change *) llast(table->changes))->subxact >= subxact)
			table->changes = list_delete_last(table->changes);
	}
}

/* After a transaction has failed. */
void
forget_changed_tables(void)
{
	changed_tables = NIL;
}
