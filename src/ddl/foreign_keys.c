/*
 * foreign_keys.c
 *		DDL on foreign keys that have a distributed table at either end.
 *
 * Core makes the constraints and their triggers, by whatever statement.  We are told of each,
 * and afterwards take over from the triggers and check the rows, which core cannot do on shards.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/cluster.h"
#include "catalog/foreign_key.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/literal.h"
#include "ddl/call.h"
#include "ddl/foreign_keys.h"
#include "keys/arm.h"

/* What the running statement does to foreign keys. */
typedef struct KeyChanges
{
	MemoryContext context;
	List *constraints; /* that it has created */
	List *tables;	   /* that it has given triggers */
	List *unchecked;   /* constraints to check the rows of, if valid */
	List *new_columns; /* names */
	bool is_not_valid; /* though core was told otherwise */
} KeyChanges;

static KeyChanges *changes = NULL;

/* A copy of a catalog's row that the current command has inserted. */
static void *
get_new_row(Oid catalog, Oid index, AttrNumber oid_column, Oid object)
{
	Relation rel = table_open(catalog, AccessShareLock);
	ScanKeyData condition;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&condition, oid_column, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	scan = systable_beginscan(rel, index, true, SnapshotSelf, 1, &condition);
	tuple = heap_copytuple(systable_getnext(scan));
	if (tuple == NULL)
		elog(ERROR, "could not find object %u in catalog %u", object, catalog);
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return GETSTRUCT(tuple);
}

static void
note_constraint(const FormData_pg_constraint *constraint)
{
	if (constraint->contype != CONSTRAINT_FOREIGN)
		return;
	changes->constraints = lappend_oid(changes->constraints, constraint->oid);
	hide_shards(constraint->conrelid);
	hide_shards(constraint->confrelid);
}

static void
note_trigger(const FormData_pg_trigger *trigger)
{
	if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_NONE)
		return;
	changes->tables = list_append_unique_oid(changes->tables, trigger->tgrelid);
	if (trigger->tgfoid == F_RI_FKEY_CHECK_INS)
		changes->unchecked =
			lappend_oid(changes->unchecked, trigger->tgconstraint);
	hide_shards(trigger->tgrelid);
}

void
note_created_object(Oid class, Oid object)
{
	MemoryContext caller;

	if (changes == NULL)
		return;

	caller = MemoryContextSwitchTo(changes->context);
	if (class == ConstraintRelationId)
		note_constraint(get_new_row(class, ConstraintOidIndexId,
									Anum_pg_constraint_oid, object));
	else if (class == TriggerRelationId)
		note_trigger(
			get_new_row(class, TriggerOidIndexId, Anum_pg_trigger_oid, object));
	MemoryContextSwitchTo(caller);
}

static void
mark_not_valid(Oid constraint)
{
	Relation catalog = table_open(ConstraintRelationId, RowExclusiveLock);
	HeapTuple tuple =
		SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));

	((Form_pg_constraint) GETSTRUCT(tuple))->convalidated = false;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* A restored coordinator may lead to other datanodes than it will claim, or to none. */
static bool
is_restoring(void)
{
	return !check_function_bodies && !datanodes_are_claimed();
}

/* As core does, trust that a new column without a default has only nulls. */
static bool
is_on_empty_column(const ForeignKey *key, List *new_columns)
{
	HeapTuple tuple =
		SearchSysCache2(ATTNUM, ObjectIdGetDatum(key->referencing.relid),
						Int16GetDatum(key->referencing.attnums[0]));
	Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);
	bool is_empty =
		!column->atthasdef && !column->attidentity &&
		list_member(new_columns, makeString(NameStr(column->attname)));

	ReleaseSysCache(tuple);
	return is_empty;
}

static void
check_rows(Oid constraint, List *new_columns)
{
	const ForeignKey *key = get_foreign_key(constraint);
	Oid relid = key->referencing.relid;
	bool has_rows = is_in_shards(relid)
						? is_leaf_table(relid)
						: get_rel_relkind(relid) == RELKIND_RELATION &&
							  is_in_shards(key->referenced.relid);

	if (key->is_valid && has_rows && !is_on_empty_column(key, new_columns))
		validate_foreign_key(constraint);
}

/* The caller has filled in what core will not tell. */
static void
run_watched(const UtilityCall *call, KeyChanges own)
{
	KeyChanges *outer = changes;

	own.context = CurrentMemoryContext;
	PG_TRY();
	{
		changes = &own;
		process_utility(call);
	}
	PG_FINALLY();
	{
		changes = outer;
		forget_hidden_shards();
	}
	PG_END_TRY();

	CommandCounterIncrement();
	foreach_oid (constraint, own.is_not_valid ? own.constraints : NIL)
		mark_not_valid(constraint);
	foreach_oid (relid, own.tables)
		arm_table(relid);
	foreach_oid (constraint, is_restoring() ? NIL : own.unchecked)
		check_rows(constraint, own.new_columns);
}

