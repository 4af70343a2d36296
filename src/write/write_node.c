/*
 * write_node.c
 *		The plan node that stands for a write on a distributed table.
 *
 * It takes the place of core's ModifyTable.  If the write is streamed, its input is the
 * GATHER that carries it out, and only statement triggers and RETURNING are left to do.
 * Otherwise its input has the rows to start from; see batch.c.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/builtins.h"

#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "executor/gather/gather.h"
#include "write/deferred.h"
#include "write/turn.h"
#include "write/write_node.h"
#include "write/writer.h"

static void
begin_write(CustomScanState *node, EState *estate, int eflags)
{
	Writer *writer = (Writer *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	/* To recheck a row, core starts all WITH queries anew, but reads the first ones. */
	if (estate->es_epq_active)
		return;

	writer->write = decode_write(plan->custom_exprs);
	writer->table = makeNode(ResultRelInfo);
	ExecInitResultRelation(estate, writer->table,
						   write_plan_target(&plan->scan.plan));
	writer->input = ExecInitNode(linitial(plan->custom_plans), estate,
								 eflags & ~EXEC_FLAG_REWIND);
	node->custom_ps = list_make1(writer->input);

	begin_steps(writer);
	if (!writer->write.is_streamed)
		begin_batches(writer);
	else if (!is_gather(writer->input))
		elog(ERROR, "a streamed write has no GATHER");

	/* Core runs these to their end, whether or not their rows are read. */
	if (!writer->write.sets_tag)
		estate->es_auxmodifytables = lcons(node, estate->es_auxmodifytables);
}

static void
start_statement(Writer *writer)
{
	EState *estate = writer_estate(writer);
	List *steps = writer_steps(writer);

	if (has_command(steps, CMD_INSERT))
		ExecBSInsertTriggers(estate, writer->table);
	if (has_command(steps, CMD_UPDATE))
		ExecBSUpdateTriggers(estate, writer->table);
	if (has_command(steps, CMD_DELETE))
		ExecBSDeleteTriggers(estate, writer->table);

	if (!writer->write.is_streamed || estate->es_plannedstmt->hasModifyingCTE)
		writer->postponed_keys =
			postpone_keys(RelationGetRelid(writer->table->ri_RelationDesc));
}

/* A plain INSERT hardly ever waits for another transaction's row. */
static bool
may_wait_for_rows(const Writer *writer)
{
	return writer->write.command != CMD_INSERT ||
		   writer->write.on_conflict != ONCONFLICT_NONE;
}

/* Before rows are locked on several nodes at once. */
void
ask_for_turn(Writer *writer)
{
	if (writer->has_asked_for_turn || !may_wait_for_rows(writer))
		return;
	writer->has_asked_for_turn = true;
	writer->has_turn = take_turn(
		partition_root(RelationGetRelid(writer->table->ri_RelationDesc)));
}

static void
finish_statement(Writer *writer)
{
	EState *estate = writer_estate(writer);
	List *steps = writer_steps(writer);

	if (writer->has_turn)
		end_turn();
	if (has_command(steps, CMD_DELETE))
		ExecASDeleteTriggers(estate, writer->table, NULL);
	if (has_command(steps, CMD_UPDATE))
		ExecASUpdateTriggers(estate, writer->table, NULL);
	if (has_command(steps, CMD_INSERT))
		ExecASInsertTriggers(estate, writer->table, NULL);
}

static void
count_rows(const Writer *writer, uint64 rows)
{
	if (writer->write.sets_tag)
		writer_estate(writer)->es_processed += rows;
}

static void
run_on_datanodes(Writer *writer)
{
	const Plan *plan = writer->css.ss.ps.plan;
	GatherWrite write = {
		.table = RelationGetRelid(writer->table->ri_RelationDesc),
		.may_commit =
			is_last_work(writer_estate(writer), plan, plan->targetlist),
		.in_order = writer->write.is_small && may_wait_for_rows(writer)};
	uint64 rows;

	if (!write.in_order && !gather_is_on_one_node(writer->input))
		ask_for_turn(writer);
	rows = gather_write(writer->input, write);

	/* Those of RETURNING count as they are read: SPI may stop early, and then compares. */
	if (plan->targetlist == NIL)
		count_rows(writer, rows);
}

/* The next row of RETURNING.  Without that, this does all the work and returns NULL. */
static TupleTableSlot *
next_returned(Writer *writer)
{
	bool returns = writer->css.ss.ps.plan->targetlist != NIL;
	const Row *row;

	if (writer->write.is_streamed)
	{
		TupleTableSlot *input = ExecProcNode(writer->input);

		if (TupIsNull(input))
			return NULL;
		count_rows(writer, 1);
		return compute_returning(writer, input, NULL);
	}

	while ((row = next_written_row(writer)) != NULL)
	{
		count_rows(writer, 1);
		if (returns)
			return compute_returning(writer, NULL, row);
	}
	return NULL;
}

static TupleTableSlot *
exec_write(CustomScanState *node)
{
	Writer *writer = (Writer *) node;
	TupleTableSlot *slot;

	if (writer->input == NULL)
		elog(ERROR, "cannot write while a row is being rechecked");
	if (writer->is_done)
		return NULL;

	if (!writer->has_begun)
	{
		writer->has_begun = true;
		start_statement(writer);
		if (writer->write.is_streamed)
			run_on_datanodes(writer);
	}

	if ((slot = next_returned(writer)) == NULL)
	{
		finish_statement(writer);
		writer->is_done = true;
	}
	return slot;
}

static void
rescan_write(CustomScanState *node)
{
	elog(ERROR, "cannot rescan a write");
}

static void
end_write(CustomScanState *node)
{
	Writer *writer = (Writer *) node;

	ExecEndNode(writer->input);
	end_shards(writer);
	check_postponed_keys(writer->postponed_keys);
}

static void
explain_write(CustomScanState *node, List *ancestors, ExplainState *es)
{
	static const char *const names[] = {[CMD_INSERT] = "Insert on",
										[CMD_UPDATE] = "Update on",
										[CMD_DELETE] = "Delete on",
										[CMD_MERGE] = "Merge on"};
	const Writer *writer = (Writer *) node;
	Relation rel = writer->table->ri_RelationDesc;

	ExplainPropertyText(
		"Operation",
		psprintf("%s %s", names[writer->write.command],
				 es->verbose ? qualified_name(RelationGetRelid(rel))
							 : quote_identifier(RelationGetRelationName(rel))),
		es);
}

static Node *
create_write(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = WRITE_NODE_NAME,
											  .BeginCustomScan = begin_write,
											  .ExecCustomScan = exec_write,
											  .EndCustomScan = end_write,
											  .ReScanCustomScan = rescan_write,
											  .ExplainCustomScan =
												  explain_write};
	Writer *writer = (Writer *) newNode(sizeof(Writer), T_CustomScanState);

	writer->css.methods = &methods;
	return (Node *) writer;
}

const CustomScanMethods write_methods = {
	.CustomName = WRITE_NODE_NAME,
	.CreateCustomScanState = create_write,
};
