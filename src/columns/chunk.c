/*
 * chunk.c
 *		Rows of a VectorBatch as bytes, for streams and temporary files.
 *
 * A chunk is its number of rows, and then its columns.  Each of those has
 *
 *	- a byte that says whether it has nulls, and if so a byte for each row;
 *	- for words and decimals, four or eight bytes for each row;
 *	- the values that are passed by reference, aligned as in a heap tuple, so that they
 *	  can be used where they lie.
 */
#include "postgres.h"

#include "access/detoast.h"

#include "columns/chunk.h"

void
report_malformed_batch(void)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("received a malformed batch of rows"));
}

static inline Size
word_size(Shape shape)
{
	if (shape.form == FORM_WORD && shape.length <= sizeof(int32))
		return sizeof(int32);
	return shape.form <= FORM_DECIMAL ? sizeof(int64) : 0;
}

static inline bool
is_toasted(const char *varlena)
{
	return VARATT_IS_EXTERNAL(varlena) || VARATT_IS_COMPRESSED(varlena);
}

/* Most decimal columns are small throughout. */
static bool
has_pointers(Shape shape, Vector column, Selection rows)
{
	bool found = shape.form > FORM_DECIMAL;

	for (int i = 0; shape.form == FORM_DECIMAL && i < rows.count; i++)
		found |= (int64) column.values[rows.rows[i]] > 0;
	return found;
}

/* Add to each row's size at most what its value takes behind the words. */
static void
add_sizes(Shape shape, Vector column, Selection rows, Size *sizes)
{
	for (int i = 0; i < rows.count; i++)
	{
		Datum value = column.values[rows.rows[i]];
		const char *data = DatumGetPointer(value);

		if ((int64) value <= 0)
			continue;
		if (shape.form == FORM_FIXED)
			sizes[i] +=
				shape.length + (shape.align != TYPALIGN_CHAR) * MAXIMUM_ALIGNOF;
		else if (unlikely(is_toasted(data)))
			sizes[i] += toast_raw_datum_size(value) + MAXIMUM_ALIGNOF;
		else
			sizes[i] += VARATT_IS_SHORT(data) ? VARSIZE_SHORT(data)
											  : VARSIZE(data) + MAXIMUM_ALIGNOF;
	}
}

static char *
write_words(char *end, Size size, Vector column, Selection rows)
{
	if (size == sizeof(int32))
	{
		for (int i = 0; i < rows.count; i++)
		{
			int32 word = column.values[rows.rows[i]];

			memcpy(end + i * sizeof(word), &word, sizeof(word));
		}
	}
	else if (size == sizeof(int64))
	{
		for (int i = 0; i < rows.count; i++)
			memcpy(end + i * sizeof(int64), &column.values[rows.rows[i]],
				   sizeof(int64));
	}
	return end + rows.count * size;
}

static char *
write_referenced(char *end, Shape shape, Vector column, Selection rows)
{
	char *words = end - rows.count * word_size(shape);

	for (int i = 0; i < rows.count; i++)
	{
		Datum value = column.values[rows.rows[i]];
		char *data = DatumGetPointer(value);
		Size size = shape.length;

		if ((int64) value <= 0)
			continue;
		if (shape.form == FORM_DECIMAL)
			memset(words + i * sizeof(int64), 0, sizeof(int64));
		if (shape.form != FORM_FIXED)
		{
			if (unlikely(is_toasted(data)))
				data = (char *) detoast_attr((struct varlena *) data);
			size = VARSIZE_ANY(data);
		}
		if (shape.form == FORM_FIXED || !VARATT_IS_SHORT(data))
			end = write_padding(end, shape.align);
		memcpy(end, data, size);
		end += size;
		if (data != DatumGetPointer(value))
			pfree(data);
	}
	return end;
}

/*
 * Append a chunk with the first of some rows: at least one, and no more once the buffer
 * has reached its full size.  Returns how many.
 */
