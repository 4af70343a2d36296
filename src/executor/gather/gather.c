/*
 * gather.c
 *		The plan node that returns the datanodes' rows on the coordinator.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "catalog/in_use.h"
#include "common/compat.h"
#include "common/keyhash.h"
#include "common/settings.h"
#include "executor/gather/dispatch.h"
#include "executor/gather/gather.h"
#include "executor/gather/gather_copy.h"
#include "executor/gather/gather_explain.h"
#include "executor/gather/gather_param.h"
#include "executor/gather/merge.h"
#include "executor/gather/remote_query.h"
#include "transaction/statement.h"

typedef struct GatherScanState
{
	CustomScanState css;
	Fragment *fragment; /* the planner's first choice */
	List *tables;		/* the Relations that it reads */
	Oid userid; /* as of the start: another role may fetch from a cursor */
	int restarts;
	int short_pages;
	GatherParams params;
	List *pins;		/* ExprStates for the key values that pin it to one node */
	int pinned;		/* that node, if it is known from the start; else -1 */
	List *children; /* PlanStates of the custom_plans */
	List *inputs;	/* PlanStates that feed streams, in the streams' order */
	GatherUse use;
	GatherWrite write; /* has no table if it only reads */
	ExplainRequest explain;
	char *analyzed_plan; /* from the last complete run */

	/* The current run. */
	MemoryContext context;
	Dispatch *dispatch;
	Merge *merge; /* NULL if the order does not matter */
	RowCodec *codec;
	BatchCursor batch;
} GatherScanState;

static const CustomExecMethods gather_exec_methods;

static void *
private_item(const GatherScanState *state, GatherPrivate item)
{
	return list_nth(((CustomScan *) state->css.ss.ps.plan)->custom_private,
					item);
}

static Node *
create_gather(CustomScan *plan)
{
	GatherScanState *state =
		(GatherScanState *) newNode(sizeof(GatherScanState), T_CustomScanState);

	state->css.methods = &gather_exec_methods;
	return (Node *) state;
}

/*
 * The fragment if 0, else one of its fallbacks; NULL if there is no such one.
 */
static const bytea *
packed_fragment(const GatherScanState *state, int number)
{
	List *fragments = private_item(state, GATHER_FRAGMENTS);
	const Const *packed =
		number < list_length(fragments) ? list_nth(fragments, number) : NULL;

	return packed ? DatumGetByteaP(packed->constvalue) : NULL;
}

static Fragment *
unpack_fragment(const GatherScanState *state, const bytea *packed)
{
	Fragment *fragment = fragment_unpack(packed);

	foreach_ptr (Datanode, datanode, fragment->datanodes)
		datanode->serverid = list_nth_oid(private_item(state, GATHER_SERVERS),
										  foreach_current_index(datanode));
	return fragment;
}

static Oid
gather_user(const GatherScanState *state)
{
	Oid userid = (Oid) intVal(private_item(state, GATHER_USER));

	return OidIsValid(userid) ? userid : GetUserId();
}

/*
 * The only node that has the rows wanted; -1 if there is none, or no telling.
 */
static int
pinned_node(GatherScanState *state, bool at_start)
{
	ExprContext *econtext = state->css.ss.ps.ps_ExprContext;
	List *route = private_item(state, GATHER_PIN_ROUTE);
	uint64 hash = 0;

	foreach_ptr (ExprState, pin, state->pins)
	{
		KeyHash key;
		Datum value;
		bool isnull;

		if (at_start && !is_known_at_start(pin, econtext))
			return -1;
		value = ExecEvalExprSwitchContext(pin, econtext, &isnull);
		keyhash_init(&key, exprType((Node *) pin->expr),
					 exprCollation((Node *) pin->expr));
		if (!isnull)
			hash = keyhash_add(&key, hash, value);
	}
	return state->pins != NIL ? list_nth_int(route, hash % list_length(route))
							  : -1;
}

/* The statement takes its snapshots on all of its nodes together. */
static void
announce_reads(const GatherScanState *state)
{
	foreach_ptr (Datanode, datanode, state->fragment->datanodes)
	{
		if (state->pinned < 0 ||
			state->pinned == foreach_current_index(datanode))
			will_read(datanode->serverid, state->userid, false);
	}
}

