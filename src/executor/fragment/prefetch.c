/*
 * prefetch.c
 *		Loading a hash join's buckets ahead of its rows.
 *
 * A join with a large hash table spends most of its time waiting for memory,
 * one row after the other.  Whoever can see its next rows, in a batch, on a
 * page or in a file, can have the processor fetch many buckets at once.
 *
 * This guesses at how the join hashes.  A wrong guess only wastes the effort.
 */
#include "postgres.h"

#include "executor/hashjoin.h"
#include "executor/nodeHash.h"
#include "port/atomics.h"

#include "common/compat.h"
#include "executor/fragment/prefetch.h"
#include "executor/fragment/probe.h"
#include "common/keyhash.h"

/* A smaller hash table stays in the processor's cache. */
#define PREFETCH_MIN_BUCKETS 32768

#define PREFETCH_DEPTH 3
#define PEEK_BYTES 2048

typedef struct SpillingJoin
{
	HashJoinState *join;
	ExecProcNodeMtd next_row; /* the HashJoin's own */
	off_t peeked_from;		  /* in the current batch's file */
	off_t peeked_to;
	MemoryContextCallback forget;
	struct SpillingJoin *next;
} SpillingJoin;

static SpillingJoin *spilling_joins = NULL; /* those of the running fragment */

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

/* Start loading what the join will touch for rows with these hash values. */
static void
prefetch_hashes(const HashJoinTableData *table, const uint32 *hashes, int nrows,
				bool is_build_side)
{
	HashJoinTuple *links[PREFETCH_ROWS];

	/* Or GCC finds that this function does nothing, and drops the calls. */
	pg_compiler_barrier();

	for (int row = 0; row < nrows; row++)
	{
		links[row] =
			&table->buckets.unshared[hashes[row] & (table->nbuckets - 1)];
		__builtin_prefetch(links[row]);
	}

	/* Then each chain's first tuples, which begin with the link to the next. */
	for (int depth = 0; depth < PREFETCH_DEPTH && !is_build_side; depth++)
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

/* The same for a scan's next keys, which are "stride" Datums apart. */
void
prefetch_buckets(const Prefetch *prefetch, const Datum *keys, int stride,
				 int nrows)
{
	HashJoinTable table = prefetch->join->hj_HashTable;
	uint32 hashes[PREFETCH_ROWS];
	int count = 0;

	for (int row = 0; row < nrows; row++)
	{
		Datum key = keys[row * stride];
		uint32 hash = hash_bytes_uint32(prefetch->key_is_int8
											? fold_int8(DatumGetInt64(key))
											: DatumGetInt32(key));
		int bucket;
		int batch;

		/* The rows of later batches only go to a file for now. */
		ExecHashGetBucketAndBatch(table, hash, &bucket, &batch);
		hashes[count] = hash;
		count += batch == 0;
	}
	prefetch_hashes(table, hashes, count, prefetch->is_build_side);
}

/*
 * Peek at the next rows of a batch's file: each is its hash value, then a
 * minimal tuple.  Staying within the block keeps the file's buffer loaded.
 */
static void
prefetch_from_file(SpillingJoin *spilling, BufFile *file)
{
	uint32 hashes[PREFETCH_ROWS];
	char bytes[PEEK_BYTES];
	uint32 header[2];
	int nrows = 0;
	int segment;
	off_t offset;
	Size size;
	Size next = 0;

	BufFileTell(file, &segment, &offset);
	if (offset >= spilling->peeked_from && offset < spilling->peeked_to)
		return;

	size = BufFileRead(file, bytes, Min(PEEK_BYTES, BLCKSZ - offset % BLCKSZ));
	if (BufFileSeek(file, segment, offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in hash-join temporary file"));

	while (nrows < PREFETCH_ROWS && next + sizeof(header) <= size)
	{
		memcpy(header, bytes + next, sizeof(header));
		hashes[nrows++] = header[0];
		next += sizeof(uint32) + header[1];
	}
	prefetch_hashes(spilling->join->hj_HashTable, hashes, nrows, false);
	spilling->peeked_from = offset;
	spilling->peeked_to = offset + next;
}

static TupleTableSlot *
next_joined_row(PlanState *node)
{
	SpillingJoin *spilling = spilling_joins;
	HashJoinTable table = ((HashJoinState *) node)->hj_HashTable;

	while (&spilling->join->js.ps != node)
		spilling = spilling->next;

	if (table && table->curbatch > 0 &&
		table->nbuckets >= PREFETCH_MIN_BUCKETS &&
		table->outerBatchFile[table->curbatch])
		prefetch_from_file(spilling, table->outerBatchFile[table->curbatch]);
	return spilling->next_row(node);
}

static void
forget_spilling_joins(void *arg)
{
	spilling_joins = NULL;
}

/* Should a join outgrow its memory, prefetch for the batches that it spills. */
void
prefetch_for_later_batches(HashJoinState *join)
{
	SpillingJoin *spilling;

	if (join->js.ps.plan->parallel_aware)
		return;

	spilling = palloc0(sizeof(SpillingJoin));
	spilling->join = join;
	spilling->next_row = join->js.ps.ExecProcNodeReal;
	spilling->forget.func = forget_spilling_joins;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &spilling->forget);
	spilling->next = spilling_joins;
	spilling_joins = spilling;
	ExecSetExecProcNode(&join->js.ps, next_joined_row);
}
