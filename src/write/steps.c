/*
 * steps.c
 *		Evaluating a write's steps for a row.
 *
 * All their expressions refer to the node's scan tuple, which is put together from the
 * input and the row's versions before each use.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "utils/builtins.h"

#include "common/compat.h"
#include "write/writer.h"

static List *
private_list(const Writer *writer, WritePrivate item)
{
	return list_nth(((CustomScan *) writer->css.ss.ps.plan)->custom_private,
					item);
}

/* The junk entries are those of SET (a, b) = (SELECT ...), and come last. */
static void
prepare_values(Writer *writer, Step *step, List *given)
{
	PlanState *self = &writer->css.ss.ps;
	List *values = NIL;

	foreach_node (TargetEntry, value, given)
	{
		values = lappend(
			values,
			makeTargetEntry(value->expr, list_length(values) + 1, NULL, false));
		if (!value->resjunk)
			step->attnums = lappend_int(step->attnums, value->resno);
	}
	step->values = ExecBuildProjectionInfo(
		values, self->ps_ExprContext,
		ExecInitExtraTupleSlot(self->state, ExecTypeFromTL(values),
							   &TTSOpsVirtual),
		self, NULL);
}

void
begin_steps(Writer *writer)
{
	foreach_node (MergeAction, given,
				  writer->write.is_streamed ? NIL : writer_steps(writer))
	{
		Step *step = palloc0(sizeof(Step));

		step->kind = step_kind(given);
		step->command = given->commandType;
		step->condition =
			ExecInitQual((List *) given->qual, &writer->css.ss.ps);
		if (is_action(given))
			prepare_values(writer, step, given->targetList);
		writer->steps = lappend(writer->steps, step);
	}
}

static Datum
version_column(const Writer *writer, const Row *row, Version version,
			   AttrNumber attnum, bool *isnull)
{
	TupleDesc desc = RelationGetDescr(writer->table->ri_RelationDesc);
	const HeapTuple tuples[VERSIONS] = {[VERSION_OLD] = row->old,
										[VERSION_NEW] = row->new,
										[VERSION_WRITTEN] =
											row->new ? row->new : row->old,
										[VERSION_EXCLUDED] = row->excluded};

	*isnull = false;
	if (version == VERSION_ACTION)
		return CStringGetTextDatum(row->command == CMD_INSERT	? "INSERT"
								   : row->command == CMD_UPDATE ? "UPDATE"
																: "DELETE");
	if ((*isnull = tuples[version] == NULL))
		return (Datum) 0;
	return attnum == InvalidAttrNumber
			   ? heap_copy_tuple_as_datum(tuples[version], desc)
			   : heap_getattr(tuples[version], attnum, desc, isnull);
}

/* Takes either a row of a streamed write's GATHER, or a Row. */
static ExprContext *
context_for(Writer *writer, TupleTableSlot *input, const Row *row)
{
	ExprContext *econtext = writer->css.ss.ps.ps_ExprContext;
	TupleTableSlot *slot = ExecClearTuple(writer->css.ss.ss_ScanTupleSlot);
	List *attnums = private_list(writer, WRITE_ATTNUMS);
	MemoryContext caller;

	ResetExprContext(econtext);
	caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	if (row && row->input)
		input = ExecStoreMinimalTuple(row->input, writer->input_slot, false);

	foreach_int (version, private_list(writer, WRITE_VERSIONS))
	{
		int i = foreach_current_index(version);
		AttrNumber attnum = list_nth_int(attnums, i);

		slot->tts_values[i] =
			version == FROM_INPUT
				? slot_getattr(input, attnum, &slot->tts_isnull[i])
				: version_column(writer, row, version, attnum,
								 &slot->tts_isnull[i]);
	}
	MemoryContextSwitchTo(caller);

	econtext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	return econtext;
}

static bool
holds(Writer *writer, const Step *step, const Row *row)
{
	return step->condition == NULL ||
		   ExecQual(step->condition, context_for(writer, NULL, row));
}

/* Does any step use more of the input than the target's row? */
bool
needs_input(const Writer *writer)
{
	return list_member_int(private_list(writer, WRITE_VERSIONS), FROM_INPUT);
}

bool
has_steps(const Writer *writer, StepKind kind)
{
	return find_step(writer_steps(writer), kind) != NULL;
}

/* The first of a kind whose condition holds, or NULL. */
const Step *
choose_step(Writer *writer, StepKind kind, const Row *row)
{
	foreach_ptr (Step, step, writer->steps)
	{
		if (step->kind == kind && holds(writer, step, row))
			return step;
	}
	return NULL;
}

/* What the row's action makes of its old version, if it has one. */
HeapTuple
compute_new_version(Writer *writer, const Row *row)
{
	TupleDesc desc = RelationGetDescr(writer->table->ri_RelationDesc);
	TupleTableSlot *new = ExecStoreAllNullTuple(writer->table_slot);
	TupleTableSlot *values;
	MemoryContext caller;
	HeapTuple version;

	context_for(writer, NULL, row);
	values = ExecProject(row->action->values);
	if (row->old)
		heap_deform_tuple(row->old, desc, new->tts_values, new->tts_isnull);
	foreach_int (attnum, row->action->attnums)
	{
		new->tts_values[attnum - 1] =
			values->tts_values[foreach_current_index(attnum)];
		new->tts_isnull[attnum - 1] =
			values->tts_isnull[foreach_current_index(attnum)];
	}

	caller = MemoryContextSwitchTo(writer->batch_context);
	version = heap_form_tuple(desc, new->tts_values, new->tts_isnull);
	MemoryContextSwitchTo(caller);
	return version;
}

/* The option's own condition is just false, so that core raises its error. */
static void
violate_option(Writer *writer, WithCheckOption *option, const Row *row)
{
	ResultRelInfo *table = writer->table;

	table->ri_WithCheckOptions = list_make1(option);
	table->ri_WithCheckOptionExprs =
		list_make1(ExecInitQual((List *) option->qual, NULL));
	ExecStoreHeapTuple(row->new ? row->new : row->old, writer->table_slot,
					   false);
	ExecWithCheckOptions(option->kind, table, writer->table_slot,
						 writer_estate(writer));
	elog(ERROR, "a violated check option has raised no error");
}

/* Those of row security, or of views. */
void
check_options(Writer *writer, WCOKind kind, const Row *row)
{
	int number = 0;

	foreach_ptr (Step, step, writer->steps)
	{
		WithCheckOption *option;

		if (step->kind != STEP_CHECK)
			continue;
		option = list_nth(private_list(writer, WRITE_CHECKS), number++);
		if (option->kind == kind && !holds(writer, step, row))
			violate_option(writer, option, row);
	}
}

TupleTableSlot *
compute_returning(Writer *writer, TupleTableSlot *input, const Row *row)
{
	context_for(writer, input, row);
	return ExecProject(writer->css.ss.ps.ps_ProjInfo);
}
