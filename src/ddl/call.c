/*
 * call.c
 *		Calling the extension's SQL functions from its hooks.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/as_owner.h"
#include "common/compat.h"
#include "common/settings.h"
#include "ddl/call.h"
#include "transaction/command.h"

/*
 * Run a statement with text parameters, on a given snapshot or else as usual.
 * Returns its first value, or the number of rows that it changed.
 */
static char *
execute(const char *query, List *arguments, Snapshot snapshot)
{
	MemoryContext caller = CurrentMemoryContext;
	int count = list_length(arguments);
	Oid *types = palloc(count * sizeof(Oid));
	Datum *values = palloc(count * sizeof(Datum));
	char *answer = NULL;
	int status;

	foreach_ptr (char, argument, arguments)
	{
		types[foreach_current_index(argument)] = TEXTOID;
		values[foreach_current_index(argument)] = CStringGetTextDatum(argument);
	}

	SPI_connect();
	status =
		SPI_execute_snapshot(SPI_prepare(query, count, types), values, NULL,
							 snapshot, InvalidSnapshot, false, true, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", query,
			 SPI_result_code_string(status));

	if (SPI_tuptable == NULL)
		answer = psprintf(UINT64_FORMAT, SPI_processed);
	else if (SPI_processed > 0)
		answer = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	if (answer)
		answer = MemoryContextStrdup(caller, answer);
	SPI_finish();
	return answer;
}

/* Under the latest snapshot, whatever the isolation level. */
static char *
query_latest(const char *query, List *arguments)
{
	char *answer;

	PushActiveSnapshot(GetLatestSnapshot());
	answer = execute(query, arguments, GetActiveSnapshot());
	PopActiveSnapshot();
	return answer;
}

static char *
execute_as_superuser(const char *query, List *arguments,
					 bool on_latest_snapshot)
{
	int settings = push_portable_settings();
	Oid outer_acting_user = acting_user;
	Oid actor = current_actor();
	Oid userid;
	int security;
	char *answer;

	require_current_schema();
	set_config_option("dist_join.propagate_ddl", "off", PGC_SUSET,
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);

	/* Compiling takes far longer than these catalog queries do. */
	set_config_option("jit", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	GetUserIdAndSecContext(&userid, &security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID,
						   security | SECURITY_LOCAL_USERID_CHANGE);
	PushActiveSnapshot(GetTransactionSnapshot());

	PG_TRY();
	{
		acting_user = actor;
		answer = on_latest_snapshot
					 ? query_latest(query, arguments)
					 : execute(query, arguments, InvalidSnapshot);
	}
	PG_FINALLY();
	{
		acting_user = outer_acting_user;
	}
	PG_END_TRY();

	PopActiveSnapshot();
	SetUserIdAndSecContext(userid, security);
	pop_settings(settings);
	return answer;
}

/*
 * Our catalogs and foreign partitions are out of a table owner's reach.  On the
 * datanodes we still act as the user.
 */
char *
call_as_superuser(const char *query, List *arguments)
{
	return execute_as_superuser(query, arguments, false);
}

/* The same under the latest snapshot, which holds for STABLE functions only. */
char *
query_as_superuser(const char *query, List *arguments)
{
	return execute_as_superuser(query, arguments, true);
}

/*
 * on_latest_snapshot(sql).  Above READ COMMITTED, a transaction's snapshot may be
 * older than the lock that the coordinator holds.
 */
PG_FUNCTION_INFO_V1(dist_join_on_latest_snapshot);
Datum
dist_join_on_latest_snapshot(PG_FUNCTION_ARGS)
{
	char *answer = query_latest(text_to_cstring(PG_GETARG_TEXT_PP(0)), NIL);

	if (answer == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(answer));
}

/* as_owner(table, sql) is the same with the rights of the table's owner. */
PG_FUNCTION_INFO_V1(dist_join_as_owner);
Datum
dist_join_as_owner(PG_FUNCTION_ARGS)
{
	FormerRole former = become_owner(PG_GETARG_OID(0));
	char *answer = query_latest(text_to_cstring(PG_GETARG_TEXT_PP(1)), NIL);

	restore_role(former);
	if (answer == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(answer));
}
