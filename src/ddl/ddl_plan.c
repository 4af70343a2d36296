/*
 * ddl_plan.c
 *		What a DDL statement will do to distributed and replicated tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/cluster.h"
#include "catalog/in_use.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/literal.h"
#include "ddl/call.h"
#include "ddl/ddl_plan.h"
#include "transaction/command.h"

/* The distributed or replicated table that a relation is, or is an index of. */
static Oid
managed_table_of(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	if (relkind == RELKIND_INDEX || relkind == RELKIND_PARTITIONED_INDEX)
		relid = IndexGetRelation(relid, true);
	return get_table_kind(relid) != TABLE_LOCAL ? relid : InvalidOid;
}

/*
 * If the statement names one of our tables, lock it as core will, so that it
 * can be described as it is just before.
 */
static Oid
add_table(List **tables, RangeVar *name, LOCKMODE lockmode)
{
	Oid relid = name ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

	if (get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		OidIsValid(distributed_table_of(relid)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" stands for a shard of distributed table \"%s\"",
					   name->relname,
					   get_rel_name(distributed_table_of(relid))),
				errhint("Alter the distributed table instead."));
	if (!OidIsValid(managed_table_of(relid)))
		return InvalidOid;

	/* Nothing is described or sent, so core's own locks will do. */
	if (!datanodes_are_claimed())
	{
		*tables = list_append_unique_oid(*tables, managed_table_of(relid));
		return InvalidOid;
	}

	relid = managed_table_of(RangeVarGetRelidExtended(
		name, lockmode, RVR_MISSING_OK, RangeVarCallbackOwnsRelation, NULL));
	if (OidIsValid(relid))
		*tables = list_append_unique_oid(*tables, relid);
	return relid;
}

static void
plan_constraint(DdlPlan *plan, const Constraint *constraint)
{
	if (constraint->contype == CONSTR_PRIMARY ||
		constraint->contype == CONSTR_UNIQUE ||
		constraint->contype == CONSTR_EXCLUSION)
		plan->remake_shards = true;
}

/* DROP comes before ADD, in whichever order they are written. */
static bool
adds_column(Relation rel, const AlterTableStmt *stmt, const char *column)
{
	foreach_node (AlterTableCmd, cmd, stmt->cmds)
	{
		if (cmd->subtype == AT_DropColumn && strcmp(cmd->name, column) == 0)
			return true;
	}
	return get_attnum(RelationGetRelid(rel), column) == InvalidAttrNumber;
}

void
refuse_dropping_key(const char *table, const char *column)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg(
			"cannot drop column \"%s\", because table \"%s\" is distributed by it",
			column, table),
		errhint("Distribute the table by another column first."));
}

static void
check_dropped_column(Relation rel, const char *column)
{
	Oid relid = RelationGetRelid(rel);

	if (!rel->rd_rel->relispartition && is_distribution_column(relid, column))
		refuse_dropping_key(RelationGetRelationName(rel), column);
}

