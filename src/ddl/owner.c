/*
 * owner.c
 *		distribute(), replicate() and undistribute(), which a table's owner may call.
 *
 * They change our catalogs, so their SQL runs as a superuser.  SECURITY DEFINER would
 * hide who has called, and on the datanodes we must still act as that role.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/as_owner.h"
#include "common/compat.h"
#include "common/literal.h"
#include "ddl/call.h"
#include "transaction/command.h"
#include "write/access.h"

/* In remote_sql.c. */
extern PGDLLEXPORT Datum dist_join_execute_on(PG_FUNCTION_ARGS);

/* This takes no lock: nobody may hold up the users of another's table. */
static void
check_actor_owns(Oid root)
{
	Oid actor = current_actor();

	if (superuser_arg(actor))
		return;
	check_ownership(root, actor);
	foreach_oid (relid, find_all_inheritors(root, NoLock, NULL))
	{
		if (get_rel_name(relid) != NULL)
			check_ownership(relid, actor);
	}
	check_table_use(actor, USE_ALTER);
}

/* The table is the first argument, and $1 of the query. */
static Datum
administer(FunctionCallInfo fcinfo, const char *query, List *more_arguments)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("NULL is not a table"));
	check_actor_owns(PG_GETARG_OID(0));
	call_as_superuser(query,
					  lcons(oid_literal(PG_GETARG_OID(0)), more_arguments));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(dist_join_distribute);
Datum
dist_join_distribute(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(1))
		return administer(
			fcinfo, "SELECT dist_join_internal.distribute($1::oid, NULL)", NIL);
	return administer(fcinfo,
					  "SELECT dist_join_internal.distribute($1::oid, $2)",
					  list_make1(text_to_cstring(PG_GETARG_TEXT_PP(1))));
}

PG_FUNCTION_INFO_V1(dist_join_replicate);
Datum
dist_join_replicate(PG_FUNCTION_ARGS)
{
	return administer(fcinfo, "SELECT dist_join_internal.replicate($1::oid)",
					  NIL);
}

PG_FUNCTION_INFO_V1(dist_join_undistribute);
Datum
dist_join_undistribute(PG_FUNCTION_ARGS)
{
	return administer(fcinfo, "SELECT dist_join_internal.undistribute($1::oid)",
					  NIL);
}

/* check_actor_owns(table), once more now that it is locked. */
PG_FUNCTION_INFO_V1(dist_join_check_actor_owns);
Datum
dist_join_check_actor_owns(PG_FUNCTION_ARGS)
{
	check_actor_owns(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(dist_join_actor_is_superuser);
Datum
dist_join_actor_is_superuser(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(superuser_arg(current_actor()));
}

/* execute_as_admins(anchors, sql) is execute_on() with a superuser's rights. */
PG_FUNCTION_INFO_V1(dist_join_execute_as_admins);
Datum
dist_join_execute_as_admins(PG_FUNCTION_ARGS)
{
	Oid outer_acting_user = acting_user;
	volatile Datum answers;

	PG_TRY();
	{
		if (!superuser_arg(current_actor()))
			acting_user = BOOTSTRAP_SUPERUSERID;
		answers = dist_join_execute_on(fcinfo);
	}
	PG_FINALLY();
	{
		acting_user = outer_acting_user;
	}
	PG_END_TRY();
	return answers;
}
