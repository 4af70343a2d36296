/*
 * decimal.h
 *		Values of type numeric that fit into a word.
 *
 * In a vector, a numeric is either a pointer as usual, or "small": the top bit
 * set, five bits of display scale, and the value in units of that scale.  So
 * 12.50 is 1250 at scale 2.  Whatever does not fit is left to core.
 */
#ifndef DIST_JOIN_DECIMAL_H
#define DIST_JOIN_DECIMAL_H

#include "common/int.h"
#include "fmgr.h"

#include "common/compat.h"

#if SIZEOF_VOID_P != 8 || !defined(HAVE_INT128)
#error "dist_join needs a 64-bit platform"
#endif

#define DECIMAL_TAG_BITS 6
#define DECIMAL_UNIT_BITS (64 - DECIMAL_TAG_BITS)
#define DECIMAL_MAX_SCALE 31

#define MAX_POWER_OF_TEN 18
extern const int64 powers_of_ten[MAX_POWER_OF_TEN + 1];

/* Room for any 128-bit integer as a numeric. */
typedef struct NumericSpace
{
	int32 words[8];
} NumericSpace;

static inline bool
decimal_is_small(Datum value)
{
	return (int64) value < 0;
}

/* Small values of one scale have the same. */
static inline uint32
decimal_tag(Datum value)
{
	return value >> DECIMAL_UNIT_BITS;
}

static inline int
decimal_scale(Datum value)
{
	return decimal_tag(value) & DECIMAL_MAX_SCALE;
}

static inline int64
decimal_units(Datum value)
{
	return (int64) (value << DECIMAL_TAG_BITS) >> DECIMAL_TAG_BITS;
}

static inline bool
decimal_fits(int64 units)
{
	return decimal_units(units) == units;
}

static inline Datum
decimal_make(int64 units, int scale)
{
	return (Datum) (DECIMAL_MAX_SCALE + 1 + scale) << DECIMAL_UNIT_BITS |
		   (Datum) units << DECIMAL_TAG_BITS >> DECIMAL_TAG_BITS;
}

/* Give a small value in the units of a scale that is not below its own, if it fits. */
static inline bool
decimal_units_at(Datum value, int scale, int64 *units)
{
	int places = scale - decimal_scale(value);

	return places <= MAX_POWER_OF_TEN &&
		   !pg_mul_s64_overflow(decimal_units(value), powers_of_ten[places],
								units);
}

/* Give two values in the units of the larger scale, if both are small and fit. */
static inline bool
decimals_align(Datum a, Datum b, int64 *a_units, int64 *b_units, int *scale)
{
	*scale = Max(decimal_scale(a), decimal_scale(b));
	return decimal_is_small(a & b) && decimal_units_at(a, *scale, a_units) &&
		   decimal_units_at(b, *scale, b_units);
}

extern Datum decimal_from_numeric(Datum numeric);
extern void decimals_from_numerics(Datum *values, const uint16 *rows,
								   int count);
extern Datum numeric_from_units(int128 units, int scale, NumericSpace *space);
extern int decimal_compare_slowly(Datum a, Datum b);
extern uint64 decimal_identity(Datum value);

/* The result may lie in "space". */
static inline Datum
decimal_to_numeric(Datum value, NumericSpace *space)
{
	return decimal_is_small(value)
			   ? numeric_from_units(decimal_units(value), decimal_scale(value),
									space)
			   : value;
}

static inline int
decimal_compare(Datum a, Datum b)
{
	int64 left;
	int64 right;
	int scale;

	if (likely(decimals_align(a, b, &left, &right, &scale)))
		return (left > right) - (left < right);
	return decimal_compare_slowly(a, b);
}

#endif /* DIST_JOIN_DECIMAL_H */
