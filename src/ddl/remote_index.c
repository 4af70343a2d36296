/*
 * remote_index.c
 *		Building and dropping the indexes of shards and copies, while writes go on.
 *
 * The datanodes run their own CONCURRENTLY commands.  Those take no transaction around
 * them, so they cannot be rolled back, and they run as the role that has logged in.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "parser/parse_utilcmd.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/as_owner.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/literal.h"
#include "ddl/call.h"
#include "ddl/remote_index.h"
#include "ddl/utility.h"
#include "transaction/command.h"
#include "transaction/shared.h"

/* In front of a CREATE INDEX whose author is no superuser. */
#define AS_OWNER_MARK "/* dist_join_as_owner */ "

static LockRelId
lock_of(Oid table)
{
	return (LockRelId){.relId = table, .dbId = MyDatabaseId};
}

/*
 * As core does between the phases of these commands.  The new transaction has no
 * snapshot, so it holds up nobody while the datanodes work.
 */
void
commit_statement_so_far(void)
{
	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	MemoryContextSwitchTo(PortalContext);
}

void
commit_keeping_lock(Oid table)
{
	LockRelId lock = lock_of(table);

	LockRelationIdForSession(&lock, ShareUpdateExclusiveLock);
	commit_statement_so_far();
}

/* Trade the session's lock for one that lasts until this transaction ends. */
void
release_kept_lock(Oid table)
{
	LockRelId lock = lock_of(table);

	LockRelationOid(table, ShareUpdateExclusiveLock);
	UnlockRelationIdForSession(&lock, ShareUpdateExclusiveLock);
}

void
mark_index_valid(Oid indexid)
{
	call_as_superuser(
		"UPDATE pg_index SET indisvalid = true WHERE indexrelid = $1::oid",
		list_make1(oid_literal(indexid)));
	CacheInvalidateRelcacheByRelid(IndexGetRelation(indexid, false));
}

/* These wait for other transactions, so the monitor must look for deadlocks as for a writer. */
static void
run_concurrently(List *nodes, const char *command)
{
	pg_atomic_write_u64(&backend_slot(MyProc)->writing_since,
						GetCurrentTimestamp());
	run_outside_transaction(nodes, command);
}

/*
 * Drop a table's index of this name wherever there is one; with NULL, none.  What a
 * canceled REINDEX has left behind goes in either case.
 */
void
drop_remote_indexes(Oid table, const char *name)
{
	List *nodes = datanodes_of_table(table);
	List *found = run_outside_transaction(
		nodes,
		psprintf("SELECT * FROM dist_join_internal.indexes_to_drop(%s, %s)",
				 quote_literal_cstr(qualified_name(table)),
				 name ? quote_literal_cstr(name) : "NULL"));

	foreach_ptr (Datanode, node, nodes)
	{
		foreach_ptr (List, row, list_nth(found, foreach_current_index(node)))
			run_concurrently(list_make1(node),
							 psprintf("DROP INDEX CONCURRENTLY IF EXISTS %s",
									  (char *) linitial(row)));
	}
}

/*
 * After a failure on one node, a unique index would still be in force on the others.  So it
 * is dropped, but not after a cancel: that would wait as long as the build has.
 */
static void
build_or_drop(Oid table, const char *command, const char *name)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		run_concurrently(datanodes_of_table(table), command);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error == NULL)
		return;
	if (error->sqlerrcode != ERRCODE_QUERY_CANCELED &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_CONNECTION_EXCEPTION)
		drop_remote_indexes(table, name);
	ReThrowError(error);
}

/* Give each shard or copy an index that the coordinator has committed. */
void
build_remote_indexes(Oid indexid)
{
	char *command = call_as_superuser(
		"SELECT dist_join_internal.concurrent_command($1::oid)",
		list_make1(oid_literal(indexid)));

	build_or_drop(IndexGetRelation(indexid, false),
				  psprintf("%s%s", superuser() ? "" : AS_OWNER_MARK, command),
				  get_rel_name(indexid));
}

/* The command is a REINDEX CONCURRENTLY. */
void
rebuild_remote_indexes(Oid table, const char *command)
{
	drop_remote_indexes(table, NULL);
	build_or_drop(table, command, NULL);
}

bool
is_index_as_owner(const UtilityCall *call)
{
	return IsA(call->pstmt->utilityStmt, IndexStmt) &&
		   call->context == PROCESS_UTILITY_TOPLEVEL &&
		   strncmp(call->query, AS_OWNER_MARK, strlen(AS_OWNER_MARK)) == 0;
}

/*
 * On a datanode.  Core becomes the owner for all but parse analysis, which can run code
 * too: reading a constant checks its domain.
 */
void
process_index_as_owner(const UtilityCall *call)
{
	IndexStmt *stmt = castNode(IndexStmt, copyObject(call->pstmt->utilityStmt));
	Oid table = RangeVarGetRelid(stmt->relation, NoLock, false);
	FormerRole former = become_owner(table);

	LockRelationOid(table, ShareUpdateExclusiveLock);
	stmt = transformIndexStmt(table, stmt, call->query);
	restore_role(former);
	run_utility(with_statement(call, (Node *) stmt));
}
