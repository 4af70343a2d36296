/*
 * scan.c
 *		The Vector Seq Scan of a heap table.
 *
 * Core's scan, or cached_pages.c, reads each page and finds its visible tuples.  We take all of
 * those at once, and keep the page pinned for as long as the batch points into it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"

#include "common/compat.h"
#include "executor/vector/cached_pages.h"
#include "executor/vector/deform.h"
#include "executor/vector/nodes.h"

/* So many stay in the processor's second cache, and in a large scan's ring of buffers. */
#define MAX_PINS 24

#define CACHE_LINE_SIZE 64

/* Of wider tuples, most bytes are never looked at. */
#define WIDE_TUPLE_SIZE 320

typedef struct VectorScanState
{
	VectorNode node;
	Deformer *deformer;
	bool reads_tuples;		/* count(*) does not */
	ItemPointerData *ctids; /* NULL unless wanted */
	int next_tuple;			/* among the visible ones of the scan's page */
	int page_tuples;
	bool has_seen_end;
	bool is_cached; /* see cached_pages.c */
	int max_pins;
	int npins;
	Buffer pins[MAX_PINS];
	HeapTupleHeader tuples[VECTOR_ROWS];
} VectorScanState;

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	VectorScanState *state = (VectorScanState *) node;
	Bitmapset *attnos = NULL;

	vector_begin(&state->node, eflags);
	foreach_node (Var, var, scope_vars(state->node.projector->scope))
	{
		if (var->varattno > 0)
			attnos = bms_add_member(attnos, var->varattno);
		else if (var->varattno == SelfItemPointerAttributeNumber)
			state->ctids = palloc(VECTOR_ROWS * sizeof(ItemPointerData));
	}

	state->deformer =
		deformer_create(RelationGetDescr(node->ss.ss_currentRelation), attnos);
	state->reads_tuples = attnos != NULL;
	state->max_pins = Max(Min(NBuffers / MaxBackends / 4, MAX_PINS), 1);
}

static void
release_pins(VectorScanState *state)
{
	while (state->npins > 0)
		ReleaseBuffer(state->pins[--state->npins]);
}

/*
 * Nobody has looked at the tuples of an all-visible page yet.  Memory is read fastest in
 * order, and by real loads: a burst of prefetch instructions is mostly dropped.
 */
static void
load_into_cache(const volatile char *page)
{
	for (int offset = 0; offset < BLCKSZ; offset += CACHE_LINE_SIZE)
		(void) page[offset];
}

/* By core's own loop, which takes us to have come to the page's last tuple. */
static bool
next_page_from_core(const VectorScanState *state, HeapScanDesc scan)
{
	if (state->page_tuples > 0)
		scan->rs_cindex = state->page_tuples - 1;
	if (heap_getnext(&scan->rs_base, ForwardScanDirection) == NULL)
		return false;
	remember_buffer(scan);
	return true;
}

/* Have the scan go on to the next page that has a visible tuple. */
static bool
next_page(VectorScanState *state, HeapScanDesc scan)
{
	bool is_first = state->page_tuples == 0;

	if (state->has_seen_end)
		return false;
	if (is_first)
		state->is_cached = is_mostly_cached(scan);
	state->has_seen_end = state->is_cached ? !next_cached_page(scan, is_first)
										   : !next_page_from_core(state, scan);
	if (state->has_seen_end)
		return false;

	Assert(scan->rs_base.rs_flags & SO_ALLOW_PAGEMODE);
	state->next_tuple = 0;
	state->page_tuples = scan->rs_ntuples;
	if (state->reads_tuples && state->page_tuples >= BLCKSZ / WIDE_TUPLE_SIZE)
		load_into_cache(BufferGetPage(scan->rs_cbuf));

	/* Core's loop has counted the first. */
	if (pgstat_should_count_relation(scan->rs_base.rs_rd))
		returned_tuples(scan->rs_base.rs_rd) +=
			state->page_tuples - !state->is_cached;
	return true;
}

