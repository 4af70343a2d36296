/*
 * lock_rows.c
 *		The plan node that locks rows before an UPDATE or a DELETE changes them.
 *
 * For a plain table, ModifyTable waits for a concurrent writer, and then runs its plan
 * again on the new version of the row.  For a foreign table it does neither.  So
 * this node stands right below it, and does both with ModifyTable's own machinery.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "parser/parsetree.h"

#include "catalog/columns.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/plan_tree.h"
#include "write/lock_rows.h"
#include "write/target.h"

typedef struct LockState
{
	CustomScanState css;
	bool has_begun;
	ModifyTableState *parent; /* NULL if there is nothing to lock */
} LockState;

static Target *
own_target(const ResultRelInfo *info)
{
	return info->ri_FdwRoutine &&
				   info->ri_FdwRoutine->ExecForeignUpdate == change_row &&
				   !info->ri_usesFdwDirectModify
			   ? info->ri_FdwState
			   : NULL;
}

static void
begin_locking(CustomScanState *node, EState *estate, int eflags)
{
	PlanState *self = &node->ss.ps;

	outerPlanState(self) = ExecInitNode(outerPlan(self->plan), estate, eflags);

	/* We hand on the slots of our input, and of its copy that rechecks a row. */
	self->resultops =
		ExecGetResultSlotOps(outerPlanState(self), &self->resultopsfixed);
}

/*
 * ModifyTable begins its targets only after its input.  The copy of the plan that
 * rechecks a row has an executor of its own, with no targets.
 */
static ModifyTableState *
find_parent(const PlanState *self)
{
	foreach_ptr (ResultRelInfo, info, self->state->es_opened_result_relations)
	{
		const Target *target = own_target(info);

		if (target && outerPlan(target->state->ps.plan) == self->plan)
			return target->state;
	}
	return NULL;
}

/* NULL if the row is not ours to lock. */
static Target *
target_of(ModifyTableState *state, TupleTableSlot *row)
{
	bool isnull;

	if (!AttributeNumberIsValid(state->mt_resultOidAttno))
		return own_target(state->resultRelInfo);
	return own_target(
		ExecLookupResultRelByOid(state,
								 DatumGetObjectId(ExecGetJunkAttribute(
									 row, state->mt_resultOidAttno, &isnull)),
								 false, false));
}

/* An UPDATE that turns out to change a key takes the stronger lock itself. */
static RemoteQuery *
prepare_lock(const Target *target)
{
	bool deletes = target->state->operation == CMD_DELETE;
	MemoryContext caller =
		MemoryContextSwitchTo(target->state->ps.state->es_query_cxt);
	RemoteQuery *lock = row_lock_create(
		target->rel,
		remote_access(target->rel, target->userid,
					  ACL_SELECT | (deletes ? ACL_DELETE : ACL_UPDATE)),
		(Statement){.lock_mode =
						deletes ? LockTupleExclusive : LockTupleNoKeyExclusive,
					.lock_wait = LockWaitBlock,
					.lock_purpose = LOCK_TO_WRITE},
		add_whole_version(NIL, target->rel));

	MemoryContextSwitchTo(caller);
	return lock;
}

/* Returns the row to go on with, or NULL if it is gone or no longer qualifies. */
static TupleTableSlot *
lock_and_recheck(Target *target, TupleTableSlot *row)
{
	EPQState *recheck = &target->state->mt_epqstate;
	Index rtindex = target->info->ri_RangeTableIndex;
	MemoryContext caller = MemoryContextSwitchTo(target->row_context);
	TupleTableSlot *newest;
	CommandStatus status;
	bool isnull;

	if (target->lock == NULL)
		target->lock = prepare_lock(target);
	status =
		row_lock_run(target->lock, target->state->ps.state,
					 ExecGetJunkAttribute(row, target->ctid_column, &isnull));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(target->row_context);

	if (status.processed == 0)
		return NULL;
	if (!status.has_newer_version)
		return row;

	newest = EvalPlanQualSlot(recheck, target->rel, rtindex);
	remote_query_next(target->lock, newest);
	EvalPlanQualSetSlot(recheck, row);
	return EvalPlanQual(recheck, target->rel, rtindex, newest);
}

static TupleTableSlot *
next_locked_row(CustomScanState *node)
{
	LockState *state = (LockState *) node;
	TupleTableSlot *row;

	if (!state->has_begun)
		state->parent = find_parent(&node->ss.ps);
	state->has_begun = true;

	do
	{
		Target *target;

		CHECK_FOR_INTERRUPTS();
		row = ExecProcNode(outerPlanState(node));
		if (TupIsNull(row) || state->parent == NULL ||
			(target = target_of(state->parent, row)) == NULL)
			return row;
		row = lock_and_recheck(target, row);
	} while (TupIsNull(row));
	return row;
}

static void
rescan_locking(CustomScanState *node)
{
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end_locking(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static Node *
create_locking(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = "Lock Rows",
											  .BeginCustomScan = begin_locking,
											  .ExecCustomScan = next_locked_row,
											  .EndCustomScan = end_locking,
											  .ReScanCustomScan =
												  rescan_locking};
	LockState *state =
		(LockState *) newNode(sizeof(LockState), T_CustomScanState);

	state->css.methods = &methods;
	return (Node *) state;
}

const CustomScanMethods lock_rows_methods = {
	.CustomName = "Lock Rows",
	.CreateCustomScanState = create_locking,
};

static bool
changes_row_by_row(const ModifyTable *plan, const PlannedStmt *statement)
{
	if (plan->operation != CMD_UPDATE && plan->operation != CMD_DELETE)
		return false;

	foreach_int (rtindex, plan->resultRelations)
	{
		const RangeTblEntry *table = rt_fetch(rtindex, statement->rtable);

		if (table->relkind == RELKIND_FOREIGN_TABLE &&
			!bms_is_member(foreach_current_index(rtindex),
						   plan->fdwDirectModifyPlans) &&
			uses_our_wrapper(GetForeignServerIdByRelId(table->relid)))
			return true;
	}
	return false;
}

/* Only a finished plan tells which statements go row by row. */
void
add_row_locks(PlannedStmt *statement)
{
	if (statement->commandType == CMD_SELECT && !statement->hasModifyingCTE)
		return;

	foreach_ptr (Plan, plan, plan_nodes(statement))
	{
		if (IsA(plan, ModifyTable) &&
			changes_row_by_row((ModifyTable *) plan, statement))
		{
			CustomScan *locking = makeNode(CustomScan);

			locking->methods = &lock_rows_methods;
			put_above(&locking->scan.plan, outerPlan(plan));
			outerPlan(plan) = &locking->scan.plan;
		}
	}
}
