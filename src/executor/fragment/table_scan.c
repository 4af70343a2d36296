/*
 * table_scan.c
 *		Run-time filters and prefetching for a table that a hash join reads.
 *
 * The side of a join that stays in place gets what a stream gets.  Its filter
 * is a scan key, so a row without a match is dropped before it is put in a
 * slot.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "storage/bufmgr.h"

#include "common/compat.h"
#include "executor/fragment/prefetch.h"
#include "executor/fragment/probe.h"
#include "executor/fragment/table_scan.h"
#include "common/keyhash.h"

/* A filter saves less here than on a stream. */
#define FILTER_USELESS_SHARE 0.5

#define MAX_FILTER_COLUMNS 16

typedef struct TableFilter
{
	const Probe *probe;
	int64 *rows_filtered;
	Bloom bloom;
	BloomTrial trial;
	KeyHash *hashes;
	bool is_first;	   /* of its scan's */
	int next_column;   /* of the row being tested, */
	uint64 hash;	   /* and the hash of those before it */
	BlockNumber block; /* of that row */
} TableFilter;

typedef struct AssistedScan
{
	ScanState *scan;
	ExecProcNodeMtd next_row; /* the SeqScan's own */
	Prefetch prefetch;
	BlockNumber prefetched_block;
	int prefetched_index; /* of the first tuple that is not */

	List *filters;
	bool has_begun;

	MemoryContextCallback forget;
	struct AssistedScan *next;
} AssistedScan;

static AssistedScan *assisted_scans = NULL; /* those of the running fragment */

static bool
test_column(FunctionCallInfo fcinfo, TableFilter *filter)
{
	int column = filter->next_column++;
	bool passes;

	if (filter->trial.failed)
		return true;
	filter->hash =
		keyhash_add(&filter->hashes[column], column > 0 ? filter->hash : 0,
					PG_GETARG_DATUM(0));
	if (filter->next_column < list_length(filter->probe->scan_attnos))
		return true;

	passes = bloom_test(&filter->bloom, filter->hash, &filter->trial);
	*filter->rows_filtered += !passes;
	return passes;
}

/* The scan has not touched the tuples of an all-visible page, and would wait for each in turn. */
static void
prefetch_tuples(const HeapScanDescData *scan)
{
	Page page = BufferGetPage(scan->rs_cbuf);

	for (int i = 0; i < scan->rs_ntuples; i++)
		__builtin_prefetch(
			PageGetItem(page, PageGetItemId(page, scan->rs_vistuples[i])) +
			SizeofHeapTupleHeader);
}

/* The functions of the scan keys for a filter's columns.  Their argument is the TableFilter. */
static Datum
test_first_column(PG_FUNCTION_ARGS)
{
	TableFilter *filter = (TableFilter *) PG_GETARG_POINTER(1);
	HeapScanDesc scan =
		(HeapScanDesc) ((ScanState *) filter->probe->scan)->ss_currentScanDesc;

	if (scan->rs_cblock != filter->block && filter->is_first &&
		(scan->rs_base.rs_flags & SO_ALLOW_PAGEMODE))
		prefetch_tuples(scan);
	filter->block = scan->rs_cblock;
	filter->next_column = 0;
	PG_RETURN_BOOL(test_column(fcinfo, filter));
}

static Datum
test_next_column(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(test_column(fcinfo, (TableFilter *) PG_GETARG_POINTER(1)));
}

/* The hash tables are built, and the SeqScan has yet to open its scan. */
static void
begin_filtered_scan(AssistedScan *assisted)
{
	ScanState *scan = assisted->scan;
	ScanKeyData keys[MAX_FILTER_COLUMNS];
	List *made = NIL;
	int nkeys = 0;

	foreach_ptr (TableFilter, filter,
				 scan->ss_currentScanDesc ? NIL : assisted->filters)
	{
		List *attnos = filter->probe->scan_attnos;

		if (nkeys + list_length(attnos) > MAX_FILTER_COLUMNS ||
			(filter->bloom = probe_make_filter(filter->probe)).nwords == 0)
			continue;
		filter->hashes = keyhashes_create(
			RelationGetDescr(scan->ss_currentRelation), attnos);
		foreach_int (attno, attnos)
			keys[nkeys++] = (ScanKeyData){
				.sk_attno = attno,
				.sk_func = {.fn_addr = foreach_current_index(attno) == 0
										   ? test_first_column
										   : test_next_column,
							.fn_nargs = 2,
							.fn_strict = true},
				.sk_argument = PointerGetDatum(filter)};
		filter->is_first = made == NIL;
		filter->block = InvalidBlockNumber;
		made = lappend(made, filter);
	}

	assisted->filters = made;
	assisted->has_begun = true;
	if (nkeys > 0)
		scan->ss_currentScanDesc = table_beginscan(
			scan->ss_currentRelation, scan->ps.state->es_snapshot, nkeys, keys);
}