static void
plan_subcommand(DdlPlan *plan, Relation rel, const AlterTableStmt *stmt,
				AlterTableCmd *cmd, const char *query)
{
	ParseState *pstate = make_parsestate(NULL);

	pstate->p_sourcetext = query;
	if (is_set_expression(cmd))
	{
		plan->remake_shards = true;
		plan->conversions =
			list_concat(plan->conversions, list_make2(cmd->name, NULL));
		return;
	}

	switch (cmd->subtype)
	{
		case AT_AddColumn:
			foreach_node (Constraint, constraint,
						  castNode(ColumnDef, cmd->def)->constraints)
				plan_constraint(plan, constraint);
			if (adds_column(rel, stmt, castNode(ColumnDef, cmd->def)->colname))
				plan_new_column(plan, pstate, rel,
								castNode(ColumnDef, cmd->def));
			break;
		case AT_DropColumn:
			check_dropped_column(rel, cmd->name);
			break;
		case AT_AlterColumnType:
			plan_conversion(plan, pstate, rel, cmd);
			break;
		case AT_AddConstraint:
			plan_constraint(plan, castNode(Constraint, cmd->def));
			if (castNode(Constraint, cmd->def)->indexname)
				plan->as_plain |= is_leaf_table(RelationGetRelid(rel));
			break;
		case AT_DetachPartition:
			if (castNode(PartitionCmd, cmd->def)->concurrent)
				ereport(
					ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg(
						"cannot detach a partition of distributed table \"%s\" concurrently",
						RelationGetRelationName(rel)),
					errhint("Leave out CONCURRENTLY."));
			break;

			/* These reach the shards through the table's description. */
		case AT_AttachPartition:
		case AT_ChangeOwner:
		case AT_DropConstraint:
		case AT_DropExpression:
		case AT_DropNotNull:
		case AT_ReplicaIdentity:
		case AT_SetCompression:
		case AT_SetNotNull:
		case AT_SetStatistics:
		case AT_SetStorage:
		case AT_ValidateConstraint:

			/* These concern only the coordinator. */
		case AT_AddIdentity:
		case AT_AlterConstraint:
		case AT_ColumnDefault:
		case AT_DisableRowSecurity:
		case AT_DisableRule:
		case AT_DisableTrig:
		case AT_DisableTrigAll:
		case AT_DisableTrigUser:
		case AT_DropIdentity:
		case AT_EnableAlwaysRule:
		case AT_EnableAlwaysTrig:
		case AT_EnableReplicaRule:
		case AT_EnableReplicaTrig:
		case AT_EnableRowSecurity:
		case AT_EnableRule:
		case AT_EnableTrig:
		case AT_EnableTrigAll:
		case AT_EnableTrigUser:
		case AT_ForceRowSecurity:
		case AT_NoForceRowSecurity:
		case AT_ResetOptions:
		case AT_SetIdentity:
		case AT_SetOptions:

			/* These have nothing to do, or are for plan_storage(). */
		case AT_ClusterOn:
		case AT_DropCluster:
		case AT_DropOids:
		case AT_ResetRelOptions:
		case AT_SetLogged:
		case AT_SetRelOptions:
			break;

		default:
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"this form of ALTER TABLE is not supported on distributed table \"%s\"",
					RelationGetRelationName(rel)),
				errhint(
					"Change how the shards are stored with dist_join.run_on_datanodes(). For anything else, undistribute the table first."));
	}
}

/* The hash of a composite value depends on how many fields it has. */
void
check_row_type(Oid relid)
{
	Oid type = get_rel_type_id(relid);
	const char *table;

	if (!OidIsValid(type) || !schema_is_current())
		return;
	table =
		call_as_superuser("SELECT dist_join_internal.table_hashed_on($1::oid)",
						  list_make1(oid_literal(type)));
	if (table)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot change the fields of type \"%s\", because table %s is distributed by it",
				get_rel_name(relid), table),
			errhint("Distribute that table by another column first."));
}

static void
plan_alter_table(DdlPlan *plan, AlterTableStmt *stmt, const char *query)
{
	LOCKMODE lockmode = AlterTableGetLockLevel(stmt->cmds);
	AlterTableType first = linitial_node(AlterTableCmd, stmt->cmds)->subtype;
	Oid relid =
		add_table(first == AT_AttachPartition || first == AT_DetachPartition
					  ? &plan->parents
					  : &plan->tables,
				  stmt->relation, lockmode);
	Relation rel = NULL;

	if (is_distributed_table(relid) &&
		relid == RangeVarGetRelid(stmt->relation, NoLock, true))
		rel = table_open(relid, NoLock);

	foreach_node (AlterTableCmd, cmd, stmt->cmds)
	{
		if (cmd->subtype == AT_AddColumn || cmd->subtype == AT_DropColumn)
			check_row_type(RangeVarGetRelid(stmt->relation, NoLock, true));
		else if (cmd->subtype == AT_AddInherit)
			add_table(&plan->tables, castNode(RangeVar, cmd->def),
					  ShareUpdateExclusiveLock);
		else if (cmd->subtype == AT_AttachPartition ||
				 cmd->subtype == AT_DetachPartition)
		{
			Oid partition =
				add_table(&plan->tables, castNode(PartitionCmd, cmd->def)->name,
						  AccessExclusiveLock);

			/* It may lack a unique key of its new parent's. */
			plan->remake_shards = rel && cmd->subtype == AT_AttachPartition &&
								  is_distributed_table(partition) &&
								  rel->rd_rel->relhasindex;
		}

		if (rel)
			plan_subcommand(plan, rel, stmt, cmd, query);
		else if (is_distributed_table(relid) &&
				 cmd->subtype == AT_SetTableSpace)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"this form of ALTER INDEX is not supported on distributed table \"%s\"",
					get_rel_name(relid)),
				errhint(
					"Alter the shards' indexes with dist_join.run_on_datanodes()."));

		/* A replicated table is converted here, and its copies made anew. */
		else if (OidIsValid(relid) &&
				 (cmd->subtype == AT_AlterColumnType || is_set_expression(cmd)))
			plan->conversions =
				list_concat(plan->conversions, list_make2(cmd->name, NULL));
	}
	if (rel)
		table_close(rel, NoLock);
	if (OidIsValid(relid))
		plan_storage(plan, stmt, relid);
}

