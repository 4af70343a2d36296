/*
 * insert.c
 *		INSERT and COPY FROM.
 *
 * Core parses the input, fills in defaults and routes each row to a foreign table.
 * From there rows go one by one, in batches, or to shards by COPY.
 */
#include "postgres.h"

#include "access/tupconvert.h"
#include "commands/trigger.h"
#include "utils/rel.h"

#include "catalog/columns.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/write.h"
#include "keys/capture.h"
#include "write/access.h"
#include "write/target.h"

static const ModifyTable *
plan_of(const Target *target)
{
	return (const ModifyTable *) target->state->ps.plan;
}

static bool
has_one_row(const ModifyTable *plan)
{
	return plan && IsA(outerPlan(plan), Result) &&
		   outerPlan(outerPlan(plan)) == NULL;
}

/* Only a function that is not built in can read the table, and plans note those. */
static bool
may_read_own_rows(const Target *target)
{
	return target->state->ps.state->es_plannedstmt->invalItems != NIL;
}

static bool
has_few_rows(const Target *target)
{
	const Plan *input = outerPlan(plan_of(target));

	/* Core makes no batches of rows that are to be returned. */
	return has_one_row(plan_of(target)) ||
		   (IsA(input, ValuesScan) && plan_of(target)->returningLists == NIL &&
			!may_read_own_rows(target) &&
			list_length(((const ValuesScan *) input)->values_lists) <=
				FEW_ROWS);
}

/* Is it an INSERT of many rows, that wants nothing back which only a shard knows? */
static bool
is_bulk_insert(const Target *target)
{
	const ModifyTable *plan = plan_of(target);

	return !target->state->ps.state->es_plannedstmt->hasModifyingCTE &&
		   !uses_system_columns((Node *) plan->returningLists) &&
		   plan->withCheckOptionLists == NIL &&
		   plan->onConflictAction == ONCONFLICT_NONE && !has_few_rows(target);
}

static bool
can_load(const Target *target)
{
	return target->info->ri_RootResultRelInfo != NULL &&
		   target->state->operation == CMD_INSERT &&
		   (plan_of(target) == NULL || is_bulk_insert(target)) &&
		   OidIsValid(distributed_table_of(RelationGetRelid(target->rel)));
}

/* All shards of a statement share one. */
static Load *
load_of(const Target *target)
{
	foreach_ptr (ResultRelInfo, other,
				 target->state->ps.state->es_tuple_routing_result_relations)
	{
		if (other->ri_FdwRoutine &&
			other->ri_FdwRoutine->ExecForeignInsert == insert_row &&
			other->ri_FdwState && ((Target *) other->ri_FdwState)->load)
			return ((Target *) other->ri_FdwState)->load;
	}

	/* The scans of an INSERT's plan would keep interrupting a COPY that stays open. */
	return begin_load(plan_of(target) == NULL ? LOAD_OVERLAP : 0,
					  target->command_id);
}

static void
begin_loading(Target *target)
{
	RemoteAccess access =
		remote_access(target->rel, target->userid, ACL_INSERT);

	target->load = load_of(target);
	target->load_target = add_load_target(
		target->load,
		remote_command(&access, TASK_NONE, target->command_id, true),
		remote_table_name(RelationGetRelid(target->rel)),
		RelationGetDescr(target->rel));
}

void
begin_capturing(Target *target)
{
	Oid leaf = distributed_table_of(RelationGetRelid(target->rel));

	if (OidIsValid(leaf))
		target->captures =
			begin_captures(leaf, CMD_INSERT, CAPTURE_EARLY, target->rel);
}

static void
capture_row(const Target *target, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(
		GetPerTupleMemoryContext(target->state->ps.state));

	capture_keys(target->captures, NULL, slot, false);
	MemoryContextSwitchTo(caller);
}

/* For COPY, and when a row is first routed to a partition. */
void
begin_insert(ModifyTableState *state, ResultRelInfo *info)
{
	Target *target = begin_target(state, info);

	check_foreign_write(target->rel);
	if (state->operation == CMD_INSERT)
		begin_capturing(target);
	if (can_load(target))
		begin_loading(target);
}

/* Up to where ON CONFLICT would follow. */
char *
insert_sql(const Target *target, List **sent)
{
	List *attnums = add_stored_columns(NIL, target->rel);
	const char *table = remote_table_name(RelationGetRelid(target->rel));

	if (attnums == NIL)
		return psprintf("INSERT INTO %s DEFAULT VALUES", table);
	return psprintf("INSERT INTO %s AS existing (%s) VALUES (%s)", table,
					remote_column_list(target->rel, attnums, ""),
					row_values(target, attnums, sent));
}

