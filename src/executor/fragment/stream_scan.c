/*
 * stream_scan.c
 *		The plan node that consumes a stream.
 *
 * It returns rows or vectors, as its parent wants.  Each sender has chosen for itself in which
 * of the two forms its batches are.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "common/compat.h"
#include "executor/fragment/explain.h"
#include "executor/fragment/stream.h"
#include "executor/fragment/stream_index.h"
#include "executor/vector/nodes.h"

/* An index costs about as much as so many passes, and a shorter pass as a lookup. */
#define PASSES_BEFORE_INDEX 2
#define SHORTEST_INDEXED_PASS 64

typedef struct StreamScanState
{
	VectorNode node;
	Stream *stream;
	bool never_rescanned;
	RowCodec *codec;
	SpoolReader *reader;
	BatchCursor batch;
	bool has_chunks;	   /* in that batch */
	BatchBuilder *vectors; /* these two are made when first needed */
	RowReader *chunk_rows;

	List *filters; /* for the producers, until they have been sent */

	/* For a scan that has conditions, and is repeated. */
	int64 rows_in_pass;
	int64 longest_pass;
	int64 rows_in_all;
	bool has_seen_end;
	bool lacks_key;
	StreamIndex *index;
	bool starts_pass;
	int64 lookups;
} StreamScanState;

static const VectorMethods stream_exec_methods;

static StreamScanState *
as_stream_scan(PlanState *state)
{
	if (IsA(state, CustomScanState) &&
		((CustomScanState *) state)->methods == &stream_exec_methods.core)
		return (StreamScanState *) state;
	return NULL;
}

/* Is there a consumer in a plan, or in its subplans? */
bool
reads_streams(PlanState *node, void *context)
{
	return as_stream_scan(node) ||
		   planstate_tree_walker(node, reads_streams, context);
}

static Node *
create_stream_scan(CustomScan *plan)
{
	StreamScanState *state = (StreamScanState *) new_vector_node(
		sizeof(StreamScanState), &stream_exec_methods);

	state->stream =
		&current_streams
			 ->streams[intVal(list_nth(plan->custom_private, STREAM_NUMBER))];
	return (Node *) state;
}

static void
begin_stream_scan(CustomScanState *node, EState *estate, int eflags)
{
	StreamScanState *state = (StreamScanState *) node;
	TupleDesc desc = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	state->codec = codec_create(desc, desc->natts);
	if (node->flags & CUSTOMPATH_RETURNS_BATCHES)
		vector_begin(&state->node, eflags);

	/* A copy of the plan that rechecks a row is no consumer; see next_batch(). */
	if (estate->es_epq_active == NULL)
		state->stream->consumers = lappend(state->stream->consumers, state);
}

static bool
next_batch(StreamScanState *state)
{
	CHECK_FOR_INTERRUPTS();
	if (state->filters != NIL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(state->stream->set->context);

		stream_share_filters(state->stream, state->filters);
		state->filters = NIL;
		MemoryContextSwitchTo(caller);
	}

	/* A recheck runs only the scans of subplans, whose spools keep all rows. */
	if (state->reader == NULL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(state->stream->set->context);

		state->reader = spool_reader(
			state->stream->set->inflows[state->stream->number].spool);
		MemoryContextSwitchTo(caller);
	}
	if (!stream_read(state->stream, state->reader, &state->batch))
	{
		state->has_seen_end = true;
		return false;
	}
	state->has_chunks = batch_open_any(state->codec, &state->batch);
	return true;
}

/* Make sure that there are rows to be read, unless the stream has ended. */
static inline bool
await_rows(StreamScanState *state)
{
	while (unlikely(!batch_has_rows(&state->batch)))
	{
		if (!next_batch(state))
			return false;
	}
	return true;
}

/* Read the next rows into vectors, and return how many. */
static int
read_vectors(void *arg)
{
	StreamScanState *state = arg;
	TupleTableSlot *slot = state->node.css.ss.ss_ScanTupleSlot;

	if (!await_rows(state))
		return 0;
	if (state->vectors == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(slot->tts_mcxt);

		state->vectors =
			builder_create(shapes_of_columns(slot->tts_tupleDescriptor),
						   slot->tts_tupleDescriptor->natts, NULL);
		state->chunk_rows = row_reader_create(slot, NULL);
		MemoryContextSwitchTo(caller);
	}

	builder_reset(state->vectors);
	if (state->has_chunks)
		chunks_read(&state->batch, state->vectors);
	while (!state->has_chunks && batch_has_rows(&state->batch) &&
		   !builder_is_full(state->vectors))
	{
		batch_read(state->codec, &state->batch, slot->tts_values,
				   slot->tts_isnull);
		builder_add(state->vectors, slot->tts_values, slot->tts_isnull);
	}
	return state->vectors->batch.count;
}

