/*
 * comparison.h
 *		The comparisons that we can make without fmgr.
 */
#ifndef DIST_JOIN_COMPARISON_H
#define DIST_JOIN_COMPARISON_H

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "columns/vector.h"

/* How the operands of a comparison are to be looked at. */
typedef enum ValueClass
{
	CLASS_OTHER,
	CLASS_INTEGER, /* booleans, dates and times too */
	CLASS_FLOAT4,
	CLASS_FLOAT8,
	CLASS_DECIMAL,
	CLASS_UUID,
	CLASS_TEXT,
	CLASS_BPCHAR,
	CLASS_DATE_WITH_TIMESTAMP
} ValueClass;

/* The outcomes for which a comparison holds. */
#define IS_LESS 1
#define IS_EQUAL 2
#define IS_GREATER 4

typedef struct Comparison
{
	ValueClass class;
	int outcomes;
} Comparison;

extern Comparison comparison_of(Oid function, Oid collation);

typedef struct Bytes
{
	const char *data; /* NULL if the value is toasted */
	Size size;
} Bytes;

/* Eight at a time, since the processor cannot guess where they end. */
static inline Size
size_without_blanks(Bytes bytes)
{
	for (; bytes.size >= sizeof(uint64); bytes.size -= sizeof(uint64))
	{
		uint64 last;

		memcpy(&last, bytes.data + bytes.size - sizeof(last), sizeof(last));
		last = pg_ntoh64(last) ^ UINT64CONST(0x2020202020202020);
		if (last != 0)
			return bytes.size - pg_rightmost_one_pos64(last) / BITS_PER_BYTE;
	}
	while (bytes.size > 0 && bytes.data[bytes.size - 1] == ' ')
		bytes.size--;
	return bytes.size;
}

/* What counts of a value of CLASS_TEXT or CLASS_BPCHAR: of the latter, not its trailing blanks. */
static pg_attribute_always_inline Bytes
text_bytes(Datum value, ValueClass class)
{
	const char *given = DatumGetPointer(value);
	Bytes bytes;

	if (likely(VARATT_IS_1B(given) && !VARATT_IS_1B_E(given)))
		bytes = (Bytes){VARDATA_1B(given), VARSIZE_1B(given) - VARHDRSZ_SHORT};
	else if (VARATT_IS_4B_U(given))
		bytes = (Bytes){VARDATA_4B(given), VARSIZE_4B(given) - VARHDRSZ};
	else
		return (Bytes){NULL};

	if (class == CLASS_BPCHAR)
		bytes.size = size_without_blanks(bytes);
	return bytes;
}

/* Up to 8 bytes as a word, which differs for any two strings of that size. */
static inline uint64
short_bytes_as_word(const char *data, Size size)
{
	uint32 halves[2];

	if (size < 4)
		return size == 0 ? 0
						 : (uint8) data[0] | (uint8) data[size / 2] << 8 |
							   (uint8) data[size - 1] << 16;
	memcpy(&halves[0], data, 4);
	memcpy(&halves[1], data + size - 4, 4);
	return (uint64) halves[0] << 32 | halves[1];
}

static inline bool
bytes_are_equal(Bytes a, Bytes b)
{
	if (a.size != b.size)
		return false;
	return a.size <= 8 ? short_bytes_as_word(a.data, a.size) ==
							 short_bytes_as_word(b.data, a.size)
					   : memcmp(a.data, b.data, a.size) == 0;
}

#endif /* DIST_JOIN_COMPARISON_H */
