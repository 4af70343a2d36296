/*
 * ddl.c
 *		Carrying DDL to the shards and the copies.
 *
 * Core runs the statement on the coordinator.  Each table that it touches is
 * described before and after, and dist_join_internal.propagate() sends the difference.
 * So the datanodes get the names that core chose, and what it did by cascade.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "catalog/in_use.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/config.h"
#include "common/literal.h"
#include "common/settings.h"
#include "ddl/call.h"
#include "ddl/cascade.h"
#include "ddl/convert.h"
#include "ddl/ddl_plan.h"
#include "ddl/utility.h"
#include "transaction/command.h"
#include "write/access.h"

/* The tables that the running statement has touched. */
typedef struct Journal
{
	MemoryContext context;
	List *tables;
	List *descriptions; /* of some of them each, before the statement */
	List *defaults;		/* default partitions whose bounds may change */
	List *orphans;		/* tables that have lost a foreign partition */
	Cascade cascade;
} Journal;

static Journal *journal = NULL;

static char *
describe_tables(List *tables)
{
	const char *query =
		"SELECT dist_join_internal.describe_tables($1::pg_catalog.regclass[])";
	List *literals = NIL;
	List *arguments;
	char *description;

	foreach_oid (relid, tables)
		literals = lappend(literals, oid_literal(relid));
	arguments = list_make1(array_literal(literals));
	description = call_as_superuser(query, arguments);

	/* The rest of our work reads the catalogs at the transaction's snapshot. */
	if (IsolationUsesXactSnapshot() &&
		strcmp(description, query_as_superuser(query, arguments)) != 0)
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg(
				"could not serialize access due to a concurrent change of table \"%s\"",
				get_rel_name(linitial_oid(tables))));
	return description;
}

/*
 * Note a table, and perhaps its partitions.  Going no further keeps the cost of a
 * statement on one partition, and its locks, away from all the others.
 */
static void
note_table(Oid relid, bool with_partitions)
{
	MemoryContext caller = MemoryContextSwitchTo(journal->context);

	/* A restore is under way, perhaps in sessions that core keeps from deadlock. */
	bool describes = datanodes_are_claimed();
	List *members = with_partitions && describes
						? find_all_inheritors(relid, AccessShareLock, NULL)
						: list_make1_oid(relid);
	List *new = NIL;

	foreach_oid (member, members)
	{
		if (get_table_kind(member) != TABLE_LOCAL &&
			!list_member_oid(journal->tables, member))
			new = lappend_oid(new, member);
	}
	journal->tables = list_concat(journal->tables, new);

	if (new != NIL && describes)
	{
		check_table_use(GetUserId(), USE_ALTER);
		journal->descriptions =
			lappend(journal->descriptions, describe_tables(new));
	}
	MemoryContextSwitchTo(caller);
}

/* The bounds of a default partition change as other partitions come and go. */
static void
note_default_partition(Oid parent)
{
	Oid relid = get_default_partition_oid(parent);
	MemoryContext caller;

	if (!OidIsValid(relid) || !datanodes_are_claimed())
		return;
	LockRelationOid(relid, AccessExclusiveLock);
	note_table(relid, true);

	caller = MemoryContextSwitchTo(journal->context);
	journal->defaults = list_append_unique_oid(journal->defaults, relid);
	MemoryContextSwitchTo(caller);
}

/* Core forgets the bounds of a default partition, but not those of its partitions. */
static void
forget_bounds(List *defaults)
{
	foreach_oid (relid, defaults)
	{
		if (get_rel_name(relid) == NULL)
			continue;
		foreach_oid (member, find_all_inheritors(relid, NoLock, NULL))
			CacheInvalidateRelcacheByRelid(member);
	}
	CommandCounterIncrement();
}

/* Not of a foreign key, which the datanodes do not have. */
static Oid
table_of_constraint(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	Form_pg_constraint form;
	Oid relid;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	form = (Form_pg_constraint) GETSTRUCT(tuple);
	relid = form->contype == CONSTRAINT_FOREIGN ? InvalidOid : form->conrelid;
	ReleaseSysCache(tuple);
	return relid;
}

/*
 * The script of pg_dump --clean drops each table and counts on loading its rows
 * again, but the shards' rows are not in it.  Only its settings give it away.
 */
static void
check_not_restoring(Oid relid)
{
	if (!check_function_bodies && !row_security &&
		namespace_search_path[0] == '\0' && datanodes_are_claimed())
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg(
				"cannot drop distributed table \"%s\" while restoring a dump",
				get_rel_name(relid)),
			errdetail(
				"Its rows are on the datanodes, and the dump would not bring them back."),
			errhint(
				"Restore into an empty database, or drop the table first."));
}

