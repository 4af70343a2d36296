/*
 * utility.c
 *		Telling which utility statements concern the datanodes.
 */
#include "postgres.h"

#include "catalog/cluster.h"
#include "common/config.h"
#include "ddl/dump.h"
#include "ddl/foreign_keys.h"
#include "ddl/objects.h"
#include "write/deferred.h"

/* Run a utility statement as if we were not here. */
void
run_utility(const UtilityCall *call)
{
	call->next(call->pstmt, call->query, call->read_only_tree, call->context,
			   call->params, call->environment, call->dest, call->completion);
	reveal_shards();
}

/* The same call for a changed copy of its statement. */
const UtilityCall *
with_statement(const UtilityCall *call, Node *stmt)
{
	UtilityCall *changed = palloc(sizeof(UtilityCall));

	*changed = *call;
	changed->pstmt = makeNode(PlannedStmt);
	*changed->pstmt = *call->pstmt;
	changed->pstmt->utilityStmt = stmt;
	return changed;
}

static bool
is_ddl(const UtilityCall *call)
{
	Node *stmt = call->pstmt->utilityStmt;

	return dist_join_propagate_ddl && !IsA(stmt, ExplainStmt) &&
		   !IsA(stmt, ExecuteStmt) && !IsA(stmt, PrepareStmt) &&
		   GetCommandLogLevel(stmt) == LOGSTMT_DDL;
}

void
process_utility(const UtilityCall *call)
{
	Node *stmt;

	call = with_shards_included(call);
	stmt = call->pstmt->utilityStmt;

	/* COPY writes without the executor, and DDL can rename a key. */
	if (IsA(stmt, CopyStmt) || IsA(stmt, RenameStmt) ||
		IsA(stmt, AlterObjectSchemaStmt))
		send_key_modes();

	hand_back_servers(stmt);
	refuse_altered_key(stmt);
	if (is_copy_as_owner(stmt))
		process_copy_as_owner(call);
	else if (is_index_as_owner(call))
		process_index_as_owner(call);
	else if (is_distributed_create(stmt))
		process_distributed_create(call);
	else if (is_dump_statement(stmt))
		process_dump_statement(call);

	/* Looking at the catalogs takes a working transaction. */
	else if (IsA(stmt, TransactionStmt) || IsA(stmt, VariableSetStmt) ||
			 !has_datanodes())
		run_utility(call);
	else if (IsA(stmt, ConstraintsSetStmt))
	{
		run_utility(call);
		note_set_constraints((ConstraintsSetStmt *) stmt);
	}
	else if (IsA(stmt, CopyStmt))
		process_copy(call);
	else if (IsA(stmt, TruncateStmt))
		process_truncate(call);
	else if (IsA(stmt, VacuumStmt))
		process_vacuum(call);
	else if (IsA(stmt, ReindexStmt))
		process_reindex(call);
	else if (IsA(stmt, ClusterStmt))
		process_cluster(call);
	else if (is_concurrent_index(stmt))
		process_concurrent_index(call);
	else if (is_own_update(stmt))
		process_update(call);
	else if (is_ddl(call))
		process_ddl_with_objects(call);
	else
		run_utility(call);
}
