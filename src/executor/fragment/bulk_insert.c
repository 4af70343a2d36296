/*
 * bulk_insert.c
 *		Storing the rows of a plain INSERT ... SELECT many at a time.
 *
 * ModifyTable locks a page and writes a WAL record for each row, and COPY for each page.
 * Where nothing could tell the two apart, we take the node's input and do as COPY does.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "utils/reltrigger.h"

#include "common/compat.h"
#include "executor/fragment/bulk_insert.h"

#define MAX_ROWS 1000
#define MAX_BYTES (64 * 1024)

typedef struct Bulk
{
	EState *estate;
	ResultRelInfo *table;
	int rows;
	Size bytes;
	TupleTableSlot *slots[MAX_ROWS]; /* made when first needed */
} Bulk;

static bool
has_insert_triggers(const TriggerDesc *triggers)
{
	return triggers && (triggers->trig_insert_before_row ||
						triggers->trig_insert_after_row ||
						triggers->trig_insert_before_statement ||
						triggers->trig_insert_after_statement);
}

/* A fragment calls no function that could read the rows so far. */
bool
can_insert_in_bulk(const PlanState *top)
{
	const ModifyTable *plan = (ModifyTable *) top->plan;
	const ResultRelInfo *table;
	List *columns;

	if (!IsA(plan, ModifyTable) || plan->operation != CMD_INSERT ||
		plan->onConflictAction != ONCONFLICT_NONE ||
		plan->returningLists != NIL || plan->withCheckOptionLists != NIL)
		return false;

	table = ((const ModifyTableState *) top)->resultRelInfo;
	columns = outerPlan(plan)->targetlist;
	return table->ri_RelationDesc->rd_rel->relkind == RELKIND_RELATION &&
		   !table->ri_RelationDesc->rd_rel->relispartition &&
		   !has_insert_triggers(table->ri_TrigDesc) &&
		   list_length(columns) ==
			   RelationGetNumberOfAttributes(table->ri_RelationDesc);
}

static void
store_rows(Bulk *bulk)
{
	EState *estate = bulk->estate;
	MemoryContext caller =
		MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

	table_multi_insert(bulk->table->ri_RelationDesc, bulk->slots, bulk->rows,
					   estate->es_output_cid, 0, NULL);
	MemoryContextSwitchTo(caller);

	for (int i = 0; i < bulk->rows; i++)
	{
		ResetPerTupleExprContext(estate);
		if (bulk->table->ri_NumIndices > 0)
			index_new_row(bulk->table, bulk->slots[i], estate);
		ExecClearTuple(bulk->slots[i]);
	}
	bulk->rows = 0;
	bulk->bytes = 0;
}

static void
add_row(Bulk *bulk, TupleTableSlot *row)
{
	Relation rel = bulk->table->ri_RelationDesc;
	const TupleConstr *constraints = RelationGetDescr(rel)->constr;
	TupleTableSlot *slot = bulk->slots[bulk->rows];
	bool is_copy;
	HeapTuple tuple;

	if (slot == NULL)
		slot = bulk->slots[bulk->rows] =
			table_slot_create(rel, &bulk->estate->es_tupleTable);

	/* The row may be in a page of the source, and lack columns that were added later. */
	slot_getallattrs(row);
	memcpy(slot->tts_values, row->tts_values, row->tts_nvalid * sizeof(Datum));
	memcpy(slot->tts_isnull, row->tts_isnull, row->tts_nvalid * sizeof(bool));
	ExecStoreVirtualTuple(slot);
	slot->tts_tableOid = RelationGetRelid(rel);

	if (constraints && constraints->has_generated_stored)
		ExecComputeStoredGenerated(bulk->table, bulk->estate, slot, CMD_INSERT);
	if (constraints)
		ExecConstraints(bulk->table, slot, bulk->estate);

	tuple = ExecFetchSlotHeapTuple(slot, true, &is_copy);
	bulk->bytes += tuple->t_len;
	bulk->rows++;
	if (is_copy)
		heap_freetuple(tuple);
}

/* In place of running the node.  Returns how many rows there were. */
uint64
insert_in_bulk(PlanState *top)
{
	Bulk bulk = {top->state, ((ModifyTableState *) top)->resultRelInfo};
	uint64 total = 0;

	if (top->instrument)
		InstrStartNode(top->instrument);
	ExecOpenIndices(bulk.table, false);

	for (;; total++)
	{
		TupleTableSlot *row;

		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(bulk.estate);
		row = ExecProcNode(outerPlanState(top));
		if (TupIsNull(row))
			break;
		add_row(&bulk, row);
		if (bulk.rows == MAX_ROWS || bulk.bytes >= MAX_BYTES)
			store_rows(&bulk);
	}
	if (bulk.rows > 0)
		store_rows(&bulk);

	if (top->instrument)
		InstrStopNode(top->instrument, 0);
	return total;
}
