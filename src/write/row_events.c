/*
 * row_events.c
 *		What happens around the write of one row: triggers, generated columns and checks.
 *
 * The order is that of core's ModifyTable on a plain table.  So a row that only changes
 * its shard is updated, as far as triggers can tell, and one that changes its range or
 * list partition is deleted and inserted.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/trigger.h"
#include "executor/nodeModifyTable.h"
#include "utils/datum.h"

#include "common/compat.h"
#include "keys/capture.h"
#include "write/writer.h"

#define HAS_TRIGGERS(shard, kind) \
	((shard)->target->info->ri_TrigDesc && \
	 (shard)->target->info->ri_TrigDesc->kind)

static TupleTableSlot *
slot_for(const Writer *writer, const WrittenShard *shard, HeapTuple version)
{
	TupleTableSlot *slot =
		ExecGetTriggerNewSlot(writer_estate(writer), shard->target->info);

	ExecStoreHeapTuple(to_shard(writer, shard, version), slot, false);
	slot->tts_tableOid = RelationGetRelid(shard->target->rel);
	return slot;
}

/* The fire_ functions return false if the row is to be left alone. */
static bool
fire_for_insert(Writer *writer, Row *row)
{
	WrittenShard *shard = row->destination;
	TupleTableSlot *slot;

	if (!HAS_TRIGGERS(shard, trig_insert_before_row))
		return true;

	hold_rows(&writer->held);
	slot = slot_for(writer, shard, row->new);
	if (!ExecBRInsertTriggers(writer_estate(writer), shard->target->info, slot))
		return false;
	ExecPartitionCheck(shard->target->info, slot, writer_estate(writer), true);
	row->new = from_shard(writer, shard, slot);
	row->destination = route_version(writer, row->new);
	return true;
}

static bool
fire_for_update(Writer *writer, Row *row)
{
	WrittenShard *shard = row->source;
	TupleTableSlot *slot;

	if (!HAS_TRIGGERS(shard, trig_update_before_row))
		return true;

	hold_rows(&writer->held);
	slot = slot_for(writer, shard, row->new);
	if (!fire_before_update(writer_estate(writer), shard->target->info,
							to_shard(writer, shard, row->old), slot))
		return false;
	row->new = from_shard(writer, shard, slot);
	return true;
}

static bool
fire_for_delete(Writer *writer, const Row *row)
{
	return !HAS_TRIGGERS(row->source, trig_delete_before_row) ||
		   fire_before_delete(writer_estate(writer), row->source->target->info,
							  to_shard(writer, row->source, row->old));
}

/* The shard does most of this again, but policies and EXCLUDED cannot wait for it. */
static void
complete_new_version(Writer *writer, Row *row, CmdType command)
{
	const WrittenShard *shard = row->destination;
	const TupleConstr *constraints =
		RelationGetDescr(shard->target->rel)->constr;

	if (constraints && constraints->has_generated_stored)
	{
		TupleTableSlot *slot = slot_for(writer, shard, row->new);

		ExecComputeStoredGenerated(shard->target->info, writer_estate(writer),
								   slot, command);
		row->new = from_shard(writer, shard, slot);
	}
	row->new->t_tableOid = RelationGetRelid(shard->target->rel);
	check_options(writer,
				  command == CMD_INSERT ? WCO_RLS_INSERT_CHECK
										: WCO_RLS_UPDATE_CHECK,
				  row);
}

/* For a row that has its new version, and a destination. */
void
start_insert(Writer *writer, Row *row)
{
	if (!fire_for_insert(writer, row))
		return;
	complete_new_version(writer, row, CMD_INSERT);
	row->command = CMD_INSERT;
	enqueue(writer,
			writer->write.on_conflict == ONCONFLICT_NONE ? OP_INSERT
														 : OP_PROPOSE,
			row);
}

