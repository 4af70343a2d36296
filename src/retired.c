/*
 * retired.c
 *		Functions that only release 1.0 calls.
 *
 * A schema that has yet to be updated names these too, and pg_upgrade checks them.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/compat.h"
#include "common/protocol.h"

PG_FUNCTION_INFO_V1(dist_join_run_fragment);
Datum
dist_join_run_fragment(PG_FUNCTION_ARGS)
{
	report_other_release();
	PG_RETURN_NULL();
}

PG_FUNCTION_INFO_V1(dist_join_renew_snapshot);
Datum
dist_join_renew_snapshot(PG_FUNCTION_ARGS)
{
	report_other_release();
	PG_RETURN_VOID();
}

/* Only the planner of 1.0 has put calls of this into a statement. */
PG_FUNCTION_INFO_V1(dist_join_violate_policy);
Datum
dist_join_violate_policy(PG_FUNCTION_ARGS)
{
	report_other_release();
	PG_RETURN_NULL();
}
