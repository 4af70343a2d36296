/*
 * node.c
 *		What all plan nodes that return batches have in common.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/vector/node.h"

void
vector_cannot_mark(CustomScanState *node)
{
	elog(ERROR, "a vector node cannot mark its position");
}

/* NULL if it is of another kind. */
VectorNode *
as_vector_node(PlanState *node)
{
	return IsA(node, CustomScanState) &&
				   ((CustomScanState *) node)->methods->MarkPosCustomScan ==
					   vector_cannot_mark
			   ? (VectorNode *) node
			   : NULL;
}

Node *
new_vector_node(Size size, const VectorMethods *methods)
{
	VectorNode *node = (VectorNode *) newNode(size, T_CustomScanState);

	node->css.methods = &methods->core;
	return (Node *) node;
}

Bitmapset *
unused_columns(const VectorNode *node)
{
	Bitmapset *unused = NULL;

	foreach_int (column, (List *) plan_field(node, FIELD_UNUSED))
		unused = bms_add_member(unused, column);
	return unused;
}

/* Start the node's inputs, and compile its conditions and its result. */
void
vector_begin(VectorNode *node, int eflags)
{
	PlanState *self = &node->css.ss.ps;
	const CustomScan *plan = (CustomScan *) self->plan;
	Bitmapset *unused = unused_columns(node);
	List *exprs = NIL;

	outerPlanState(self) = ExecInitNode(outerPlan(plan), self->state, eflags);
	innerPlanState(self) = ExecInitNode(innerPlan(plan), self->state, eflags);
	foreach_ptr (Plan, input, plan->custom_plans)
		node->css.custom_ps = lappend(node->css.custom_ps,
									  ExecInitNode(input, self->state, eflags));

	foreach_node (TargetEntry, column, self->plan->targetlist)
		exprs =
			lappend(exprs, bms_is_member(foreach_current_index(column), unused)
							   ? (Expr *) makeBoolConst(false, true)
							   : column->expr);
	node->projector = projector_create(
		self, list_concat_copy(self->plan->qual, plan_field(node, FIELD_QUAL)),
		exprs, vector_methods(node)->read, vector_methods(node)->load, node);
	node->projector->filters = &node->filters;
}

/* As ExecProcNode() is for rows.  See projector_next(). */
const VectorBatch *
vector_next(PlanState *node)
{
	const VectorBatch *batch;

	Assert(as_vector_node(node) && as_vector_node(node)->projector);
	check_stack_depth();
	if (node->chgParam != NULL)
		ExecReScan(node);

	if (node->instrument)
		InstrStartNode(node->instrument);
	batch = projector_next(((VectorNode *) node)->projector);
	if (node->instrument)
		InstrStopNode(node->instrument, batch ? batch->count : 0);
	return batch;
}

TupleTableSlot *
vector_next_row(CustomScanState *css)
{
	VectorNode *node = (VectorNode *) css;
	TupleTableSlot *slot = css->ss.ps.ps_ResultTupleSlot;

	if (unlikely(node->rows == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(slot->tts_mcxt);

		node->rows = row_reader_create(slot, unused_columns(node));
		MemoryContextSwitchTo(caller);
	}
	if (!row_reader_next(node->rows))
	{
		row_reader_start(node->rows, projector_next(node->projector));
		row_reader_next(node->rows);
	}
	return slot;
}

/* Forget the batch that is being returned. */
void
vector_restart(VectorNode *node)
{
	if (node->projector)
		projector_restart(node->projector);
	if (node->rows)
		row_reader_start(node->rows, NULL);
}

/* One whose parameters have changed rescans itself when it is next read. */
void
vector_rescan_input(PlanState *input)
{
	if (input->chgParam == NULL)
		ExecReScan(input);
}

void
vector_end(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
	ExecEndNode(innerPlanState(node));
	foreach_ptr (PlanState, input, node->custom_ps)
		ExecEndNode(input);
}
