/*
 * arithmetic.c
 *		Kernels for arithmetic and casts on integers, floats, numerics and dates.
 *
 * A loop that only notes whether anything was unusual can be vectorized.  If something
 * was, core computes the batch again, and raises the error if it is one.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "executor/kernels/call.h"

static KERNEL(all_by_core)
{
	for (int i = 0; i < count; i++)
		result[i] = call_core(call, a[i], b[i]);
}

/* Not zero unless a value fits into so many bits, which are fewer than 64. */
static inline uint64
excess(int64 value, int bits)
{
	return ((uint64) value + ((uint64) 1 << (bits - 1))) >> bits;
}

static inline int
result_bits(const CallExpr *call)
{
	return call->base.shape.length * BITS_PER_BYTE;
}

/* The option is -1 to subtract.  Only sums of bigints can overflow a word. */
static VECTORIZED
KERNEL(add_integers)
{
	int64 flip = call->kernel.option;
	int bits = Min(result_bits(call), 63);
	uint64 unusual = 0;

	for (int i = 0; i < count; i++)
	{
		result[i] = a[i] + ((b[i] ^ flip) - flip);
		unusual |=
			excess(result[i], bits) | excess(a[i], 63) | excess(b[i], 63);
	}
	if (unusual)
		all_by_core(call, a, b, result, count);
}

static KERNEL(multiply_integers)
{
	int bits = result_bits(call);

	for (int i = 0; i < count; i++)
	{
		int64 product;

		if (unlikely(pg_mul_s64_overflow(a[i], b[i], &product) ||
					 (bits < 64 && excess(product, bits))))
			product = call_core(call, a[i], b[i]);
		result[i] = product;
	}
}

/* The option is set for the remainder. */
static KERNEL(divide_integers)
{
	bool wants_remainder = call->kernel.option;

	for (int i = 0; i < count; i++)
	{
		int64 dividend = a[i];
		int64 divisor = b[i];

		if (unlikely(divisor == 0 || divisor == -1))
			result[i] = call_core(call, a[i], b[i]);
		else
			result[i] =
				wants_remainder ? dividend % divisor : dividend / divisor;
	}
}

static VECTORIZED
KERNEL(cast_integers)
{
	int bits = Min(result_bits(call), 63);
	uint64 unusual = 0;

	for (int i = 0; i < count; i++)
	{
		result[i] = a[i];
		unusual |= excess(a[i], bits);
	}
	if (unusual)
		all_by_core(call, a, b, result, count);
}

/* Within 2^21 days of 2000, dates are finite and valid.  The option is -1 to subtract. */
static VECTORIZED
KERNEL(add_days)
{
	int64 flip = call->kernel.option;
	uint64 unusual = 0;

	for (int i = 0; i < count; i++)
	{
		result[i] = a[i] + ((b[i] ^ flip) - flip);
		unusual |= excess(a[i], 21) | excess(b[i], 21);
	}
	if (unusual)
		all_by_core(call, a, b, result, count);
}

/* The option is the field's place among year, month and day.  Years BC are left to core. */
static KERNEL(extract_from_dates)
{
	for (int i = 0; i < count; i++)
	{
		int fields[3] = {0};

		if (likely(!excess(b[i], 21)))
			j2date(b[i] + POSTGRES_EPOCH_JDATE, &fields[0], &fields[1],
				   &fields[2]);
		result[i] = likely(fields[0] > 0)
						? decimal_make(fields[call->kernel.option], 0)
						: call_core(call, a[i], b[i]);
	}
}

static Kernel
extract_kernel(const Const *field)
{
	static const char *const names[] = {"year", "month", "day"};

	for (int i = 0;
		 IsA(field, Const) && !field->constisnull && i < lengthof(names); i++)
	{
		if (strcmp(TextDatumGetCString(field->constvalue), names[i]) == 0)
			return (Kernel){extract_from_dates, .option = i};
	}
	return (Kernel){NULL};
}

