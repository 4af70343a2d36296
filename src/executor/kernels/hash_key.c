/*
 * hash_key.c
 *		Hashing and comparing the keys of joins, groups and IN lists.
 *
 * These hashes never leave the process, so they need not be core's, which are slower.
 * A list of keys stands for the first columns of a batch, and of a store.
 */
#include "postgres.h"

#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "executor/kernels/hash_key.h"

#define NULL_WORD UINT64CONST(0xBF58476D1CE4E5B9)

/* Call a function with a constant for the class, so that it gets a loop for each. */
#define FOR_CLASS(class, function, ...) \
	switch (class) \
	{ \
		case CLASS_INTEGER: \
			function(CLASS_INTEGER, __VA_ARGS__); \
			break; \
		case CLASS_TEXT: \
			function(CLASS_TEXT, __VA_ARGS__); \
			break; \
		case CLASS_BPCHAR: \
			function(CLASS_BPCHAR, __VA_ARGS__); \
			break; \
		default: \
			function(class, __VA_ARGS__); \
	}

bool
can_be_hash_key(Oid opno)
{
	Oid left;
	Oid right;

	return op_strict(opno) && get_op_hash_functions(opno, &left, &right);
}

HashedKey *
hash_key_create(Oid opno, Oid collation, Shape probing, Shape stored)
{
	HashedKey *key = palloc(sizeof(HashedKey));
	Oid hashes[2];

	if (!get_op_hash_functions(opno, &hashes[SIDE_PROBING],
							   &hashes[SIDE_STORED]))
		elog(ERROR, "could not find hash function for hash operator %u", opno);

	*key = (HashedKey){comparison_of(get_opcode(opno), collation).class,
					   {probing, stored},
					   .collation = collation};
	fmgr_info(hashes[SIDE_PROBING], &key->hashes[SIDE_PROBING]);
	fmgr_info(hashes[SIDE_STORED], &key->hashes[SIDE_STORED]);
	fmgr_info(get_opcode(opno), &key->equals);
	if (key->class != CLASS_INTEGER)
		key->scratch = AllocSetContextCreate(
			CurrentMemoryContext, "dist_join key", ALLOCSET_DEFAULT_SIZES);
	return key;
}

static inline uint64
word_of_bytes(Bytes bytes)
{
	uint64 word = bytes.size << 56;
	uint64 piece;

	if (bytes.size <= sizeof(piece))
		return word ^ short_bytes_as_word(bytes.data, bytes.size);
	for (Size at = 0; at + sizeof(piece) < bytes.size; at += sizeof(piece))
	{
		memcpy(&piece, bytes.data + at, sizeof(piece));
		word = mix_word(word, piece);
	}
	memcpy(&piece, bytes.data + bytes.size - sizeof(piece), sizeof(piece));
	return word ^ piece;
}

/* All NaNs are equal, and so are both zeros. */
static inline uint64
word_of_float(double value)
{
	return value == 0 ? 0
					  : Float8GetDatum(isnan(value) ? get_float8_nan() : value);
}

static pg_noinline uint64
word_of_unusual(HashedKey *key, KeySide side, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(key->scratch);
	NumericSpace space;
	uint64 word;

	if (key->class == CLASS_DECIMAL)
		word = decimal_identity(value);
	else if (key->class == CLASS_TEXT || key->class == CLASS_BPCHAR)
		word = word_of_bytes(
			text_bytes(PointerGetDatum(PG_DETOAST_DATUM(value)), key->class));
	else
		word = DatumGetUInt32(FunctionCall1Coll(
			&key->hashes[side], key->collation,
			value_to_datum(key->shapes[side], value, &space)));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(key->scratch);
	return word;
}

/* A word that equal values share. */
static pg_attribute_always_inline uint64
word_of(ValueClass class, HashedKey *key, KeySide side, Datum value)
{
	Bytes bytes;

	switch (class)
	{
		case CLASS_INTEGER:
			return value;
		case CLASS_FLOAT4:
			return word_of_float(DatumGetFloat4(value));
		case CLASS_FLOAT8:
			return word_of_float(DatumGetFloat8(value));
		case CLASS_UUID:
			return word_of_bytes((Bytes){DatumGetPointer(value), UUID_LEN});
		case CLASS_DECIMAL:
			if (decimal_is_small(value))
				return decimal_identity(value);
			break;
		case CLASS_TEXT:
		case CLASS_BPCHAR:
			if (likely((bytes = text_bytes(value, class)).data))
				return word_of_bytes(bytes);
			break;
		default:
			break;
	}
	return word_of_unusual(key, side, value);
}

