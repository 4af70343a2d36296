/*
 * direct.c
 *		Writes that a datanode runs whole.
 *
 * For an UPDATE or a DELETE, its own executor then waits for rows and rechecks them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/rel.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "executor/gather/foreign_scan.h"
#include "transaction/statement.h"
#include "write/access.h"
#include "write/direct.h"
#include "write/target.h"

typedef struct DirectModify
{
	RemoteQuery *query;
	GatherParams params;
	bool has_run;
	uint64 rows_left; /* to be handed to ModifyTable */
} DirectModify;

void
begin_direct_modify(ForeignScanState *node, int eflags)
{
	CmdType operation = ((ForeignScan *) node->ss.ps.plan)->operation;
	DirectModify *modify;

	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	check_foreign_write(node->ss.ss_currentRelation);
	node->fdw_state = modify = palloc0(sizeof(DirectModify));
	modify->query = prepare_planned_query(
		node, ACL_SELECT | (operation == CMD_UPDATE ? ACL_UPDATE : ACL_DELETE),
		&modify->params);
	will_read(modify->query->access.serverid, modify->query->access.userid,
			  false);
}

/* The statement's own ModifyTable, if that is whom a node works for. */
static const ModifyTable *
main_modify(const ForeignScanState *node)
{
	const Plan *top = node->ss.ps.state->es_plannedstmt->planTree;

	return IsA(top, ModifyTable) &&
				   list_member_int(((const ModifyTable *) top)->resultRelations,
								   node->resultRelInfo->ri_RangeTableIndex)
			   ? (const ModifyTable *) top
			   : NULL;
}

/* Has a plan rows to change in any other way than this? */
static bool
has_other_targets(const EState *estate)
{
	foreach_ptr (ResultRelInfo, info, estate->es_opened_result_relations)
	{
		if (info->ri_RelationDesc->rd_rel->relkind !=
				RELKIND_PARTITIONED_TABLE &&
			!(info->ri_usesFdwDirectModify &&
			  info->ri_FdwRoutine->BeginDirectModify == begin_direct_modify))
			return true;
	}
	return false;
}

static void
run_direct_modify(ForeignScanState *node)
{
	DirectModify *modify = node->fdw_state;
	EState *estate = node->ss.ps.state;
	const ModifyTable *plan = main_modify(node);
	const RemoteAccess *access = &modify->query->access;
	StatementArguments arguments = {
		planned_runs(node, modify->query, &modify->params)};
	Command command =
		remote_command(access, TASK_STATEMENT, estate->es_output_cid, true);
	uint64 rows;

	modify->has_run = true;
	if (arguments.runs == NIL)
		return;

	command.snapshot = estate->es_snapshot;
	command.stands_alone =
		(access->is_shard || modify->query->attnums == NIL) &&
		!has_other_targets(estate) && may_commit_at_once(estate, plan);
	rows = remote_query_run(modify->query, &command, &arguments).processed;

	if (plan && plan->canSetTag)
		estate->es_processed += rows;
	if (node->resultRelInfo->ri_projectReturning)
		modify->rows_left = rows;
	else if (node->ss.ps.instrument)
		node->ss.ps.instrument->tuplecount += rows;
}

/* Without RETURNING, ModifyTable gets no rows. */
TupleTableSlot *
iterate_direct_modify(ForeignScanState *node)
{
	DirectModify *modify = node->fdw_state;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	if (!modify->has_run)
		run_direct_modify(node);
	if (modify->rows_left == 0)
		return ExecClearTuple(slot);

	modify->rows_left--;
	if (!remote_query_next(modify->query, slot))
		ExecStoreAllNullTuple(slot);
	node->resultRelInfo->ri_projectReturning->pi_exprContext->ecxt_scantuple =
		slot;
	return slot;
}

void
end_direct_modify(ForeignScanState *node)
{
	if (node->fdw_state)
		remote_query_clear(((DirectModify *) node->fdw_state)->query);
}

/* Core has grouped them by server. */
void
truncate_foreign_tables(List *rels, DropBehavior behavior,
						bool restart_sequences)
{
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_ptr (RelationData, rel, rels)
	{
		check_foreign_write(rel);
		if (!bool_option(table_options(RelationGetRelid(rel)), "truncatable",
						 true))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("foreign table \"%s\" does not allow truncates",
						   RelationGetRelationName(rel)));
		appendStringInfo(&sql, "%s %s", sql.len == 0 ? "TRUNCATE" : ",",
						 remote_table_name(RelationGetRelid(rel)));
	}
	appendStringInfo(&sql, " %s IDENTITY %s",
					 restart_sequences ? "RESTART" : "CONTINUE",
					 behavior == DROP_CASCADE ? "CASCADE" : "RESTRICT");
	run_script(datanode_of(RelationGetRelid((Relation) linitial(rels))),
			   GetUserId(), sql.data);
}
