/*
 * remote.c
 *		Results and errors from a datanode.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"

#include "session/remote.h"
#include "session/watch.h"
#include "common/config.h"
#include "common/waits.h"

static char *
error_field(const PGresult *result, int field)
{
	const char *value = PQresultErrorField(result, field);

	return value ? pstrdup(value) : NULL;
}

/*
 * A datanode's error as our own, for ThrowErrorData().  Without a result it
 * describes the failure of the connection.
 */
ErrorData *
remote_error(const char *node_name, PGconn *conn, const PGresult *result)
{
	ErrorData *error = palloc0(sizeof(ErrorData));
	const char *state = error_field(result, PG_DIAG_SQLSTATE);
	const char *context = error_field(result, PG_DIAG_CONTEXT);

	error->elevel = ERROR;
	error->filename = __FILE__;
	error->lineno = __LINE__;
	error->funcname = __func__;

	if (state == NULL)
	{
		error->sqlerrcode = ERRCODE_CONNECTION_FAILURE;
		error->message =
			psprintf("lost connection to datanode \"%s\"", node_name);
		error->detail = connection_failure(conn);
		error->hint =
			pstrdup("Check that the datanode is running and reachable.");
		return error;
	}

	error->sqlerrcode =
		MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
	error->message = error_field(result, PG_DIAG_MESSAGE_PRIMARY);
	error->detail = error_field(result, PG_DIAG_MESSAGE_DETAIL);
	error->hint = error_field(result, PG_DIAG_MESSAGE_HINT);
	error->schema_name = error_field(result, PG_DIAG_SCHEMA_NAME);
	error->table_name = error_field(result, PG_DIAG_TABLE_NAME);
	error->column_name = error_field(result, PG_DIAG_COLUMN_NAME);
	error->datatype_name = error_field(result, PG_DIAG_DATATYPE_NAME);
	error->constraint_name = error_field(result, PG_DIAG_CONSTRAINT_NAME);
	error->context = psprintf("%s%son datanode \"%s\"", context ? context : "",
							  context ? "\n" : "", node_name);

	if (error->sqlerrcode == ERRCODE_UNDEFINED_SCHEMA && error->message &&
		strstr(error->message, "dist_join_internal") != NULL)
		error->hint =
			pstrdup("Run ALTER EXTENSION dist_join UPDATE on the coordinator.");
	return error;
}

void
require_same_library(const char *node_name, const PGconn *conn)
{
	const char *version = PQparameterStatus(conn, LIBRARY_VERSION_SETTING);

	if (version == NULL || strcmp(version, DIST_JOIN_VERSION) != 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("datanode \"%s\" is not running release %s of dist_join",
				   node_name, DIST_JOIN_VERSION),
			errhint(
				"Install that release there, see that it is in \"shared_preload_libraries\", and restart that server."));
}

/* Like PQgetResult(), but the wait can be interrupted. */
static PGresult *
next_result(PGconn *conn)
{
	while (PQisBusy(conn))
	{
		WaitLatchOrSocket(
			MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
			PQsocket(conn), -1, wait_event(WAIT_COMMAND));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (!PQconsumeInput(conn))
			break;
	}
	return PQgetResult(conn);
}

/*
 * Wait for the command that was just sent, and raise its error if it failed.
 * The caller must clear the result.
 */
PGresult *
remote_last_result(const char *node_name, PGconn *conn)
{
	PGresult *volatile last = NULL;

	PG_TRY();
	{
		PGresult *result;
		ErrorData *error = NULL;

		while ((result = next_result(conn)) != NULL)
		{
			PQclear(last);
			last = result;
			if (error == NULL && PQresultStatus(result) == PGRES_FATAL_ERROR)
				error = remote_error(node_name, conn, result);
			if (PQresultStatus(result) == PGRES_COPY_IN ||
				PQresultStatus(result) == PGRES_COPY_OUT ||
				PQstatus(conn) == CONNECTION_BAD)
				break;
		}
		if (last == NULL)
			error = remote_error(node_name, conn, NULL);
		if (error)
			ThrowErrorData(error);
	}
	PG_CATCH();
	{
		PQclear(last);
		PG_RE_THROW();
	}
	PG_END_TRY();

	return last;
}
