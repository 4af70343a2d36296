/*
 * vector.c
 *		Shapes of values, and choosing rows from vectors.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "columns/vector.h"

#define COUNT_4(n) (n), (n) + 1, (n) + 2, (n) + 3
#define COUNT_16(n) \
	COUNT_4(n), COUNT_4((n) + 4), COUNT_4((n) + 8), COUNT_4((n) + 12)
#define COUNT_64(n) \
	COUNT_16(n), COUNT_16((n) + 16), COUNT_16((n) + 32), COUNT_16((n) + 48)
#define COUNT_256(n) \
	COUNT_64(n), COUNT_64((n) + 64), COUNT_64((n) + 128), COUNT_64((n) + 192)

const RowNumber row_numbers[] = {COUNT_256(0), COUNT_256(256), COUNT_256(512),
								 COUNT_256(768)};

static const VectorSpace nulls = {.isnull = {[0 ... VECTOR_ROWS - 1] = true}};
const Vector null_vector = {nulls.values, nulls.isnull};

/* All do but C strings. */
bool
type_fits_vectors(Oid type)
{
	return get_typlen(type) >= -1;
}

Shape
shape_of(Oid type)
{
	Shape shape;
	bool by_value;

	get_typlenbyvalalign(type, &shape.length, &by_value, &shape.align);
	if (shape.length > 0)
		shape.form = by_value ? FORM_WORD : FORM_FIXED;
	else
		shape.form =
			getBaseType(type) == NUMERICOID ? FORM_DECIMAL : FORM_VARLENA;
	return shape;
}

Shape *
shapes_of_columns(TupleDesc desc)
{
	Shape *shapes = palloc(desc->natts * sizeof(Shape));

	for (int i = 0; i < desc->natts; i++)
		shapes[i] = shape_of(TupleDescAttr(desc, i)->atttypid);
	return shapes;
}

Shape *
shapes_of_exprs(List *exprs)
{
	Shape *shapes = palloc(list_length(exprs) * sizeof(Shape));

	foreach_ptr (Node, expr, exprs)
		shapes[foreach_current_index(expr)] = shape_of(exprType(expr));
	return shapes;
}

/* The values of some rows, without gaps.  They are copied only if they have to move. */
Vector
vector_gather(Vector from, Selection rows, VectorSpace *space)
{
	bool has_nulls = false;

	if (rows.rows == row_numbers)
		return from;

	for (int i = 0; i < rows.count; i++)
		space->values[i] = from.values[rows.rows[i]];
	for (int i = 0; from.isnull && i < rows.count; i++)
		has_nulls |= space->isnull[i] = from.isnull[rows.rows[i]];
	return vector_in(space, has_nulls);
}

/* Those of the rows that have a null in none of the columns.  They may lie in "space". */
Selection
select_not_null(const Vector *columns, int ncolumns, Selection rows,
				RowNumber *space)
{
	for (int column = 0; column < ncolumns; column++)
	{
		const bool *isnull = columns[column].isnull;
		int count = 0;

		if (isnull == NULL)
			continue;
		for (int i = 0; i < rows.count; i++)
		{
			RowNumber row = rows.rows[i];

			space[count] = row;
			count += !isnull[row];
		}
		if (count < rows.count)
			rows = (Selection){count, space};
	}
	return rows;
}

/*
 * Sort rows by where each is to go, and else keep their order.  Those for place p are then
 * from starts[p] up to starts[p + 1].
 */
void
sort_by_place(Selection rows, const uint16 *places, int nplaces, uint16 *starts,
			  RowNumber *sorted)
{
	uint16 ranks[VECTOR_ROWS];

	memset(starts, 0, (nplaces + 1) * sizeof(uint16));
	for (int i = 0; i < rows.count; i++)
		ranks[i] = starts[places[i] + 1]++;
	for (int place = 0; place < nplaces; place++)
		starts[place + 1] += starts[place];
	for (int i = 0; i < rows.count; i++)
		sorted[starts[places[i]] + ranks[i]] = rows.rows[i];
}
