/*
 * vector.h
 *		Up to a thousand rows at a time, column by column.
 */
#ifndef DIST_JOIN_VECTOR_H
#define DIST_JOIN_VECTOR_H

#include "access/tupdesc.h"

#include "columns/decimal.h"

/* A few columns of so many fit into the processor's first cache. */
#define VECTOR_ROWS 1024

/* Rows whose values take more memory than this are worked on in smaller batches. */
#define VECTOR_BYTES (1024 * 1024)

/* For a function whose loop the compiler must vectorize; test/lint checks that it does. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

/* How the values of a type are held in a vector. */
typedef enum Form
{
	FORM_WORD,	  /* by value, with the sign extended to 64 bits */
	FORM_DECIMAL, /* see decimal.h */
	FORM_FIXED,	  /* by reference */
	FORM_VARLENA  /* by reference, and perhaps toasted */
} Form;

typedef struct Shape
{
	Form form;
	int16 length;
	char align;
} Shape;

/* One column.  The value of a null is zero. */
typedef struct Vector
{
	const Datum *values;
	const bool *isnull; /* may be NULL if none is */
} Vector;

/* Where a Vector's contents are kept. */
typedef struct VectorSpace
{
	Datum values[VECTOR_ROWS];
	bool isnull[VECTOR_ROWS];
} VectorSpace;

typedef struct VectorBatch
{
	int count;
	Vector *columns;
} VectorBatch;

typedef uint16 RowNumber;

/* Some of a batch's rows. */
typedef struct Selection
{
	int count;
	const RowNumber *rows;
} Selection;

extern const RowNumber row_numbers[VECTOR_ROWS]; /* 0, 1, 2 ... */
extern const Vector null_vector;

static inline Selection
first_rows(int count)
{
	return (Selection){count, row_numbers};
}

static inline Selection
part_of(Selection whole, int start, int count)
{
	return (Selection){Min(count, whole.count - start), whole.rows + start};
}

static inline bool
vector_is_null(Vector vector, int row)
{
	return vector.isnull && vector.isnull[row];
}

static inline Vector
vector_in(const VectorSpace *space, bool has_nulls)
{
	return (Vector){space->values, has_nulls ? space->isnull : NULL};
}

static inline bool
is_pointer(Shape shape, Datum value)
{
	return shape.form != FORM_WORD &&
		   !(shape.form == FORM_DECIMAL && decimal_is_small(value));
}

/* A Datum that is not null, as a vector holds it.  Functions may leave any upper bits. */
static inline Datum
value_from_datum(Shape shape, Datum datum)
{
	int unused = (sizeof(Datum) - shape.length) * BITS_PER_BYTE;

	if (shape.form == FORM_WORD)
		return (int64) (datum << unused) >> unused;
	return shape.form == FORM_DECIMAL ? decimal_from_numeric(datum) : datum;
}

/* The reverse, for nulls too.  The result may lie in "space". */
static inline Datum
value_to_datum(Shape shape, Datum value, NumericSpace *space)
{
	return shape.form == FORM_DECIMAL ? decimal_to_numeric(value, space)
									  : value;
}

extern bool type_fits_vectors(Oid type);
extern Shape shape_of(Oid type);
extern Shape *shapes_of_columns(TupleDesc desc);
extern Shape *shapes_of_exprs(List *exprs);

extern Vector vector_gather(Vector from, Selection rows, VectorSpace *space);
extern void sort_by_place(Selection rows, const uint16 *places, int nplaces,
						  uint16 *starts, RowNumber *sorted);
extern Selection select_not_null(const Vector *columns, int ncolumns,
								 Selection rows, RowNumber *space);

#endif /* DIST_JOIN_VECTOR_H */
