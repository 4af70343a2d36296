/*
 * bloom.h
 *		A Bloom filter of keys' hashes, for testing every row of a scan or a stream.
 *
 * All of a key's bits are in one word, so a test is one memory access.  Core's
 * lib/bloomfilter.c takes several, and is never smaller than a megabyte.
 */
#ifndef DIST_JOIN_BLOOM_H
#define DIST_JOIN_BLOOM_H

#include "port/pg_bitutils.h"

/* About one in fifty absent keys gets through. */
#define BLOOM_BITS_PER_KEY 12

#define BLOOM_TRIAL_ROWS 16384

typedef struct Bloom
{
	uint64 *words;
	uint32 nwords; /* a power of two, or 0 for no filter */
} Bloom;

static inline Bloom
bloom_make(uint32 nkeys)
{
	uint32 nwords =
		pg_nextpower2_32((uint64) nkeys * BLOOM_BITS_PER_KEY / 64 + 1);

	return (Bloom){palloc0(nwords * sizeof(uint64)), nwords};
}

static inline uint64 *
bloom_word(const Bloom *bloom, uint64 hash)
{
	return &bloom->words[(hash >> 32) & (bloom->nwords - 1)];
}

/* The lowest bits are left out, as they have chosen the node. */
static inline uint64
bloom_bits(uint64 hash)
{
	uint64 bits = 0;

	for (int shift = 8; shift < 32; shift += 6)
		bits |= UINT64CONST(1) << ((hash >> shift) & 63);
	return bits;
}

static inline void
bloom_add(Bloom *bloom, uint64 hash)
{
	*bloom_word(bloom, hash) |= bloom_bits(hash);
}

static inline bool
bloom_may_have(const Bloom *bloom, uint64 hash)
{
	return (*bloom_word(bloom, hash) & bloom_bits(hash)) == bloom_bits(hash);
}

/* Keeps count of a filter's tests, to tell when it has stopped paying. */
typedef struct BloomTrial
{
	double useless_share; /* of rows that pass */
	int tested;
	int passed;
	bool failed;
} BloomTrial;

static inline void
bloom_count_tests(BloomTrial *trial, int tested, int passed)
{
	trial->tested += tested;
	trial->passed += passed;
	if (unlikely(trial->tested >= BLOOM_TRIAL_ROWS))
	{
		trial->failed = trial->passed > trial->tested * trial->useless_share;
		trial->tested = trial->passed = 0;
	}
}

static inline bool
bloom_test(const Bloom *bloom, uint64 hash, BloomTrial *trial)
{
	bool passes = bloom_may_have(bloom, hash);

	bloom_count_tests(trial, 1, passes);
	return passes;
}

#endif /* DIST_JOIN_BLOOM_H */