static void
begin_gather(CustomScanState *node, EState *estate, int eflags)
{
	GatherScanState *state = (GatherScanState *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	int next_child = 0;
	List *exprs;

	check_functions(private_item(state, GATHER_FUNCTIONS));
	state->fragment = unpack_fragment(state, packed_fragment(state, 0));
	state->userid = gather_user(state);
	state->tables = hold_tables(private_item(state, GATHER_TABLES));

	exprs = ExecInitExprList(plan->custom_exprs, &node->ss.ps);
	state->pins = list_truncate(
		list_copy_tail(exprs, list_length(state->fragment->param_types)),
		intVal(private_item(state, GATHER_PIN_KEYS)));
	state->params =
		(GatherParams){.exprs = list_truncate(
						   exprs, list_length(state->fragment->param_types)),
					   .fallible = private_item(state, GATHER_FALLIBLE_PARAMS),
					   .econtext = node->ss.ps.ps_ExprContext};

	foreach_ptr (Plan, child, plan->custom_plans)
		state->children = lappend(
			state->children,
			ExecInitNode(child, estate,
						 eflags & ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD |
									EXEC_FLAG_MARK)));
	node->custom_ps = state->children;
	foreach_int (plan_id, private_item(state, GATHER_INPUTS))
		state->inputs = lappend(
			state->inputs, plan_id > 0
							   ? list_nth(estate->es_subplanstates, plan_id - 1)
							   : list_nth(state->children, next_child++));

	if (estate->es_instrument)
		state->explain = wanted_explain();
	state->context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join gather", ALLOCSET_DEFAULT_SIZES);

	/* auto_explain asks for the plan when there is no snapshot to compute with. */
	state->pinned = pinned_node(state, true);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		evaluate_params(&state->params, true);
	else
		announce_reads(state);
}

/* A request for the given node alone, or with -1 for all. */
static Request
make_request(const GatherScanState *state, int node, ExplainRequest explain)
{
	return (Request){
		.node =
			node >= 0 ? node : intVal(private_item(state, GATHER_SHOWN_NODE)),
		.alone = node >= 0,
		.per_host =
			node >= 0 ? 1 : most_on_one_host(state->fragment->datanodes),
		.explain = explain,
		.params = last_params(&state->params)};
}

static Command
make_command(const GatherScanState *state)
{
	Snapshot snapshot = state->css.ss.ps.state->es_snapshot;

	return (Command){
		.userid = state->userid,
		.snapshot = snapshot,
		.header = {.kind = TASK_FRAGMENT,
				   .command_id = snapshot->curcid,
				   .settings = settings_to_carry(state->fragment->uses_locale)},
		.may_cancel = state->use == GATHER_PARTIAL,
		.stands_alone = true};
}

static void
turn_into_write(const GatherScanState *state, Request *request,
				Command *command)
{
	/* It could not start over. */
	Assert(packed_fragment(state, 1) == NULL);
	request->in_order = state->write.in_order && !request->alone;
	command->hides_details =
		must_hide_details(state->write.table, state->userid);
	command->header.writes = true;
	command->header.command_id = state->css.ss.ps.state->es_output_cid;
	command->header.settings = add_search_path(command->header.settings);
	command->stands_alone = state->write.may_commit && request->alone &&
							state->fragment->copies == NIL;
}

/* Run the joins for ever larger first pages.  NULL if none has given enough rows. */
static Dispatch *
try_first_pages(GatherScanState *state, Request request, Command command)
{
	command.may_cancel = request.send_early = false;
	foreach_node (Const, attempt, private_item(state, GATHER_ATTEMPTS))
	{
		const bytea *packed = DatumGetByteaP(attempt->constvalue);
		const Fragment *fragment = unpack_fragment(state, packed);
		Dispatch *dispatch;

		request.copy_versions =
			wanted_copy_versions(fragment, command.snapshot);
		dispatch = dispatch_start(fragment, packed, &request, &command);
		dispatch_complete(dispatch);
		if (dispatch_processed(dispatch) >=
			intVal(private_item(state, GATHER_ROWS_NEEDED)))
			return dispatch;
		dispatch_end(dispatch);
		state->short_pages++;
	}
	return NULL;
}

/*
 * Start the fragment, and start over if a broadcast in it proves far too large.
 */
static Dispatch *
start_best_fragment(GatherScanState *state, Request *request, Command *command)
{
	bool has_fallbacks = list_length(private_item(state, GATHER_FRAGMENTS)) > 1;
	const Fragment *other;
	Dispatch *dispatch;
	int fallback;

	if ((dispatch = try_first_pages(state, *request, *command)) != NULL)
		return dispatch;

	command->may_cancel |= has_fallbacks;
	dispatch = dispatch_start(state->fragment, packed_fragment(state, 0),
							  request, command);
	fallback = has_fallbacks ? dispatch_await_fallback(dispatch) : 0;
	if (fallback <= 0 || packed_fragment(state, fallback) == NULL)
		return dispatch;

	dispatch_end(dispatch);
	state->restarts++;

	/* A fallback has the same copies, in an order of its own. */
	other = unpack_fragment(state, packed_fragment(state, fallback));
	request->copy_versions = wanted_copy_versions(other, command->snapshot);
	return dispatch_start(other, packed_fragment(state, fallback), request,
						  command);
}

