/*
 * read_first.c
 *		Keeping a statement from reading its own writes.
 *
 * To a datanode, each scan of a shard and each write is a command of its own.
 * A scan that starts late would see the rows that the statement has written so
 * far.  So a statement that reads the table it changes reads everything first.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "ddl/commands.h"
#include "common/compat.h"

/* Stands between a ModifyTable and its input. */
typedef struct ReadAhead
{
	PlanState *input;
	ExecProcNodeMtd next_row;
	Tuplestorestate *rows;
	TupleTableSlot *stored;
	TupleTableSlot *result; /* of the kind that the input returns */
	MemoryContextCallback cleanup;
} ReadAhead;

static List *read_aheads = NIL;

static ReadAhead *
find_read_ahead(PlanState *input)
{
	foreach_ptr (ReadAhead, ahead, read_aheads)
	{
		if (ahead->input == input)
			return ahead;
	}
	elog(ERROR, "plan node is not being read ahead");
}

static TupleTableSlot *
next_stored_row(PlanState *input)
{
	ReadAhead *ahead = find_read_ahead(input);

	if (ahead->rows == NULL)
	{
		TupleTableSlot *slot;

		ahead->rows = tuplestore_begin_heap(false, false, work_mem);
		while (slot = ahead->next_row(input), !TupIsNull(slot))
			tuplestore_puttupleslot(ahead->rows, slot);
	}

	if (tuplestore_gettupleslot(ahead->rows, true, false, ahead->stored))
		return ExecCopySlot(ahead->result, ahead->stored);
	tuplestore_clear(ahead->rows);
	return NULL;
}

static void
forget_read_ahead(void *ahead)
{
	read_aheads = list_delete_ptr(read_aheads, ahead);
}

static bool
reads_own_target(ModifyTableState *state)
{
	Oid target = RelationGetRelid(state->rootResultRelInfo->ri_RelationDesc);
	int mentions = 0;

	if (!is_distributed_table(target))
		return false;

	/*
	 * Then the datanodes run the whole statement, and the input is its result.
	 */
	for (int i = 0; i < state->mt_nrels; i++)
	{
		if (state->resultRelInfo[i].ri_usesFdwDirectModify)
			return false;
	}

	foreach_ptr (TablePermissions, table,
				 planned_permissions(state->ps.state->es_plannedstmt))
	{
		if (table->requiredPerms != 0 && is_distributed_table(table->relid) &&
			partition_root(table->relid) == partition_root(target))
			mentions++;
	}
	return mentions > 1;
}

static void
read_first_for(PlanState *node)
{
	EState *estate = node->state;
	PlanState *input = outerPlanState(node);
	MemoryContext caller;
	ReadAhead *ahead;

	if (!IsA(node, ModifyTableState) ||
		!reads_own_target((ModifyTableState *) node))
		return;

	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ahead = palloc0(sizeof(ReadAhead));
	ahead->input = input;
	ahead->next_row = input->ExecProcNodeReal;
	ahead->stored = ExecInitExtraTupleSlot(estate, ExecGetResultType(input),
										   &TTSOpsMinimalTuple);
	ahead->result = ExecInitExtraTupleSlot(estate, ExecGetResultType(input),
										   ExecGetResultSlotOps(input, NULL));
	ahead->cleanup.func = forget_read_ahead;
	ahead->cleanup.arg = ahead;
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &ahead->cleanup);
	ExecSetExecProcNode(input, next_stored_row);

	MemoryContextSwitchTo(TopMemoryContext);
	read_aheads = lappend(read_aheads, ahead);
	MemoryContextSwitchTo(caller);
}

/* After the executor has started. */
void
read_before_writing(QueryDesc *query)
{
	read_first_for(query->planstate);
	foreach_ptr (PlanState, node, query->estate->es_auxmodifytables)
		read_first_for(node);
}
