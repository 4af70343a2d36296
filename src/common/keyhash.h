/*
 * keyhash.h
 *		Hashing a key as hash partitioning does.
 */
#ifndef DIST_JOIN_KEYHASH_H
#define DIST_JOIN_KEYHASH_H

#include "catalog/partition.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/fmgroids.h"

/* The default hash of one type. */
typedef struct KeyHash
{
	FmgrInfo function;
	Oid collation;
	bool is_plain_text;	   /* its hash is that of its bytes */
	MemoryContext scratch; /* for what the function allocates */
} KeyHash;

extern void keyhash_init(KeyHash *hash, Oid type, Oid collation);
extern KeyHash *keyhashes_create(TupleDesc desc, const List *attnos);
extern uint64 keyhash_call(KeyHash *hash, Datum value);

/* How hashint8() reduces a value, so that it hashes like an equal int4. */
static inline uint32
fold_int8(int64 value)
{
	uint32 high = (uint64) value >> 32;

	return (uint32) value ^ (value >= 0 ? high : ~high);
}

/*
 * Add a value that is not null to the hash of the columns before it, which
 * starts at 0.  This must agree with compute_partition_hash_value().
 */
static inline uint64
keyhash_add(KeyHash *hash, uint64 so_far, Datum value)
{
	uint64 own;

	if (hash->function.fn_oid == F_HASHINT4EXTENDED)
		own = hash_bytes_uint32_extended(DatumGetInt32(value),
										 HASH_PARTITION_SEED);
	else if (hash->function.fn_oid == F_HASHINT8EXTENDED)
		own = hash_bytes_uint32_extended(fold_int8(DatumGetInt64(value)),
										 HASH_PARTITION_SEED);
	else
		own = keyhash_call(hash, value);
	return hash_combine64(so_far, own);
}

/* The hash of some columns of a row that has been taken apart.  Nulls add nothing. */
static inline uint64
keyhashes_row(KeyHash *hashes, const List *attnos, const TupleTableSlot *slot)
{
	uint64 hash = 0;

	for (int i = 0; i < list_length(attnos); i++)
	{
		int column = list_nth_int(attnos, i) - 1;

		if (!slot->tts_isnull[column])
			hash = keyhash_add(&hashes[i], hash, slot->tts_values[column]);
	}
	return hash;
}

#endif /* DIST_JOIN_KEYHASH_H */