static inline double
operate(char symbol, double a, double b)
{
	if (symbol == '+' || symbol == '-')
		return symbol == '+' ? a + b : a - b;
	return symbol == '*' ? a * b : a / b;
}

/*
 * The option is the operator's name.  Overflow gives an infinity, and underflow a zero.
 * A double has so many more digits than a float that rounding twice makes no difference.
 */
static KERNEL(operate_on_floats)
{
	char symbol = call->kernel.option;
	bool is_float4 = call->base.shape.length == sizeof(float4);

	for (int i = 0; i < count; i++)
	{
		double left = is_float4 ? DatumGetFloat4(a[i]) : DatumGetFloat8(a[i]);
		double right = is_float4 ? DatumGetFloat4(b[i]) : DatumGetFloat8(b[i]);
		double value = operate(symbol, left, right);

		if (is_float4)
			value = (float4) value;
		if (unlikely(!isfinite(value) ||
					 (value == 0 && left != 0 && right != 0)))
			result[i] = call_core(call, a[i], b[i]);
		else if (is_float4)
			result[i] = DatumGetInt32(Float4GetDatum(value));
		else
			result[i] = Float8GetDatum(value);
	}
}

static KERNEL(integers_to_floats)
{
	for (int i = 0; i < count; i++)
		result[i] = Float8GetDatum((int64) a[i]);
}

static KERNEL(integers_to_decimals)
{
	for (int i = 0; i < count; i++)
		result[i] = likely(decimal_fits(a[i])) ? decimal_make(a[i], 0)
											   : call_core(call, a[i], b[i]);
}

/* The quotient of two exact doubles is rounded just as core's strtod() rounds. */
static KERNEL(decimals_to_floats)
{
	for (int i = 0; i < count; i++)
	{
		if (likely(decimal_is_small(a[i]) && !excess(decimal_units(a[i]), 53) &&
				   decimal_scale(a[i]) <= MAX_POWER_OF_TEN))
			result[i] = Float8GetDatum((double) decimal_units(a[i]) /
									   powers_of_ten[decimal_scale(a[i])]);
		else
			result[i] = call_core(call, a[i], b[i]);
	}
}

/* Has each the same scale as the first, and are they small? */
static inline bool
have_one_scale(const Datum *values, int count)
{
	Datum differences = 0;

	for (int i = 0; i < count; i++)
		differences |= values[i] ^ values[0];
	return count > 0 && decimal_is_small(values[0]) &&
		   decimal_tag(differences) == 0;
}

/* The units of a small decimal, if they have at most 32 bits. */
static inline int64
narrow_units(Datum value, uint64 *unusual)
{
	*unusual |= (value + ((Datum) 1 << 31)) << DECIMAL_TAG_BITS >>
				(32 + DECIMAL_TAG_BITS);
	return (int32) value;
}

/* For the usual batch: each side has one scale, and at most nine digits. */
static VECTORIZED bool
add_narrow_decimals(const Datum *a, const Datum *b, int sign,
					Datum *restrict result, int count)
{
	int scale;
	int32 a_factor;
	int32 b_factor;
	uint64 unusual = 0;

	if (!have_one_scale(a, count) || !have_one_scale(b, count) ||
		abs(decimal_scale(a[0]) - decimal_scale(b[0])) > 7)
		return false;

	scale = Max(decimal_scale(a[0]), decimal_scale(b[0]));
	a_factor = powers_of_ten[scale - decimal_scale(a[0])];
	b_factor = powers_of_ten[scale - decimal_scale(b[0])] * sign;
	for (int i = 0; i < count; i++)
		result[i] = decimal_make(narrow_units(a[i], &unusual) * a_factor +
									 narrow_units(b[i], &unusual) * b_factor,
								 scale);
	return unusual == 0;
}

