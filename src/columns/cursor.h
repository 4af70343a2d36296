/*
 * cursor.h
 *		Reading bytes that another node has written, and so cannot be trusted.
 */
#ifndef DIST_JOIN_CURSOR_H
#define DIST_JOIN_CURSOR_H

#include "access/tupmacs.h"

#include "common/compat.h"

/* The part of a batch that is still to be read.  Batches are MAXALIGNed. */
typedef struct BatchCursor
{
	const char *next;
	const char *end;
} BatchCursor;

extern void report_malformed_batch(void) __attribute__((noreturn));

static inline bool
batch_has_rows(const BatchCursor *cursor)
{
	return cursor->next < cursor->end;
}

/* Step over bytes that must be there, and return where they start. */
static inline const char *
take_bytes(BatchCursor *cursor, Size size)
{
	const char *start = cursor->next;

	if (unlikely(size > (Size) (cursor->end - start)))
		report_malformed_batch();
	cursor->next += size;
	return start;
}

static inline void
take_padding(BatchCursor *cursor, char typalign)
{
	take_bytes(cursor,
			   (const char *) att_align_nominal(cursor->next, typalign) -
				   cursor->next);
}

/* Padding is zero, which no short varlena header is. */
static inline char *
write_padding(char *end, char typalign)
{
	memset(end, 0, MAXIMUM_ALIGNOF);
	return (char *) att_align_nominal(end, typalign);
}

/* One that is not toasted, and is aligned as in a heap tuple. */
static inline Datum
take_varlena(BatchCursor *cursor, char typalign)
{
	const char *start;

	if (likely(batch_has_rows(cursor) && VARATT_IS_SHORT(cursor->next)))
	{
		if (VARATT_IS_EXTERNAL(cursor->next))
			report_malformed_batch();
		return PointerGetDatum(take_bytes(cursor, VARSIZE_SHORT(cursor->next)));
	}

	take_padding(cursor, typalign);
	start = take_bytes(cursor, VARHDRSZ);
	if (!VARATT_IS_4B_U(start) || VARSIZE(start) < VARHDRSZ)
		report_malformed_batch();
	take_bytes(cursor, VARSIZE(start) - VARHDRSZ);
	return PointerGetDatum(start);
}

#endif /* DIST_JOIN_CURSOR_H */
