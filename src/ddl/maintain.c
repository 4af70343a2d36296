/*
 * maintain.c
 *		COPY, TRUNCATE, VACUUM and the like on distributed tables.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_database.h"
#include "commands/copy.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/as_owner.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/literal.h"
#include "ddl/analyze.h"
#include "ddl/call.h"
#include "ddl/utility.h"
#include "transaction/command.h"
#include "write/access.h"
#include "write/load.h"

static Oid
lookup(const RangeVar *name)
{
	return name ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
}

static ResTarget *
select_column(const char *name)
{
	ColumnRef *column = makeNode(ColumnRef);
	ResTarget *target = makeNode(ResTarget);

	column->fields = list_make1(makeString(pstrdup(name)));
	column->location = target->location = -1;
	target->val = (Node *) column;
	return target;
}

/* Core copies out of a partitioned table only by way of a query. */
static void
copy_to(const UtilityCall *call)
{
	CopyStmt *stmt = castNode(CopyStmt, copyObject(call->pstmt->utilityStmt));
	SelectStmt *select = makeNode(SelectStmt);
	Relation rel = table_openrv(stmt->relation, AccessShareLock);
	TupleDesc desc = RelationGetDescr(rel);
	List *columns = CopyGetAttnums(desc, rel, stmt->attlist);

	foreach_int (attnum, columns)
		select->targetList = lappend(
			select->targetList,
			select_column(NameStr(TupleDescAttr(desc, attnum - 1)->attname)));
	table_close(rel, NoLock);

	stmt->relation->inh = true;
	select->fromClause = list_make1(stmt->relation);
	stmt->query = (Node *) select;
	stmt->relation = NULL;
	stmt->attlist = NIL;
	run_utility(with_statement(call, (Node *) stmt));
}

static void
copy_from(const UtilityCall *call, Oid relid)
{
	UtilityCall counted = *call;
	QueryCompletion completion;

	if (option_is_on(castNode(CopyStmt, call->pstmt->utilityStmt)->options,
					 "freeze"))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot perform COPY FREEZE on distributed table \"%s\"",
				   get_rel_name(relid)),
			errhint("Leave out FREEZE, and run VACUUM (FREEZE) afterwards."));
	if (counted.completion == NULL)
		counted.completion = &completion;

	run_utility(&counted);
	analyze_after_load(relid, counted.completion->nprocessed);
}

/* The option of a COPY that LOAD_AS_OWNER has sent, or NULL. */
static DefElem *
as_owner_option(const Node *stmt)
{
	foreach_node (DefElem, option,
				  IsA(stmt, CopyStmt) ? ((const CopyStmt *) stmt)->options
									  : NIL)
	{
		if (strcmp(option->defname, AS_OWNER_OPTION) == 0 &&
			((const CopyStmt *) stmt)->relation != NULL)
			return option;
	}
	return NULL;
}

bool
is_copy_as_owner(const Node *stmt)
{
	return as_owner_option(stmt) != NULL;
}

/* On a datanode. */
void
process_copy_as_owner(const UtilityCall *call)
{
	CopyStmt *stmt = castNode(CopyStmt, copyObject(call->pstmt->utilityStmt));
	FormerRole former =
		become_owner(RangeVarGetRelid(stmt->relation, RowExclusiveLock, false));

	stmt->options =
		list_delete_ptr(stmt->options, as_owner_option((Node *) stmt));
	run_utility(with_statement(call, (Node *) stmt));
	restore_role(former);
}

void
process_copy(const UtilityCall *call)
{
	CopyStmt *stmt = castNode(CopyStmt, call->pstmt->utilityStmt);
	Oid relid = stmt->relation
					? RangeVarGetRelid(stmt->relation,
									   stmt->is_from ? RowExclusiveLock
													 : AccessShareLock,
									   false)
					: InvalidOid;

	if (stmt->is_from && OidIsValid(distributed_table_of(relid)))
		check_table_use(GetUserId(), USE_WRITE);

	if (!is_distributed_table(relid))
		run_utility(call);
	else if (stmt->is_from)
		copy_from(call, relid);
	else
		copy_to(call);
}