/* Start the fragment with the coordinator's rows in place of its copies. */
static Dispatch *
start_without_copies(const GatherScanState *state, Request *request,
					 const Command *command, List **feeds)
{
	Fragment *fragment = unpack_fragment(state, packed_fragment(state, 0));

	*feeds = list_concat(*feeds, replace_copies(fragment, command->snapshot));

	/* A stream goes to every node. */
	request->alone = false;
	return dispatch_start(fragment, fragment_pack(fragment), request, command);
}

/* Run an input to its end now, since it may need the sessions itself. */
static Tuplestorestate *
collect_input(PlanState *input)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	MemoryContext caller = MemoryContextSwitchTo(input->state->es_query_cxt);

	ExecReScan(input);
	for (;;)
	{
		TupleTableSlot *slot = ExecProcNode(input);

		if (TupIsNull(slot))
			break;
		tuplestore_puttupleslot(rows, slot);
	}
	MemoryContextSwitchTo(caller);
	return rows;
}

static List *
collect_inputs(const GatherScanState *state)
{
	List *feeds = NIL;

	foreach_ptr (StreamSpec, stream, state->fragment->streams)
	{
		PlanState *input;

		if (!stream->from_coordinator)
			continue;
		input = list_nth(state->inputs, list_length(feeds));
		feeds = lappend(feeds, make_stream_feed(foreach_current_index(stream),
												ExecGetResultType(input),
												collect_input(input)));
	}
	return feeds;
}

static void
start_run(GatherScanState *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->context);
	Command command = make_command(state);
	TupleDesc desc = state->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	List *order = private_item(state, GATHER_MERGE_ORDER);
	Request request;
	List *feeds;

	evaluate_params(&state->params, false);
	request = make_request(
		state, state->pinned >= 0 ? state->pinned : pinned_node(state, false),
		state->explain);
	request.send_early = state->use == GATHER_PARTIAL;
	request.copy_versions =
		wanted_copy_versions(state->fragment, command.snapshot);
	feeds = collect_inputs(state);
	if (OidIsValid(state->write.table))
		turn_into_write(state, &request, &command);

	if (copies_will_do(state->fragment, &request, &command))
		state->dispatch = start_best_fragment(state, &request, &command);
	else
		state->dispatch =
			start_without_copies(state, &request, &command, &feeds);
	foreach_ptr (StreamFeed, feed, feeds)
		dispatch_feed(state->dispatch, feed);

	if (state->use == GATHER_SPOOLED)
		dispatch_complete(state->dispatch);

	if (order != NIL)
		state->merge =
			merge_begin(state->dispatch,
						list_length(state->fragment->datanodes), desc, order);
	else
		state->codec = codec_create(desc, desc->natts);
	MemoryContextSwitchTo(caller);
}

static void
end_run(GatherScanState *state)
{
	char *plan;

	if (state->dispatch == NULL)
		return;

	if ((plan = dispatch_end(state->dispatch)) != NULL)
	{
		if (state->analyzed_plan)
			pfree(state->analyzed_plan);
		state->analyzed_plan = plan;
	}
	MemoryContextReset(state->context);
	state->dispatch = NULL;
	state->merge = NULL;
	state->batch = (BatchCursor){0};
}

static bool
next_row(GatherScanState *state, TupleTableSlot *slot)
{
	if (state->merge)
		return merge_next(state->merge, slot->tts_values, slot->tts_isnull);
	return dispatch_read_row(state->dispatch, ANY_NODE, state->codec,
							 &state->batch, slot->tts_values, slot->tts_isnull);
}

/* Not through ExecScan(), whose row rechecks assume a pushed-down join. */
static TupleTableSlot *
exec_gather(CustomScanState *node)
{
	GatherScanState *state = (GatherScanState *) node;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	ExprContext *econtext = node->ss.ps.ps_ExprContext;

	if (state->dispatch == NULL)
		start_run(state);

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(econtext);
		if (!next_row(state, ExecClearTuple(slot)))
			return NULL;

		econtext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
		if (ExecQual(node->ss.ps.qual, econtext))
			return node->ss.ps.ps_ProjInfo
					   ? ExecProject(node->ss.ps.ps_ProjInfo)
					   : slot;
		InstrCountFiltered1(node, 1);
	}
}

