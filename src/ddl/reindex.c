/*
 * reindex.c
 *		REINDEX and CLUSTER, which find nothing to do on the coordinator's partitions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/in_use.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/literal.h"
#include "ddl/call.h"
#include "ddl/remote_index.h"
#include "ddl/utility.h"
#include "transaction/command.h"
#include "write/access.h"

static Oid
table_of(Oid relid)
{
	Oid table = IndexGetRelation(relid, true);

	return OidIsValid(table) ? table : relid;
}

/* The indexes that the statement will make valid. By name: CONCURRENTLY changes OIDs. */
static List *
invalid_indexes(Oid relid, bool concurrently)
{
	List *names = NIL;

	foreach_oid (indexid, indexes_of(table_of(relid)))
	{
		if (!get_index_isvalid(indexid) &&
			(indexid == relid || (relid == table_of(relid) && !concurrently)))
			names = lappend(names, get_rel_name(indexid));
	}
	return names;
}

/* Any datanode may lack an index whose concurrent build has failed. */
static void
complete_indexes(Oid table, List *names, bool concurrently)
{
	foreach_ptr (char, name, names)
	{
		Oid indexid = get_relname_relid(name, get_rel_namespace(table));

		if (concurrently)
		{
			drop_remote_indexes(table, name);
			build_remote_indexes(indexid);
		}
		else
			call_as_superuser("SELECT dist_join_internal.remake_index($1::oid)",
							  list_make1(oid_literal(indexid)));
		mark_index_valid(indexid);
	}
}

/* Of a leaf, or one of its indexes. */
static void
reindex_shards(Oid relid, List *options)
{
	bool concurrently = option_is_on(options, "concurrently");
	Oid table = table_of(relid);
	List *invalid;
	char *command;

	LockRelationOid(table, concurrently ? ShareUpdateExclusiveLock : ShareLock);
	if (!has_own_shards(table) || get_rel_name(relid) == NULL)
		return;
	check_table_use(GetUserId(), USE_ALTER);
	invalid = invalid_indexes(relid, concurrently);
	command =
		psprintf("REINDEX %s %s %s", options_text(options),
				 relid == table ? "TABLE" : "INDEX", qualified_name(relid));

	if (invalid != NIL)
		complete_indexes(table, invalid, concurrently);
	if (invalid != NIL && relid != table)
		return;
	if (concurrently)
		rebuild_remote_indexes(table, command);
	else
		run_everywhere(datanodes_of_table(table), upkeep_user(table), command);
}

/* As in core, each has a transaction of its own. */
static void
reindex_each(List *relids, List *options)
{
	/* The list must outlast them. */
	MemoryContextSwitchTo(PortalContext);
	foreach_oid (relid, list_copy(relids))
	{
		if (!has_own_shards(table_of(relid)))
			continue;
		commit_statement_so_far();
		reindex_shards(relid, options);
	}
}

/* The leaves that a REINDEX SCHEMA or DATABASE takes in. */
static List *
leaves_within(const ReindexStmt *stmt)
{
	List *leaves = NIL;

	foreach_oid (relid, get_managed_tables())
	{
		if (has_own_shards(relid) &&
			(stmt->kind == REINDEX_OBJECT_DATABASE ||
			 get_rel_namespace(relid) == get_namespace_oid(stmt->name, false)))
			leaves = lappend_oid(leaves, relid);
	}
	return leaves;
}

static void
reindex_replicated(const UtilityCall *call, const RangeVar *name, Oid relid,
				   bool concurrently)
{
	Oid table = table_of(relid);
	List *invalid;

	check_maintains(name, table);
	invalid = invalid_indexes(relid, concurrently);
	run_utility(call);
	if (invalid == NIL)
		return;

	CommandCounterIncrement();
	check_table_use(GetUserId(), USE_ALTER);
	LockRelationOid(table, ShareUpdateExclusiveLock);
	complete_indexes(table, invalid, concurrently);
}

/* Core would lock out writers despite CONCURRENTLY, and allow no transaction block. */
static void
reindex_distributed(const UtilityCall *call, Oid relid)
{
	ReindexStmt *stmt = castNode(ReindexStmt, call->pstmt->utilityStmt);
	bool concurrently = option_is_on(stmt->params, "concurrently");

	PreventCommandDuringRecovery("REINDEX");
	check_maintains(stmt->relation, table_of(relid));
	if (is_leaf_table(table_of(relid)) && !concurrently)
	{
		reindex_shards(relid, stmt->params);
		return;
	}
	PreventInTransactionBlock(call->context == PROCESS_UTILITY_TOPLEVEL,
							  concurrently ? "REINDEX CONCURRENTLY"
										   : "REINDEX");
	reindex_each(find_all_inheritors(relid, NoLock, NULL), stmt->params);
}

void
process_reindex(const UtilityCall *call)
{
	ReindexStmt *stmt = castNode(ReindexStmt, call->pstmt->utilityStmt);
	Oid relid = stmt->relation ? RangeVarGetRelid(stmt->relation, NoLock, true)
							   : InvalidOid;
	Oid table = table_of(relid);
	bool is_right_kind =
		(stmt->kind == REINDEX_OBJECT_TABLE) == (relid == table);
	bool concurrently = option_is_on(stmt->params, "concurrently");

	if (get_table_kind(table) == TABLE_REPLICATED && datanodes_are_claimed())
		reindex_replicated(call, stmt->relation, relid, concurrently);
	else if (is_distributed_table(table) && is_right_kind)
		reindex_distributed(call, relid);
	else
	{
		run_utility(call);
		if (stmt->relation == NULL && stmt->kind != REINDEX_OBJECT_SYSTEM &&
			datanodes_are_claimed())
			reindex_each(leaves_within(stmt), stmt->params);
	}
}

/* The shards remember the index; a partitioned table cannot. */
void
process_cluster(const UtilityCall *call)
{
	ClusterStmt *stmt = castNode(ClusterStmt, call->pstmt->utilityStmt);
	Oid relid = stmt->relation ? RangeVarGetRelid(stmt->relation, NoLock, true)
							   : InvalidOid;

	if (!is_distributed_table(relid))
	{
		run_utility(call);
		return;
	}
	if (!is_leaf_table(relid))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot cluster all partitions of distributed table \"%s\"",
				   stmt->relation->relname),
			errhint("Cluster them one by one."));

	check_maintains(stmt->relation, relid);
	check_table_use(GetUserId(), USE_ALTER);
	LockRelationOid(relid, AccessExclusiveLock);
	if (!has_own_shards(relid))
	{
		process_cluster(call);
		return;
	}
	check_not_held(relid, "CLUSTER");
	run_everywhere(
		datanodes_of_table(relid), upkeep_user(relid),
		psprintf("CLUSTER %s %s%s%s", options_text(stmt->params),
				 qualified_name(relid), stmt->indexname ? " USING " : "",
				 stmt->indexname ? quote_identifier(stmt->indexname) : ""));
}
