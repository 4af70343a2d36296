/*
 * access.c
 *		Who may use a table's shards, and through which session.
 *
 * postgres_fdw has a session for each user mapping, and a view reads as its
 * owner.  So one transaction can have two sessions with a datanode, and the
 * second would miss the first one's writes or wait for ever on its locks.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "transaction/command.h"
#include "ddl/commands.h"
#include "common/compat.h"

typedef struct Access
{
	Oid root; /* of the table's partition tree */
	Oid userid;
	TableUse use;
	SubTransactionId subxact;
} Access;

/* What this transaction has done, oldest first. */
static List *accesses = NIL;

static bool
share_sessions(Oid a, Oid b)
{
	List *nodes = a == b ? NIL : get_datanodes();

	foreach_ptr (Datanode, node, nodes)
	{
		if (GetUserMapping(session_user_for(node, a), node->serverid)->umid !=
			GetUserMapping(session_user_for(node, b), node->serverid)->umid)
			return false;
	}
	return true;
}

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

static void
check_access(const Access *access)
{
	if (!has_access(access->userid, false) &&
		!(access->use == USE_EXCLUSIVE && superuser_arg(access->userid)))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("role \"%s\" has no access to the datanodes",
				   GetUserNameFromId(access->userid, false)),
			errhint("A superuser can give it with dist_join.grant_access()."));

	foreach_ptr (Access, earlier, accesses)
	{
		if (earlier->root == access->root &&
			(earlier->use != USE_READ || access->use == USE_EXCLUSIVE) &&
			!share_sessions(earlier->userid, access->userid))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot use table \"%s\" as role \"%s\" in a transaction that has %s it as role \"%s\"",
					get_rel_name(access->root),
					GetUserNameFromId(access->userid, false),
					earlier->use == USE_READ ? "read" : "changed",
					GetUserNameFromId(earlier->userid, false)),
				errdetail(
					"Each role has its own sessions with the datanodes, and a view uses its owner's."),
				errhint(
					"Commit first, or set \"security_invoker\" on the view."));
	}
}

static bool
is_recorded(const Access *access)
{
	foreach_ptr (Access, earlier, accesses)
	{
		if (earlier->root == access->root &&
			earlier->userid == access->userid && earlier->use >= access->use)
			return true;
	}
	return false;
}

static void
record_access(const Access *access)
{
	MemoryContext caller;

	if (is_recorded(access))
		return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	accesses = lappend(accesses,
					   memcpy(palloc(sizeof(Access)), access, sizeof(Access)));
	MemoryContextSwitchTo(caller);
}

static Access *
make_access(Oid relid, Oid userid, TableUse use)
{
	Access *access = palloc(sizeof(Access));

	if (use != USE_READ)
		require_datanodes();
	*access = (Access){partition_root(relid), userid, use,
					   GetCurrentSubTransactionId()};
	check_access(access);
	return access;
}

/* Announce that a statement is about to use a table's shards or copies. */
void
use_table(Oid relid, Oid userid, TableUse use)
{
	record_access(make_access(relid, userid, use));
}

/* A statement does not see its own writes, so it cannot miss them. */
void
use_planned_tables(const PlannedStmt *stmt)
{
	List *checked = NIL;

	foreach_ptr (TablePermissions, table, planned_permissions(stmt))
	{
		if (table->requiredPerms != 0 &&
			OidIsValid(distributed_table_of(table->relid)))
			checked = lappend(
				checked,
				make_access(table->relid,
							OidIsValid(table->checkAsUser) ? table->checkAsUser
														   : GetUserId(),
							table->requiredPerms == ACL_SELECT ? USE_READ
															   : USE_WRITE));
	}
	foreach_ptr (Access, access, checked)
		record_access(access);
}

/*
 * Whose sessions to use for upkeep that takes the rights of a table's owner,
 * whichever role has caused it.  They may have more rights than that, so what
 * could run the owner's code must give those up first; see as_owner.c.
 */
Oid
owner_session_user(Oid relid)
{
	Oid root = partition_root(relid);
	Oid userid = current_actor();

	foreach_ptr (Access, earlier, accesses)
	{
		if (earlier->root == root && earlier->use == USE_EXCLUSIVE)
			return earlier->userid;
	}
	if (has_privs_of_role(userid, relation_owner(relid)) &&
		has_access(userid, true))
		return userid;
	return BOOTSTRAP_SUPERUSERID;
}

/* execute_as_owner(table, anchor, sql) */
PG_FUNCTION_INFO_V1(dist_join_execute_as_owner);
Datum
dist_join_execute_as_owner(PG_FUNCTION_ARGS)
{
	Datanode *node = datanode_of(PG_GETARG_OID(1));

	run_admin_command(node, owner_session_user(PG_GETARG_OID(0)),
					  text_to_cstring(PG_GETARG_TEXT_PP(2)));
	PG_RETURN_VOID();
}

/* reserve_table(table), before the caller changes its definition. */
PG_FUNCTION_INFO_V1(dist_join_reserve_table);
Datum
dist_join_reserve_table(PG_FUNCTION_ARGS)
{
	use_table(PG_GETARG_OID(0), current_actor(), USE_EXCLUSIVE);
	PG_RETURN_VOID();
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		accesses = NIL;
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId subxact,
				   SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && accesses != NIL &&
		   ((Access *) llast(accesses))->subxact >= subxact)
		accesses = list_delete_last(accesses);
}

void
init_access(void)
{
	RegisterXactCallback(end_transaction, NULL);
	RegisterSubXactCallback(end_subtransaction, NULL);
}
