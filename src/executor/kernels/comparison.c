/*
 * comparison.c
 *		Kernels for =, <>, <, <=, > and >=.
 */
#include "postgres.h"

#include "utils/date.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "executor/kernels/call.h"
#include "executor/kernels/comparison.h"

typedef struct Family
{
	ValueClass class;
	Oid functions[6]; /* by their outcomes, from 1 */
} Family;

#define FAMILY(class, prefix, suffix) \
	{ \
		class, \
		{ \
			prefix##LT##suffix, prefix##EQ##suffix, prefix##LE##suffix, \
				prefix##GT##suffix, prefix##NE##suffix, prefix##GE##suffix \
		} \
	}

static const Family families[] = {
	FAMILY(CLASS_INTEGER, F_BOOL, ),
	FAMILY(CLASS_INTEGER, F_INT2, ),
	FAMILY(CLASS_INTEGER, F_INT4, ),
	FAMILY(CLASS_INTEGER, F_INT8, ),
	FAMILY(CLASS_INTEGER, F_INT24, ),
	FAMILY(CLASS_INTEGER, F_INT28, ),
	FAMILY(CLASS_INTEGER, F_INT42, ),
	FAMILY(CLASS_INTEGER, F_INT48, ),
	FAMILY(CLASS_INTEGER, F_INT82, ),
	FAMILY(CLASS_INTEGER, F_INT84, ),
	FAMILY(CLASS_INTEGER, F_DATE_, ),
	FAMILY(CLASS_INTEGER, F_TIME_, ),
	FAMILY(CLASS_INTEGER, F_TIMESTAMP_, ),
	FAMILY(CLASS_INTEGER, F_TIMESTAMPTZ_, ),
	FAMILY(CLASS_FLOAT4, F_FLOAT4, ),
	FAMILY(CLASS_FLOAT8, F_FLOAT8, ),
	FAMILY(CLASS_DECIMAL, F_NUMERIC_, ),
	FAMILY(CLASS_UUID, F_UUID_, ),
	FAMILY(CLASS_BPCHAR, F_BPCHAR, ),
	FAMILY(CLASS_DATE_WITH_TIMESTAMP, F_DATE_, _TIMESTAMP),
	{CLASS_TEXT,
	 {F_TEXT_LT, F_TEXTEQ, F_TEXT_LE, F_TEXT_GT, F_TEXTNE, F_TEXT_GE}},
};

/* Text is compared by its bytes only for equality, and only if its collation agrees. */
static bool
is_bytewise(int outcomes, Oid collation)
{
	return (outcomes == IS_EQUAL || outcomes == (IS_LESS | IS_GREATER)) &&
		   OidIsValid(collation) && get_collation_isdeterministic(collation);
}

/* CLASS_OTHER unless it is a comparison that we can make ourselves. */
Comparison
comparison_of(Oid function, Oid collation)
{
	for (int i = 0; i < lengthof(families); i++)
	{
		ValueClass class = families[i].class;

		for (int outcomes = 1; outcomes <= lengthof(families[i].functions);
			 outcomes++)
		{
			if (families[i].functions[outcomes - 1] == function &&
				((class != CLASS_TEXT && class != CLASS_BPCHAR) ||
				 is_bytewise(outcomes, collation)))
				return (Comparison){class, outcomes};
		}
	}
	return (Comparison){CLASS_OTHER};
}

static inline Datum
holds(int64 outcomes, int64 a, int64 b)
{
	return (a < b ? outcomes : a == b ? outcomes >> 1 : outcomes >> 2) & 1;
}

/* For each of these the option is the outcomes. */
static VECTORIZED
KERNEL(compare_integers)
{
	int outcomes = call->kernel.option;

	for (int i = 0; i < count; i++)
		result[i] = holds(outcomes, a[i], b[i]);
}

/* The dates from 2^21 days before 2000 on, for 2^24 days, are finite and fit a timestamp. */
static VECTORIZED
KERNEL(compare_dates_with_timestamps)
{
	int outcomes = call->kernel.option;
	uint64 unusual = 0;

	for (int i = 0; i < count; i++)
	{
		result[i] = holds(outcomes, a[i] * USECS_PER_DAY, b[i]);
		unusual |= (a[i] + (1 << 21)) >> 24;
	}
	for (int i = 0; unusual && i < count; i++)
		result[i] = call_core(call, a[i], b[i]);
}

static KERNEL(compare_float4s)
{
	for (int i = 0; i < count; i++)
		result[i] =
			holds(call->kernel.option,
				  float4_gt(DatumGetFloat4(a[i]), DatumGetFloat4(b[i])),
				  float4_lt(DatumGetFloat4(a[i]), DatumGetFloat4(b[i])));
}

static KERNEL(compare_float8s)
{
	for (int i = 0; i < count; i++)
		result[i] =
			holds(call->kernel.option,
				  float8_gt(DatumGetFloat8(a[i]), DatumGetFloat8(b[i])),
				  float8_lt(DatumGetFloat8(a[i]), DatumGetFloat8(b[i])));
}

static KERNEL(compare_decimals)
{
	int outcomes = call->kernel.option;

	for (int i = 0; i < count; i++)
	{
		int64 left;
		int64 right;
		int scale;

		if (likely(decimals_align(a[i], b[i], &left, &right, &scale)))
			result[i] = outcomes >> ((left >= right) + (left > right)) & 1;
		else
			result[i] = call_core(call, a[i], b[i]);
	}
}

static KERNEL(compare_uuids)
{
	for (int i = 0; i < count; i++)
		result[i] = holds(
			call->kernel.option,
			memcmp(DatumGetPointer(a[i]), DatumGetPointer(b[i]), UUID_LEN), 0);
}

static pg_attribute_always_inline void
compare_strings(CallExpr *call, const Datum *a, const Datum *b,
				Datum *restrict result, int count, ValueClass class)
{
	bool sought = call->kernel.option == IS_EQUAL;
	Bytes right = {NULL};

	for (int i = 0; i < count; i++)
	{
		Bytes left = text_bytes(a[i], class);

		/* It is often a constant. */
		if (i == 0 || b[i] != b[i - 1])
			right = text_bytes(b[i], class);
		if (likely(left.data && right.data))
			result[i] = bytes_are_equal(left, right) == sought;
		else
			result[i] = call_core(call, a[i], b[i]);
	}
}

static KERNEL(compare_texts)
{
	compare_strings(call, a, b, result, count, CLASS_TEXT);
}

static KERNEL(compare_bpchars)
{
	compare_strings(call, a, b, result, count, CLASS_BPCHAR);
}

Kernel
comparison_kernel(Oid function, Oid collation)
{
	static const Kernel kernels[] = {
		[CLASS_INTEGER] = {compare_integers, .takes_nulls = true},
		[CLASS_FLOAT4] = {compare_float4s, .takes_nulls = true},
		[CLASS_FLOAT8] = {compare_float8s, .takes_nulls = true},
		[CLASS_DECIMAL] = {compare_decimals},
		[CLASS_UUID] = {compare_uuids},
		[CLASS_TEXT] = {compare_texts},
		[CLASS_BPCHAR] = {compare_bpchars},
		[CLASS_DATE_WITH_TIMESTAMP] = {compare_dates_with_timestamps,
									   .takes_nulls = true}};
	Comparison comparison = comparison_of(function, collation);
	Kernel kernel = kernels[comparison.class];

	kernel.option = comparison.outcomes;
	return kernel;
}