/* Called before each object goes, and for a table's parts before the table. */
static void
note_drop(Oid class, Oid object, int column)
{
	char relkind = class == RelationRelationId ? get_rel_relkind(object) : '\0';
	Oid relid = object;

	if (class == ConstraintRelationId)
		relid = table_of_constraint(object);
	else if (relkind == RELKIND_INDEX || relkind == RELKIND_PARTITIONED_INDEX)
		relid = IndexGetRelation(object, true);
	else if (relkind == RELKIND_FOREIGN_TABLE && column == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(journal->context);

		relid = distributed_table_of(object);
		if (OidIsValid(relid))
		{
			check_not_restoring(relid);
			check_not_held(relid, "DROP TABLE");
		}
		journal->orphans = list_append_unique_oid(journal->orphans, relid);
		MemoryContextSwitchTo(caller);
	}
	else if (class != RelationRelationId)
		return;

	if (get_table_kind(relid) == TABLE_LOCAL)
		return;

	/* Without a column of its parent's, a partition can no longer be described. */
	if (column != 0)
		note_table(partition_root(relid), true);
	note_table(relid, false);
	if (relid == object && column == 0 && get_rel_relispartition(relid))
		note_default_partition(get_partition_parent(relid, true));
}

void
note_dropped_object(Oid class, Oid object, int column)
{
	ObjectAddress filled;

	if (journal == NULL || !dist_join_propagate_ddl)
		return;
	if (class == RelationRelationId)
	{
		MemoryContext caller = MemoryContextSwitchTo(journal->context);

		note_cascade(&journal->cascade, object, column);
		MemoryContextSwitchTo(caller);
	}
	if (class != AttrDefaultRelationId)
	{
		note_drop(class, object, column);
		return;
	}

	/* A generated column loses its expression before it goes itself. */
	filled = GetAttrDefaultColumnAddress(object);
	if (get_table_kind(filled.objectId) != TABLE_LOCAL &&
		get_attgenerated(filled.objectId, filled.objectSubId))
		note_drop(RelationRelationId, filled.objectId, filled.objectSubId);
}

static void
check_orphans(List *orphans)
{
	foreach_oid (relid, orphans)
	{
		if (get_rel_name(relid) != NULL)
			ereport(
				ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop a shard of distributed table \"%s\"",
					   get_rel_name(relid)),
				errdetail("Queries would silently return part of the table."),
				errhint(
					"Drop or undistribute the table first, or use dist_join.remove_datanode()."));
	}
}

static void
check_dropped_servers(DropStmt *stmt)
{
	if (stmt->removeType != OBJECT_FOREIGN_SERVER &&
		stmt->removeType != OBJECT_EXTENSION)
		return;

	foreach_node (String, name, stmt->objects)
	{
		if (stmt->removeType == OBJECT_EXTENSION &&
			strcmp(strVal(name), "postgres_fdw") == 0 &&
			get_managed_tables() != NIL)
			ereport(
				ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg(
					"cannot drop extension \"postgres_fdw\" while there are tables on the datanodes"),
				errhint("Drop or undistribute them first."));
		if (stmt->removeType == OBJECT_FOREIGN_SERVER &&
			is_datanode_name(strVal(name)))
			ereport(
				ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop server \"%s\" because it is a datanode",
					   strVal(name)),
				errhint(
					"Use dist_join.remove_datanode(), which moves its rows away first."));
	}
}

static void
follow_rename(RenameStmt *stmt)
{
	if (stmt->renameType == OBJECT_FOREIGN_SERVER)
		call_as_superuser(
			"UPDATE dist_join.node_catalog SET name = $2 WHERE name = $1",
			list_make2(strVal(stmt->object), stmt->newname));
	else if (stmt->renameType == OBJECT_SCHEMA && datanodes_are_claimed())
		call_as_superuser("SELECT dist_join_internal.rename_schema($1, $2)",
						  list_make2(stmt->subname, stmt->newname));
}

/* Commands that make a datanode convert between types as this session would. */
static char *
conversion_settings(void)
{
	List *settings = settings_of_results();
	List *commands = NIL;

	for (int i = 0; i < list_length(settings); i += 2)
	{
		const char *name = list_nth(settings, i);

		/* That one would also change the constants that we write. */
		if (strcmp(name, "array_nulls") != 0)
			commands = lappend(
				commands,
				psprintf("SET LOCAL %s = %s", name,
						 quote_literal_cstr(list_nth(settings, i + 1))));
	}
	return array_literal(commands);
}

