/*
 * change.c
 *		UPDATE and DELETE, row by row.
 *
 * This is for statements that a datanode cannot run whole, and that are left to core's
 * ModifyTable and not to a Write node. Each row is scanned, then locked (lock_rows.c),
 * then changed.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "commands/trigger.h"
#include "optimizer/appendinfo.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/columns.h"
#include "catalog/foreign_key.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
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

/* Only a Write node has the old versions that a foreign key needs. */
static void
refuse_foreign_keys(const Target *target)
{
	Oid shard = RelationGetRelid(target->rel);
	Oid leaf = distributed_table_of(shard);
	CmdType command = target->state->operation;
	const TriggerDesc *triggers = target->info->ri_TrigDesc;

	if (OidIsValid(leaf) &&
		concerns_foreign_keys(leaf, command, shard,
							  triggers && triggers->trig_update_before_row
								  ? add_stored_columns(NIL, target->rel)
								  : named_columns(target)))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot enforce the foreign keys of table \"%s\" on a change of its shard \"%s\"",
				get_rel_name(leaf), get_rel_name(shard)),
			errhint("Change the rows through the table itself."));
}

/* For a table that the plan names.  Partitions of an INSERT's come to begin_insert(). */
void
begin_modify(ModifyTableState *state, ResultRelInfo *info, List *private,
			 int index, int eflags)
{
	Target *target = begin_target(state, info);

	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		check_foreign_write(target->rel);
	if (state->operation == CMD_INSERT)
	{
		begin_capturing(target);
		return;
	}
	refuse_foreign_keys(target);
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

static List *
to_attnums(const Bitmapset *columns)
{
	List *attnums = NIL;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		attnums = lappend_int(attnums, i + FirstLowInvalidHeapAttributeNumber);
	return attnums;
}

/* Those that the statement's SET names. */
List *
named_columns(const Target *target)
{
	return to_attnums(
		ExecGetUpdatedCols(target->info, target->state->ps.state));
}

/* A BEFORE trigger can change any column. */
RowWrite *
make_update(const Target *target, List *returned)
{
	const TriggerDesc *triggers = target->info->ri_TrigDesc;
	List *attnums = triggers && triggers->trig_update_before_row
						? add_stored_columns(NIL, target->rel)
						: to_attnums(ExecGetAllUpdatedCols(
							  target->info, target->state->ps.state));
	List *sent = NIL;
	char *sql = psprintf("UPDATE %s SET (%s) = ROW(%s)",
						 remote_table_name(RelationGetRelid(target->rel)),
						 remote_column_list(target->rel, attnums, ""),
						 row_values(target, attnums, &sent));

	return make_change(target, ACL_UPDATE, sql, sent, returned);
}

RowWrite *
make_delete(const Target *target, List *returned)
{
	return make_change(
		target, ACL_DELETE,
		psprintf("DELETE FROM %s",
				 remote_table_name(RelationGetRelid(target->rel))),
		NIL, returned);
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
			target, returned_columns(
						target, triggers && triggers->trig_update_after_row));
	else
		target->change = make_delete(
			target, returned_columns(
						target, triggers && triggers->trig_delete_after_row));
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
	bool isnull;
	Datum ctid = ExecGetJunkAttribute(plan_slot, target->ctid_column, &isnull);
	MemoryContext caller;
	bool was_changed;

	/* Core applies no policy to a row that goes into a foreign partition. */
	if (target->state->operation == CMD_UPDATE)
		ExecWithCheckOptions(WCO_RLS_UPDATE_CHECK, info, slot, estate);

	caller = MemoryContextSwitchTo(target->row_context);
	was_changed =
		run_row_write(target, write,
					  list_make1(lappend(row_params(write, slot),
										 ctid_param(write->query, ctid))),
					  false) > 0;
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
