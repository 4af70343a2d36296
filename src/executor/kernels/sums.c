/*
 * sums.c
 *		Kernels for count, sum, avg, min and max.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "executor/kernels/aggregate.h"

/* For a sum of small integers or of floats, and for a least or greatest value. */
typedef struct WordState
{
	Datum value;
	bool has_value;
} WordState;

/* The sum is that of "units" and "rest". */
typedef struct ExactState
{
	int128 units;
	int64 count;
	int scale;
	Datum rest; /* a numeric, or zero */
} ExactState;

/* The option of an exact sum that is to be divided by its count. */
#define IS_AVERAGE 1

/* With no more, 128 bits hold any number of rows that there is time to add. */
#define MAX_RESCALE_PLACES 9

#define ADVANCE(name) \
	void name(Aggregate *aggregate, const Vector *args, Selection rows, \
			  char *const *groups)

/* Loop over the rows, each with its "state" and its argument's "value". */
#define FOR_EACH_STATE(type, ...) \
	do \
	{ \
		Size offset = aggregate->offset; \
		const Datum *values = args[0].values; \
		for (int i = 0; i < rows.count; i++) \
		{ \
			type *state = (type *) (groups[rows.rows[i]] + offset); \
			Datum value = values[rows.rows[i]]; \
			__VA_ARGS__; \
		} \
	} while (0)

static ADVANCE(count_rows)
{
	Size offset = aggregate->offset;

	for (int i = 0; i < rows.count; i++)
		++*(int64 *) (groups[rows.rows[i]] + offset);
}

static NullableDatum
finish_count(Aggregate *aggregate, void *state)
{
	return (NullableDatum){Int64GetDatum(*(int64 *) state)};
}

/* Like core, this counts on a bigint being enough. */
static ADVANCE(sum_integers)
{
	FOR_EACH_STATE(WordState, state->value += value, state->has_value = true);
}

/* The first value is taken as it is: zero plus -0 would be 0. */
static inline void
add_float(WordState *state, Datum value, bool is_float4)
{
	if (!state->has_value)
		*state = (WordState){value, true};
	else if (is_float4)
		state->value = DatumGetInt32(Float4GetDatum(
			float4_pl(DatumGetFloat4(state->value), DatumGetFloat4(value))));
	else
		state->value = Float8GetDatum(
			float8_pl(DatumGetFloat8(state->value), DatumGetFloat8(value)));
}

static ADVANCE(sum_floats)
{
	bool is_float4 = aggregate->aggref->aggtype == FLOAT4OID;

	FOR_EACH_STATE(WordState, add_float(state, value, is_float4));
}

/* Here and for decimals, the option is 1 for the greatest value, and -1 for the least. */
static ADVANCE(find_extreme_integer)
{
	bool wants_greatest = aggregate->option > 0;

	FOR_EACH_STATE(WordState, {
		if (!state->has_value ||
			((int64) value > (int64) state->value) == wants_greatest)
			*state = (WordState){value, true};
	});
}

/* Replace a decimal that a state owns, or zero, with a copy of another. */
static void
replace_decimal(const Aggregate *aggregate, Datum *owned, Datum value)
{
	MemoryContext caller =
		MemoryContextSwitchTo(aggregate->states->ecxt_per_tuple_memory);
	Datum old = *owned;

	*owned = decimal_is_small(value) ? value : datumCopy(value, false, -1);
	if (old != 0 && !decimal_is_small(old))
		pfree(DatumGetPointer(old));
	MemoryContextSwitchTo(caller);
}

/* Of equal values, which may differ in scale, core keeps the later one. */
static ADVANCE(find_extreme_decimal)
{
	FOR_EACH_STATE(WordState, {
		if (!state->has_value ||
			decimal_compare(value, state->value) * aggregate->option >= 0)
			replace_decimal(aggregate, &state->value, value);
		state->has_value = true;
	});
}

static NullableDatum
finish_word(Aggregate *aggregate, void *given)
{
	const WordState *state = given;

	return (NullableDatum){state->value, !state->has_value};
}

static ADVANCE(sum_integers_exactly)
{
	FOR_EACH_STATE(ExactState, state->units += (int64) value, state->count++);
}

static void
add_to_rest(const Aggregate *aggregate, ExactState *state, Datum numeric)
{
	MemoryContext caller =
		MemoryContextSwitchTo(aggregate->scratch->ecxt_per_tuple_memory);

	if (state->rest)
		numeric = DirectFunctionCall2(numeric_add, state->rest, numeric);
	replace_decimal(aggregate, &state->rest, numeric);
	MemoryContextSwitchTo(caller);
	ResetExprContext(aggregate->scratch);
}

