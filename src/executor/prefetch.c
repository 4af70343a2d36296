/*
 * prefetch.c
 *		Loading a hash join's buckets ahead of its rows.
 *
 * A join with a large hash table spends most of its time waiting for memory,
 *one row after the other.  A scan that can see its next rows, in a batch or on
 *a page, can have the processor fetch many buckets at once.
 *
 * This guesses at how the join hashes.  A wrong guess only wastes the effort.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "executor/hashjoin.h"
#include "storage/bufmgr.h"

#include "compat.h"
#include "executor/prefetch.h"
#include "executor/probe.h"
#include "keyhash.h"

/* A smaller hash table stays in the processor's cache. */
#define PREFETCH_MIN_BUCKETS 32768

/* A SeqScan whose rows we look at early. */
typedef struct WatchedScan
{
	PlanState *scan;
	ExecProcNodeMtd next_row;
	Prefetch prefetch;
	MemoryContextCallback forget;
	struct WatchedScan *next;
} WatchedScan;

static WatchedScan *watched_scans = NULL; /* those of the running fragment */

/* For a scan that is either input of a hash join. */
Prefetch
prefetch_for(const HashJoinState *join, const PlanState *scan)
{
	const HashJoin *plan = (HashJoin *) join->js.ps.plan;
	bool is_build_side = scan != outerPlanState(join);
	List *keys = is_build_side ? castNode(Hash, innerPlan(plan))->hashkeys
							   : plan->hashkeys;
	Oid type = exprType(linitial(keys));

	if (list_length(keys) > 1 || (type != INT4OID && type != INT8OID))
		return (Prefetch){.attno = InvalidAttrNumber};
	return (Prefetch){join, scanned_column(scan, linitial(keys)),
					  type == INT8OID, is_build_side};
}

bool
prefetch_pays(const Prefetch *prefetch)
{
	return prefetch->attno != InvalidAttrNumber &&
		   prefetch->join->hj_HashTable &&
		   prefetch->join->hj_HashTable->nbuckets >= PREFETCH_MIN_BUCKETS;
}

/* Start loading what the join will touch for some keys, "stride" Datums apart.
 */
void
prefetch_buckets(const Prefetch *prefetch, const Datum *keys, int stride,
				 int nrows)
{
	const HashJoinTableData *table = prefetch->join->hj_HashTable;
	HashJoinTuple *links[PREFETCH_ROWS];

	for (int row = 0; row < nrows; row++)
	{
		Datum key = keys[row * stride];
		uint32 hash = hash_bytes_uint32(prefetch->key_is_int8
											? fold_int8(DatumGetInt64(key))
											: DatumGetInt32(key));

		links[row] = &table->buckets.unshared[hash & (table->nbuckets - 1)];
		__builtin_prefetch(links[row]);
	}

	/* Then each chain's first two tuples, which begin with the link to the
	 * next. */
	for (int depth = 0; depth < 2 && !prefetch->is_build_side; depth++)
	{
		int nchains = nrows;

		nrows = 0;
		for (int i = 0; i < nchains; i++)
		{
			HashJoinTuple tuple = *links[i];

			__builtin_prefetch(tuple);
			__builtin_prefetch((char *) tuple + HJTUPLE_OVERHEAD +
							   MAXALIGN(SizeofMinimalTupleHeader));
			links[nrows] = (HashJoinTuple *) tuple;
			nrows += tuple != NULL;
		}
	}
}

/* The scan holds a pin, and has already found these tuples visible. */
static void
prefetch_from_page(const Prefetch *prefetch, const HeapScanDescData *scan)
{
	Page page = BufferGetPage(scan->rs_cbuf);
	int nrows = Min(PREFETCH_ROWS, scan->rs_ntuples - scan->rs_cindex);
	Datum keys[PREFETCH_ROWS];

	for (int row = 0; row < nrows; row++)
	{
		ItemId item =
			PageGetItemId(page, scan->rs_vistuples[scan->rs_cindex + row]);
		HeapTupleData tuple = {.t_len = ItemIdGetLength(item),
							   .t_data =
								   (HeapTupleHeader) PageGetItem(page, item)};
		bool isnull;

		keys[row] =
			heap_getattr(&tuple, prefetch->attno,
						 RelationGetDescr(scan->rs_base.rs_rd), &isnull);
	}
	prefetch_buckets(prefetch, keys, 1, nrows);
}

static TupleTableSlot *
next_watched_row(PlanState *node)
{
	const WatchedScan *watched = watched_scans;
	const HeapScanDescData *scan;
	TupleTableSlot *slot;

	while (watched->scan != node)
		watched = watched->next;
	slot = watched->next_row(node);

	scan = (HeapScanDesc) ((SeqScanState *) node)->ss.ss_currentScanDesc;
	if (!TupIsNull(slot) && scan->rs_cindex % PREFETCH_ROWS == 0 &&
		(scan->rs_base.rs_flags & SO_ALLOW_PAGEMODE) &&
		prefetch_pays(&watched->prefetch))
		prefetch_from_page(&watched->prefetch, scan);
	return slot;
}

static void
forget_watched_scans(void *arg)
{
	watched_scans = NULL;
}

/* If a join's input is a scan that returns every row of a heap, look ahead in
 * it. */
void
prefetch_for_table_scan(const HashJoinState *join, PlanState *scan)
{
	WatchedScan *watched;

	if (!IsA(scan, SeqScanState) || scan->qual || scan->plan->parallel_aware ||
		((SeqScanState *) scan)->ss.ss_currentRelation->rd_tableam !=
			GetHeapamTableAmRoutine() ||
		prefetch_for(join, scan).attno == InvalidAttrNumber)
		return;

	watched = palloc(sizeof(WatchedScan));
	*watched = (WatchedScan){scan,
							 scan->ExecProcNodeReal,
							 prefetch_for(join, scan),
							 {.func = forget_watched_scans},
							 watched_scans};
	watched_scans = watched;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &watched->forget);
	ExecSetExecProcNode(scan, next_watched_row);
}