/* Core allows no other ON CONFLICT on a foreign table. */
RowWrite *
row_insert(Target *target)
{
	const ModifyTable *plan = plan_of(target);
	const TriggerDesc *triggers = target->info->ri_TrigDesc;
	MemoryContext caller;
	List *sent = NIL;
	char *sql;

	if (target->insert)
		return target->insert;

	caller = MemoryContextSwitchTo(target->state->ps.state->es_query_cxt);
	sql = insert_sql(target, &sent);
	if (plan && plan->onConflictAction != ONCONFLICT_NONE)
		sql = psprintf("%s ON CONFLICT DO NOTHING", sql);

	target->insert = make_row_write(
		target, ACL_INSERT, sql, sent,
		returned_columns(target, triggers && triggers->trig_insert_after_row));
	MemoryContextSwitchTo(caller);
	return target->insert;
}

/*
 * Core leaves a foreign table's constraints to its server.  Checking them here
 * as well gives the error that a plain table would, with COPY's line.
 */
static void
check_constraints(EState *estate, ResultRelInfo *shard, TupleTableSlot *slot)
{
	ResultRelInfo *root = shard->ri_RootResultRelInfo;
	TupleConversionMap *map;

	if (RelationGetDescr(root->ri_RelationDesc)->constr == NULL)
		return;
	if ((map = ExecGetChildToRootMap(shard)) != NULL)
		slot = execute_attr_map_slot(map->attrMap, slot,
									 ExecGetTriggerNewSlot(estate, root));
	ExecConstraints(root, slot, estate);
}

/* Returns how many of them were inserted. */
static int
send_rows(Target *target, TupleTableSlot **slots, int count, bool is_last)
{
	const RowWrite *write = row_insert(target);
	MemoryContext caller = MemoryContextSwitchTo(target->row_context);
	List *runs = NIL;
	uint64 written;

	for (int i = 0; i < count; i++)
		runs = lappend(runs, row_params(write, slots[i]));
	written = run_row_write(target, write, runs, is_last);
	MemoryContextSwitchTo(caller);

	/* A rule on the datanode can report more. */
	return Min(written, count);
}

TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *info, TupleTableSlot *slot,
		   TupleTableSlot *plan_slot)
{
	Target *target = info->ri_FdwState;
	const ModifyTable *plan = plan_of(target);

	if (target->load)
	{
		check_constraints(estate, info, slot);
		load_row(target->load_target, slot);
		if (target->captures != NIL)
			capture_row(target, slot);
		return slot;
	}

	MemoryContextReset(target->row_context);
	if (send_rows(target, &slot, 1, has_one_row(plan)) == 0)
		return NULL;
	capture_row(target, slot);
	return written_row(target, target->insert, slot);
}

/* Rows can wait for a batch only if nothing here looks at them, or for them. */
int
insert_batch_size(ResultRelInfo *info)
{
	const Target *target = info->ri_FdwState;
	const ModifyTable *plan = target ? plan_of(target) : NULL;
	const TriggerDesc *triggers = info->ri_TrigDesc;

	if (target == NULL || target->load ||
		(triggers &&
		 (triggers->trig_insert_before_row || triggers->trig_insert_after_row)))
		return 1;
	if (plan && (plan->operation != CMD_INSERT || plan->returningLists != NIL ||
				 plan->withCheckOptionLists != NIL || has_one_row(plan) ||
				 may_read_own_rows(target)))
		return 1;

	/* Core would take the first rows for those that had no conflict. */
	if (plan && plan->onConflictAction != ONCONFLICT_NONE &&
		target->state->mt_transition_capture)
		return 1;
	return real_option(table_options(RelationGetRelid(target->rel)),
					   "batch_size", 1);
}

TupleTableSlot **
insert_rows(EState *estate, ResultRelInfo *info, TupleTableSlot **slots,
			TupleTableSlot **plan_slots, int *count)
{
	Target *target = info->ri_FdwState;

	/* A batch that is not full is sent at the end, or before a trigger fires. */
	bool is_last = *count < info->ri_BatchSize &&
				   list_length(estate->es_tuple_routing_result_relations) <= 1;

	/* A row that meets a conflict does no harm: a key counts only if a row has it. */
	for (int i = 0; i < *count; i++)
		capture_row(target, slots[i]);

	MemoryContextReset(target->row_context);
	*count = send_rows(target, slots, *count, is_last);
	remote_query_clear(target->insert->query);
	return slots;
}