static Vector
load_from_stream(void *arg, const Var *var, Selection rows, VectorSpace *space)
{
	return ((StreamScanState *) arg)->vectors->batch.columns[var->varattno - 1];
}

static TupleTableSlot *
next_row(ScanState *node)
{
	StreamScanState *state = (StreamScanState *) node;
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);

	if ((state->chunk_rows && row_reader_next(state->chunk_rows)) ||
		!await_rows(state))
		return slot;
	if (!state->has_chunks)
	{
		batch_read(state->codec, &state->batch, slot->tts_values,
				   slot->tts_isnull);
		return ExecStoreVirtualTuple(slot);
	}

	read_vectors(state);
	row_reader_start(state->chunk_rows, &state->vectors->batch);
	row_reader_next(state->chunk_rows);
	return slot;
}

static bool
would_index_pay(const StreamScanState *state)
{
	return state->longest_pass >= SHORTEST_INDEXED_PASS &&
		   state->rows_in_all >= PASSES_BEFORE_INDEX * state->longest_pass;
}

/* Not in the rescan itself, which may come before the parameters have their values. */
static void
start_pass(StreamScanState *state)
{
	state->starts_pass = false;
	if (state->index == NULL && !state->lacks_key && would_index_pay(state))
	{
		MemoryContext caller =
			MemoryContextSwitchTo(state->node.css.ss.ps.state->es_query_cxt);

		state->index =
			stream_index_create(&state->node.css.ss, state->has_seen_end);
		if (state->index)
			stream_index_fill(state->index, next_row);
		else
			state->lacks_key = state->has_seen_end;
		MemoryContextSwitchTo(caller);
	}
	if (state->index)
	{
		stream_index_seek(state->index);
		state->lookups++;
	}
}

static TupleTableSlot *
next_row_to_test(StreamScanState *state)
{
	if (state->starts_pass)
		start_pass(state);
	if (state->index)
		return stream_index_next(state->index);
	state->rows_in_pass++;
	return next_row(&state->node.css.ss);
}

static TupleTableSlot *
exec_stream_scan(CustomScanState *node)
{
	if (node->flags & CUSTOMPATH_RETURNS_BATCHES)
		return vector_next_row(node);
	if (node->ss.ps.qual == NULL && node->ss.ps.ps_ProjInfo == NULL)
		return next_row(&node->ss);

	/* Not ExecScan(), which in a recheck would take this for a pushed-down join. */
	for (;;)
	{
		ExprContext *econtext = node->ss.ps.ps_ExprContext;

		ResetExprContext(econtext);
		econtext->ecxt_scantuple = next_row_to_test((StreamScanState *) node);
		if (TupIsNull(econtext->ecxt_scantuple))
			return NULL;
		if (ExecQual(node->ss.ps.qual, econtext))
			return node->ss.ps.ps_ProjInfo
					   ? ExecProject(node->ss.ps.ps_ProjInfo)
					   : econtext->ecxt_scantuple;
		InstrCountFiltered1(node, 1);
	}
}

/* The producer runs only once; a rescan reads the spool again. */
static void
rescan_stream_scan(CustomScanState *node)
{
	StreamScanState *state = (StreamScanState *) node;

	if (state->reader)
		spool_rewind(state->reader);
	state->batch = (BatchCursor){0};
	vector_restart(&state->node);
	if (state->chunk_rows)
		row_reader_start(state->chunk_rows, NULL);

	state->longest_pass = Max(state->longest_pass, state->rows_in_pass);
	state->rows_in_all += state->rows_in_pass;
	state->rows_in_pass = 0;
	state->starts_pass = true;
}

static void
end_stream_scan(CustomScanState *node)
{
	const StreamScanState *state = (StreamScanState *) node;

	if (state->index)
		stream_index_end(state->index);
}

static void
explain_stream_scan(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const StreamScanState *state = (StreamScanState *) node;

	explain_stream(node, state->stream, ancestors, es);
	explain_filters(node, ancestors, es);
	if (es->analyze && state->index)
		ExplainPropertyInteger("Lookups by Key", NULL, state->lookups, es);
}

static bool
find_stream(PlanState *node, Stream **found)
{
	const StreamScanState *scan = as_stream_scan(node);

	*found = scan ? scan->stream : NULL;
	return scan || planstate_tree_walker(node, find_stream, found);
}