static void
propagate(const Journal *done, const DdlPlan *plan)
{
	/* A restore goes on to create indexes that the shards already have. */
	if (!datanodes_are_claimed())
	{
		ereport(NOTICE, errmsg("the change does not reach the datanodes"),
				errdetail("This database has not claimed them."));
		call_as_superuser("SELECT dist_join_internal.forget_dropped_tables()",
						  NIL);
		return;
	}
	call_as_superuser(
		"SELECT dist_join_internal.propagate($1::text[], jsonb_object($2::text[]), jsonb_object($3::text[]), $4::text[])",
		list_make4(array_literal(done->descriptions),
				   array_literal(plan->fills), array_literal(plan->conversions),
				   conversion_settings()));
}

/* Checked early, or core's error would be about dropping a foreign partition. */
static void
check_tree_not_held(const UtilityCall *call, Oid root)
{
	foreach_oid (relid, distributed_tree(root))
		check_not_held(relid, CreateCommandName(call->pstmt->utilityStmt));
}

/* Have core alter a local table with all the rows, and then distribute that as before. */
static void
run_on_gathered_rows(const UtilityCall *call, Oid root)
{
	char *placement;

	check_table_use(GetUserId(), USE_ALTER);
	check_tree_not_held(call, root);

	/* For its error, if the transaction's snapshot is too old. */
	describe_tables(distributed_tree(root));

	placement = call_as_superuser(
		"SELECT dist_join_internal.gather_for_change($1::oid)",
		list_make1(oid_literal(root)));
	run_utility(call);
	CommandCounterIncrement();
	call_as_superuser(
		"SELECT dist_join_internal.scatter_after_change($1::oid, $2::jsonb)",
		list_make2(oid_literal(root), placement));
}

/* Core's refusal of a unique key speaks of partitions that the user has never made. */
static void
run_explaining_keys(const UtilityCall *call)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		run_utility(call);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED || error->hint ||
			error->funcname == NULL ||
			strcmp(error->funcname, "DefineIndex") != 0)
			PG_RE_THROW();
		FlushErrorState();
		error->hint = pstrdup(
			"A key of a distributed table must include its distribution column. Add that, distribute the table by another column, or replicate it.");
		ReThrowError(error);
	}
	PG_END_TRY();
}

static void
run_journaled(const UtilityCall *call, const DdlPlan *plan)
{
	List *disguises = NIL;

	foreach_oid (relid, plan->tables)
		note_table(relid, true);
	foreach_oid (relid, plan->parents)
	{
		note_table(relid, false);
		note_default_partition(relid);
	}
	if (plan->remake_shards)
	{
		check_tree_not_held(call, linitial_oid(plan->tables));
		call_as_superuser("SELECT dist_join_internal.drop_partitions($1::oid)",
						  list_make1(oid_literal(linitial_oid(plan->tables))));
	}
	if (plan->as_plain)
		disguises = disguise_as_plain(linitial_oid(plan->tables));
	if (plan->remake_shards)
		run_explaining_keys(with_statement(call, plan->stmt));
	else
		run_utility(with_statement(call, plan->stmt));
	end_disguises(disguises);
}

void
process_ddl(const UtilityCall *call)
{
	Node *stmt = call->pstmt->utilityStmt;
	Journal *outer = journal;
	Journal own = {.context = CurrentMemoryContext};
	DdlPlan plan = {0};

	/* Parts of a statement, such as a new key's index, go with the whole. */
	if (call->context == PROCESS_UTILITY_SUBCOMMAND && outer != NULL)
	{
		run_utility(call);
		return;
	}
	if (IsA(stmt, DropStmt))
		check_dropped_servers((DropStmt *) stmt);
	own.cascade = begin_cascade(stmt);

	PG_TRY();
	{
		/* The parts of CREATE SCHEMA are statements in their own right. */
		journal = IsA(stmt, CreateSchemaStmt) ? NULL : &own;
		plan = plan_ddl(stmt, call->query);
		if (plan.gathers)
			run_on_gathered_rows(call, linitial_oid(plan.tables));
		else
			run_journaled(call, &plan);
	}
	PG_FINALLY();
	{
		journal = outer;
	}
	PG_END_TRY();

	CommandCounterIncrement();
	forget_bounds(own.defaults);
	check_cascade(&own.cascade);
	check_orphans(own.orphans);
	if (!has_datanodes())
		return;

	if (own.tables != NIL)
		propagate(&own, &plan);
	if (plan.storage_commands != NIL && !plan.gathers)
		call_as_superuser(
			"SELECT dist_join_internal.alter_storage($1::oid, $2::text[])",
			list_make2(oid_literal(plan.stored),
					   array_literal(plan.storage_commands)));
	if (IsA(stmt, RenameStmt))
		follow_rename((RenameStmt *) stmt);
	if (datanodes_are_claimed())
		follow_privileges(stmt);
}