/* A sum has the largest scale of its terms. */
static pg_noinline void
add_other_scale(const Aggregate *aggregate, ExactState *state, Datum value)
{
	int places = decimal_scale(value) - state->scale;
	NumericSpace space;
	int64 units;

	if (decimal_is_small(value) && places > 0)
	{
		if (state->units == (int64) state->units &&
			places <= MAX_RESCALE_PLACES)
			state->units *= powers_of_ten[places];
		else if (state->units != 0)
		{
			add_to_rest(aggregate, state,
						numeric_from_units(state->units, state->scale, &space));
			state->units = 0;
		}
		state->scale = decimal_scale(value);
	}

	if (decimal_is_small(value) &&
		decimal_units_at(value, state->scale, &units))
		state->units += units;
	else
		add_to_rest(aggregate, state, decimal_to_numeric(value, &space));
}

static ADVANCE(sum_decimals)
{
	FOR_EACH_STATE(ExactState, {
		if (likely(decimal_tag(value) ==
				   decimal_tag(decimal_make(0, state->scale))))
			state->units += decimal_units(value);
		else
			add_other_scale(aggregate, state, value);
		state->count++;
	});
}

/*
 * For a parallel worker.  Core's state for the sum as one value lacks only the right count,
 * which numeric_avg_serialize() writes first.
 */
static Datum
as_partial_state(Aggregate *aggregate, Datum sum, int64 count)
{
	Datum state = core_partial_state(aggregate, sum);

	count = pg_hton64(count);
	memcpy(VARDATA(DatumGetPointer(state)), &count, sizeof(count));
	return state;
}

static NullableDatum
finish_exact(Aggregate *aggregate, void *given)
{
	const ExactState *state = given;
	bool is_partial = DO_AGGSPLIT_SKIPFINAL(aggregate->aggref->aggsplit);
	NumericSpace count;
	Datum sum;

	if (state->count == 0)
		return (NullableDatum){.isnull = true};

	if (!is_partial && aggregate->option != IS_AVERAGE && state->rest == 0 &&
		state->units == decimal_units(state->units))
		return (NullableDatum){decimal_make(state->units, state->scale)};

	sum = numeric_from_units(state->units, state->scale,
							 palloc(sizeof(NumericSpace)));
	if (state->rest)
		sum = DirectFunctionCall2(numeric_add, state->rest, sum);
	if (is_partial)
		return (NullableDatum){as_partial_state(aggregate, sum, state->count)};
	if (aggregate->option == IS_AVERAGE)
		sum = DirectFunctionCall2(numeric_div, sum,
								  numeric_from_units(state->count, 0, &count));
	return (NullableDatum){decimal_from_numeric(sum)};
}

static AggregateMethods
on_words(AdvanceMethod advance)
{
	return (AggregateMethods){advance, finish_word, sizeof(WordState), true};
}

static AggregateMethods
on_exact_sums(AdvanceMethod advance)
{
	return (AggregateMethods){advance, finish_exact, sizeof(ExactState), true};
}

#define EXTREME_CASES(name) \
	case F_##name##_INT2: \
	case F_##name##_INT4: \
	case F_##name##_INT8: \
	case F_##name##_DATE: \
	case F_##name##_TIMESTAMP: \
	case F_##name##_TIMESTAMPTZ

/* Its "advance" is NULL if there is no kernel. */
AggregateMethods
aggregate_kernel(const Aggref *aggref, int *option)
{
	Oid function = aggref->aggfnoid;

	/* clang-format off */
	switch (function)
	{
		case F_COUNT_: case F_COUNT_ANY:
			return (AggregateMethods){count_rows, finish_count, sizeof(int64), true};
		case F_SUM_INT2: case F_SUM_INT4:
			return on_words(sum_integers);
		case F_SUM_FLOAT4: case F_SUM_FLOAT8:
			return on_words(sum_floats);
		case F_SUM_INT8: case F_AVG_INT2: case F_AVG_INT4: case F_AVG_INT8:
			/* Core's partial states for these are of other kinds, and quick anyway. */
			if (DO_AGGSPLIT_SKIPFINAL(aggref->aggsplit))
				break;
			*option = function == F_SUM_INT8 ? 0 : IS_AVERAGE;
			return on_exact_sums(sum_integers_exactly);
		case F_SUM_NUMERIC: case F_AVG_NUMERIC:
			*option = function == F_SUM_NUMERIC ? 0 : IS_AVERAGE;
			return on_exact_sums(sum_decimals);
		EXTREME_CASES(MIN):
			*option = -1;
			return on_words(find_extreme_integer);
		EXTREME_CASES(MAX):
			*option = 1;
			return on_words(find_extreme_integer);
		case F_MIN_NUMERIC: case F_MAX_NUMERIC:
			*option = function == F_MAX_NUMERIC ? 1 : -1;
			return on_words(find_extreme_decimal);
	}
	/* clang-format on */
	return (AggregateMethods){NULL};
}
