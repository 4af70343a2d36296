/*
 * retired.c
 *		What a coordinator of release 1.0 calls on a datanode.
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
