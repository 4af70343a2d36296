/*
 * concurrent_index.c
 *		CREATE and DROP INDEX CONCURRENTLY, which core refuses on a partitioned table.
 *
 * The coordinator's index is there, and invalid, for as long as some shards may have theirs
 * and others not.  So whatever a failure leaves can be dropped, as on a plain table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "commands/cluster.h"
#include "commands/defrem.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "parser/parse_utilcmd.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/cluster.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/config.h"
#include "common/literal.h"
#include "ddl/call.h"
#include "ddl/convert.h"
#include "ddl/remote_index.h"
#include "ddl/utility.h"
#include "write/access.h"

static RangeVar *
dropped_name(const DropStmt *stmt)
{
	return makeRangeVarFromNameList(linitial(stmt->objects));
}

/* The table of a statement with CONCURRENTLY, unless core will refuse it anyway. */
static Oid
table_of(const Node *stmt)
{
	const IndexStmt *create = (const IndexStmt *) stmt;
	const DropStmt *drop = (const DropStmt *) stmt;

	if (IsA(stmt, IndexStmt) && create->concurrent)
		return RangeVarGetRelid(create->relation, NoLock, true);
	if (IsA(stmt, DropStmt) && drop->concurrent &&
		list_length(drop->objects) == 1 && drop->behavior == DROP_RESTRICT)
		return IndexGetRelation(
			RangeVarGetRelid(dropped_name(drop), NoLock, true), true);
	return InvalidOid;
}

bool
is_concurrent_index(const Node *stmt)
{
	Oid table = table_of(stmt);

	return OidIsValid(table) && dist_join_propagate_ddl &&
		   datanodes_are_claimed() &&
		   (has_own_shards(table) || get_table_kind(table) == TABLE_REPLICATED);
}

/* As core would name an index with the columns of this one. */
static char *
choose_name(Oid table, Oid model)
{
	StringInfoData columns;
	char *column;

	initStringInfo(&columns);
	for (AttrNumber i = 1; (column = get_attname(model, i, true)) != NULL; i++)
		appendStringInfo(&columns, "%s%s", i > 1 ? "_" : "", column);
	return ChooseRelationName(get_rel_name(table), columns.data, "idx",
							  get_rel_namespace(table), false);
}

/*
 * DefineIndex() would lock out writers.  So it works on an empty twin of the table, and
 * its index is copied as REINDEX CONCURRENTLY would, which leaves the copy invalid.
 */
