/*
 * scope.c
 *		Filtering and projecting a batch in bounded memory.
 *
 * Core holds one row's results at a time, however large, and a thousand might not fit.
 * So an evaluation gives up when its results take too much room, and is repeated on a
 * smaller slice of the batch.  That is harmless, since no expression here is volatile.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/kernels/scope.h"

Scope *
scope_create(PlanState *parent, ColumnLoader load, void *arg)
{
	Scope *scope = palloc0(sizeof(Scope));

	scope->parent = parent;
	scope->econtext = CreateExprContext(parent->state);
	scope->load = load;
	scope->load_arg = arg;
	scope->slice = VECTOR_ROWS;
	arena_init(&scope->results);
	return scope;
}

/* Go on to a new batch. */
void
scope_start(Scope *scope, int count)
{
	scope->batch_number++;
	scope->live = first_rows(count);
}

/* Leave only some of the live rows. */
void
scope_narrow(Scope *scope, Selection rows)
{
	if (rows.count < scope->live.count)
		scope->live =
			(Selection){rows.count, memcpy(scope->live_space, rows.rows,
										   rows.count * sizeof(RowNumber))};
}

static Selection
begin_slice(Scope *scope, int start)
{
	Selection slice = part_of(scope->live, start, scope->slice);

	CHECK_FOR_INTERRUPTS();
	arena_reset(&scope->results);
	scope->may_fill_up = slice.count > 1;
	return slice;
}

/* Returns whether the results are good. */
static bool
end_slice(Scope *scope, Selection slice)
{
	bool was_full = scope->is_full;

	if (was_full)
		scope->slice = Max(slice.count / 4, 1);
	else if (scope->results.used < VECTOR_BYTES / 4)
		scope->slice = Min(scope->slice * 2, VECTOR_ROWS);
	scope->is_full = false;
	return !was_full;
}

/* A condition never sees a row that an earlier one has removed; security barriers rely on it. */
void
scope_filter(Scope *scope, List *conditions)
{
	foreach_ptr (VectorExpr, condition, conditions)
	{
		RowNumber kept[VECTOR_ROWS];
		int nkept = 0;

		for (int start = 0; start < scope->live.count;)
		{
			Selection slice = begin_slice(scope, start);
			Vector tests = evaluate(condition, slice);

			if (!end_slice(scope, slice))
				continue;
			for (int i = 0; i < slice.count; i++)
			{
				kept[nkept] = slice.rows[i];
				nkept += tests.values[i] != 0;
			}
			start += slice.count;
		}
		scope_narrow(scope, (Selection){nkept, kept});
	}
}

/* Evaluate expressions for the live rows from "start" on.  Returns for how many. */
int
scope_project(Scope *scope, List *exprs, int start, Vector *results)
{
	Selection slice;

	do
	{
		slice = begin_slice(scope, start);
		foreach_ptr (VectorExpr, expr, exprs)
			results[foreach_current_index(expr)] = evaluate(expr, slice);
	} while (!end_slice(scope, slice));
	return slice.count;
}

/* Keep what core has computed for one row, and free the rest of what it has allocated. */
Datum
scope_keep(Scope *scope, Shape shape, Datum datum)
{
	Datum value =
		arena_keep(&scope->results, shape, value_from_datum(shape, datum));

	scope->is_full = scope->may_fill_up && scope->results.used > VECTOR_BYTES;
	ResetExprContext(scope->econtext);
	CHECK_FOR_INTERRUPTS();
	return value;
}

/* The same, for a place in an expression's result. */
void
scope_keep_result(VectorExpr *expr, int place, NullableDatum result)
{
	expr->space->isnull[place] = result.isnull;
	expr->space->values[place] =
		result.isnull ? 0 : scope_keep(expr->scope, expr->shape, result.value);
	if (result.isnull)
		ResetExprContext(expr->scope->econtext);
}