static void
plan_create_index(DdlPlan *plan, IndexStmt *stmt)
{
	Oid relid =
		add_table(&plan->tables, stmt->relation,
				  stmt->concurrent ? ShareUpdateExclusiveLock : ShareLock);

	if (!is_distributed_table(relid))
		return;
	if (stmt->concurrent)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot create index on partitioned table \"%s\" concurrently",
				stmt->relation->relname),
			errhint(
				"Create it ON ONLY the table, and concurrently on each partition, and attach those."));
	plan->remake_shards = stmt->unique && stmt->relation->inh;
}

/*
 * Core lets a table be renamed under an open cursor.  But ours may have yet to ask the
 * datanodes for it, by the names that it had.
 */
static void
check_new_name(Oid relid, const char *command)
{
	if (is_distributed_table(relid))
		check_not_held(relid, command);
}

static void
plan_rename(DdlPlan *plan, RenameStmt *stmt)
{
	Oid relid =
		add_table(&plan->tables, stmt->relation,
				  stmt->renameType == OBJECT_INDEX ? ShareUpdateExclusiveLock
												   : AccessExclusiveLock);

	switch (stmt->renameType)
	{
		case OBJECT_SCHEMA:
			foreach_oid (table, get_managed_tables())
			{
				if (get_rel_namespace(table) ==
					get_namespace_oid(stmt->subname, false))
					check_new_name(table, "rename the schema of");
			}
			break;
		case OBJECT_ATTRIBUTE:
		case OBJECT_COLUMN:
			foreach_oid (table,
						 OidIsValid(relid) ? distributed_tree(relid) : NIL)
				check_new_name(table, "ALTER TABLE");
			break;
		case OBJECT_INDEX:
		case OBJECT_TABLE:
			if (relid == RangeVarGetRelid(stmt->relation, NoLock, true))
				check_new_name(relid, "ALTER TABLE");
			break;
		default:
			break;
	}
}

/* Core would accept transition tables, and then fail on every write. */
static void
check_trigger(const CreateTrigStmt *stmt)
{
	if ((stmt->transitionRels != NIL || stmt->isconstraint) &&
		is_distributed_table(RangeVarGetRelid(stmt->relation, NoLock, true)))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			stmt->isconstraint
				? errmsg(
					  "distributed table \"%s\" cannot have a constraint trigger",
					  stmt->relation->relname)
				: errmsg(
					  "distributed table \"%s\" cannot have a trigger with transition tables",
					  stmt->relation->relname),
			errhint("Use an ordinary row trigger."));
}

/* Statements that drop things are followed by ddl.c as they do it. */
DdlPlan
plan_ddl(Node *stmt, const char *query)
{
	DdlPlan plan = {.stmt = stmt};

	switch (nodeTag(stmt))
	{
		case T_AlterTableStmt:
			plan_alter_table(&plan, (AlterTableStmt *) stmt, query);
			break;
		case T_IndexStmt:
			plan_create_index(&plan, (IndexStmt *) stmt);
			break;
		case T_CreateTrigStmt:
			check_trigger((CreateTrigStmt *) stmt);
			break;
		case T_RenameStmt:
			plan_rename(&plan, (RenameStmt *) stmt);
			break;
		case T_AlterObjectSchemaStmt:
			check_new_name(add_table(&plan.tables,
									 ((AlterObjectSchemaStmt *) stmt)->relation,
									 AccessExclusiveLock),
						   "ALTER TABLE");
			break;
		case T_CreateStmt:
		case T_CreateForeignTableStmt:
			foreach_node (RangeVar, parent, ((CreateStmt *) stmt)->inhRelations)
				add_table(&plan.parents, parent, AccessExclusiveLock);
			break;
		default:
			break;
	}
	return plan;
}