static pg_attribute_always_inline void
hash_column(ValueClass class, HashedKey *key, KeySide side, Vector column,
			int count, uint64 *hashes)
{
	for (int i = 0; i < count; i++)
		hashes[i] = mix_word(hashes[i],
							 vector_is_null(column, i)
								 ? NULL_WORD
								 : word_of(class, key, side, column.values[i]));
}

void
hash_rows(List *keys, KeySide side, const Vector *columns, int count,
		  uint64 *hashes)
{
	memset(hashes, 0, count * sizeof(uint64));
	foreach_ptr (HashedKey, key, keys)
	{
		FOR_CLASS(key->class, hash_column, key, side,
				  columns[foreach_current_index(key)], count, hashes);
	}
}

static pg_noinline bool
are_equal_to_core(HashedKey *key, Datum probing, Datum stored)
{
	MemoryContext caller = MemoryContextSwitchTo(key->scratch);
	LOCAL_FCINFO(fcinfo, 2);
	NumericSpace spaces[2];
	bool are_equal;

	InitFunctionCallInfoData(*fcinfo, &key->equals, 2, key->collation, NULL,
							 NULL);
	for (KeySide side = SIDE_PROBING; side <= SIDE_STORED; side++)
		fcinfo->args[side] = (NullableDatum){value_to_datum(
			key->shapes[side], side == SIDE_PROBING ? probing : stored,
			&spaces[side])};
	are_equal = DatumGetBool(FunctionCallInvoke(fcinfo));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(key->scratch);
	return are_equal && !fcinfo->isnull;
}

static pg_attribute_always_inline bool
are_equal(ValueClass class, HashedKey *key, Datum probing, Datum stored)
{
	Bytes left;
	Bytes right;

	switch (class)
	{
		case CLASS_INTEGER:
			return probing == stored;
		case CLASS_FLOAT4:
		case CLASS_FLOAT8:
		case CLASS_DECIMAL:
			if (probing == stored)
				return true;
			break;
		case CLASS_UUID:
			return memcmp(DatumGetPointer(probing), DatumGetPointer(stored),
						  UUID_LEN) == 0;
		case CLASS_TEXT:
		case CLASS_BPCHAR:
			/* The hashes agree, so most likely the blanks do too. */
			left = text_bytes(probing, CLASS_TEXT);
			right = text_bytes(stored, CLASS_TEXT);
			if (likely(left.data && right.data && bytes_are_equal(left, right)))
				return true;
			if (class == CLASS_BPCHAR && left.data && right.data)
				return bytes_are_equal(text_bytes(probing, class),
									   text_bytes(stored, class));
			break;
		default:
			break;
	}
	return are_equal_to_core(key, probing, stored);
}

static pg_attribute_always_inline void
match_column(ValueClass class, HashedKey *key, int place, Vector column,
			 const Store store, Pairs *pairs)
{
	Pairs given = *pairs;
	bool has_nulls = column.isnull || store.has_nulls[place];
	int count = 0;

	for (int i = 0; store.shapes[place].form > FORM_DECIMAL && i < given.count;
		 i++)
		__builtin_prefetch(DatumGetPointer(
			store_entry(&store, given.entries[i])->values[place]));

	for (int i = 0; i < given.count; i++)
	{
		RowNumber row = given.rows[i];
		const Entry *entry = store_entry(&store, given.entries[i]);
		int nnulls = has_nulls ? vector_is_null(column, row) +
									 entry_nulls(&store, entry)[place]
							   : 0;

		given.rows[count] = row;
		given.entries[count] = given.entries[i];
		count += nnulls > 0 ? nnulls == 2
							: are_equal(class, key, column.values[row],
										entry->values[place]);
	}
	pairs->count = count;
}

/* Keep the pairs whose keys are equal, in their order.  Here a null equals a null. */
void
match_keys(List *keys, const Vector *columns, const Store *store, Pairs *pairs)
{
	foreach_ptr (HashedKey, key, keys)
	{
		int place = foreach_current_index(key);

		FOR_CLASS(key->class, match_column, key, place, columns[place], *store,
				  pairs);
	}
}
