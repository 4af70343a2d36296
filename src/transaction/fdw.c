/*
 * fdw.c
 *		Learning of the sessions that postgres_fdw uses by itself.
 *
 * It has no hooks, and a statement's plan does not tell: tuple routing, COPY
 * and TRUNCATE reach a node when they come to it.  But all of that goes through
 * the routines that its handler returns, and the function manager lets us stand
 * in for the handler.  Each routine here enlists the session, and carries on.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/rel.h"

#include "session/fdw_hook.h"
#include "common/compat.h"
#include "transaction/transaction.h"

static FdwRoutine stock;

/*
 * A copy of a coordinator has foreign tables that lead to the original's rows.
 * One that was made from a dump of the schema does not even know its datanodes.
 */
static void
check_write(Relation rel)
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

static void
will_write(Relation rel, Oid userid)
{
	const Datanode *node =
		claimed_datanode(GetForeignServerIdByRelId(RelationGetRelid(rel)));

	check_write(rel);
	if (node)
		enlist_writer(node->anchor, userid);
}

static void
will_scan(ForeignScanState *scan, int eflags, bool may_write)
{
	Oid serverid = ((ForeignScan *) scan->ss.ps.plan)->fs_server;
	const Datanode *node;

	/* The stand-in scan that borrows a session names no server. */
	if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) || !OidIsValid(serverid) ||
		(node = claimed_datanode(serverid)) == NULL)
		return;

	will_read(node->anchor, foreign_scan_user(scan));
	if (may_write || scan->ss.ps.state->es_plannedstmt->rowMarks != NIL)
		enlist_writer(node->anchor, foreign_scan_user(scan));
}

/* With use_remote_estimate, planning takes a snapshot on the datanode. */
static void
get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	if (IsolationIsSerializable() && claimed_datanode(rel->serverid))
		fix_serializable_snapshots(rel->userid);
	stock.GetForeignRelSize(root, rel, relid);
}

static void
begin_scan(ForeignScanState *scan, int eflags)
{
	will_scan(scan, eflags, false);
	stock.BeginForeignScan(scan, eflags);
}

static void
begin_direct_modify(ForeignScanState *scan, int eflags)
{
	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		check_write(scan->resultRelInfo->ri_RelationDesc);
	will_scan(scan, eflags, true);
	stock.BeginDirectModify(scan, eflags);
}

static void
begin_modify(ModifyTableState *modify, ResultRelInfo *target, List *private,
			 int subplan, int eflags)
{
	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		will_write(target->ri_RelationDesc,
				   result_relation_user(target, modify->ps.state));
	stock.BeginForeignModify(modify, target, private, subplan, eflags);
}

static void
begin_insert(ModifyTableState *modify, ResultRelInfo *target)
{
	will_write(target->ri_RelationDesc,
			   result_relation_user(target, modify->ps.state));
	stock.BeginForeignInsert(modify, target);
}

static void
truncate_tables(List *rels, DropBehavior behavior, bool restart_sequences)
{
	foreach_ptr (RelationData, rel, rels)
		will_write(rel, InvalidOid);
	stock.ExecForeignTruncate(rels, behavior, restart_sequences);
}

static void
amend(FdwRoutine *routine)
{
	stock = *routine;
	routine->GetForeignRelSize = get_rel_size;
	routine->BeginForeignScan = begin_scan;
	routine->BeginDirectModify = begin_direct_modify;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->ExecForeignTruncate = truncate_tables;
}

void
init_fdw_wrapper(void)
{
	amend_postgres_fdw(amend);
}
