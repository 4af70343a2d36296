/*
 * access.c
 *		Who may use the datanodes, and when.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "transaction/command.h"
#include "write/access.h"

static bool
has_access(Oid userid, bool to_all)
{
	List *nodes = get_datanodes();

	foreach_ptr (Datanode, node, nodes)
	{
		if (has_user_mapping(userid, node->serverid) != to_all)
			return !to_all;
	}
	return to_all || nodes == NIL;
}

/* Before a statement uses a table's shards or copies. */
void
check_table_use(Oid userid, TableUse use)
{
	if (use != USE_READ)
		require_datanodes();
	if (!has_access(userid, false) &&
		!(use == USE_ALTER && superuser_arg(userid)))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("role \"%s\" has no access to the datanodes",
				   GetUserNameFromId(userid, false)),
			errhint("A superuser can give it with dist_join.grant_access()."));
}

void
check_planned_tables(const PlannedStmt *stmt)
{
	foreach_ptr (TablePermissions, table, planned_permissions(stmt))
	{
		if (table->requiredPerms != 0 &&
			OidIsValid(distributed_table_of(table->relid)))
			check_table_use(OidIsValid(table->checkAsUser) ? table->checkAsUser
														   : GetUserId(),
							table->requiredPerms == ACL_SELECT ? USE_READ
															   : USE_WRITE);
	}
}

/*
 * A copy of a coordinator has foreign tables that lead to the original's rows.
 * One that was made from a dump of the schema does not even know its datanodes.
 */
void
check_foreign_write(Relation rel)
{
	const char *server;

	if (get_schema_version() == NULL)
		return;

	server = GetForeignServer(GetForeignServerIdByRelId(RelationGetRelid(rel)))
				 ->servername;
	if (is_datanode_name(server))
		require_datanodes();
	else if (RelationGetNamespace(rel) ==
			 get_namespace_oid("dist_join_shards", true))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"cannot write to shard \"%s\", because server \"%s\" is not a datanode of this database",
				RelationGetRelationName(rel), server),
			errdetail(
				"If this database was made from a dump of another's schema, the shard holds that database's rows."),
			errhint(
				"Drop the table and create it anew. If the shard is this database's own, adopt the server with dist_join.add_datanode()."));
}

/*
 * As whom to do upkeep that takes the rights of a table's owner, whichever role has
 * caused it.  That may be more rights than needed, so what could run the owner's
 * code must give those up first; see as_owner.c.
 */
Oid
upkeep_user(Oid relid)
{
	Oid userid = current_actor();

	if (has_privs_of_role(userid, relation_owner(relid)) &&
		has_access(userid, true))
		return userid;
	return BOOTSTRAP_SUPERUSERID;
}

/* reserve_table(table) checks that the actor may alter shards and copies at all. */
PG_FUNCTION_INFO_V1(dist_join_reserve_table);
Datum
dist_join_reserve_table(PG_FUNCTION_ARGS)
{
	check_table_use(current_actor(), USE_ALTER);
	PG_RETURN_VOID();
}
