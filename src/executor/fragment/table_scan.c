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

typedef struct AssistedScan
{
	ScanState *scan;
	ExecProcNodeMtd next_row; /* the SeqScan's own */
	Prefetch prefetch;
	BlockNumber prefetched_block;
	int prefetched_index; /* of the first tuple that is not */

	Probe probe; /* until the scan begins */
	Bloom filter;
	BloomTrial trial;
	KeyHash hash;
	int64 *rows_filtered;

	MemoryContextCallback forget;
	struct AssistedScan *next;
} AssistedScan;

static AssistedScan *assisted_scans = NULL; /* those of the running fragment */

/* The scan key's function.  Its argument is the AssistedScan. */
static Datum
may_have_match(PG_FUNCTION_ARGS)
{
	AssistedScan *assisted = (AssistedScan *) PG_GETARG_POINTER(1);
	bool passes = bloom_test(
		&assisted->filter, keyhash_add(&assisted->hash, 0, PG_GETARG_DATUM(0)),
		&assisted->trial);

	*assisted->rows_filtered += !passes;
	PG_RETURN_BOOL(passes);
}

/* The hash table is built, and the SeqScan has yet to open its scan. */
static void
begin_filtered_scan(AssistedScan *assisted)
{
	ScanState *scan = assisted->scan;
	const EState *estate = scan->ps.state;
	const FormData_pg_attribute *column =
		TupleDescAttr(RelationGetDescr(scan->ss_currentRelation),
					  assisted->probe.scan_attno - 1);
	ScanKeyData key = {.sk_attno = column->attnum,
					   .sk_func = {.fn_addr = may_have_match,
								   .fn_nargs = 2,
								   .fn_strict = true},
					   .sk_argument = PointerGetDatum(assisted)};

	assisted->filter = probe_make_filter(&assisted->probe);
	assisted->probe.join = NULL;
	if (assisted->filter.nwords == 0 || scan->ss_currentScanDesc)
		return;

	keyhash_init(&assisted->hash, column->atttypid, column->attcollation);
	scan->ss_currentScanDesc =
		table_beginscan(scan->ss_currentRelation, estate->es_snapshot, 1, &key);
}

/* The scan holds a pin, and has already found the page's tuples visible. */
static void
prefetch_from_page(AssistedScan *assisted, const HeapScanDescData *scan)
{
	Page page = BufferGetPage(scan->rs_cbuf);
	bool filtering = scan->rs_base.rs_nkeys > 0 &&
					 assisted->probe.scan_attno == assisted->prefetch.attno;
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
		nkeys += !filtering ||
				 bloom_may_have(&assisted->filter,
								keyhash_add(&assisted->hash, 0, keys[nkeys]));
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
	if (unlikely(assisted->probe.join))
		begin_filtered_scan(assisted);

	slot = assisted->next_row(node);
	if (TupIsNull(slot))
		return slot;

	scan = (HeapScanDesc) assisted->scan->ss_currentScanDesc;
	if (assisted->trial.failed)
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

/*
 * Take on either input of a join that runs once, if it is a plain scan of a
 * heap. It is filtered only if there is a count to add to, where EXPLAIN will
 * show it.
 */
void
assist_table_scan(HashJoinState *join, PlanState *scan, int64 *rows_filtered)
{
	AssistedScan *assisted;

	if (!IsA(scan, SeqScanState) || scan->plan->parallel_aware ||
		((ScanState *) scan)->ss_currentRelation->rd_tableam !=
			GetHeapamTableAmRoutine())
		return;

	assisted = palloc0(sizeof(AssistedScan));
	assisted->scan = (ScanState *) scan;
	assisted->next_row = scan->ExecProcNodeReal;
	assisted->prefetch = prefetch_for(join, scan);
	if (rows_filtered)
		assisted->probe =
			probe_for(join, InvalidAttrNumber, scan->plan->plan_rows);
	assisted->trial.useless_share = FILTER_USELESS_SHARE;
	assisted->rows_filtered = rows_filtered;

	assisted->forget.func = forget_assisted_scans;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &assisted->forget);
	assisted->next = assisted_scans;
	assisted_scans = assisted;
	ExecSetExecProcNode(scan, next_assisted_row);
}
