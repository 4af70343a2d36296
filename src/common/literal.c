/*
 * literal.c
 *		Values as the text that their input functions read.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "common/compat.h"
#include "common/literal.h"

char *
oid_literal(Oid oid)
{
	return psprintf("%u", oid);
}

/* A list of strings and NULLs as an array constant. */
char *
array_literal(List *strings)
{
	ArrayBuildState *array =
		initArrayResult(TEXTOID, CurrentMemoryContext, false);

	foreach_ptr (char, string, strings)
		accumArrayResult(array, string ? CStringGetTextDatum(string) : 0,
						 string == NULL, TEXTOID, CurrentMemoryContext);
	return OidOutputFunctionCall(F_ARRAY_OUT,
								 makeArrayResult(array, CurrentMemoryContext));
}
