/*
 * batch.c
 *		Carrying out a write from the coordinator, a batch of rows at a time.
 *
 * The rows of a batch are read, locked, acted on and sent, each step for all of them.  An
 * upsert's rows are proposed instead of locked, and those that meet a conflict are then
 * acted on.  A trigger that uses the datanodes has the writes before it sent; see held.c.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"

#include "catalog/columns.h"
#include "common/compat.h"
#include "transaction/statement.h"
#include "write/writer.h"

#define BATCH_ROWS 2000

/* A row of a shard, as a hash key. */
typedef struct RowPlace
{
	Oid shard;
	ItemPointerData ctid;
} RowPlace;

#define ROW_PLACE_SIZE (offsetof(RowPlace, ctid) + sizeof(ItemPointerData))

void
begin_batches(Writer *writer)
{
	EState *estate = writer_estate(writer);
	Relation rel = writer->table->ri_RelationDesc;

	writer->input_slot = ExecInitExtraTupleSlot(
		estate, ExecGetResultType(writer->input), &TTSOpsMinimalTuple);
	writer->table_slot =
		ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsHeapTuple);
	writer->old_slot =
		ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsHeapTuple);
	writer->batch_context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join write batch", ALLOCSET_DEFAULT_SIZES);
	if (writer->write.command == CMD_INSERT)
		writer->input_attnums = assignable_columns(rel);
	else
	{
		writer->input_attnums = add_whole_version(NIL, rel);
		will_come_back();
	}
	begin_shards(writer);
	begin_queue(writer);
}

static Row *
add_row(Writer *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);
	Row *row = palloc0(sizeof(Row));

	row->command = CMD_NOTHING;
	writer->rows = lappend(writer->rows, row);
	MemoryContextSwitchTo(caller);
	return row;
}

/* The first action of a kind that applies, unless that is to do nothing. */
static const Step *
choose_action(Writer *writer, StepKind kind, const Row *row)
{
	const Step *action = choose_step(writer, kind, row);

	if (action == NULL || action->command == CMD_NOTHING)
		return NULL;
	if (writer->write.command == CMD_MERGE && row->old)
		check_options(writer,
					  action->command == CMD_UPDATE
						  ? WCO_RLS_MERGE_UPDATE_CHECK
						  : WCO_RLS_MERGE_DELETE_CHECK,
					  row);
	return action;
}

static bool
matches_source(Writer *writer, const Row *row)
{
	return choose_step(writer, STEP_RECHECK, row) != NULL;
}

/* The input begins with a new row, or else with an old one and its tableoid. */
static void
read_row(Writer *writer, TupleTableSlot *input)
{
	Row *row = add_row(writer);
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);
	int tableoid = list_length(writer->input_attnums);
	HeapTuple version;

	slot_getallattrs(input);
	version =
		form_version(writer->table->ri_RelationDesc, writer->input_attnums,
					 input->tts_values, input->tts_isnull);
	if (needs_input(writer))
		row->input = ExecCopySlotMinimalTuple(input);
	MemoryContextSwitchTo(caller);

	if (writer->write.command == CMD_INSERT)
	{
		row->new = version;
		row->destination = route_version(writer, version);
	}
	else if (!input->tts_isnull[tableoid])
	{
		row->old = version;
		row->old->t_tableOid = DatumGetObjectId(input->tts_values[tableoid]);
		row->source = open_shard(writer, row->old->t_tableOid);
		row->action = choose_action(writer,
									has_steps(writer, STEP_NO_SOURCE) &&
											!matches_source(writer, row)
										? STEP_NO_SOURCE
										: STEP_MATCHED,
									row);
	}
}

/*
 * A batch of an upsert inserts all its new rows before it updates any.  A BEFORE trigger
 * that reads the table could tell, so it first has to show that it reads nothing.
 */
static bool
is_full(const Writer *writer)
{
	if (writer->write.on_conflict == ONCONFLICT_UPDATE &&
		writer->has_before_triggers &&
		(writer->is_watched || writer->rows_read <= FEW_ROWS))
		return true;
	return writer->write.goes_singly ||
		   list_length(writer->rows) >= BATCH_ROWS ||
		   MemoryContextMemAllocated(writer->batch_context, false) / 1024 >
			   work_mem;
}

static void
read_batch(Writer *writer)
{
	do
	{
		TupleTableSlot *input;

		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(writer_estate(writer));
		input = ExecProcNode(writer->input);
		if ((writer->input_has_ended = TupIsNull(input)))
			return;
		writer->rows_read++;
		read_row(writer, input);
	} while (!is_full(writer));
}