/* The option is the sign of the second operand. */
static KERNEL(add_decimals)
{
	int sign = call->kernel.option;

	if (add_narrow_decimals(a, b, sign, result, count))
		return;

	for (int i = 0; i < count; i++)
	{
		int64 left;
		int64 right;
		int scale;

		if (likely(decimals_align(a[i], b[i], &left, &right, &scale) &&
				   decimal_fits(left) && decimal_fits(right) &&
				   decimal_fits(left + sign * right)))
			result[i] = decimal_make(left + sign * right, scale);
		else
			result[i] = call_core(call, a[i], b[i]);
	}
}

static KERNEL(multiply_decimals)
{
	for (int i = 0; i < count; i++)
	{
		int scale = decimal_scale(a[i]) + decimal_scale(b[i]);
		int64 units;

		if (likely(decimal_is_small(a[i] & b[i]) &&
				   scale <= DECIMAL_MAX_SCALE &&
				   !pg_mul_s64_overflow(decimal_units(a[i]),
										decimal_units(b[i]), &units) &&
				   decimal_fits(units)))
			result[i] = decimal_make(units, scale);
		else
			result[i] = call_core(call, a[i], b[i]);
	}
}

#define INTEGER_CASES(operation) \
	case F_INT2##operation: \
	case F_INT4##operation: \
	case F_INT8##operation: \
	case F_INT24##operation: \
	case F_INT28##operation: \
	case F_INT42##operation: \
	case F_INT48##operation: \
	case F_INT82##operation: \
	case F_INT84##operation

Kernel
arithmetic_kernel(Oid function, List *args)
{
	/* clang-format off */
	switch (function)
	{
		INTEGER_CASES(PL):
			return (Kernel){add_integers};
		INTEGER_CASES(MI):
			return (Kernel){add_integers, .option = -1};
		INTEGER_CASES(MUL):
			return (Kernel){multiply_integers, .takes_nulls = true};
		INTEGER_CASES(DIV):
			return (Kernel){divide_integers};
		case F_INT2MOD: case F_INT4MOD: case F_INT8MOD:
			return (Kernel){divide_integers, .option = true};
		case F_INT2_INT4: case F_INT2_INT8: case F_INT4_INT2:
		case F_INT4_INT8: case F_INT8_INT2: case F_INT8_INT4:
			return (Kernel){cast_integers, .takes_nulls = true};
		case F_DATE_PLI:
			return (Kernel){add_days};
		case F_DATE_MI: case F_DATE_MII:
			return (Kernel){add_days, .option = -1};
		case F_EXTRACT_TEXT_DATE:
			return extract_kernel(linitial(args));
		case F_FLOAT4PL: case F_FLOAT8PL:
			return (Kernel){operate_on_floats, .option = '+'};
		case F_FLOAT4MI: case F_FLOAT8MI:
			return (Kernel){operate_on_floats, .option = '-'};
		case F_FLOAT4MUL: case F_FLOAT8MUL:
			return (Kernel){operate_on_floats, .option = '*'};
		case F_FLOAT4DIV: case F_FLOAT8DIV:
			return (Kernel){operate_on_floats, .option = '/'};
		case F_FLOAT8_INT2: case F_FLOAT8_INT4: case F_FLOAT8_INT8:
			return (Kernel){integers_to_floats, .takes_nulls = true};
		case F_NUMERIC_INT2: case F_NUMERIC_INT4: case F_NUMERIC_INT8:
			return (Kernel){integers_to_decimals, .takes_nulls = true};
		case F_FLOAT8_NUMERIC:
			return (Kernel){decimals_to_floats};
		case F_NUMERIC_ADD:
			return (Kernel){add_decimals, .option = 1};
		case F_NUMERIC_SUB:
			return (Kernel){add_decimals, .option = -1};
		case F_NUMERIC_MUL:
			return (Kernel){multiply_decimals};
		default:
			return (Kernel){NULL};
	}
	/* clang-format on */
}
