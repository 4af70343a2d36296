/*
 * decimal.c
 *		Converting between numerics and small decimals.
 *
 * Core keeps numeric's layout to itself, and converts only through allocated values.
 * But the layout is the one on disk, so it cannot change.  We read and write its short
 * form: a 16-bit header, then digits of base 10000 with no zeros at either end.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"

#include "columns/decimal.h"

#define FORM_MASK 0xC000
#define SHORT_FORM 0x8000
#define IS_NEGATIVE 0x2000
#define SCALE_SHIFT 7
#define SCALE_MASK 0x3F
#define WEIGHT_MASK 0x7F /* signed; the power of the first digit */

#define BASE 10000
#define BASE_PLACES 4
#define MAX_SMALL_DIGITS 6

const int64 powers_of_ten[] = {1,
							   10,
							   100,
							   1000,
							   10000,
							   100000,
							   1000000,
							   10000000,
							   100000000,
							   1000000000,
							   INT64CONST(10000000000),
							   INT64CONST(100000000000),
							   INT64CONST(1000000000000),
							   INT64CONST(10000000000000),
							   INT64CONST(100000000000000),
							   INT64CONST(1000000000000000),
							   INT64CONST(10000000000000000),
							   INT64CONST(100000000000000000),
							   INT64CONST(1000000000000000000)};

/* After a one-byte varlena header, nothing is aligned. */
static inline uint16
word_at(const char *data, int place)
{
	uint16 word;

	memcpy(&word, data + place * sizeof(word), sizeof(word));
	return word;
}

static inline int
weight_of(uint16 header)
{
	return (int8) (header << 1) >> 1;
}

static pg_noinline Datum
shrink_any(Datum numeric)
{
	const struct varlena *given = (struct varlena *) DatumGetPointer(numeric);
	const char *data = VARDATA_ANY(given);
	uint16 header;
	int ndigits;
	int scale;
	int places; /* by which the last digit is above the unit */
	int64 units = 0;

	if (VARATT_IS_EXTERNAL(given) || VARATT_IS_COMPRESSED(given) ||
		VARSIZE_ANY_EXHDR(given) < sizeof(header))
		return numeric;

	header = word_at(data, 0);
	ndigits = VARSIZE_ANY_EXHDR(given) / sizeof(header) - 1;
	scale = header >> SCALE_SHIFT & SCALE_MASK;
	places = (weight_of(header) + 1 - ndigits) * BASE_PLACES + scale;
	if ((header & FORM_MASK) != SHORT_FORM || scale > DECIMAL_MAX_SCALE)
		return numeric;
	if (ndigits == 0)
		return decimal_make(0, scale);
	if (ndigits > MAX_SMALL_DIGITS || places <= -BASE_PLACES ||
		places > MAX_POWER_OF_TEN)
		return numeric;

	for (int i = 1; i <= ndigits; i++)
	{
		int unused = i == ndigits ? Max(-places, 0) : 0;

		if (pg_mul_s64_overflow(units, powers_of_ten[BASE_PLACES - unused],
								&units) ||
			pg_add_s64_overflow(units, word_at(data, i) / powers_of_ten[unused],
								&units))
			return numeric;
	}
	if (pg_mul_s64_overflow(units, powers_of_ten[Max(places, 0)], &units))
		return numeric;
	units = header & IS_NEGATIVE ? -units : units;
	return decimal_fits(units) ? decimal_make(units, scale) : numeric;
}

/*
 * Prices and quantities have up to three digits, but how many is anyone's guess.  So this
 * does not branch on it: in place of a missing digit it reads the header, times zero.
 */
static pg_attribute_always_inline Datum
shrink(Datum numeric)
{
	static const uint64 factors[] = {0, 0, 0, 1, BASE, BASE * BASE};
	const char *given = DatumGetPointer(numeric);
	uint32 ndigits = (VARSIZE_1B(given) - 3U) / 2;
	uint16 header;
	uint32 scale;
	uint32 places; /* as in shrink_any(), plus 3 to keep it unsigned */
	int64 units;

	if (unlikely(!VARATT_IS_1B(given) || ndigits > 3))
		return shrink_any(numeric);

	header = word_at(++given, 0);
	scale = header >> SCALE_SHIFT & SCALE_MASK;
	places = (weight_of(header) + 1 - ndigits) * BASE_PLACES + scale + 3;
	if (unlikely((header & FORM_MASK) != SHORT_FORM ||
				 scale > DECIMAL_MAX_SCALE ||
				 places > MAX_POWER_OF_TEN - ndigits * BASE_PLACES))
		return shrink_any(numeric);

	units = (word_at(given, ndigits > 0) * factors[ndigits + 2] +
			 word_at(given, ndigits & 2) * factors[ndigits + 1] +
			 word_at(given, ndigits) * factors[ndigits]) *
			powers_of_ten[places] / 1000;
	return decimal_make(header & IS_NEGATIVE ? -units : units, scale);
}

/* The small form if there is one, and else the numeric itself. */
Datum
decimal_from_numeric(Datum numeric)
{
	return shrink(numeric);
}

/* The same in place, for some rows that are not null. */
void
decimals_from_numerics(Datum *values, const uint16 *rows, int count)
{
	for (int i = 0; i < count; i++)
		values[rows[i]] = shrink(values[rows[i]]);
}

/* The very bytes that core would make.  A thousand times the units must not overflow. */
Datum
numeric_from_units(int128 units, int scale, NumericSpace *space)
{
	int padding = -scale & (BASE_PLACES - 1);
	uint128 rest = (units < 0 ? -units : units) * powers_of_ten[padding];
	uint16 *words = (uint16 *) VARDATA(space);
	uint16 digits[sizeof(NumericSpace) / sizeof(uint16)]; /* the lowest first */
	int ndigits = 0;
	int lowest = 0;
	int weight;

	for (; unlikely(rest > PG_UINT64_MAX); rest /= BASE)
		digits[ndigits++] = rest % BASE;
	for (uint64 narrow = rest; narrow > 0; narrow /= BASE)
		digits[ndigits++] = narrow % BASE;
	while (lowest < ndigits && digits[lowest] == 0)
		lowest++;

	weight = units == 0 ? 0 : ndigits - 1 - (scale + padding) / BASE_PLACES;
	*words++ = SHORT_FORM | (units < 0 ? IS_NEGATIVE : 0) |
			   scale << SCALE_SHIFT | (weight & WEIGHT_MASK);
	while (ndigits > lowest)
		*words++ = digits[--ndigits];
	SET_VARSIZE(space, (char *) words - (char *) space);
	return PointerGetDatum(space);
}

int
decimal_compare_slowly(Datum a, Datum b)
{
	NumericSpace spaces[2];

	return DatumGetInt32(
		DirectFunctionCall2(numeric_cmp, decimal_to_numeric(a, &spaces[0]),
							decimal_to_numeric(b, &spaces[1])));
}

/* A word to hash, which equal values share whatever their scale and form.  May allocate. */
uint64
decimal_identity(Datum value)
{
	int64 units;
	int scale;

	if (unlikely(!decimal_is_small(value)))
	{
		value = shrink_any(DirectFunctionCall1(numeric_trim_scale, value));
		return decimal_is_small(value)
				   ? value
				   : DatumGetUInt32(DirectFunctionCall1(hash_numeric, value));
	}

	units = decimal_units(value);
	for (scale = decimal_scale(value); scale > 0 && units % 10 == 0; scale--)
		units /= 10;
	return decimal_make(units, scale);
}
