/*
 * partition_hash.c
 *		Hashing vectors of keys as hash partitioning does.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/uuid.h"

#include "columns/partition_hash.h"

/* The state of Bob Jenkins's lookup3, which core hashes with. */
typedef struct Lookup3
{
	uint32 word[3];
} Lookup3;

/* What hash_bytes_uint32_extended() has made of the seed, before it looks at the key. */
static inline Lookup3
seeded_state(void)
{
	static const int turns[] = {4, 6, 8, 16, 19, 4};
	uint32 start = 0x9e3779b9 + sizeof(uint32) + 3923095;
	Lookup3 state = {{start + (uint32) (HASH_PARTITION_SEED >> 32),
					  start + (uint32) HASH_PARTITION_SEED, start}};

	for (int i = 0; i < lengthof(turns); i++)
	{
		uint32 *own = &state.word[i % 3];
		uint32 *before = &state.word[(i + 2) % 3];

		*own = (*own - *before) ^ pg_rotate_left32(*before, turns[i]);
		*before += state.word[(i + 1) % 3];
	}
	return state;
}

#define STIR(own, other, turn) \
	((own) = ((own) ^ (other)) - pg_rotate_left32(other, turn))

/* The rest of that function, for eight keys at a time.  A call for each takes five times as long. */
static VECTORIZED void
hash_integers(Lookup3 seeded, const Datum *restrict keys, int count,
			  uint64 *restrict hashes)
{
	for (int i = 0; i < count; i++)
	{
		uint32 a = seeded.word[0] + fold_int8(keys[i]);
		uint32 b = seeded.word[1];
		uint32 c = seeded.word[2];

		STIR(c, b, 14);
		STIR(a, c, 11);
		STIR(b, a, 25);
		STIR(c, b, 16);
		STIR(a, c, 4);
		STIR(b, a, 14);
		STIR(c, b, 24);
		hashes[i] = hash_combine64(hashes[i], (uint64) b << 32 | c);
	}
}

static inline uint64
hash_value(KeyHash *function, Datum value)
{
	const unsigned char *data = (unsigned char *) DatumGetPointer(value);
	NumericSpace space;

	if (function->function.fn_oid == F_UUID_HASH_EXTENDED)
		return hash_bytes_extended(data, UUID_LEN, HASH_PARTITION_SEED);
	if (function->is_plain_text && !VARATT_IS_EXTERNAL(data) &&
		!VARATT_IS_COMPRESSED(data))
		return hash_bytes_extended((unsigned char *) VARDATA_ANY(data),
								   VARSIZE_ANY_EXHDR(data),
								   HASH_PARTITION_SEED);
	if (function->function.fn_oid == F_HASH_NUMERIC_EXTENDED)
		value = decimal_to_numeric(value, &space);
	return keyhash_call(function, value);
}

/* What keyhashes_row() gives for each of some rows, without gaps. */
void
partition_hashes(KeyHash *functions, const List *attnos, const Vector *columns,
				 Selection rows, uint64 *hashes)
{
	memset(hashes, 0, rows.count * sizeof(uint64));
	for (int key = 0; key < list_length(attnos); key++)
	{
		Oid function = functions[key].function.fn_oid;
		bool is_integer =
			function == F_HASHINT4EXTENDED || function == F_HASHINT8EXTENDED;
		VectorSpace space;
		Vector keys =
			vector_gather(columns[list_nth_int(attnos, key) - 1], rows, &space);
		uint64 before[VECTOR_ROWS];

		if (!is_integer)
		{
			for (int i = 0; i < rows.count; i++)
			{
				if (!vector_is_null(keys, i))
					hashes[i] = hash_combine64(
						hashes[i], hash_value(&functions[key], keys.values[i]));
			}
			continue;
		}

		if (keys.isnull)
			memcpy(before, hashes, rows.count * sizeof(uint64));
		hash_integers(seeded_state(), keys.values, rows.count, hashes);
		for (int i = 0; keys.isnull && i < rows.count; i++)
			hashes[i] = keys.isnull[i] ? before[i] : hashes[i];
	}
}
