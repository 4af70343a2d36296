/*
 * stream_scan.c
 *		The plan node that consumes a BROADCAST or REDISTRIBUTE stream.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "common/compat.h"
#include "executor/fragment/explain.h"
#include "executor/fragment/prefetch.h"
#include "executor/fragment/probe.h"
#include "executor/fragment/stream.h"
#include "executor/fragment/stream_index.h"
#include "executor/fragment/table_scan.h"

/* An index costs about as much as so many passes, and a shorter pass as a lookup. */
#define PASSES_BEFORE_INDEX 8
#define SHORTEST_INDEXED_PASS 64

typedef struct StreamScanState
{
	CustomScanState css;
	Stream *stream;
	bool never_rescanned;
	RowCodec *codec;
	SpoolReader *reader;
	BatchCursor batch;

	List *probes; /* until their filters have been sent */

	/* Rows that were decoded early for the sake of a hash join, end to end. */
	Prefetch prefetch;
	bool prefetching;
	Datum *ahead_values;
	bool *ahead_isnull;
	int ahead_next;
	int ahead_end;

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

static const CustomExecMethods stream_exec_methods;

static StreamScanState *
as_stream_scan(PlanState *state)
{
	if (IsA(state, CustomScanState) &&
		((CustomScanState *) state)->methods == &stream_exec_methods)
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
	StreamScanState *state =
		(StreamScanState *) newNode(sizeof(StreamScanState), T_CustomScanState);

	state->css.methods = &stream_exec_methods;
	state->stream =
		&current_streams->streams[linitial_int(plan->custom_private)];
	return (Node *) state;
}

static void
begin_stream_scan(CustomScanState *node, EState *estate, int eflags)
{
	StreamScanState *state = (StreamScanState *) node;
	TupleDesc desc = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	state->codec = codec_create(desc, desc->natts);
	state->ahead_values = palloc(PREFETCH_ROWS * desc->natts * sizeof(Datum));
	state->ahead_isnull = palloc(PREFETCH_ROWS * desc->natts * sizeof(bool));

	/* Not so a copy of the plan that rechecks a row; see next_batch(). */
	if (estate->es_epq_active == NULL)
		state->stream->consumers = lappend(state->stream->consumers, state);
}

static bool
next_batch(StreamScanState *state)
{
	CHECK_FOR_INTERRUPTS();
	if (state->probes != NIL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(state->stream->set->context);

		stream_share_filters(state->stream, state->probes);
		state->probes = NIL;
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
	batch_open(state->codec, &state->batch);
	state->prefetching =
		prefetch_pays(&state->prefetch) && codec_reads_in_place(state->codec);
	return true;
}

static void
read_ahead(StreamScanState *state, int ncolumns)
{
	int nrows = 0;

	for (; nrows < PREFETCH_ROWS && batch_has_rows(&state->batch); nrows++)
		batch_read(state->codec, &state->batch,
				   &state->ahead_values[nrows * ncolumns],
				   &state->ahead_isnull[nrows * ncolumns]);
	prefetch_buckets(&state->prefetch,
					 &state->ahead_values[state->prefetch.attno - 1], ncolumns,
					 nrows);
	state->ahead_next = 0;
	state->ahead_end = nrows * ncolumns;
}

static TupleTableSlot *
next_row(ScanState *node)
{
	StreamScanState *state = (StreamScanState *) node;
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);
	int ncolumns = slot->tts_tupleDescriptor->natts;

	if (state->ahead_next == state->ahead_end)
	{
		while (unlikely(!batch_has_rows(&state->batch)))
		{
			if (!next_batch(state))
				return slot;
		}
		if (!state->prefetching)
		{
			batch_read(state->codec, &state->batch, slot->tts_values,
					   slot->tts_isnull);
			return ExecStoreVirtualTuple(slot);
		}
		read_ahead(state, ncolumns);
	}

	for (int i = 0; i < ncolumns; i++, state->ahead_next++)
	{
		slot->tts_values[i] = state->ahead_values[state->ahead_next];
		slot->tts_isnull[i] = state->ahead_isnull[state->ahead_next];
	}
	return ExecStoreVirtualTuple(slot);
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
			MemoryContextSwitchTo(state->css.ss.ps.state->es_query_cxt);

		state->index = stream_index_create(&state->css.ss, state->has_seen_end);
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
	return next_row(&state->css.ss);
}

static TupleTableSlot *
exec_stream_scan(CustomScanState *node)
{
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

/* Let the scans below a hash join help it along. */
static void
assist_hash_join(HashJoinState *join)
{
	PlanState *inputs[] = {outerPlanState(join),
						   outerPlanState(innerPlanState(join))};
	Stream *build = NULL;

	prefetch_for_later_batches(join);
	for (int i = 0; i < lengthof(inputs); i++)
	{
		if (as_stream_scan(inputs[i]))
			as_stream_scan(inputs[i])->prefetch = prefetch_for(join, inputs[i]);
		else
			prefetch_for_table(join, inputs[i]);
	}

	/* EXPLAIN shows what is dropped of a table with the stream that it does not match. */
	find_stream(inputs[1], &build);
	foreach_ptr (Probe, probe, find_probes(join))
	{
		StreamScanState *scan = as_stream_scan(probe->scan);

		if (scan && can_filter(scan->stream))
			scan->probes = lappend(scan->probes, probe);
		else if (!filter_table(probe, build ? &build->report.rows_filtered
											: palloc0(sizeof(int64))))
			continue;
		await_hash_table(probe);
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
		if (IsA(node, HashJoinState))
			assist_hash_join((HashJoinState *) node);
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

static const CustomExecMethods stream_exec_methods = {
	.CustomName = "Streaming",
	.BeginCustomScan = begin_stream_scan,
	.ExecCustomScan = exec_stream_scan,
	.EndCustomScan = end_stream_scan,
	.ReScanCustomScan = rescan_stream_scan,
	.ExplainCustomScan = explain_stream_scan,
};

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