/* Producers can leave out only what goes to one node, and no other reader may go short. */
static bool
can_filter(const Stream *stream)
{
	return stream->spec->keys != NIL && !stream->spec->from_coordinator &&
		   list_length(stream->consumers) == 1;
}

/* For a node that runs once, and drops rows for the sake of joins above. */
static void
connect_filters(VectorNode *node)
{
	StreamScanState *scan = as_stream_scan(&node->css.ss.ps);

	foreach_ptr (RuntimeFilter, filter, node->filters)
	{
		Stream *build;

		if (scan && can_filter(scan->stream) && can_send_filter(filter))
		{
			scan->filters = lappend(scan->filters, filter);
			filter->is_redundant = true;
		}

		/* EXPLAIN shows what is dropped of a table with the stream that it does not match. */
		if (node->css.ss.ss_currentRelation &&
			find_stream(innerPlanState(filter->join), &build))
			filter->rows_filtered = &build->report.rows_filtered;
	}
}

/* Mark the scans below a node that run at most once if that node does. */
static void
mark_single_pass(PlanState *node, bool in_result)
{
	StreamScanState *scan;

	if (node == NULL)
		return;
	check_stack_depth();

	if (as_vector_node(node))
	{
		connect_filters((VectorNode *) node);
		foreach_ptr (PlanState, input, ((CustomScanState *) node)->custom_ps)
			mark_single_pass(input, in_result);
	}

	if ((scan = as_stream_scan(node)) != NULL)
	{
		scan->never_rescanned = true;
		scan->stream->only_for_result =
			in_result && list_length(scan->stream->consumers) == 1;
	}
	else if (IsA(node, AppendState))
	{
		for (int i = 0; i < castNode(AppendState, node)->as_nplans; i++)
			mark_single_pass(castNode(AppendState, node)->appendplans[i],
							 in_result);
	}
	else if (IsA(node, SubqueryScanState))
		mark_single_pass(castNode(SubqueryScanState, node)->subplan, in_result);
	else
	{
		mark_single_pass(outerPlanState(node), in_result);
		if (!IsA(node, NestLoopState) && !IsA(node, RecursiveUnionState))
			mark_single_pass(innerPlanState(node), in_result);
	}
}

/* Give each stream that is read a spool, which keeps only what it must. */
void
stream_scans_connect(StreamSet *set, PlanState *top)
{
	mark_single_pass(top, true);
	for (int i = 0; i < set->nstreams; i++)
		mark_single_pass(set->streams[i].producer, false);

	for (int i = 0; i < set->nstreams; i++)
	{
		List *consumers = set->streams[i].consumers;

		foreach_ptr (StreamScanState, scan, consumers)
		{
			if (set->inflows[i].spool == NULL)
				set->inflows[i].spool = spool_create(
					list_length(consumers) > 1 || !scan->never_rescanned);
			scan->reader = spool_reader(set->inflows[i].spool);
		}
	}
}

/*
 * For EXPLAIN, hang each producer below its consumer, and have the consumer's
 * columns named after the producer's.  The plan cannot be run afterwards.
 */
void
stream_scans_show_producers(StreamSet *set)
{
	for (int i = 0; i < set->nstreams; i++)
	{
		const Stream *stream = &set->streams[i];
		PlanState *consumer;

		if (stream->producer == NULL || stream->consumers == NIL)
			continue;

		consumer = linitial(stream->consumers);
		outerPlanState(consumer) = stream->producer;
		outerPlan(consumer->plan) = stream->producer->plan;
		foreach_node (TargetEntry, column,
					  castNode(CustomScan, consumer->plan)->custom_scan_tlist)
			column->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, column);
	}
}

static const VectorMethods stream_exec_methods = {
	{VECTOR_CORE_METHODS("Streaming", begin_stream_scan, exec_stream_scan,
						 end_stream_scan, rescan_stream_scan,
						 explain_stream_scan)},
	read_vectors,
	load_from_stream};

const CustomScanMethods stream_scan_methods[STREAM_KINDS] = {
	[STREAM_REDISTRIBUTE] = {"Streaming(type: REDISTRIBUTE)",
							 create_stream_scan},
	[STREAM_BROADCAST] = {"Streaming(type: BROADCAST)", create_stream_scan},
	[STREAM_LOCAL] = {"Streaming(type: LOCAL)", create_stream_scan},
	[STREAM_PART_LOCAL] = {"Streaming(type: PART REDISTRIBUTE PART LOCAL)",
						   create_stream_scan},
	[STREAM_PART_BROADCAST] =
		{"Streaming(type: PART REDISTRIBUTE PART BROADCAST)",
		 create_stream_scan},
};
