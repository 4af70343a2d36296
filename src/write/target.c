/*
 * target.c
 *		A foreign table that a statement writes to, row by row.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/columns.h"
#include "common/compat.h"
#include "common/settings.h"
#include "transaction/statement.h"
#include "write/target.h"

/* An UPDATE can both change a partition's rows and move others into it. */
Target *
begin_target(ModifyTableState *state, ResultRelInfo *info)
{
	EState *estate = state->ps.state;
	Target *target = info->ri_FdwState;

	if (target)
		return target;

	info->ri_FdwState = target = palloc0(sizeof(Target));
	target->state = state;
	target->info = info;
	target->rel = info->ri_RelationDesc;
	target->userid = result_relation_user(info, estate);

	/* COPY keeps its command ID to itself, and functions may have moved on since. */
	target->command_id =
		state->ps.plan ? estate->es_output_cid : GetActiveSnapshot()->curcid;
	target->row_context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join row write", ALLOCSET_DEFAULT_SIZES);
	target->returned = ExecInitExtraTupleSlot(
		estate, RelationGetDescr(target->rel), &TTSOpsHeapTuple);
	return target;
}

/* Each query's rows have been read, which frees its files. */
void
end_target(EState *estate, ResultRelInfo *info)
{
	const Target *target = info->ri_FdwState;

	if (target && target->load)
		finish_load(target->load);
}

/* A distributed table's foreign key triggers never fire, so callers check for captures. */
static bool
may_fire_triggers(const ResultRelInfo *info)
{
	bool is_partitioned =
		info->ri_RelationDesc->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;

	for (int i = 0; info->ri_TrigDesc && i < info->ri_TrigDesc->numtriggers;
		 i++)
	{
		if (!is_partitioned || !info->ri_TrigDesc->triggers[i].tgisinternal)
			return true;
	}
	return false;
}

/*
 * May a plan node's last write commit as it runs?  Nothing must be left to do here
 * that could fail, or write.
 */
bool
is_last_work(const EState *estate, const Plan *plan, List *returning)
{
	if (plan != estate->es_plannedstmt->planTree)
		return false;

	foreach_ptr (ResultRelInfo, info, estate->es_opened_result_relations)
	{
		if (may_fire_triggers(info))
			return false;
	}
	foreach_node (TargetEntry, entry, returning)
	{
		if (!IsA(entry->expr, Var))
			return false;
	}
	return is_simple_statement(estate) &&
		   ends_transaction(estate->es_plannedstmt);
}

/* The same for core's node, which may be NULL. */
bool
may_commit_at_once(const EState *estate, const ModifyTable *plan)
{
	return plan && plan->withCheckOptionLists == NIL &&
		   is_last_work(estate, &plan->plan,
						plan->returningLists ? linitial(plan->returningLists)
											 : NIL);
}

/* What core will want to see of a row that has been written. */
List *
returned_columns(const Target *target, bool has_after_trigger)
{
	const ResultRelInfo *info = target->info;
	List *attnums = has_after_trigger || target->state->mt_transition_capture
						? add_stored_columns(NIL, target->rel)
						: NIL;

	return add_used_columns(
		attnums, target->rel,
		(Node *) list_make2(info->ri_returningList, info->ri_WithCheckOptions),
		ANY_TABLE);
}

/* "$1, DEFAULT, $2" for some columns.  Those that need a value are added to *sent. */
char *
row_values(const Target *target, List *attnums, List **sent)
{
	StringInfoData values;

	initStringInfo(&values);
	foreach_int (attnum, attnums)
	{
		appendStringInfoString(&values, values.len > 0 ? ", " : "");
		if (TupleDescAttr(RelationGetDescr(target->rel), attnum - 1)
				->attgenerated)
			appendStringInfoString(&values, "DEFAULT");
		else
		{
			*sent = lappend_int(*sent, attnum);
			appendStringInfo(&values, "$%d", list_length(*sent));
		}
	}
	return values.data;
}

/* This adds the RETURNING clause.  The datanode infers the values' types. */
RowWrite *
make_row_write(const Target *target, AclMode needs, char *sql, List *sent,
			   List *returned)
{
	RowWrite *write = palloc(sizeof(RowWrite));

	write->sql = psprintf("%s%s", sql, returning_clause(target->rel, returned));
	write->sent = sent;
	write->query = remote_query_create(
		target->rel,
		remote_access(target->rel, target->userid,
					  needs | (returned != NIL ? ACL_SELECT : 0)),
		(Statement){.sql = write->sql}, returned);
	return write;
}

List *
row_params(const RowWrite *write, TupleTableSlot *slot)
{
	List *params = NIL;

	foreach_int (attnum, write->sent)
	{
		Oid type =
			TupleDescAttr(slot->tts_tupleDescriptor, attnum - 1)->atttypid;
		bool isnull;
		Datum value = slot_getattr(slot, attnum, &isnull);

		params = lappend(
			params, text_param(isnull ? NULL : portable_text(type, value)));
	}
	return params;
}

/*
 * Run it once for each list of parameters, and return how many rows it wrote.  It
 * takes a new snapshot, since a row that we have locked may be newer than the
 * statement's.  is_last says that the statement has nothing else to write.
 */
uint64
run_row_write(const Target *target, const RowWrite *write, List *runs,
			  bool is_last)
{
	EState *estate = target->state->ps.state;
	const RemoteAccess *access = &write->query->access;
	Command command =
		remote_command(access, TASK_STATEMENT, target->command_id, true);

	command.stands_alone =
		is_last && target->info->ri_TrigDesc == NULL &&
		target->captures == NIL &&
		(access->is_shard || write->query->attnums == NIL) &&
		may_commit_at_once(estate, (ModifyTable *) target->state->ps.plan);
	return remote_query_run(write->query, &command, &(StatementArguments){runs})
		.processed;
}

/* The row as the datanode has returned it, or else as it was given. */
TupleTableSlot *
written_row(const Target *target, const RowWrite *write, TupleTableSlot *given)
{
	return remote_query_next(write->query, target->returned) ? target->returned
															 : given;
}
