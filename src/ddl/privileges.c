/*
 * privileges.c
 *		Noticing the statements that change what a role may do with a shard or a copy.
 */
#include "postgres.h"

#include "catalog/namespace.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "common/literal.h"
#include "ddl/call.h"
#include "ddl/utility.h"

static void
sync_access_to(List *names)
{
	List *tables = NIL;

	foreach_node (RangeVar, name, names)
	{
		Oid relid = RangeVarGetRelid(name, NoLock, false);

		if (get_table_kind(relid) != TABLE_LOCAL)
			tables = lappend(tables, oid_literal(relid));
	}
	if (tables != NIL)
		call_as_superuser(
			"SELECT dist_join_internal.sync_access($1::regclass[])",
			list_make1(array_literal(tables)));
}

static bool
changes_rights(const AlterRoleStmt *stmt)
{
	foreach_node (DefElem, option, stmt->options)
	{
		if (strcmp(option->defname, "superuser") == 0 ||
			strcmp(option->defname, "inherit") == 0 ||
			strcmp(option->defname, "rolemembers") == 0)
			return true;
	}
	return false;
}

static bool
has_first_members(const CreateRoleStmt *stmt)
{
	foreach_node (DefElem, option, stmt->options)
	{
		if (strcmp(option->defname, "rolemembers") == 0 ||
			strcmp(option->defname, "adminmembers") == 0)
			return true;
	}
	return false;
}

/* Bring the rights on the datanodes up to date, if they may have changed. */
void
follow_privileges(Node *stmt)
{
	GrantStmt *grant = (GrantStmt *) stmt;

	switch (nodeTag(stmt))
	{
		case T_CreatePolicyStmt:
			sync_access_to(list_make1(((CreatePolicyStmt *) stmt)->table));
			return;
		case T_AlterPolicyStmt:
			sync_access_to(list_make1(((AlterPolicyStmt *) stmt)->table));
			return;
		case T_GrantStmt:
			if (grant->objtype != OBJECT_TABLE &&
				grant->objtype != OBJECT_SCHEMA)
				return;
			if (grant->objtype == OBJECT_TABLE &&
				grant->targtype == ACL_TARGET_OBJECT)
			{
				sync_access_to(grant->objects);
				return;
			}
			break;
		case T_AlterRoleStmt:
			if (!changes_rights((AlterRoleStmt *) stmt))
				return;
			break;
		case T_CreateRoleStmt:
			if (!has_first_members((CreateRoleStmt *) stmt))
				return;
			break;
		case T_DropStmt:
			if (((DropStmt *) stmt)->removeType != OBJECT_POLICY)
				return;
			break;
		case T_DropOwnedStmt:
		case T_DropRoleStmt:
		case T_GrantRoleStmt:
		case T_ReassignOwnedStmt:
			break;
		default:
			return;
	}
	call_as_superuser("SELECT dist_join_internal.sync_access(NULL)", NIL);
}