static Oid
define_invalid_index(Oid table, const IndexStmt *stmt, const char *query)
{
	IndexStmt *plain =
		transformIndexStmt(table, (IndexStmt *) copyObject(stmt), query);
	ObjectAddress twin = {RelationRelationId};
	Relation rel;
	Oid model;
	Oid indexid;

	twin.objectId = make_new_heap(table, InvalidOid, HEAP_TABLE_AM_OID,
								  RELPERSISTENCE_PERMANENT, AccessShareLock);
	plain->concurrent = plain->if_not_exists = false;
	plain->idxname = NULL;
	model = define_index(twin.objectId, plain).objectId;
	CommandCounterIncrement();

	rel = table_open(table, NoLock);
	indexid = index_concurrently_create_copy(
		rel, model, get_rel_tablespace(model),
		stmt->idxname ? stmt->idxname : choose_name(table, model));
	table_close(rel, NoLock);
	CommandCounterIncrement();

	make_index_partitioned(indexid);
	index_set_state_flags(indexid, INDEX_CREATE_SET_READY);
	performDeletion(&twin, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	return indexid;
}

static void
give_to_datanodes(Oid table, Oid indexid)
{
	call_as_superuser("SELECT dist_join_internal.prepare_index($1::oid)",
					  list_make1(oid_literal(indexid)));
	commit_keeping_lock(table);
	build_remote_indexes(indexid);
	release_kept_lock(table);
}

static void
create_on_shards(const UtilityCall *call, Oid table)
{
	IndexStmt *stmt = castNode(IndexStmt, call->pstmt->utilityStmt);
	ObjectAddress index = {RelationRelationId};

	if (stmt->if_not_exists &&
		OidIsValid(get_relname_relid(stmt->idxname, get_rel_namespace(table))))
	{
		ereport(
			NOTICE, errcode(ERRCODE_DUPLICATE_TABLE),
			errmsg("relation \"%s\" already exists, skipping", stmt->idxname));
		return;
	}
	index.objectId = define_invalid_index(table, stmt, call->query);
	give_to_datanodes(table, index.objectId);
	mark_index_valid(index.objectId);
	EventTriggerCollectSimpleCommand(index, InvalidObjectAddress,
									 (Node *) stmt);
}

static void
create_on_copies(const UtilityCall *call, Oid table)
{
	List *before = indexes_of(table);
	List *added;

	run_utility(call);
	CommandCounterIncrement();
	added = list_difference_oid(indexes_of(table), before);
	if (added != NIL)
		give_to_datanodes(table, linitial_oid(added));
}

/* Will dropping it fail, because of a constraint or a partitioned index? */
static bool
is_required(Oid indexid)
{
	return OidIsValid(get_index_constraint(indexid)) ||
		   get_rel_relispartition(indexid) ||
		   get_index_ref_constraints(indexid) != NIL;
}

static void
drop_from_datanodes(Oid table, Oid indexid)
{
	LOCKTAG tag;

	if (is_required(indexid))
		return;
	index_set_state_flags(indexid, INDEX_DROP_CLEAR_VALID);
	CacheInvalidateRelcacheByRelid(table);
	commit_keeping_lock(table);

	/* Plans that are running may count on it, as for ON CONFLICT. */
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	WaitForLockers(tag, AccessExclusiveLock, true);
	drop_remote_indexes(table, get_rel_name(indexid));

	/* Core's part must come first in its transaction. */
	commit_statement_so_far();
	release_kept_lock(table);
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
drop_index(const UtilityCall *call, Oid table)
{
	RangeVar *name = dropped_name(castNode(DropStmt, call->pstmt->utilityStmt));
	ObjectAddress index = {
		RelationRelationId,
		RangeVarGetRelid(name, ShareUpdateExclusiveLock, false)};
	ObjectAddresses *objects = new_object_addresses();

	drop_from_datanodes(table, index.objectId);

	/* performDeletion() would take an exclusive lock at once. */
	add_exact_object_address(&index, objects);
	performMultipleDeletions(objects, DROP_RESTRICT,
							 PERFORM_DELETION_CONCURRENTLY);
}

/* We stand in for core, so the event triggers are ours to fire. */
static void
run_with_event_triggers(const UtilityCall *call, Oid table,
						void (*run)(const UtilityCall *, Oid))
{
	Node *stmt = call->pstmt->utilityStmt;
	bool needs_cleanup = EventTriggerBeginCompleteQuery();

	PG_TRY();
	{
		EventTriggerDDLCommandStart(stmt);
		run(call, table);

		PushActiveSnapshot(GetTransactionSnapshot());
		if (IsA(stmt, DropStmt))
			EventTriggerSQLDrop(stmt);
		EventTriggerDDLCommandEnd(stmt);
		PopActiveSnapshot();
	}
	PG_FINALLY();
	{
		if (needs_cleanup)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
}

void
process_concurrent_index(const UtilityCall *call)
{
	Node *stmt = call->pstmt->utilityStmt;
	bool creates = IsA(stmt, IndexStmt);
	RangeVar *name = creates ? ((IndexStmt *) stmt)->relation
							 : dropped_name((DropStmt *) stmt);
	Oid table = table_of(stmt);

	PreventCommandIfReadOnly(CreateCommandName(stmt));
	PreventInTransactionBlock(call->context == PROCESS_UTILITY_TOPLEVEL,
							  creates ? "CREATE INDEX CONCURRENTLY"
									  : "DROP INDEX CONCURRENTLY");
	RangeVarCallbackOwnsRelation(name, table, InvalidOid, NULL);
	check_table_use(GetUserId(), USE_ALTER);
	LockRelationOid(table, ShareUpdateExclusiveLock);

	/* It may have been dropped or undistributed while we waited. */
	if (table_of(stmt) != table || !is_concurrent_index(stmt))
		process_utility(call);
	else if (!creates)
		run_with_event_triggers(call, table, drop_index);
	else if (is_distributed_table(table))
		run_with_event_triggers(call, table, create_on_shards);
	else
		create_on_copies(call, table);
}