static bool
spans_nodes(Oid relid, const Constraint *constraint)
{
	return constraint->contype == CONSTR_FOREIGN &&
		   (is_in_shards(relid) ||
			is_in_shards(RangeVarGetRelid(constraint->pktable, NoLock, true)));
}

static bool
adds_key(Oid relid, const AlterTableCmd *cmd)
{
	return cmd->subtype == AT_AddConstraint &&
		   spans_nodes(relid, castNode(Constraint, cmd->def));
}

static bool
adds_column_with_key(Oid relid, const AlterTableCmd *cmd)
{
	foreach_node (Constraint, constraint,
				  cmd->subtype == AT_AddColumn
					  ? castNode(ColumnDef, cmd->def)->constraints
					  : NIL)
	{
		if (spans_nodes(relid, constraint))
			return true;
	}
	return false;
}

/* Does core run it after it has added the foreign keys, and may it need them or the shards? */
static bool
follows_keys(const AlterTableCmd *cmd)
{
	switch (cmd->subtype)
	{
		case AT_AlterConstraint:
		case AT_DisableTrig:
		case AT_DisableTrigAll:
		case AT_DisableTrigUser:
		case AT_EnableAlwaysTrig:
		case AT_EnableReplicaTrig:
		case AT_EnableTrig:
		case AT_EnableTrigAll:
		case AT_EnableTrigUser:
		case AT_ValidateConstraint:
			return true;
		default:
			return false;
	}
}

/* An ALTER TABLE's subcommands, as statements to run in this order. */
typedef struct Phases
{
	List *drops; /* of constraints, if foreign keys may have to be set aside */
	List *first;
	List *keys; /* each is a statement of its own */
	List *last;
} Phases;

/* Has it, or a partition, a foreign key with a distributed table at either end? */
static bool
has_foreign_keys(Oid root)
{
	bool has = false;

	foreach_oid (relid, find_all_inheritors(root, AccessShareLock, NULL))
	{
		Relation rel = relation_open(relid, NoLock);

		foreach_ptr (Trigger, trigger, key_triggers(rel, CMD_UPDATE))
			has |= is_in_shards(relid) || is_in_shards(trigger->tgconstrrelid);
		relation_close(rel, NoLock);
	}
	return has;
}

/* This locks the table, if it may be so. */
static bool
may_retype_keys(const AlterTableStmt *stmt)
{
	foreach_node (AlterTableCmd, cmd, stmt->cmds)
	{
		if (cmd->subtype == AT_AlterColumnType &&
			stmt->objtype == OBJECT_TABLE && has_datanodes())
			return has_foreign_keys(
				RangeVarGetRelidExtended(stmt->relation, AccessExclusiveLock, 0,
										 RangeVarCallbackOwnsRelation, NULL));
	}
	return false;
}

static Phases
split_commands(Oid relid, List *cmds, bool retypes_keys)
{
	Phases phases = {NIL};
	bool has_keys = retypes_keys;

	foreach_node (AlterTableCmd, cmd, cmds)
	{
		has_keys |= adds_column_with_key(relid, cmd);
		if (retypes_keys && cmd->subtype == AT_DropConstraint)
			phases.drops = lappend(phases.drops, cmd);
		else if (adds_key(relid, cmd))
			phases.keys = lappend(phases.keys, cmd);
		else if (follows_keys(cmd))
			phases.last = lappend(phases.last, cmd);
		else
			phases.first = lappend(phases.first, cmd);
	}
	return has_keys || phases.keys != NIL ? phases : (Phases){.first = cmds};
}

/*
 * Before 18, core refuses NOT VALID for a partitioned table.  And a restore leaves the index
 * of a distributed table invalid, for lack of foreign indexes to attach to it.
 */
static void
prepare_new_key(Oid relid, Constraint *constraint, KeyChanges *own)
{
	Oid referenced = RangeVarGetRelid(constraint->pktable, NoLock, true);

	constraint->skip_validation = true;
	if (PARTITIONED_KEY_MUST_BE_VALID && !constraint->initially_valid &&
		is_in_shards(relid) && is_leaf_table(relid))
		constraint->initially_valid = own->is_not_valid = true;

	if (is_restoring() && is_in_shards(referenced))
		call_as_superuser("SELECT dist_join_internal.trust_indexes($1::oid)",
						  list_make1(oid_literal(referenced)));
}

