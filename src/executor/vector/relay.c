/*
 * relay.c
 *		Nodes that pass on their inputs' rows: the adapters, Result, Subquery Scan and Append.
 */
#include "postgres.h"

#include "executor/vector/nodes.h"

typedef struct RelayState
{
	VectorNode node;
	int input; /* 0 for the outer plan, then the custom plans */
	const VectorBatch *batch;
	BatchBuilder *builder; /* for a Vector Adapter */
	bool has_seen_end;
} RelayState;

static void
begin_relay(CustomScanState *node, EState *estate, int eflags)
{
	vector_begin((VectorNode *) node, eflags);
}

static int
read_batches(void *arg)
{
	RelayState *state = arg;
	List *others = state->node.css.custom_ps;

	for (; state->input <= list_length(others); state->input++)
	{
		state->batch =
			vector_next(state->input == 0 ? outerPlanState(state)
										  : list_nth(others, state->input - 1));
		if (state->batch)
			return state->batch->count;
	}
	return 0;
}

static Vector
load_relayed(void *arg, const Var *var, Selection rows, VectorSpace *space)
{
	return ((RelayState *) arg)->batch->columns[var->varattno - 1];
}

static PlanState *
relayed_input(VectorNode *node, const Var *var, AttrNumber *attno)
{
	*attno = var->varattno;
	return outerPlanState(node);
}

static void
rescan_relay(CustomScanState *node)
{
	RelayState *state = (RelayState *) node;

	vector_restart(&state->node);
	state->input = 0;
	state->has_seen_end = false;
	vector_rescan_input(outerPlanState(node));
	foreach_ptr (PlanState, input, node->custom_ps)
	{
		if (node->ss.ps.chgParam != NULL)
			UpdateChangedParamSet(input, node->ss.ps.chgParam);
		vector_rescan_input(input);
	}
}

static const VectorMethods relay_methods = {
	{VECTOR_CORE_METHODS("Vector Relay", begin_relay, vector_next_row,
						 vector_end, rescan_relay, explain_vector_node)},
	read_batches,
	load_relayed,
	relayed_input};

static Node *
create_relay(CustomScan *plan)
{
	return new_vector_node(sizeof(RelayState), &relay_methods);
}

const CustomScanMethods vector_relay_methods[] = {
	[RELAY_RESULT] = {"Vector Result", create_relay},
	[RELAY_SUBQUERY] = {"Vector Subquery Scan", create_relay},
	[RELAY_APPEND] = {"Vector Append", create_relay}};

/*
 * To recheck a row that has changed while a write waited for it, core runs a second copy of
 * the plan in which each scan returns one given row.  Only its own nodes know how.
 */
static void
begin_row_adapter(CustomScanState *node, EState *estate, int eflags)
{
	Plan *recheck = plan_field(node, ADAPTER_RECHECK);

	if (recheck && estate->es_epq_active)
		outerPlanState(node) = ExecInitNode(recheck, estate, eflags);
	else
		vector_begin((VectorNode *) node, eflags);
}

static TupleTableSlot *
exec_row_adapter(CustomScanState *node)
{
	TupleTableSlot *slot;

	if (likely(((VectorNode *) node)->projector))
		return vector_next_row(node);
	slot = ExecProcNode(outerPlanState(node));
	return TupIsNull(slot) ? NULL
						   : ExecCopySlot(node->ss.ps.ps_ResultTupleSlot, slot);
}

static const VectorMethods row_adapter_exec_methods = {
	{VECTOR_CORE_METHODS("Row Adapter", begin_row_adapter, exec_row_adapter,
						 vector_end, rescan_relay, explain_vector_node)},
	read_batches,
	load_relayed,
	relayed_input};

static Node *
create_row_adapter(CustomScan *plan)
{
	return new_vector_node(sizeof(RelayState), &row_adapter_exec_methods);
}

const CustomScanMethods row_adapter_methods = {"Row Adapter",
											   create_row_adapter};

static void
begin_vector_adapter(CustomScanState *node, EState *estate, int eflags)
{
	RelayState *state = (RelayState *) node;
	Bitmapset *unused = unused_columns(&state->node);
	TupleDesc desc;
	int ncolumns;

	vector_begin(&state->node, eflags);
	desc = ExecGetResultType(outerPlanState(node));
	for (ncolumns = desc->natts;
		 ncolumns > 0 && bms_is_member(ncolumns - 1, unused);)
		ncolumns--;
	state->builder = builder_create(shapes_of_columns(desc), ncolumns, unused);
	state->batch = &state->builder->batch;
}

static int
read_rows(void *arg)
{
	RelayState *state = arg;
	BatchBuilder *builder = state->builder;

	builder_reset(builder);
	while (!state->has_seen_end && !builder_is_full(builder))
	{
		TupleTableSlot *slot = ExecProcNode(outerPlanState(state));

		if ((state->has_seen_end = TupIsNull(slot)))
			break;
		slot_getsomeattrs(slot, builder->ncolumns);
		builder_add(builder, slot->tts_values, slot->tts_isnull);
	}
	return builder->batch.count;
}

static const VectorMethods vector_adapter_exec_methods = {
	{VECTOR_CORE_METHODS("Vector Adapter", begin_vector_adapter,
						 vector_next_row, vector_end, rescan_relay,
						 explain_vector_node)},
	read_rows,
	load_relayed,
	relayed_input};

static Node *
create_vector_adapter(CustomScan *plan)
{
	return new_vector_node(sizeof(RelayState), &vector_adapter_exec_methods);
}

const CustomScanMethods vector_adapter_methods = {"Vector Adapter",
												  create_vector_adapter};
