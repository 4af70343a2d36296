/*
 * keyhash.c
 *		Hashing a key as hash partitioning does.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "common/keyhash.h"

void
keyhash_init(KeyHash *hash, Oid type, Oid collation)
{
	Oid function = lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC)
					   ->hash_extended_proc;

	if (!OidIsValid(function))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("could not identify an extended hash function for type %s",
				   format_type_be(type)));

	fmgr_info(function, &hash->function);
	hash->collation = collation;
	hash->is_plain_text = function == F_HASHTEXTEXTENDED &&
						  OidIsValid(collation) &&
						  get_collation_isdeterministic(collation);
	hash->scratch = AllocSetContextCreate(CurrentMemoryContext, "dist_join key",
										  ALLOCSET_SMALL_SIZES);
}

uint64
keyhash_call(KeyHash *hash, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(hash->scratch);
	uint64 result = DatumGetUInt64(
		FunctionCall2Coll(&hash->function, hash->collation, value,
						  UInt64GetDatum(HASH_PARTITION_SEED)));

	MemoryContextSwitchTo(caller);
	MemoryContextReset(hash->scratch);
	return result;
}

/* One for each of some columns. */
KeyHash *
keyhashes_create(TupleDesc desc, const List *attnos)
{
	KeyHash *hashes = palloc(list_length(attnos) * sizeof(KeyHash));

	for (int i = 0; i < list_length(attnos); i++)
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(desc, list_nth_int(attnos, i) - 1);

		keyhash_init(&hashes[i], column->atttypid, column->attcollation);
	}
	return hashes;
}