/* Returns how many. */
static int
take_tuples(VectorScanState *state, const HeapScanDescData *scan, int first_row)
{
	Page page = BufferGetPage(scan->rs_cbuf);
	const OffsetNumber *offsets = scan->rs_vistuples + state->next_tuple;
	int count =
		Min(state->page_tuples - state->next_tuple, VECTOR_ROWS - first_row);

	IncrBufferRefCount(scan->rs_cbuf);
	state->pins[state->npins++] = scan->rs_cbuf;
	for (int i = 0; i < count; i++)
		state->tuples[first_row + i] = (HeapTupleHeader) PageGetItem(
			page, PageGetItemId(page, offsets[i]));
	for (int i = 0; state->ctids && i < count; i++)
		ItemPointerSet(&state->ctids[first_row + i], scan->rs_cblock,
					   offsets[i]);
	state->next_tuple += count;
	return count;
}

static int
read_pages(void *arg)
{
	VectorScanState *state = arg;
	ScanState *node = &state->node.css.ss;
	HeapScanDesc scan;
	int count = 0;

	if (node->ss_currentScanDesc == NULL)
		node->ss_currentScanDesc = table_beginscan(
			node->ss_currentRelation, node->ps.state->es_snapshot, 0, NULL);
	scan = (HeapScanDesc) node->ss_currentScanDesc;

	release_pins(state);
	while (count < VECTOR_ROWS && state->npins < state->max_pins &&
		   (state->next_tuple < state->page_tuples || next_page(state, scan)))
		count += take_tuples(state, scan, count);
	deformer_start(state->deformer, state->tuples, count);
	return count;
}

static Vector
load_from_pages(void *arg, const Var *var, Selection rows, VectorSpace *space)
{
	VectorScanState *state = arg;
	Oid relid = RelationGetRelid(state->node.css.ss.ss_currentRelation);

	if (var->varattno > 0)
		return deform_column(state->deformer, var->varattno, rows);

	for (int i = 0; i < rows.count; i++)
		space->values[rows.rows[i]] =
			var->varattno == TableOidAttributeNumber
				? (Datum) (int32) relid
				: PointerGetDatum(&state->ctids[rows.rows[i]]);
	return vector_in(space, false);
}

static void
rescan_scan(CustomScanState *node)
{
	VectorScanState *state = (VectorScanState *) node;

	vector_restart(&state->node);
	release_pins(state);
	state->next_tuple = state->page_tuples = 0;
	state->has_seen_end = false;
	if (node->ss.ss_currentScanDesc)
		table_rescan(node->ss.ss_currentScanDesc, NULL);
}

static void
end_scan(CustomScanState *node)
{
	release_pins((VectorScanState *) node);
	if (node->ss.ss_currentScanDesc)
		table_endscan(node->ss.ss_currentScanDesc);
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return table_parallelscan_estimate(node->ss.ss_currentRelation,
									   node->ss.ps.state->es_snapshot);
}

static void
attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	node->ss.ss_currentScanDesc =
		table_beginscan_parallel(node->ss.ss_currentRelation, shared);
}

static void
create_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	table_parallelscan_initialize(node->ss.ss_currentRelation, shared,
								  node->ss.ps.state->es_snapshot);
	attach_shared(node, NULL, shared);
}

static void
reset_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	table_parallelscan_reinitialize(node->ss.ss_currentRelation, shared);
}

static const VectorMethods scan_exec_methods = {
	{VECTOR_CORE_METHODS("Vector Seq Scan", begin_scan, vector_next_row,
						 end_scan, rescan_scan, explain_vector_node),
	 .EstimateDSMCustomScan = estimate_shared,
	 .InitializeDSMCustomScan = create_shared,
	 .ReInitializeDSMCustomScan = reset_shared,
	 .InitializeWorkerCustomScan = attach_shared},
	read_pages,
	load_from_pages};

static Node *
create_scan(CustomScan *plan)
{
	return new_vector_node(sizeof(VectorScanState), &scan_exec_methods);
}

const CustomScanMethods vector_scan_methods = {"Vector Seq Scan", create_scan};
