/*
 * hash_key.h
 *		Hashing and comparing the keys of joins, groups and IN lists.
 */
#ifndef DIST_JOIN_HASH_KEY_H
#define DIST_JOIN_HASH_KEY_H

#include "executor/kernels/comparison.h"
#include "executor/kernels/store.h"

/* The left and the right operand of a key's equality operator. */
typedef enum KeySide
{
	SIDE_PROBING,
	SIDE_STORED
} KeySide;

typedef struct HashedKey
{
	ValueClass class;
	Shape shapes[2]; /* by KeySide */
	FmgrInfo hashes[2];
	FmgrInfo equals;
	Oid collation;
	MemoryContext scratch; /* for what those functions allocate */
} HashedKey;

/* Rows of a batch, each with an entry that it may match. */
typedef struct Pairs
{
	int count;
	RowNumber *rows;
	EntryNumber *entries;
} Pairs;

/* Every bit of the result depends on every bit of the word. */
static inline uint64
mix_word(uint64 so_far, uint64 word)
{
	uint128 product =
		(uint128) (so_far ^ word ^ UINT64CONST(0x2D358DCCAA6C78A5)) *
		UINT64CONST(0x9E3779B97F4A7C15);

	return (uint64) (product >> 64) ^ (uint64) product;
}

extern bool can_be_hash_key(Oid opno);
extern HashedKey *hash_key_create(Oid opno, Oid collation, Shape probing,
								  Shape stored);
extern void hash_rows(List *keys, KeySide side, const Vector *columns,
					  int count, uint64 *hashes);
extern void match_keys(List *keys, const Vector *columns, const Store *store,
					   Pairs *pairs);

#endif /* DIST_JOIN_HASH_KEY_H */