/* A shard accepts no other value, even if that is equal or hashes alike. */
static bool
keeps_key(const Writer *writer, const Row *row)
{
	TupleDesc desc = RelationGetDescr(writer->table->ri_RelationDesc);
	const FormData_pg_attribute *column =
		TupleDescAttr(desc, row->source->key - 1);
	bool was_null;
	bool is_null;
	Datum old = heap_getattr(row->old, column->attnum, desc, &was_null);
	Datum new = heap_getattr(row->new, column->attnum, desc, &is_null);

	return was_null || is_null
			   ? was_null == is_null
			   : datum_image_eq(old, new, column->attbyval, column->attlen);
}

static bool
changes_leaf(const Row *row)
{
	return row->source->leaf != row->destination->leaf;
}

static void
start_change_of_leaf(Writer *writer, Row *row)
{
	if (row->excluded)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("invalid ON UPDATE specification"),
			errdetail(
				"The result tuple would appear in a different partition than the original tuple."));
	if (!fire_for_delete(writer, row))
		return;

	row->command = CMD_UPDATE;
	enqueue(writer, OP_MOVE_OUT, row);
	if (!fire_for_insert(writer, row))
	{
		row->new = NULL;
		return;
	}
	complete_new_version(writer, row, CMD_UPDATE);
	enqueue(writer, OP_INSERT, row);
}

/* For a row that is locked, and has an action. */
void
start_update(Writer *writer, Row *row)
{
	row->new = compute_new_version(writer, row);
	if (!fire_for_update(writer, row))
		return;

	row->destination = writer->write.moves_rows ||
							   HAS_TRIGGERS(row->source, trig_update_before_row)
						   ? route_version(writer, row->new)
						   : row->source;
	if (changes_leaf(row))
	{
		start_change_of_leaf(writer, row);
		return;
	}

	complete_new_version(writer, row, CMD_UPDATE);
	row->command = CMD_UPDATE;
	if (keeps_key(writer, row))
		enqueue(writer, OP_UPDATE, row);
	else
	{
		enqueue(writer, OP_MOVE_OUT, row);
		enqueue(writer, OP_INSERT, row);
	}
}

void
start_delete(Writer *writer, Row *row)
{
	if (!fire_for_delete(writer, row))
		return;
	row->command = CMD_DELETE;
	enqueue(writer, OP_DELETE, row);
}

/*
 * To the keys that refer to the Writer's table, a row that changes its leaf is updated.  To
 * those that refer only to the leaf, it is deleted.
 */
void
begin_key_events(Writer *writer, WrittenShard *shard)
{
	Relation table = writer->table->ri_RelationDesc;
	List *steps = writer_steps(writer);
	bool updates = has_command(steps, CMD_UPDATE);
	bool may_leave = updates && shard->leaf != RelationGetRelid(table);
	List **captures = shard->captures;

	if (may_leave || has_command(steps, CMD_INSERT))
		captures[KEYS_INSERTED] =
			begin_captures(shard->leaf, CMD_INSERT, CAPTURE_ALL, table);
	if (updates)
		captures[KEYS_UPDATED] =
			begin_captures(shard->leaf, CMD_UPDATE, CAPTURE_ALL, table);
	if (may_leave || has_command(steps, CMD_DELETE))
		captures[KEYS_DELETED] =
			begin_captures(shard->leaf, CMD_DELETE, CAPTURE_ALL, table);
	if (may_leave)
		captures[KEYS_LEFT] =
			begin_captures(shard->leaf, CMD_DELETE, CAPTURE_OWN, table);
	if (may_leave && writer->shards == NIL)
		writer->changes_of_leaf = begin_captures(
			RelationGetRelid(table), CMD_UPDATE, CAPTURE_REFERENCED, table);
}

static void
capture_row(Writer *writer, const Row *row)
{
	TupleTableSlot *old =
		row->old ? ExecStoreHeapTuple(row->old, writer->old_slot, false) : NULL;
	TupleTableSlot *new =
		row->new ? ExecStoreHeapTuple(row->new, writer->table_slot, false)
				 : NULL;
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);

	if (new == NULL)
		capture_keys(row->source->captures[KEYS_DELETED], old, NULL, false);
	else if (old == NULL)
		capture_keys(row->destination->captures[KEYS_INSERTED], NULL, new,
					 false);
	else if (!changes_leaf(row))
		capture_keys(row->source->captures[KEYS_UPDATED], old, new,
					 row->source != row->destination);
	else
	{
		capture_keys(row->source->captures[KEYS_LEFT], old, NULL, false);
		capture_keys(row->destination->captures[KEYS_INSERTED], NULL, new,
					 false);
		capture_keys(writer->changes_of_leaf, old, new, false);
	}
	MemoryContextSwitchTo(caller);
}

