/*
 * login.c
 *		Connection strings and passwords.
 *
 * Statements and their parameters can end up in a log, so passwords are set
 * from parse trees, and travel only as query results and COPY data.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "commands/defrem.h"
#include "commands/user.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "session/connection.h"
#include "session/login.h"

#define PASSWORD_BYTES 24

static RoleSpec *
role_named(Name name)
{
	RoleSpec *role = makeNode(RoleSpec);

	role->roletype = ROLESPEC_CSTRING;
	role->rolename = NameStr(*name);
	role->location = -1;
	return role;
}

/* Every keyword of libpq, with its value in a connection string or NULL. */
PG_FUNCTION_INFO_V1(dist_join_parse_conninfo);
Datum
dist_join_parse_conninfo(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	foreach_node (
		DefElem, option,
		conninfo_options(text_to_cstring(PG_GETARG_TEXT_PP(0)), false))
	{
		Datum values[] = {
			CStringGetTextDatum(option->defname),
			option->arg ? CStringGetTextDatum(defGetString(option)) : 0};
		bool nulls[] = {false, option->arg == NULL};

		tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}

/* create_user_mapping(role, server, options), each option as "name=value". */
PG_FUNCTION_INFO_V1(dist_join_create_user_mapping);
Datum
dist_join_create_user_mapping(PG_FUNCTION_ARGS)
{
	CreateUserMappingStmt *stmt = makeNode(CreateUserMappingStmt);

	stmt->user = role_named(PG_GETARG_NAME(0));
	stmt->servername = NameStr(*PG_GETARG_NAME(1));
	stmt->options = untransformRelOptions(PG_GETARG_DATUM(2));
	CreateUserMapping(stmt);
	PG_RETURN_VOID();
}

/* Give a role a random password, and return it. */
PG_FUNCTION_INFO_V1(dist_join_reset_password);
Datum
dist_join_reset_password(PG_FUNCTION_ARGS)
{
	AlterRoleStmt *stmt = makeNode(AlterRoleStmt);
	char random[PASSWORD_BYTES];
	char *password = palloc0(2 * PASSWORD_BYTES + 1);

	if (!pg_strong_random(random, sizeof(random)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a random password"));
	hex_encode(random, sizeof(random), password);

	stmt->role = role_named(PG_GETARG_NAME(0));
	stmt->action = 1;
	stmt->options =
		list_make1(makeDefElem("password", (Node *) makeString(password), -1));
	AlterRole(make_parsestate(NULL), stmt);
	PG_RETURN_TEXT_P(cstring_to_text(password));
}

/* needs_clients_keys(role, foreign_table): has its mapping only SCRAM pass-through? */
PG_FUNCTION_INFO_V1(dist_join_needs_clients_keys);
Datum
dist_join_needs_clients_keys(PG_FUNCTION_ARGS)
{
	Oid userid = PG_GETARG_OID(0);
	Oid serverid = GetForeignTable(PG_GETARG_OID(1))->serverid;

	PG_RETURN_BOOL(has_user_mapping(userid, serverid) &&
				   needs_clients_keys(userid, serverid));
}
