/*
 * rows.h
 *		Turning rows into a VectorBatch, and back.
 */
#ifndef DIST_JOIN_ROWS_H
#define DIST_JOIN_ROWS_H

#include "nodes/bitmapset.h"

#include "columns/arena.h"

/* A batch that is filled bit by bit. */
typedef struct BatchBuilder
{
	VectorBatch batch;
	int ncolumns;
	const Shape *shapes;
	VectorSpace **spaces; /* NULL for a column that is left null */
	Arena arena;
} BatchBuilder;

typedef struct RowReader RowReader;

/* "unused" has the numbers, from 0, of columns that nobody will look at. */
extern BatchBuilder *builder_create(const Shape *shapes, int ncolumns,
									const Bitmapset *unused);
extern void builder_reset(BatchBuilder *builder);
extern void builder_allow_nulls(BatchBuilder *builder, int column);
extern void builder_add(BatchBuilder *builder, const Datum *values,
						const bool *isnull);

static inline bool
builder_is_full(const BatchBuilder *builder)
{
	return builder->batch.count == VECTOR_ROWS ||
		   builder->arena.used > VECTOR_BYTES;
}

extern RowReader *row_reader_create(TupleTableSlot *slot,
									const Bitmapset *unused);
extern void row_reader_start(RowReader *reader, const VectorBatch *batch);
extern bool row_reader_next(RowReader *reader);

#endif /* DIST_JOIN_ROWS_H */