/* Core validates a local table itself, but as of the transaction's snapshot of the other. */
static List *
invalid_keys(RangeVar *name)
{
	Oid relid = RangeVarGetRelidExtended(name, ShareUpdateExclusiveLock, 0,
										 RangeVarCallbackOwnsRelation, NULL);
	List *constraints = NIL;

	if (!is_in_shards(relid) && !IsolationUsesXactSnapshot())
		return NIL;
	foreach_oid (member, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation rel = relation_open(member, NoLock);

		foreach_ptr (Trigger, trigger, key_triggers(rel, CMD_INSERT))
		{
			if (!get_foreign_key(trigger->tgconstraint)->is_valid)
				constraints = lappend_oid(constraints, trigger->tgconstraint);
		}
		relation_close(rel, NoLock);
	}
	return constraints;
}

static void
run_commands(const UtilityCall *call, Oid relid)
{
	AlterTableStmt *stmt = castNode(AlterTableStmt, call->pstmt->utilityStmt);
	KeyChanges own = {0};

	foreach_node (AlterTableCmd, cmd, stmt->cmds)
	{
		if (adds_key(relid, cmd))
			prepare_new_key(relid, castNode(Constraint, cmd->def), &own);
		else if (cmd->subtype == AT_ValidateConstraint)
			own.unchecked = invalid_keys(stmt->relation);
		else if (adds_column_with_key(relid, cmd))
			own.new_columns =
				lappend(own.new_columns,
						makeString(castNode(ColumnDef, cmd->def)->colname));
	}
	run_watched(call, own);
}

/*
 * Core would make a retyped column's foreign keys anew, and check them, before the shards have
 * the new type.  So we drop them, and return the SQL that adds them again, or NULL.
 */
static char *
set_keys_aside(Oid relid, List *cmds)
{
	List *retyped = NIL;
	List *dropped = NIL;

	foreach_node (AlterTableCmd, cmd, cmds)
	{
		if (cmd->subtype == AT_AlterColumnType)
			retyped = lappend(retyped, cmd->name);
		else if (cmd->subtype == AT_DropColumn)
			dropped = lappend(dropped, cmd->name);
	}
	return call_as_superuser(
		"SELECT dist_join_internal.set_foreign_keys_aside($1::oid, $2::name[], $3::name[])",
		list_make3(oid_literal(relid), array_literal(retyped),
				   array_literal(dropped)));
}

/* Run some of the subcommands.  Event triggers are to see only the first such statement. */
static void
run_phase(UtilityCall *call, Oid relid, List *cmds)
{
	AlterTableStmt *stmt;

	if (cmds == NIL)
		return;
	stmt = castNode(AlterTableStmt, copyObject(call->pstmt->utilityStmt));
	stmt->cmds = copyObject(cmds);
	run_commands(with_statement(call, (Node *) stmt), relid);
	call->context = PROCESS_UTILITY_SUBCOMMAND;
}

static void
alter_table(UtilityCall call, Oid relid)
{
	const AlterTableStmt *stmt =
		castNode(AlterTableStmt, call.pstmt->utilityStmt);
	bool retypes_keys = may_retype_keys(stmt);
	Phases phases = split_commands(relid, stmt->cmds, retypes_keys);
	const char *keys_to_add;

	run_phase(&call, relid, phases.drops);
	keys_to_add = retypes_keys ? set_keys_aside(relid, phases.first) : NULL;
	run_phase(&call, relid, phases.first);
	if (keys_to_add)
		call_as_superuser(keys_to_add, NIL);
	foreach_node (AlterTableCmd, key, phases.keys)
		run_phase(&call, relid, list_make1(key));
	run_phase(&call, relid, phases.last);
}

/* In place of process_utility(). */
void
process_with_foreign_keys(const UtilityCall *call)
{
	Node *stmt = call->pstmt->utilityStmt;
	Oid relid = InvalidOid;

	if (!(IsA(stmt, AlterTableStmt) || IsA(stmt, CreateStmt) ||
		  IsA(stmt, TruncateStmt)) ||
		!schema_is_current())
	{
		process_utility(call);
		return;
	}

	if (IsA(stmt, AlterTableStmt))
		relid =
			RangeVarGetRelid(((AlterTableStmt *) stmt)->relation, NoLock, true);

	if (OidIsValid(relid))
		alter_table(*call, relid);
	else if (IsA(stmt, TruncateStmt))
		process_utility(has_datanodes() ? with_cascaded_tables(call) : call);
	else
		run_watched(call, (KeyChanges){0});
}