static void
rescan_gather(CustomScanState *node)
{
	GatherScanState *state = (GatherScanState *) node;

	end_run(state);
	foreach_ptr (PlanState, child, state->children)
	{
		if (node->ss.ps.chgParam)
			UpdateChangedParamSet(child, node->ss.ps.chgParam);
	}
}

static void
end_gather(CustomScanState *node)
{
	GatherScanState *state = (GatherScanState *) node;

	end_run(state);
	foreach_ptr (PlanState, child, state->children)
		ExecEndNode(child);
	release_tables(state->tables);
}

/* Ask a datanode how it would run the fragment. */
static char *
fetch_plan(GatherScanState *state, const ExplainState *es)
{
	ExplainRequest explain = {.wanted = true,
							  .verbose = es->verbose,
							  .costs = es->costs,
							  .format = es->format};
	Request request = make_request(state, state->pinned, explain);
	Command command = make_command(state);
	List *attempts = private_item(state, GATHER_ATTEMPTS);
	const bytea *packed =
		attempts != NIL
			? DatumGetByteaP(linitial_node(Const, attempts)->constvalue)
			: packed_fragment(state, 0);
	const Fragment *fragment = unpack_fragment(state, packed);
	char *volatile plan = NULL;

	command.snapshot = NULL;
	command.may_cancel = false;
	request.alone = true;
	request.copy_versions =
		palloc0(list_length(fragment->copies) * sizeof(int64));
	PG_TRY();
	{
		Dispatch *dispatch =
			dispatch_start(fragment, packed, &request, &command);

		dispatch_complete(dispatch);
		plan = dispatch_end(dispatch);
	}
	PG_FINALLY();
	{
		dispatch_abandon_active();
	}
	PG_END_TRY();

	return plan;
}

static void
explain_gather_node(CustomScanState *node, List *ancestors, ExplainState *es)
{
	GatherScanState *state = (GatherScanState *) node;
	const char *plan;

	end_run(state);
	if (state->analyzed_plan && state->explain.format == es->format)
		plan = state->analyzed_plan;
	else
		plan = fetch_plan(state, es);

	explain_gather(node, state->fragment, state->pinned, ancestors, es);
	if (private_item(state, GATHER_ATTEMPTS) != NIL)
		ExplainPropertyInteger("First Page", "rows",
							   intVal(private_item(state, GATHER_ROWS_NEEDED)),
							   es);
	if (es->analyze && state->short_pages > 0)
		ExplainPropertyInteger("Pages Too Short", NULL, state->short_pages, es);
	if (es->analyze && state->restarts > 0)
		ExplainPropertyInteger("Restarts Without Broadcast", NULL,
							   state->restarts, es);
	node->custom_ps = lcons(explain_stand_in(plan), list_copy(state->children));
}

bool
is_gather(const PlanState *node)
{
	return IsA(node, CustomScanState) &&
		   ((const CustomScanState *) node)->methods == &gather_exec_methods;
}

bool
is_gather_plan(const Plan *plan)
{
	return IsA(plan, CustomScan) &&
		   ((const CustomScan *) plan)->methods == &gather_scan_methods;
}

void
gather_set_use(PlanState *node, GatherUse use)
{
	((GatherScanState *) node)->use = use;
}

/* As far as is known before it runs. */
bool
gather_is_on_one_node(const PlanState *node)
{
	const GatherScanState *state = (const GatherScanState *) node;

	return state->pinned >= 0 || list_length(state->fragment->datanodes) == 1;
}

/* Run a fragment that writes, and return for how many rows.  Any that it returns are kept. */
uint64
gather_write(PlanState *node, GatherWrite write)
{
	GatherScanState *state = (GatherScanState *) node;
	uint64 rows;

	state->use = GATHER_SPOOLED;
	state->write = write;

	if (node->instrument)
		InstrStartNode(node->instrument);
	start_run(state);
	rows = dispatch_processed(state->dispatch);
	if (node->instrument)
		InstrStopNode(node->instrument, 0);
	return rows;
}

static const CustomExecMethods gather_exec_methods = {
	.CustomName = "Streaming",
	.BeginCustomScan = begin_gather,
	.ExecCustomScan = exec_gather,
	.EndCustomScan = end_gather,
	.ReScanCustomScan = rescan_gather,
	.ExplainCustomScan = explain_gather_node,
};

const CustomScanMethods gather_scan_methods = {
	.CustomName = "Streaming (type: GATHER)",
	.CreateCustomScanState = create_gather,
};
