/*
 * change.c
 *		UPDATE and DELETE, row by row.
 *
 * This is for statements that a datanode cannot run whole, because of a join or a
 * trigger, say.  Each row is scanned, then locked (lock_rows.c), then changed.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "commands/trigger.h"
#include "optimizer/appendinfo.h"
#include "utils/rel.h"

#include "catalog/columns.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "write/access.h"
#include "write/target.h"

#define CTID_COLUMN "ctid"

void
add_row_identity(PlannerInfo *root, Index rtindex, RangeTblEntry *rte,
				 Relation rel)
{
	add_row_identity_var(root,
						 makeVar(rtindex, SelfItemPointerAttributeNumber,
								 TIDOID, -1, InvalidOid, 0),
						 rtindex, CTID_COLUMN);
}

/* For a table that the plan names.  Partitions of an INSERT's come to begin_insert(). */
void
begin_modify(ModifyTableState *state, ResultRelInfo *info, List *private,
			 int index, int eflags)
{
	Target *target = begin_target(state, info);

	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		check_foreign_write(target->rel);
	if (state->operation != CMD_INSERT)
		target->ctid_column = ExecFindJunkAttributeInTlist(
			outerPlan(state->ps.plan)->targetlist, CTID_COLUMN);
}

static RowWrite *
make_change(const Target *target, AclMode needs, const char *start, List *sent,
			List *returned)
{
	RowWrite *write = make_row_write(
		target, needs | ACL_SELECT,
		psprintf("%s WHERE ctid = $%d", start, list_length(sent) + 1), sent,
		returned);

	write->query->is_by_ctid = true;
	return write;
}

RowWrite *
make_update(const Target *target, List *attnums, List *returned)
{
	List *sent = NIL;
	char *sql = psprintf("UPDATE %s SET (%s) = ROW(%s)",
						 remote_table_name(RelationGetRelid(target->rel)),
						 remote_column_list(target->rel, attnums, ""),
						 row_values(target, attnums, &sent));

	return make_change(target, ACL_UPDATE, sql, sent, returned);
}

/* A BEFORE trigger can change any of them. */
static List *
updated_columns(const Target *target)
{
	const TriggerDesc *triggers = target->info->ri_TrigDesc;
	Bitmapset *columns =
		ExecGetAllUpdatedCols(target->info, target->state->ps.state);
	List *attnums = NIL;

	if (triggers && triggers->trig_update_before_row)
		return add_stored_columns(NIL, target->rel);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		attnums = lappend_int(attnums, i + FirstLowInvalidHeapAttributeNumber);
	return attnums;
}

static RowWrite *
row_change(Target *target)
{
	const TriggerDesc *triggers = target->info->ri_TrigDesc;
	MemoryContext caller;

	if (target->change)
		return target->change;

	caller = MemoryContextSwitchTo(target->state->ps.state->es_query_cxt);
	if (target->state->operation == CMD_UPDATE)
		target->change = make_update(
			target, updated_columns(target),
			returned_columns(target,
							 triggers && triggers->trig_update_after_row));
	else
		target->change = make_change(
			target, ACL_DELETE,
			psprintf("DELETE FROM %s",
					 remote_table_name(RelationGetRelid(target->rel))),
			NIL,
			returned_columns(target,
							 triggers && triggers->trig_delete_after_row));
	MemoryContextSwitchTo(caller);
	return target->change;
}

/* Update or delete the row that the plan has produced. */
TupleTableSlot *
change_row(EState *estate, ResultRelInfo *info, TupleTableSlot *slot,
		   TupleTableSlot *plan_slot)
{
	Target *target = info->ri_FdwState;
	const RowWrite *write = row_change(target);
	MemoryContext caller = MemoryContextSwitchTo(target->row_context);
	bool isnull;
	Datum ctid = ExecGetJunkAttribute(plan_slot, target->ctid_column, &isnull);
	List *params =
		lappend(row_params(write, slot), ctid_param(write->query, ctid));
	bool was_changed =
		run_row_write(target, write, list_make1(params), false) > 0;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(target->row_context);
	return was_changed ? written_row(target, write, slot) : NULL;
}

void
explain_modify(ModifyTableState *state, ResultRelInfo *info, List *private,
			   int index, ExplainState *es)
{
	Target *target = info->ri_FdwState;

	if (es->verbose)
		ExplainPropertyText("Remote SQL",
							(state->operation == CMD_INSERT
								 ? row_insert(target)
								 : row_change(target))
								->sql,
							es);
}
