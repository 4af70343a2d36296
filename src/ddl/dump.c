/*
 * dump.c
 *		What pg_dump gets to see of a coordinator.
 *
 * pg_dump has no hooks.  It would write a distributed table as a partitioned one
 * without rows, and the datanodes' servers with their passwords.  So this is a hack:
 * we know its session by its settings, and step into its statements.
 *
 * With dist_join.dump_as_one_server, it finds ordinary tables and no extension, and so
 * writes a dump that any server can restore.  Otherwise it is stopped before it leaves
 * out rows.  A warning would not do, because it shows those only if it is verbose.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_foreign_data_wrapper.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_func.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/config.h"
#include "ddl/dump.h"
#include "transaction/snapshot.h"
#include "transaction/statement.h"

#define RESTRICTION_SETTING "restrict_nonsystem_relation_kind"

/* A distributed table that is in this dump, if any. */
static Oid dumped_table = InvalidOid;

static bool
is_dump_session(void)
{
	return !synchronize_seqscans && namespace_search_path[0] == '\0' &&
		   IsTransactionBlock() && IsTransactionState() && has_datanodes();
}

/* One that was made by hand has its rows on a datanode, too. */
static bool
is_our_foreign_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		   uses_our_wrapper(GetForeignServerIdByRelId(relid));
}

static bool
passes_for_plain(Oid relid)
{
	return (is_distributed_table(relid) && is_leaf_table(relid)) ||
		   is_our_foreign_table(relid);
}

/* dumped_relkind(table, relkind) */
PG_FUNCTION_INFO_V1(dist_join_dumped_relkind);
Datum
dist_join_dumped_relkind(PG_FUNCTION_ARGS)
{
	PG_RETURN_CHAR(passes_for_plain(PG_GETARG_OID(0)) ? RELKIND_RELATION
													  : PG_GETARG_CHAR(1));
}

static Oid
find_function(char *schema, char *name)
{
	return LookupFuncName(list_make2(makeString(schema), makeString(name)), -1,
						  NULL, false);
}

static Expr *
call_function(Oid function, List *arguments)
{
	Oid type = get_func_rettype(function);

	return (Expr *) makeFuncExpr(function, type, arguments,
								 get_typcollation(type), get_typcollation(type),
								 COERCE_EXPLICIT_CALL);
}

/* The OID of the relations whose kind a query selects, or NULL. */
static Var *
listed_relation(const Query *query)
{
	foreach_node (TargetEntry, column, query->targetList)
	{
		Var *var = (Var *) column->expr;

		if (!IsA(var, Var) || var->varattno != Anum_pg_class_relkind ||
			rt_fetch(var->varno, query->rtable)->relid != RelationRelationId)
			continue;
		var = (Var *) copyObject(var);
		var->varattno = var->varattnosyn = Anum_pg_class_oid;
		var->vartype = OIDOID;
		return var;
	}
	return NULL;
}

/* In its list of tables, some columns pass through functions of ours. */
static void
adjust_table_list(Query *query)
{
	Var *relid = listed_relation(query);

	foreach_node (TargetEntry, column, relid ? query->targetList : NIL)
	{
		const char *label = column->resname ? column->resname : "";
		bool of_toast = strcmp(label, "toast_reloptions") == 0;
		List *arguments = list_make2(copyObject(relid), column->expr);

		if (dist_join_dump_as_one_server && strcmp(label, "relkind") == 0)
			column->expr = call_function(
				find_function("dist_join_internal", "dumped_relkind"),
				arguments);
		else if ((of_toast || strcmp(label, "reloptions") == 0) &&
				 exprType((Node *) column->expr) == TEXTARRAYOID)
			column->expr = call_function(
				find_function("dist_join_internal", "dumped_parameters"),
				lappend(arguments, makeBoolConst(of_toast, false)));
	}
}

/* As row security would.  The rest of ours is in schemas that pg_dump can exclude. */
static void
hide_extension(Query *query)
{
	Oid extension = get_extension_oid("dist_join", false);
	Oid wrapper = get_foreign_data_wrapper_oid(WRAPPER_NAME, false);
	const struct
	{
		Oid catalog;
		AttrNumber column;
		Oid value;
	} hidden[] = {
		{ExtensionRelationId, Anum_pg_extension_oid, extension},
		{DependRelationId, Anum_pg_depend_refobjid, extension},
		{ForeignDataWrapperRelationId, Anum_pg_foreign_data_wrapper_oid,
		 wrapper},
		{ForeignServerRelationId, Anum_pg_foreign_server_srvfdw, wrapper},
		{TriggerRelationId, Anum_pg_trigger_tgfoid,
		 find_function("dist_join", "note_change")},
	};

	foreach_node (RangeTblEntry, entry, query->rtable)
	{
		for (int i = 0; i < lengthof(hidden); i++)
		{
			Var *column;
			Const *value;

			if (entry->relid != hidden[i].catalog)
				continue;
			column = makeVar(foreach_current_index(entry) + 1, hidden[i].column,
							 OIDOID, -1, InvalidOid, 0);
			value = makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
							  ObjectIdGetDatum(hidden[i].value), false, true);
			entry->securityQuals =
				lappend(entry->securityQuals,
						call_function(F_OIDNE, list_make2(column, value)));
		}
	}
}

