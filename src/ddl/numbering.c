/*
 * numbering.c
 *		Giving a shard's rows their values in a new serial or identity column.
 *
 * The sequence is on the coordinator, which sets a range aside for each shard.
 */
#include "postgres.h"

#include "common/compat.h"

/* count_from(first, step) has the next value at each call within one expression. */
PG_FUNCTION_INFO_V1(dist_join_count_from);
Datum
dist_join_count_from(PG_FUNCTION_ARGS)
{
	int64 *last = fcinfo->flinfo->fn_extra;

	if (last == NULL)
	{
		last = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(int64));
		fcinfo->flinfo->fn_extra = last;
		*last = PG_GETARG_INT64(0);
	}
	else
		*last += PG_GETARG_INT64(1);
	PG_RETURN_INT64(*last);
}
