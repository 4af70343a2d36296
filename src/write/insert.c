/*
 * insert.c
 *		Bulk loading for COPY FROM and INSERT.
 *
 * Core parses the input, fills in defaults and routes each row to a foreign
 * partition, as it does for postgres_fdw.  Only the way from there is ours.
 */
#include "postgres.h"

#include "access/tupconvert.h"
#include "commands/trigger.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "transaction/command.h"
#include "ddl/commands.h"
#include "write/load.h"
#include "common/compat.h"

/* The load of one statement, kept in its executor's memory. */
typedef struct Insertion
{
	EState *estate;
	Load *load;
	MemoryContextCallback cleanup;
} Insertion;

/* Our ri_FdwState. */
typedef struct ShardInsertion
{
	Load *load;
	LoadTarget *target;
} ShardInsertion;

static List *insertions = NIL;

static void
forget_insertion(void *insertion)
{
	insertions = list_delete_ptr(insertions, insertion);
}

static Load *
load_of(ModifyTableState *state)
{
	EState *estate = state->ps.state;
	Insertion *insertion;
	MemoryContext caller;

	foreach_ptr (Insertion, known, insertions)
	{
		if (known->estate == estate)
			return known->load;
	}

	/* COPY has no plan, whose foreign scans would take the sessions unasked. */
	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	insertion = palloc(sizeof(Insertion));
	insertion->estate = estate;
	insertion->load = begin_load(state->ps.plan == NULL ? LOAD_OVERLAP : 0);
	insertion->cleanup.func = forget_insertion;
	insertion->cleanup.arg = insertion;
	MemoryContextRegisterResetCallback(estate->es_query_cxt,
									   &insertion->cleanup);

	MemoryContextSwitchTo(TopMemoryContext);
	insertions = lappend(insertions, insertion);
	MemoryContextSwitchTo(caller);
	return insertion->load;
}

static bool
has_insert_triggers(const ResultRelInfo *table)
{
	const TriggerDesc *triggers = table->ri_TrigDesc;

	return triggers != NULL && (triggers->trig_insert_before_row ||
								triggers->trig_insert_after_row ||
								triggers->trig_insert_after_statement);
}

/* Is a statement an INSERT of several rows, and nothing more? */
static bool
is_bulk_insert(const PlannedStmt *stmt)
{
	const ModifyTable *plan = (ModifyTable *) stmt->planTree;

	return IsA(plan, ModifyTable) && plan->operation == CMD_INSERT &&
		   !stmt->hasModifyingCTE && plan->returningLists == NIL &&
		   plan->withCheckOptionLists == NIL &&
		   plan->onConflictAction == ONCONFLICT_NONE &&
		   !(IsA(outerPlan(plan), Result) &&
			 outerPlan(outerPlan(plan)) == NULL);
}

/* Can rows wait in a buffer, with nobody to look for them? */
static bool
can_load(ModifyTableState *state, ResultRelInfo *shard)
{
	return !has_insert_triggers(shard) &&
		   !has_insert_triggers(shard->ri_RootResultRelInfo) &&
		   (state->ps.plan == NULL ||
			is_bulk_insert(state->ps.state->es_plannedstmt));
}

/*
 * Core leaves a foreign table's constraints to its server.  Checking them here
 * as well gives the error that a plain table would, with COPY's line.
 */
static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *shard, TupleTableSlot *slot,
		   TupleTableSlot *plan_slot)
{
	ShardInsertion *insertion = shard->ri_FdwState;
	ResultRelInfo *root = shard->ri_RootResultRelInfo;

	if (RelationGetDescr(root->ri_RelationDesc)->constr)
	{
		TupleConversionMap *map = ExecGetChildToRootMap(shard);

		ExecConstraints(
			root,
			map ? execute_attr_map_slot(map->attrMap, slot,
										ExecGetTriggerNewSlot(estate, root))
				: slot,
			estate);
	}
	load_row(insertion->target, slot);
	return slot;
}

static void
end_insert(EState *estate, ResultRelInfo *shard)
{
	finish_load(((ShardInsertion *) shard->ri_FdwState)->load);
}

/* Returns false if the rows must go one at a time. */
bool
begin_bulk_insert(ModifyTableState *state, ResultRelInfo *shard)
{
	Relation rel = shard->ri_RelationDesc;
	ShardInsertion *insertion;
	Datanode *node;

	if (!can_load(state, shard))
		return false;

	node = datanode_of(RelationGetRelid(rel));
	insertion = palloc(sizeof(ShardInsertion));
	insertion->load = load_of(state);
	insertion->target = add_load_target(
		insertion->load, node, result_relation_user(shard, state->ps.state),
		qualified_name(distributed_table_of(RelationGetRelid(rel))),
		RelationGetDescr(rel));

	take_over_insert(shard, insertion, insert_row, end_insert);
	return true;
}
