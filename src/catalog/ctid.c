/*
 * ctid.c
 *		Keeping the ctids of a table's shards apart.
 *
 * Two shards can each have a row at (0,1), and DELETE ... WHERE ctid IN (...) must not
 * confuse them.  A page has far fewer rows than a ctid has room for, so each shard's
 * offsets are shifted into a range of its own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "catalog/ctid.h"
#include "catalog/tree.h"
#include "common/compat.h"

#define OFFSETS_PER_SHARD (MaxHeapTuplesPerPage + 1)
#define MAX_SHARDS (PG_UINT16_MAX / OFFSETS_PER_SHARD)

/* For a foreign partition.  Those of one table all have different remainders. */
int
ctid_shift(Oid partition)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(partition));
	bool isnull;
	const PartitionBoundSpec *bound = stringToNode(TextDatumGetCString(
		SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull)));

	if (bound->strategy != PARTITION_STRATEGY_HASH)
		return 0;
	if (bound->remainder < MAX_SHARDS)
		return bound->remainder * OFFSETS_PER_SHARD;

	/* Who has made the partitions by hand knows that each counts its own rows. */
	if (OidIsValid(distributed_table_of(partition)))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot use ctid with more than %d shards", MAX_SHARDS));
	return 0;
}

void
unshift_ctid(ItemPointer tid)
{
	tid->ip_posid %= OFFSETS_PER_SHARD;
}

/* shift_ctid(ctid, shift), on a datanode. */
PG_FUNCTION_INFO_V1(dist_join_shift_ctid);
Datum
dist_join_shift_ctid(PG_FUNCTION_ARGS)
{
	ItemPointer tid = palloc(sizeof(ItemPointerData));

	*tid = *(ItemPointer) PG_GETARG_POINTER(0);
	tid->ip_posid += PG_GETARG_INT32(1);
	PG_RETURN_POINTER(tid);
}
