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

#include "executor/hashjoin.h"

#include "compat.h"
#include "executor/prefetch.h"
#include "executor/probe.h"
#include "keyhash.h"

/* A smaller hash table stays in the processor's cache. */
#define PREFETCH_MIN_BUCKETS 32768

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
