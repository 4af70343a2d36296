/*
 * text.c
 *		Kernels for LIKE with a constant pattern whose only wildcard is %, for substr(),
 *		and for the cast of char(n) to text.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "executor/kernels/call.h"
#include "executor/kernels/comparison.h"

/* What stands before the first %, between any two, and after the last. */
typedef struct Pattern
{
	int npieces;
	Bytes pieces[FLEXIBLE_ARRAY_MEMBER];
} Pattern;

typedef struct Span
{
	Size start;
	Size end;
} Span;

/* Where a piece first ends in the text, or NULL.  For short ones memmem() is much slower. */
static inline const char *
find_piece(const char *text, const char *end, Bytes piece)
{
	while (piece.size > 0 && end - text >= (ptrdiff_t) piece.size)
	{
		text = memchr(text, piece.data[0], end - text - piece.size + 1);
		if (text == NULL)
			return NULL;
		if (text[piece.size - 1] == piece.data[piece.size - 1] &&
			bytes_are_equal((Bytes){text, piece.size}, piece))
			return text + piece.size;
		text++;
	}
	return piece.size == 0 ? text : NULL;
}

static inline bool
matches(const Pattern *pattern, Bytes text)
{
	Bytes first = pattern->pieces[0];
	Bytes last = pattern->pieces[pattern->npieces - 1];
	const char *next = text.data + first.size;
	const char *end = text.data + text.size - last.size;

	if (pattern->npieces == 1)
		return bytes_are_equal(text, first);
	if (text.size < first.size + last.size ||
		!bytes_are_equal((Bytes){text.data, first.size}, first) ||
		!bytes_are_equal((Bytes){end, last.size}, last))
		return false;

	for (int i = 1; next && i < pattern->npieces - 1; i++)
		next = find_piece(next, end, pattern->pieces[i]);
	return next != NULL;
}

/* The option is false for NOT LIKE.  The blanks that pad a char(n) count. */
static KERNEL(match_pattern)
{
	for (int i = 0; i < count; i++)
	{
		Bytes text = text_bytes(a[i], CLASS_TEXT);

		result[i] = likely(text.data) ? matches(call->kernel.data, text) ==
											call->kernel.option
									  : call_core(call, a[i], b[i]);
	}
}

static Pattern *
parse_pattern(const char *text)
{
	Pattern *pattern =
		palloc0(offsetof(Pattern, pieces) + (strlen(text) + 1) * sizeof(Bytes));

	do
	{
		Size size = strcspn(text, "%");

		pattern->pieces[pattern->npieces++] = (Bytes){text, size};
		text += size;
	} while (*text++ != '\0');
	return pattern;
}

/* In other encodings, one character's bytes can turn up within others. */
static bool
can_search_bytes(Oid collation)
{
	return (GetDatabaseEncoding() == PG_UTF8 ||
			pg_database_encoding_max_length() == 1) &&
		   OidIsValid(collation) && get_collation_isdeterministic(collation);
}

static Kernel
like_kernel(bool is_like, const Const *pattern, Oid collation)
{
	const char *given;

	if (!IsA(pattern, Const) || pattern->constisnull ||
		!can_search_bytes(collation))
		return (Kernel){NULL};

	given = TextDatumGetCString(pattern->constvalue);
	if (strpbrk(given, "_\\") != NULL)
		return (Kernel){NULL};
	return (Kernel){match_pattern, .option = is_like,
					.data = parse_pattern(given)};
}

static inline Datum
make_short_text(const CallExpr *call, Bytes bytes)
{
	char made[VARATT_SHORT_MAX];

	SET_VARSIZE_SHORT(made, VARHDRSZ_SHORT + bytes.size);
	memcpy(VARDATA_SHORT(made), bytes.data, bytes.size);
	return arena_copy(&call->base.scope->results, call->base.shape,
					  PointerGetDatum(made));
}

/* Where the first bytes are ASCII, they are the first characters in any server encoding. */
static KERNEL(cut_text)
{
	const Span *span = call->kernel.data;

	for (int i = 0; i < count; i++)
	{
		Bytes given = text_bytes(a[i], CLASS_TEXT);
		Size end = Min(given.size, span->end);
		Size size = end - Min(end, span->start);
		char high_bits = 0;

		for (Size at = 0; at < end; at++)
			high_bits |= given.data[at];
		if (unlikely(given.data == NULL || IS_HIGHBIT_SET(high_bits)))
			result[i] = call_core(call, a[i], b[i]);
		else
			result[i] =
				make_short_text(call, (Bytes){given.data + end - size, size});
	}
}

static KERNEL(trim_blanks)
{
	for (int i = 0; i < count; i++)
	{
		Bytes given = text_bytes(a[i], CLASS_BPCHAR);

		result[i] = likely(given.data && given.size < VARATT_SHORT_MAX)
						? make_short_text(call, given)
						: call_core(call, a[i], b[i]);
	}
}

/* The value of a constant from 1 up to what a short varlena holds, or else 0. */
static int
small_constant(const Const *constant)
{
	int value = IsA(constant, Const) && !constant->constisnull
					? DatumGetInt32(constant->constvalue)
					: 0;

	return value > 0 && value < VARATT_SHORT_MAX ? value : 0;
}

static Kernel
substring_kernel(int first, int length)
{
	Span *span;

	if (first == 0 || length == 0)
		return (Kernel){NULL};
	span = palloc(sizeof(Span));
	*span = (Span){first - 1, first - 1 + length};
	return (Kernel){cut_text, .data = span};
}

Kernel
text_kernel(Oid function, List *args, Oid collation)
{
	if (function == F_TEXTLIKE || function == F_BPCHARLIKE)
		return like_kernel(true, lsecond(args), collation);
	if (function == F_TEXTNLIKE || function == F_BPCHARNLIKE)
		return like_kernel(false, lsecond(args), collation);
	if (function == F_TEXT_BPCHAR)
		return (Kernel){trim_blanks};
	if (function == F_SUBSTR_TEXT_INT4_INT4 ||
		function == F_SUBSTRING_TEXT_INT4_INT4)
		return substring_kernel(small_constant(lsecond(args)),
								small_constant(lthird(args)));
	return (Kernel){NULL};
}