/* Look for a row among those that this batch changes, or with HASH_ENTER add it. */
static bool
search_changed(Writer *writer, const Row *row, HASHACTION action)
{
	RowPlace place = {row->old->t_tableOid, row->old->t_self};
	bool found = false;

	if (list_length(writer->rows) == 1)
		return false;
	if (writer->changed == NULL)
	{
		HASHCTL options = {.keysize = ROW_PLACE_SIZE,
						   .entrysize = sizeof(RowPlace),
						   .hcxt = writer->batch_context};

		writer->changed =
			hash_create("dist_join changed rows", list_length(writer->rows),
						&options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	hash_search(writer->changed, &place, action, &found);
	return found;
}

/* Has the statement changed the row before?  Only an UPDATE or a DELETE may skip it then. */
static bool
is_repeated(Writer *writer, const Row *row)
{
	if (!(row->outcome & RUN_ALREADY_CHANGED) &&
		!search_changed(writer, row, HASH_FIND))
		return false;

	if (writer->write.command == CMD_MERGE)
		ereport(
			ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg("MERGE command cannot affect row a second time"),
			errhint(
				"Ensure that not more than one source row matches any one target row."));
	if (writer->write.command == CMD_INSERT)
		ereport(
			ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg(
				"ON CONFLICT DO UPDATE command cannot affect row a second time"),
			errhint(
				"Ensure that no rows proposed for insertion within the same command have duplicate constrained values."));
	return true;
}

/* Someone else has updated or deleted the row.  Its source may now be without a match. */
static void
reconsider(Writer *writer, Row *row)
{
	bool is_there = row->outcome & RUN_PROCESSED;
	bool had_source = row->action->kind == STEP_MATCHED;
	bool has_source = is_there && had_source && matches_source(writer, row);

	row->action =
		is_there ? choose_action(
					   writer, has_source ? STEP_MATCHED : STEP_NO_SOURCE, row)
				 : NULL;
	if (had_source && !has_source && has_steps(writer, STEP_NO_TARGET))
		add_row(writer)->input = row->input;
}

static void
start_change(Writer *writer, Row *row)
{
	if (row->action->command == CMD_UPDATE)
		start_update(writer, row);
	else
		start_delete(writer, row);
	if (row->command != CMD_NOTHING)
		search_changed(writer, row, HASH_ENTER);
}

static void
act_on_locked(Writer *writer, Row *row)
{
	/* Core computes SET before it finds that out, which a volatile function shows. */
	if (is_repeated(writer, row))
	{
		compute_new_version(writer, row);
		return;
	}
	if (!(row->outcome & RUN_PROCESSED) || (row->outcome & RUN_NEWER))
		reconsider(writer, row);
	if (row->action)
		start_change(writer, row);
}

static void
act_on_unmatched(Writer *writer, Row *row)
{
	if ((row->action = choose_action(writer, STEP_NO_TARGET, row)) == NULL)
		return;
	row->new = compute_new_version(writer, row);
	row->destination = route_version(writer, row->new);
	start_insert(writer, row);
}

/* The shard has locked the row that is in the way, and sent it as the old version. */
static void
act_on_conflict(Writer *writer, Row *row)
{
	bool checks_first =
		has_steps(writer, STEP_CHECK) && checks_conflict_before_where();

	row->excluded = row->new;
	row->new = NULL;
	row->source = row->destination;
	row->command = CMD_NOTHING;
	if (is_repeated(writer, row))
		return;

	if (checks_first)
	{
		check_options(writer, WCO_RLS_CONFLICT_CHECK, row);
		check_options(writer, WCO_CONFLICT_IN_VIEW, row);
	}
	if ((row->action = choose_action(writer, STEP_CONFLICT, row)) == NULL)
		return;
	if (!checks_first)
		check_options(writer, WCO_RLS_CONFLICT_CHECK, row);
	start_change(writer, row);
}

static void
write_batch(Writer *writer)
{
	if (writer->rows_read > FEW_ROWS)
		ask_for_turn(writer);
	foreach_ptr (Row, row, writer->rows)
	{
		if (row->action)
			enqueue(writer, OP_LOCK, row);
	}
	send_queue(writer);

	foreach_ptr (Row, row, writer->rows)
	{
		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(writer_estate(writer));
		if (row->new)
			start_insert(writer, row);
		else if (row->old == NULL)
			act_on_unmatched(writer, row);
		else if (row->action)
			act_on_locked(writer, row);
	}
	send_queue(writer);

	foreach_ptr (Row, row,
				 writer->write.on_conflict == ONCONFLICT_UPDATE ? writer->rows
																: NIL)
	{
		ResetPerTupleExprContext(writer_estate(writer));
		if (row->old)
			act_on_conflict(writer, row);
	}
	send_queue(writer);
}

/* NULL at the end.  The row lasts until the next call. */
const Row *
next_written_row(Writer *writer)
{
	for (;;)
	{
		while (writer->next_row < list_length(writer->rows))
		{
			const Row *row = list_nth(writer->rows, writer->next_row++);

			ResetPerTupleExprContext(writer_estate(writer));
			if (finish_row(writer, row))
				return row;
		}
		if (writer->input_has_ended)
			return NULL;

		MemoryContextReset(writer->batch_context);
		writer->rows = NIL;
		writer->next_row = 0;
		writer->changed = NULL;
		read_batch(writer);
		write_batch(writer);
	}
}