static void
queue_after_triggers(Writer *writer, const Row *row)
{
	EState *estate = writer_estate(writer);
	const WrittenShard *source = row->source;
	const WrittenShard *destination = row->destination;

	if (row->command == CMD_UPDATE && !changes_leaf(row))
	{
		if (HAS_TRIGGERS(destination, trig_update_after_row))
			ExecARUpdateTriggers(estate, destination->target->info, NULL, NULL,
								 NULL, to_shard(writer, destination, row->old),
								 slot_for(writer, destination, row->new), NIL,
								 NULL, false);
		return;
	}

	if (row->old && HAS_TRIGGERS(source, trig_delete_after_row))
		ExecARDeleteTriggers(estate, source->target->info, NULL,
							 to_shard(writer, source, row->old), NULL, false);
	if (row->new != NULL && HAS_TRIGGERS(destination, trig_insert_after_row))
		ExecARInsertTriggers(estate, destination->target->info,
							 slot_for(writer, destination, row->new), NIL,
							 NULL);
}

/* Narrow a shard's triggers to those on one side of the foreign keys.  Returns what they were. */
static TriggerDesc *
keep_triggers(const WrittenShard *shard, bool before_keys)
{
	ResultRelInfo *info = shard->target->info;
	TriggerDesc *all = info->ri_TrigDesc;

	info->ri_TrigDesc = CopyTriggerDesc(all);
	for (int i = 0; all && i < all->numtriggers; i++)
	{
		if (fires_before_keys(&all->triggers[i]) != before_keys)
			info->ri_TrigDesc->triggers[i].tgenabled = TRIGGER_DISABLED;
	}
	return all;
}

static void
queue_some_triggers(Writer *writer, const Row *row, bool before_keys)
{
	List *shards = row->old ? list_make1(row->source) : NIL;
	List *triggers = NIL;
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);

	if (row->new)
		shards = list_append_unique_ptr(shards, row->destination);
	foreach_ptr (WrittenShard, shard, shards)
		triggers = lappend(triggers, keep_triggers(shard, before_keys));
	MemoryContextSwitchTo(caller);

	queue_after_triggers(writer, row);
	foreach_ptr (WrittenShard, shard, shards)
		shard->target->info->ri_TrigDesc =
			list_nth(triggers, foreach_current_index(shard));
	list_free(shards);
}

static bool
has_early_trigger(const WrittenShard *shard)
{
	const TriggerDesc *triggers =
		shard ? shard->target->info->ri_TrigDesc : NULL;

	return triggers && fires_before_keys(&triggers->triggers[0]);
}

/* The foreign keys take their turn among the row's own triggers. */
static void
queue_events(Writer *writer, const Row *row)
{
	if (!has_early_trigger(row->source) && !has_early_trigger(row->destination))
	{
		capture_row(writer, row);
		queue_after_triggers(writer, row);
		return;
	}
	queue_some_triggers(writer, row, true);
	capture_row(writer, row);
	queue_some_triggers(writer, row, false);
}

/* Once the queue has been sent.  Returns whether the row counts as written. */
bool
finish_row(Writer *writer, const Row *row)
{
	if (row->command == CMD_NOTHING || !(row->outcome & RUN_PROCESSED))
		return false;

	/* People tell an upsert's updates by their xmax, which one that has moved lacks. */
	if (row->excluded && writer->css.ss.ps.plan->targetlist != NIL &&
		!keeps_key(writer, row))
		HeapTupleHeaderSetXmax(row->new->t_data,
							   HeapTupleHeaderGetRawXmin(row->new->t_data));

	queue_events(writer, row);
	if (row->new)
		check_options(writer, WCO_VIEW_CHECK, row);
	return row->new != NULL || row->command == CMD_DELETE;
}