int
chunk_append(StringInfo buffer, int full_size, const Shape *shapes,
			 int ncolumns, const Vector *columns, Selection rows)
{
	Size sizes[VECTOR_ROWS];
	bool is_referenced[MaxTupleAttributeNumber];
	Size row_size = 0;
	Size size = 0;
	uint16 count = 0;
	char *end;

	Assert(ncolumns <= MaxTupleAttributeNumber);
	memset(sizes, 0, rows.count * sizeof(Size));
	for (int i = 0; i < ncolumns; i++)
	{
		row_size += word_size(shapes[i]) + (columns[i].isnull != NULL);
		if ((is_referenced[i] = has_pointers(shapes[i], columns[i], rows)))
			add_sizes(shapes[i], columns[i], rows, sizes);
	}
	do
		size += row_size + sizes[count++];
	while (count < rows.count && buffer->len + size < full_size);
	rows.count = count;

	enlargeStringInfo(
		buffer,
		Min(size + sizeof(count) + ncolumns + MAXIMUM_ALIGNOF, MaxAllocSize));
	end = buffer->data + buffer->len;
	memcpy(end, &count, sizeof(count));
	end += sizeof(count);

	for (int i = 0; i < ncolumns; i++)
	{
		Vector column = columns[i];

		*end++ = column.isnull != NULL;
		for (int j = 0; column.isnull && j < count; j++)
			*end++ = column.isnull[rows.rows[j]];
		end = write_words(end, word_size(shapes[i]), column, rows);
		if (is_referenced[i])
			end = write_referenced(end, shapes[i], column, rows);
	}
	buffer->len = end - buffer->data;
	return count;
}

static VECTORIZED void
widen(Datum *restrict values, const char *restrict words, int count)
{
	for (int i = 0; i < count; i++)
	{
		int32 word;

		memcpy(&word, words + (Size) i * sizeof(word), sizeof(word));
		values[i] = word;
	}
}

static VECTORIZED bool
are_small(const Datum *values, int count)
{
	Datum common = ~(Datum) 0;

	for (int i = 0; i < count; i++)
		common &= values[i];
	return decimal_is_small(common);
}

static void
read_values(BatchCursor *cursor, Shape shape, const char *nulls, Datum *values,
			int count)
{
	const char *words = take_bytes(cursor, count * word_size(shape));

	if (word_size(shape) == sizeof(int32))
		widen(values, words, count);
	else
		memcpy(values, words, count * word_size(shape));
	if (shape.form == FORM_WORD ||
		(shape.form == FORM_DECIMAL && are_small(values, count)))
		return;

	for (int i = 0; i < count; i++)
	{
		if ((nulls && nulls[i]) ||
			(shape.form == FORM_DECIMAL && decimal_is_small(values[i])))
			continue;
		if (shape.form != FORM_FIXED)
			values[i] = take_varlena(cursor, shape.align);
		else
		{
			take_padding(cursor, shape.align);
			values[i] = PointerGetDatum(take_bytes(cursor, shape.length));
		}
	}
}

static void
read_column(BatchCursor *cursor, BatchBuilder *builder, int column, int count)
{
	Datum *values = builder->spaces[column]->values + builder->batch.count;
	bool *isnull = builder->spaces[column]->isnull + builder->batch.count;
	const char *nulls =
		*take_bytes(cursor, 1) ? take_bytes(cursor, count) : NULL;

	read_values(cursor, builder->shapes[column], nulls, values, count);
	if (nulls == NULL)
		return;

	builder_allow_nulls(builder, column);
	for (int i = 0; i < count; i++)
	{
		isnull[i] = nulls[i] != 0;
		values[i] = nulls[i] ? 0 : values[i];
	}
}

/* Make a batch of as many of the next chunks as fit.  Its values point into them. */
void
chunks_read(BatchCursor *cursor, BatchBuilder *builder)
{
	builder_reset(builder);
	while (batch_has_rows(cursor))
	{
		BatchCursor rest = *cursor;
		uint16 count;

		memcpy(&count, take_bytes(&rest, sizeof(count)), sizeof(count));
		if (count == 0 || count > VECTOR_ROWS)
			report_malformed_batch();
		if (builder->batch.count + count > VECTOR_ROWS)
			break;

		for (int i = 0; i < builder->ncolumns; i++)
			read_column(&rest, builder, i, count);
		builder->batch.count += count;
		*cursor = rest;
	}
}
