/*
 * deform.c
 *		Taking heap tuples apart, one column of a batch at a time.
 *
 * Within a tuple, each column's place follows from the one before.  Stepping over one column
 * in all tuples lets the processor work on many at once.  The walk goes only as far as the
 * last column that was asked for, and only in the rows that are still live.
 *
 * A tuple is regular if it has all the columns that we could come to, and no null among
 * them.  The others are walked one by one.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "executor/vector/deform.h"

#define VARIES (-1)

/* So many stay in the processor's first cache from one column to the next. */
#define CACHED_TUPLES 64

typedef struct HeapColumn
{
	int16 length;
	bool by_value;
	bool is_decimal;
	uint8 align_mask;	/* one less than its alignment */
	int offset;			/* in a regular tuple, or VARIES */
	VectorSpace *space; /* NULL unless it is wanted */
} HeapColumn;

/* A walk of the regular tuples, or of the others. */
typedef struct Walk
{
	Selection rows;
	int next_column; /* from 0 */
	RowNumber row_space[VECTOR_ROWS];
} Walk;

struct Deformer
{
	TupleDesc desc;
	int ncolumns;	   /* up to the last that is wanted */
	int first_varying; /* the first of variable length, or ncolumns */
	HeapColumn *columns;

	const HeapTupleHeader *tuples;
	uint16 count;
	int nlive; /* when the walks' rows were chosen; -1 before the first time */
	Walk regular;
	Walk irregular;
	bool is_irregular[VECTOR_ROWS];
	const char *starts[VECTOR_ROWS]; /* of each tuple's data */
	const char *cursors[VECTOR_ROWS];
};

Deformer *
deformer_create(TupleDesc desc, const Bitmapset *attnos)
{
	Deformer *deformer = palloc(sizeof(Deformer));
	int ncolumns = Max(bms_prev_member(attnos, -1), 0);
	int offset = 0;

	deformer->desc = desc;
	deformer->ncolumns = deformer->first_varying = ncolumns;
	deformer->columns = palloc(ncolumns * sizeof(HeapColumn));
	for (int i = 0; i < ncolumns; i++)
	{
		const FormData_pg_attribute *given = TupleDescAttr(desc, i);
		HeapColumn *column = &deformer->columns[i];

		*column = (HeapColumn){given->attlen, given->attbyval,
							   .align_mask =
								   att_align_nominal(1, given->attalign) - 1,
							   .offset = VARIES};
		if (bms_is_member(i + 1, attnos))
		{
			column->space = palloc(sizeof(VectorSpace));
			column->is_decimal = shape_of(given->atttypid).form == FORM_DECIMAL;
		}
		if (given->attlen < 0)
			deformer->first_varying = Min(deformer->first_varying, i);
		if (i < deformer->first_varying)
		{
			column->offset = att_align_nominal(offset, given->attalign);
			offset = column->offset + given->attlen;
		}
	}
	return deformer;
}

/* Go on to a batch of tuples, which must stay in place meanwhile. */
void
deformer_start(Deformer *deformer, const HeapTupleHeader *tuples, int count)
{
	deformer->tuples = tuples;
	deformer->count = count;
	deformer->nlive = -1;
	deformer->regular.next_column = deformer->irregular.next_column = 0;
}

static bool
lacks_a_value(HeapTupleHeader tuple, int ncolumns)
{
	if (HeapTupleHeaderGetNatts(tuple) < ncolumns)
		return true;
	for (int i = 0; i < ncolumns / BITS_PER_BYTE; i++)
	{
		if (tuple->t_bits[i] != 0xFF)
			return true;
	}
	return ncolumns % BITS_PER_BYTE != 0 &&
		   (uint8) (~tuple->t_bits[ncolumns / BITS_PER_BYTE]
					<< (BITS_PER_BYTE - ncolumns % BITS_PER_BYTE)) != 0;
}