/* Core has the shards emptied, but leaves the row counts as they were. */
void
process_truncate(const UtilityCall *call)
{
	TruncateStmt *stmt = castNode(TruncateStmt, call->pstmt->utilityStmt);
	List *tables = NIL;

	foreach_node (RangeVar, name, stmt->relations)
	{
		Oid relid = lookup(name);

		if (!OidIsValid(distributed_table_of(relid)))
			continue;
		check_table_use(GetUserId(), USE_ALTER);
		tables = lappend(tables, oid_literal(relid));
	}
	run_utility(call);

	if (tables != NIL)
		call_as_superuser(
			"SELECT dist_join_internal.forget_row_counts($1::regclass[])",
			list_make1(array_literal(tables)));
}

bool
option_is_on(List *options, const char *name)
{
	bool on = false;

	foreach_node (DefElem, option, options)
	{
		if (strcmp(option->defname, name) == 0)
			on = defGetBoolean(option);
	}
	return on;
}

/* A statement's options in parentheses, without ANALYZE. */
char *
options_text(List *options)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, "(VERBOSE false");
	foreach_node (DefElem, option, options)
	{
		if (strcmp(option->defname, "analyze") == 0)
			continue;
		appendStringInfo(&text, ", %s ", quote_identifier(option->defname));
		if (option->arg)
			appendStringInfoString(
				&text, IsA(option->arg, String)
						   ? quote_literal_cstr(defGetString(option))
						   : defGetString(option));
	}
	appendStringInfoChar(&text, ')');
	return text.data;
}

/* What VACUUM and ANALYZE work on when they are given no list. */
static List *
all_tables(void)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(classes, InvalidOid, false, NULL, 0, NULL);
	List *tables = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		/* The partitions of a distributed table go with it. */
		if ((class->relkind == RELKIND_RELATION ||
			 class->relkind == RELKIND_MATVIEW ||
			 class->relkind == RELKIND_PARTITIONED_TABLE) &&
			!(class->relispartition && is_distributed_table(class->oid)))
			tables = lappend(tables, makeVacuumRelation(NULL, class->oid, NIL));
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return tables;
}

/* ONLY, which 18 allows here, leaves out range and list partitions. */
static bool
with_partitions(const VacuumRelation *table)
{
	return table->relation == NULL || table->relation->inh;
}

static void
vacuum_shards(const VacuumRelation *named, List *options)
{
	LOCKMODE lockmode =
		option_is_on(options, "full") ? AccessExclusiveLock : AccessShareLock;
	List *tree = with_partitions(named) ? distributed_tree(named->oid)
										: list_make1_oid(named->oid);

	foreach_oid (table, tree)
	{
		if (!option_is_on(options, "skip_locked"))
			LockRelationOid(table, lockmode);
		else if (!ConditionalLockRelationOid(table, lockmode))
			continue;

		if (is_distributed_table(table))
			run_outside_transaction(datanodes_of_table(table),
									psprintf("VACUUM %s %s",
											 options_text(options),
											 qualified_name(table)));
		UnlockRelationOid(table, lockmode);
	}
}

/* We take the distributed tables, and leave the rest to core. */
void
process_vacuum(const UtilityCall *call)
{
	VacuumStmt *stmt =
		castNode(VacuumStmt, copyObject(call->pstmt->utilityStmt));
	List *tables = stmt->rels;
	List *ours = NIL;

	if (!datanodes_are_claimed() ||
		option_is_on(stmt->options, "only_database_stats"))
	{
		run_utility(call);
		return;
	}

	if (tables == NIL)
		tables = all_tables();
	stmt->rels = NIL;
	foreach_node (VacuumRelation, table, tables)
	{
		Oid relid = table->relation ? lookup(table->relation) : table->oid;

		if (is_distributed_table(relid) && may_maintain(relid))
			ours = lappend(ours, makeVacuumRelation(table->relation, relid,
													table->va_cols));
		else
			stmt->rels = lappend(stmt->rels, table);
	}

	if (stmt->is_vacuumcmd)
	{
		PreventInTransactionBlock(call->context == PROCESS_UTILITY_TOPLEVEL,
								  "VACUUM");
		foreach_node (VacuumRelation, table, ours)
			vacuum_shards(table, stmt->options);
	}
	if (!stmt->is_vacuumcmd || option_is_on(stmt->options, "analyze"))
	{
		foreach_node (VacuumRelation, table, ours)
			analyze_distributed_table(
				table->oid, with_partitions(table), table->va_cols,
				stmt->is_vacuumcmd ? NIL : stmt->options,
				option_is_on(stmt->options, "skip_locked"));
	}
	if (stmt->rels != NIL)
		run_utility(with_statement(call, (Node *) stmt));
}