/* The filter that is on just the column to prefetch for, or NULL. */
static TableFilter *
prefetched_filter(const AssistedScan *assisted)
{
	foreach_ptr (TableFilter, filter, assisted->filters)
	{
		if (!filter->trial.failed &&
			list_length(filter->probe->scan_attnos) == 1 &&
			linitial_int(filter->probe->scan_attnos) ==
				assisted->prefetch.attno)
			return filter;
	}
	return NULL;
}

static bool
has_useful_filter(const AssistedScan *assisted)
{
	foreach_ptr (TableFilter, filter, assisted->filters)
	{
		if (!filter->trial.failed)
			return true;
	}
	return false;
}

/* The scan holds a pin, and has already found the page's tuples visible. */
static void
prefetch_from_page(AssistedScan *assisted, const HeapScanDescData *scan)
{
	Page page = BufferGetPage(scan->rs_cbuf);
	TableFilter *filter = prefetched_filter(assisted);
	int index = scan->rs_cindex;
	int nkeys = 0;
	Datum keys[PREFETCH_ROWS];

	for (; index < scan->rs_ntuples && nkeys < PREFETCH_ROWS; index++)
	{
		ItemId item = PageGetItemId(page, scan->rs_vistuples[index]);
		HeapTupleData tuple = {.t_len = ItemIdGetLength(item),
							   .t_data =
								   (HeapTupleHeader) PageGetItem(page, item)};
		bool isnull;

		keys[nkeys] =
			heap_getattr(&tuple, assisted->prefetch.attno,
						 RelationGetDescr(scan->rs_base.rs_rd), &isnull);
		nkeys += filter == NULL ||
				 (!isnull &&
				  bloom_may_have(&filter->bloom,
								 keyhash_add(filter->hashes, 0, keys[nkeys])));
	}

	prefetch_buckets(&assisted->prefetch, keys, 1, nkeys);
	assisted->prefetched_block = scan->rs_cblock;
	assisted->prefetched_index = index;
}

static TupleTableSlot *
next_assisted_row(PlanState *node)
{
	AssistedScan *assisted = assisted_scans;
	HeapScanDesc scan;
	TupleTableSlot *slot;

	while (&assisted->scan->ps != node)
		assisted = assisted->next;
	if (unlikely(!assisted->has_begun))
		begin_filtered_scan(assisted);

	slot = assisted->next_row(node);
	if (TupIsNull(slot))
		return slot;

	scan = (HeapScanDesc) assisted->scan->ss_currentScanDesc;
	if (scan->rs_base.rs_nkeys > 0 && !has_useful_filter(assisted))
		scan->rs_base.rs_nkeys = 0;
	if ((scan->rs_cindex >= assisted->prefetched_index ||
		 scan->rs_cblock != assisted->prefetched_block) &&
		node->qual == NULL && (scan->rs_base.rs_flags & SO_ALLOW_PAGEMODE) &&
		prefetch_pays(&assisted->prefetch))
		prefetch_from_page(assisted, scan);
	return slot;
}

static void
forget_assisted_scans(void *arg)
{
	assisted_scans = NULL;
}

/* Take on a scan that runs once; NULL unless it is a plain one of a heap. */
static AssistedScan *
assist(PlanState *scan)
{
	AssistedScan *assisted;

	if (!IsA(scan, SeqScanState) || scan->plan->parallel_aware ||
		((ScanState *) scan)->ss_currentRelation->rd_tableam !=
			GetHeapamTableAmRoutine())
		return NULL;
	for (assisted = assisted_scans; assisted; assisted = assisted->next)
	{
		if (&assisted->scan->ps == scan)
			return assisted;
	}

	assisted = palloc0(sizeof(AssistedScan));
	assisted->scan = (ScanState *) scan;
	assisted->next_row = scan->ExecProcNodeReal;
	assisted->forget.func = forget_assisted_scans;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &assisted->forget);
	assisted->next = assisted_scans;
	assisted_scans = assisted;
	ExecSetExecProcNode(scan, next_assisted_row);
	return assisted;
}

/* For either input of a join. */
void
prefetch_for_table(HashJoinState *join, PlanState *scan)
{
	AssistedScan *assisted = assist(scan);

	if (assisted)
		assisted->prefetch = prefetch_for(join, scan);
}

/* Returns whether a Probe's scan can be filtered.  The rows that it drops are counted. */
bool
filter_table(const Probe *probe, int64 *rows_filtered)
{
	AssistedScan *assisted = assist(probe->scan);
	TableFilter *filter;

	if (assisted == NULL)
		return false;
	filter = palloc(sizeof(TableFilter));
	*filter =
		(TableFilter){probe, rows_filtered, .trial = {FILTER_USELESS_SHARE}};

	/* The planner has put the join that drops most rows lowest, and that comes to us last. */
	assisted->filters = lcons(filter, assisted->filters);
	return true;
}