/* This is the first look at the tuples, so it must not branch on what it finds there. */
static void
sort_out_tuples(Deformer *deformer)
{
	RowNumber *suspects = deformer->irregular.row_space;
	int ncolumns = deformer->ncolumns;
	int nsuspects = 0;
	int count = 0;

	for (int row = 0; row < deformer->count; row++)
	{
		HeapTupleHeader tuple = deformer->tuples[row];

		deformer->starts[row] = (char *) tuple + tuple->t_hoff;
		suspects[nsuspects] = row;
		nsuspects += ((tuple->t_infomask & HEAP_HASNULL) != 0) |
					 (HeapTupleHeaderGetNatts(tuple) < ncolumns);
	}

	memset(deformer->is_irregular, false, deformer->count);
	for (int i = 0; i < nsuspects; i++)
	{
		RowNumber row = suspects[i];

		deformer->cursors[row] = deformer->starts[row];
		count += deformer->is_irregular[row] =
			lacks_a_value(deformer->tuples[row], ncolumns);
	}
	deformer->irregular.rows.count = count;
}

static void
divide_rows(Deformer *deformer, Selection live)
{
	Walk *regular = &deformer->regular;
	Walk *irregular = &deformer->irregular;
	int nirregular = 0;

	deformer->nlive = live.count;
	regular->rows = live;
	if (irregular->rows.count == 0)
		return;

	for (int i = 0; i < live.count; i++)
	{
		RowNumber row = live.rows[i];

		regular->row_space[i - nirregular] = irregular->row_space[nirregular] =
			row;
		nirregular += deformer->is_irregular[row];
	}
	regular->rows = (Selection){live.count - nirregular, regular->row_space};
	irregular->rows = (Selection){nirregular, irregular->row_space};
}

static inline const char *
align_for(const HeapColumn *column, const char *at)
{
	return (const char *) (((uintptr_t) at + column->align_mask) &
						   ~(uintptr_t) column->align_mask);
}

static pg_attribute_always_inline Datum
fetch_value(const char *at, bool by_value, int length)
{
	if (!by_value)
		return PointerGetDatum(at);
	if (length == sizeof(int32))
		return *(const int32 *) at;
	if (length == sizeof(int64))
		return *(const int64 *) at;
	return length == sizeof(int16) ? *(const int16 *) at : *(const int8 *) at;
}

/* Step over a value of variable length, and return where it starts. */
static inline const char *
pass_varlena(const HeapColumn *column, const char **cursor)
{
	const char *at = *cursor;

	if (likely(VARATT_IS_1B(at) && !VARATT_IS_1B_E(at)))
		*cursor = at + VARSIZE_1B(at);
	else
	{
		at = VARATT_NOT_PAD_BYTE(at) ? at : align_for(column, at);
		*cursor = at + VARSIZE_ANY(at);
	}
	return at;
}

static void
fetch_at_offset(const Deformer *deformer, const HeapColumn column,
				Selection rows)
{
	Datum *values = column.space->values;

	/* The commonest case deserves a loop without any test. */
	if (column.by_value && column.length == sizeof(int32))
	{
		for (int i = 0; i < rows.count; i++)
			values[rows.rows[i]] = *(
				const int32 *) (deformer->starts[rows.rows[i]] + column.offset);
		return;
	}
	for (int i = 0; i < rows.count; i++)
		values[rows.rows[i]] =
			fetch_value(deformer->starts[rows.rows[i]] + column.offset,
						column.by_value, column.length);
}

/* Step over one column in regular tuples. */
static pg_attribute_always_inline void
pass_column(const char **cursors, const HeapColumn column, Selection rows,
			bool is_varlena, bool is_wanted)
{
	for (int i = 0; i < rows.count; i++)
	{
		RowNumber row = rows.rows[i];
		const char *at;

		if (is_varlena)
			at = pass_varlena(&column, &cursors[row]);
		else
		{
			at = align_for(&column, cursors[row]);
			cursors[row] = at + column.length;
		}
		if (is_wanted)
			column.space->values[row] =
				fetch_value(at, !is_varlena && column.by_value, column.length);
	}
}

