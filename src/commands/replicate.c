/*
 * replicate.c
 *		Keeping the copies of replicated tables.
 *
 * A trigger collects the rows that a transaction adds to and removes from each
 * table, and they are sent just before it commits.  Until then it reads the
 * table itself (see cluster/copies.c).  Sending late lets writers work side by
 * side, and makes the order of their changes irrelevant: a copy is a multiset
 * without unique keys, to which we first add and from which we then remove.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "cluster/command.h"
#include "cluster/copies.h"
#include "cluster/session.h"
#include "commands/commands.h"
#include "commands/load.h"
#include "commands/move.h"
#include "compat.h"
#include "settings.h"
#include "transaction/transaction.h"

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

static void watch_transactions(void);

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

	watch_transactions();
	caller = MemoryContextSwitchTo(TopTransactionContext);

	table = find_changed_table(relid);
	if (table == NULL)
	{
		table = palloc0(sizeof(ChangedTable));
		table->relid = relid;
		changed_tables = lappend(changed_tables, table);
	}
	if (table->changes == NIL)
		distrust_copies(trigger->tg_relation);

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

static void
add_rows(Relation rel, List *nodes, List *changes)
{
	Load *load = begin_load(0);
	List *targets = add_load_targets(load, nodes, rel);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsVirtual);

	foreach_ptr (Change, change, changes)
	{
		if (!change->added)
			continue;
		ExecStoreHeapTupleDatum(change->row, slot);
		foreach_ptr (LoadTarget, target, targets)
			load_row(target, slot);
	}
	finish_load(load);
	ExecDropSingleTupleTableSlot(slot);
}

/* Returns false if a copy did not have all the rows. */
static bool
remove_rows(Relation rel, List *nodes, List *changes)
{
	int settings = push_portable_settings();
	List *rows = NIL;
	List *results;

	foreach_ptr (Change, change, changes)
	{
		if (!change->added)
			rows =
				lappend(rows, OidOutputFunctionCall(F_RECORD_OUT, change->row));
	}
	pop_settings(settings);
	if (rows == NIL)
		return true;

	results = run_everywhere(
		nodes,
		psprintf("SELECT dist_join_internal.delete_from_copy(%s, %s)",
				 quote_literal_cstr(qualified_name(RelationGetRelid(rel))),
				 quote_literal_cstr(array_literal(rows))));
	foreach_ptr (List, result, results)
	{
		if (pg_strtoint32(linitial(linitial(result))) != list_length(rows))
		{
			Datanode *node = list_nth(nodes, foreach_current_index(result));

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

/*
 * DELETE, because TRUNCATE would wait for readers and then show them nothing.
 */
static void
refill(Relation rel, List *nodes)
{
	char *name = qualified_name(RelationGetRelid(rel));

	run_everywhere(
		nodes, psprintf("SELECT dist_join_internal.on_latest_snapshot(%s)",
						quote_literal_cstr(psprintf("DELETE FROM %s", name))));
	if (send_table(rel, nodes, InvalidAttrNumber, false) > 0)
		run_everywhere(nodes, psprintf("ANALYZE (SKIP_LOCKED) %s", name));
}

static void
send_changes(const ChangedTable *table)
{
	Relation rel = table_open(table->relid, RowExclusiveLock);
	List *nodes;

	/* From here to its commit, one writer at a time. */
	LockDatabaseObject(RelationRelationId, table->relid, 0, ExclusiveLock);
	nodes = get_datanodes();
	distrust_copies(rel);
	note_copies_changed();

	if (!table->refill)
		add_rows(rel, nodes, table->changes);
	if (table->refill || !remove_rows(rel, nodes, table->changes))
		refill(rel, nodes);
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
	PG_TRY();
	{
		foreach_ptr (ChangedTable, table, tables)
		{
			if (get_table_kind(table->relid) != TABLE_REPLICATED ||
				(table->changes == NIL && !table->refill))
				continue;
			acting_user = owner_session_user(table->relid);
			send_changes(table);
			acting_user = InvalidOid;
		}
	}
	PG_FINALLY();
	{
		acting_user = InvalidOid;
	}
	PG_END_TRY();
	PopActiveSnapshot();

	/* Core would check this only after the datanodes have committed. */
	PreCommit_CheckForSerializationFailure();
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		send_changes_to_copies();
	changed_tables = NIL;
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId subxact,
				   SubTransactionId parent, void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;

	foreach_ptr (ChangedTable, table, changed_tables)
	{
		while (table->changes != NIL &&
			   ((Change *) llast(table->changes))->subxact >= subxact)
			table->changes = list_delete_last(table->changes);
	}
}

/*
 * Callbacks run newest first, and postgres_fdw registers the one that commits
 * when it first connects.  Ours must come after that.
 */
static void
watch_transactions(void)
{
	static bool watching = false;
	Datanode *node;

	if (watching)
		return;

	require_datanodes();
	node = linitial(get_datanodes());
	borrow_session(node->anchor, relation_owner(node->anchor));
	RegisterXactCallback(end_transaction, NULL);
	RegisterSubXactCallback(end_subtransaction, NULL);
	watching = true;
}
