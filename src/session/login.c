/*
 * login.c
 *		Logging in to a datanode with a user mapping.
 *
 * The options mean what they do to postgres_fdw, and so does its rule that only a
 * superuser may borrow the credentials of the server's own account.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/settings.h"
#include "common/waits.h"
#include "session/login.h"

/*
 * What plain SQL counts on, and what RESET ALL goes back to.  A datanode notices
 * a coordinator that has gone, however long it computes or waits.
 */
#define SESSION_OPTIONS \
	"-c search_path=" PORTABLE_SEARCH_PATH \
	" -c timezone=UTC -c datestyle=ISO,MDY " \
	"-c intervalstyle=postgres -c extra_float_digits=1 " \
	"-c default_transaction_isolation=read\\ committed " \
	"-c client_connection_check_interval=1s -c dist_join.enabled=off"

/* Those of the user mapping, and after them the server's. */
static List *
login_options(Oid userid, Oid serverid)
{
	return list_concat(GetUserMapping(userid, serverid)->options,
					   GetForeignServer(serverid)->options);
}

static bool
has_password(List *options)
{
	const char *password = string_option(options, "password");

	return password != NULL && password[0] != '\0';
}

static bool
passes_scram_through(List *options)
{
	return HAS_SCRAM_PASSTHROUGH &&
		   bool_option(options, "use_scram_passthrough", false);
}

/* Can a mapping log in only for a client who has just done so with SCRAM? */
bool
needs_clients_keys(Oid userid, Oid serverid)
{
	List *options =
		HAS_SCRAM_PASSTHROUGH ? login_options(userid, serverid) : NIL;

	return passes_scram_through(options) && !has_password(options);
}

/* The client's keys are of no use for logging in as somebody else. */
static List *
scram_options(Oid userid, List *options)
{
	return passes_scram_through(options) &&
				   (userid == GetAuthenticatedUserId() ||
					!has_password(options))
			   ? client_scram_options()
			   : NIL;
}

static const char *
escape_value(char letter)
{
	switch (letter)
	{
		case '%':
			return "%";
		case 'a':
			return application_name;
		case 'c':
			return psprintf("%llx.%x", (long long) MyStartTime, MyProcPid);
		case 'C':
			return cluster_name;
		case 'd':
			return get_database_name(MyDatabaseId);
		case 'p':
			return psprintf("%d", MyProcPid);
		case 'u':
			return GetUserNameFromId(GetAuthenticatedUserId(), false);
		default:
			return "";
	}
}

/* The option's % escapes are those of postgres_fdw. */
static char *
expand_application_name(const char *pattern)
{
	StringInfoData name;

	initStringInfo(&name);
	for (; *pattern; pattern++)
	{
		if (*pattern != '%')
			appendStringInfoChar(&name, *pattern);
		else if (pattern[1] != '\0')
			appendStringInfoString(&name, escape_value(*++pattern));
	}
	return name.data;
}

static List *
libpq_options(Oid userid, List *given)
{
	const char *startup = string_option(given, "options");
	const char *name = string_option(given, "application_name");
	List *options = NIL;

	foreach_node (DefElem, known, conninfo_options("", false))
	{
		const char *value = string_option(given, known->defname);

		if (value)
			options = add_conninfo(options, known->defname, value);
	}

	options =
		add_conninfo(options, "options",
					 psprintf("%s " SESSION_OPTIONS, startup ? startup : ""));
	options =
		add_conninfo(options, "client_encoding", GetDatabaseEncodingName());
	options = add_conninfo(options, "fallback_application_name", "dist_join");
	if (name)
		options = add_conninfo(options, "application_name",
							   expand_application_name(name));
	return list_concat(options, scram_options(userid, given));
}

/* Only a superuser can turn password_required off, or alter a mapping that has. */
static bool
is_trusted(Oid userid, List *options)
{
	return superuser_arg(userid) ||
		   !bool_option(options, "password_required", true);
}

/* Before connecting, and again with the connection. */
static void
require_credentials(Oid userid, List *options, PGconn *conn)
{
	if (is_trusted(userid, options) || client_delegates_gssapi(conn) ||
		scram_options(userid, options) != NIL ||
		(has_password(options) &&
		 (conn == NULL || PQconnectionUsedPassword(conn))))
		return;

	ereport(
		ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
		errmsg("password is required"),
		errdetail(
			"The user mapping of a role that is not a superuser must have a password, and the datanode must ask for it."),
		errhint(
			"A superuser can drop the mapping and call dist_join.grant_access()."));
}

/*
 * A pooler may drop SESSION_OPTIONS.  It would also hide the backend's process ID from
 * the search for deadlocks, and may share the session with others.
 */
static void
refuse_pooler(const Connection *connection)
{
	const char *enabled =
		PQparameterStatus(connection->conn, "dist_join.enabled");

	if (enabled != NULL && strcmp(enabled, "off") != 0)
		ereport(
			ERROR,
			errcode(ERRCODE_SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION),
			errmsg("datanode \"%s\" has not received the connection's options",
				   NameStr(connection->node_name)),
			errhint(
				"Connect to the datanode itself, and not through a pooler."));
}

/*
 * Open a connection with a user's mapping.  If a deadline is given, a node that
 * cannot be reached by then is no error, and the result is false.
 */
bool
log_in(Connection *connection, Oid userid, Oid serverid, TimestampTz deadline)
{
	const char *name = GetForeignServer(serverid)->servername;
	List *options = login_options(userid, serverid);

	require_credentials(userid, options, NULL);
	PG_TRY();
	{
		if (connection_open(connection, name, libpq_options(userid, options),
							deadline, wait_event(WAIT_CONNECT)))
		{
			require_credentials(userid, options, connection->conn);
			refuse_pooler(connection);
		}
		else if (deadline != NO_DEADLINE)
			connection_close(connection);
		else
			ereport(
				ERROR,
				errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to datanode \"%s\"", name),
				errdetail_internal("%s", connection_failure(connection)),
				errhint(
					"Check that the datanode is running and reachable, and its pg_hba.conf and \"max_connections\"."));
	}
	PG_CATCH();
	{
		connection_close(connection);
		PG_RE_THROW();
	}
	PG_END_TRY();

	return connection->conn != NULL;
}

/*
 * The role that a user is on a datanode.  Users can write any name into a mapping
 * of their own, so unless a superuser vouches for it, it must log in once.
 */
char *
mapped_role(Oid userid, Oid serverid)
{
	List *options = login_options(userid, serverid);
	char *role = string_option(options, "user");
	Connection proof = {0};
	NameData name;

	if (role != NULL && is_trusted(userid, options))
		return role;

	log_in(&proof, userid, serverid, NO_DEADLINE);
	strlcpy(NameStr(name), PQuser(proof.conn), NAMEDATALEN);
	connection_close(&proof);
	return pstrdup(NameStr(name));
}