static void
pass_columns(Deformer *deformer, Selection rows, int first, int last)
{
	if (first == deformer->first_varying)
	{
		int offset = first == 0 ? 0
								: deformer->columns[first - 1].offset +
									  deformer->columns[first - 1].length;

		for (int i = 0; i < rows.count; i++)
			deformer->cursors[rows.rows[i]] =
				deformer->starts[rows.rows[i]] + offset;
	}

	for (int i = first; i <= last; i++)
	{
		HeapColumn column = deformer->columns[i];

		if (column.length < 0 && column.space)
			pass_column(deformer->cursors, column, rows, true, true);
		else if (column.length < 0)
			pass_column(deformer->cursors, column, rows, true, false);
		else if (column.space)
			pass_column(deformer->cursors, column, rows, false, true);
		else
			pass_column(deformer->cursors, column, rows, false, false);
	}
}

static void
walk_regular(Deformer *deformer, int last)
{
	Walk *walk = &deformer->regular;
	int first = Max(walk->next_column, deformer->first_varying);

	for (int start = 0; first <= last && start < walk->rows.count;
		 start += CACHED_TUPLES)
		pass_columns(deformer, part_of(walk->rows, start, CACHED_TUPLES), first,
					 last);
	walk->next_column = Max(first, last + 1);
}

static void
walk_tuple(Deformer *deformer, RowNumber row, int first, int last)
{
	HeapTupleHeader tuple = deformer->tuples[row];
	int natts = HeapTupleHeaderGetNatts(tuple);
	bool has_nulls = (tuple->t_infomask & HEAP_HASNULL) != 0;
	const char *cursor = deformer->cursors[row];

	for (int i = first; i <= last; i++)
	{
		const HeapColumn *column = &deformer->columns[i];
		bool isnull = false;
		Datum value = 0;

		/* A column that was added later has its default in the catalog. */
		if (unlikely(i >= natts))
		{
			value = getmissingattr(deformer->desc, i + 1, &isnull);
			if (column->by_value)
				value =
					value_from_datum((Shape){FORM_WORD, column->length}, value);
		}
		else if (has_nulls && att_isnull(i, tuple->t_bits))
			isnull = true;
		else if (column->length < 0)
			value = PointerGetDatum(pass_varlena(column, &cursor));
		else
		{
			cursor = align_for(column, cursor);
			value = fetch_value(cursor, column->by_value, column->length);
			cursor += column->length;
		}

		if (column->space)
		{
			column->space->values[row] = value;
			column->space->isnull[row] = isnull;
		}
	}
	deformer->cursors[row] = cursor;
}

static void
walk_irregular(Deformer *deformer, int last)
{
	Walk *walk = &deformer->irregular;

	if (walk->next_column > last)
		return;
	for (int i = walk->next_column; i <= last; i++)
	{
		if (deformer->columns[i].space)
			memset(deformer->columns[i].space->isnull, false, deformer->count);
	}
	for (int i = 0; i < walk->rows.count; i++)
		walk_tuple(deformer, walk->rows.rows[i], walk->next_column, last);
	walk->next_column = last + 1;
}

/* Call it once at most for each column of a batch, and never with a row that was left out before. */
Vector
deform_column(Deformer *deformer, AttrNumber attno, Selection rows)
{
	const HeapColumn *column = &deformer->columns[attno - 1];
	VectorSpace *space = column->space;
	const Selection *regular = &deformer->regular.rows;
	const Selection *irregular = &deformer->irregular.rows;
	bool has_nulls = false;

	if (deformer->nlive < 0)
		sort_out_tuples(deformer);
	if (deformer->nlive != rows.count)
		divide_rows(deformer, rows);

	if (column->offset != VARIES)
		fetch_at_offset(deformer, *column, *regular);
	else
		walk_regular(deformer, attno - 1);
	if (column->is_decimal)
		decimals_from_numerics(space->values, regular->rows, regular->count);

	if (irregular->count > 0)
		walk_irregular(deformer, attno - 1);
	for (int i = 0; i < irregular->count; i++)
	{
		RowNumber row = irregular->rows[i];

		has_nulls |= space->isnull[row];
		if (column->is_decimal && !space->isnull[row])
			space->values[row] = decimal_from_numeric(space->values[row]);
	}
	return vector_in(space, has_nulls);
}