/* pg_dump asks about partition keys once it has locked its tables, if it dumps rows. */
static void
refuse_missing_rows(const Query *query)
{
	if (OidIsValid(dumped_table) && list_length(query->rtable) == 1 &&
		rt_fetch(1, query->rtable)->relid == PartitionedRelationId)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"a dump of the coordinator lacks the rows of its distributed tables"),
			errdetail("This one includes table %s.",
					  qualified_name(dumped_table)),
			errhint(
				"Use dist_join_dump. To do without those rows, use --schema-only or PGOPTIONS=\"-c dist_join.dump_without_shards=on\"."));
}

/* Before any query is planned. */
void
adjust_dump_query(Query *query)
{
	if (is_nested_statement() || !is_dump_session())
		return;

	if (schema_is_current())
		adjust_table_list(query);
	if (dist_join_dump_as_one_server)
		hide_extension(query);
	else if (!dist_join_dump_without_shards)
		refuse_missing_rows(query);
}

/* SET TRANSACTION, which is the last statement before its snapshot. */
static void
begin_dump(const UtilityCall *call)
{
	run_utility(call);
	dumped_table = InvalidOid;
	if (dist_join_dump_as_one_server)
		take_backup_snapshot();
}

/* It locks every table that it dumps.  LOCK would not take a foreign one. */
static void
lock_tables(const UtilityCall *call)
{
	LockStmt *stmt = castNode(LockStmt, copyObject(call->pstmt->utilityStmt));
	List *others = NIL;

	foreach_node (RangeVar, name, stmt->relations)
	{
		Oid relid = RangeVarGetRelid(name, NoLock, false);

		if (is_distributed_table(relid) && !OidIsValid(dumped_table))
			dumped_table = relid;
		if (dist_join_dump_as_one_server && is_our_foreign_table(relid))
			LockRelationOid(relid, AccessShareLock);
		else
			others = lappend(others, name);
	}
	stmt->relations = others;
	run_utility(with_statement(call, (Node *) stmt));
}

/* It has forbidden itself foreign tables, lest one take the place of a table. */
static void
run_on_shards(const UtilityCall *call)
{
	int nest_level = NewGUCNestLevel();

	if (GetConfigOption(RESTRICTION_SETTING, true, false) != NULL)
		set_config_option(RESTRICTION_SETTING, "view", PGC_USERSET,
						  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	run_utility(call);
	AtEOXact_GUC(true, nest_level);
}

static void
copy_rows(const UtilityCall *call)
{
	CopyStmt *stmt = castNode(CopyStmt, copyObject(call->pstmt->utilityStmt));
	SelectStmt *select = makeNode(SelectStmt);
	Oid relid = RangeVarGetRelid(stmt->relation, AccessShareLock, false);

	if (!passes_for_plain(relid))
	{
		run_utility(call);
		return;
	}

	foreach_node (String, name, stmt->attlist)
	{
		ColumnRef *column = makeNode(ColumnRef);
		ResTarget *target = makeNode(ResTarget);

		column->fields = list_make1(name);
		target->val = (Node *) column;
		select->targetList = lappend(select->targetList, target);
	}
	stmt->relation->inh = is_distributed_table(relid);
	select->fromClause = list_make1(stmt->relation);
	stmt->query = (Node *) select;
	stmt->relation = NULL;
	stmt->attlist = NIL;

	run_on_shards(with_statement(call, (Node *) stmt));
}

/* Is it one for process_dump_statement()? */
bool
is_dump_statement(const Node *stmt)
{
	const VariableSetStmt *set = (const VariableSetStmt *) stmt;
	const CopyStmt *copy = (const CopyStmt *) stmt;

	if (!is_dump_session())
		return false;
	if (IsA(stmt, VariableSetStmt))
		return set->kind == VAR_SET_MULTI &&
			   strcmp(set->name, "TRANSACTION") == 0;
	if (IsA(stmt, CopyStmt))
		return dist_join_dump_as_one_server && copy->relation && !copy->is_from;

	/* So it reads rows with --inserts. */
	if (IsA(stmt, DeclareCursorStmt) || IsA(stmt, FetchStmt))
		return dist_join_dump_as_one_server;
	return IsA(stmt, LockStmt);
}

void
process_dump_statement(const UtilityCall *call)
{
	const Node *stmt = call->pstmt->utilityStmt;

	if (IsA(stmt, VariableSetStmt))
		begin_dump(call);
	else if (IsA(stmt, LockStmt))
		lock_tables(call);
	else if (IsA(stmt, CopyStmt))
		copy_rows(call);
	else
		run_on_shards(call);
}
