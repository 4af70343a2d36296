/*
 * rows.c
 *		Turning rows into a VectorBatch, and back.
 */
#include "postgres.h"

#include "columns/rows.h"

typedef struct ReadColumn
{
	int number;
	Shape shape;
	Vector vector;
	NumericSpace numeric;
} ReadColumn;

struct RowReader
{
	TupleTableSlot *slot;
	int next;
	int count;
	int ncolumns;
	ReadColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

BatchBuilder *
builder_create(const Shape *shapes, int ncolumns, const Bitmapset *unused)
{
	BatchBuilder *builder = palloc(sizeof(BatchBuilder));

	*builder = (BatchBuilder){{0, palloc(ncolumns * sizeof(Vector))},
							  ncolumns,
							  shapes,
							  palloc(ncolumns * sizeof(VectorSpace *))};
	for (int i = 0; i < ncolumns; i++)
		builder->spaces[i] =
			bms_is_member(i, unused) ? NULL : palloc(sizeof(VectorSpace));
	arena_init(&builder->arena);
	builder_reset(builder);
	return builder;
}

void
builder_reset(BatchBuilder *builder)
{
	builder->batch.count = 0;
	for (int i = 0; i < builder->ncolumns; i++)
		builder->batch.columns[i] = builder->spaces[i]
										? vector_in(builder->spaces[i], false)
										: null_vector;
	arena_reset(&builder->arena);
}

/* From now on the column's space says which rows are null; none is, until it is set. */
void
builder_allow_nulls(BatchBuilder *builder, int column)
{
	if (builder->batch.columns[column].isnull == NULL)
		builder->batch.columns[column].isnull =
			memset(builder->spaces[column]->isnull, false, VECTOR_ROWS);
}

/* Add a copy of a row. */
void
builder_add(BatchBuilder *builder, const Datum *values, const bool *isnull)
{
	int row = builder->batch.count++;

	for (int i = 0; i < builder->ncolumns; i++)
	{
		VectorSpace *space = builder->spaces[i];
		Shape shape = builder->shapes[i];

		if (space == NULL)
			continue;
		if (isnull[i])
		{
			builder_allow_nulls(builder, i);
			space->isnull[row] = true;
			space->values[row] = 0;
		}
		else
			space->values[row] = arena_keep(&builder->arena, shape,
											value_from_datum(shape, values[i]));
	}
}

/* For a virtual slot with the columns of the batches. */
RowReader *
row_reader_create(TupleTableSlot *slot, const Bitmapset *unused)
{
	TupleDesc desc = slot->tts_tupleDescriptor;
	RowReader *reader = palloc0(offsetof(RowReader, columns) +
								desc->natts * sizeof(ReadColumn));

	reader->slot = slot;
	ExecStoreAllNullTuple(slot);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!bms_is_member(i, unused))
			reader->columns[reader->ncolumns++] =
				(ReadColumn){i, shape_of(TupleDescAttr(desc, i)->atttypid)};
	}
	return reader;
}

/* Go on with another batch, or with none. */
void
row_reader_start(RowReader *reader, const VectorBatch *batch)
{
	reader->next = 0;
	reader->count = batch ? batch->count : 0;
	for (int i = 0; batch && i < reader->ncolumns; i++)
		reader->columns[i].vector = batch->columns[reader->columns[i].number];
}

/* With the one-byte header that it has in a tuple, as pg_column_size() could tell. */
static inline Datum
as_stored_numeric(Datum small, NumericSpace *space)
{
	char *numeric = DatumGetPointer(decimal_to_numeric(small, space));
	Size size = VARATT_CONVERTED_SHORT_SIZE(numeric);

	numeric += VARHDRSZ - VARHDRSZ_SHORT;
	SET_VARSIZE_SHORT(numeric, size);
	return PointerGetDatum(numeric);
}

/* Put the batch's next row into the slot, if there is one. */
bool
row_reader_next(RowReader *reader)
{
	TupleTableSlot *slot = ExecClearTuple(reader->slot);
	int row = reader->next;

	if (row == reader->count)
		return false;

	for (int i = 0; i < reader->ncolumns; i++)
	{
		ReadColumn *column = &reader->columns[i];
		Datum value = column->vector.values[row];

		if (column->shape.form == FORM_DECIMAL && decimal_is_small(value))
			value = as_stored_numeric(value, &column->numeric);
		slot->tts_values[column->number] = value;
		slot->tts_isnull[column->number] = vector_is_null(column->vector, row);
	}
	reader->next++;
	ExecStoreVirtualTuple(slot);
	return true;
}
