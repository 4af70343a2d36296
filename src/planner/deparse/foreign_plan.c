/*
 * foreign_plan.c
 *		Writing the SQL that reads one foreign table, or changes it directly.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/columns.h"
#include "catalog/foreign_key.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/settings.h"
#include "executor/gather/foreign_scan.h"
#include "planner/deparse/deparse.h"
#include "planner/deparse/plans.h"
#include "planner/paths/foreign_path.h"

/* One statement in the making. */
typedef struct Writer
{
	Scope scope; /* first, for resolve_column() */
	Deparser deparser;
	Fragment fragment; /* only to learn whether it uses the locale */
	PlannerInfo *root;
	RelOptInfo *rel;
	Relation table;
	StringInfoData sql;
	int nest_level;
} Writer;

/* Only a shard's columns are sure to have the types that they have here. */
static Node *
resolve_column(Scope *scope, Node *expr)
{
	const Var *column = (Var *) expr;
	const ForeignRel *foreign = ((Writer *) scope)->rel->fdw_private;

	if (!IsA(expr, Var))
		return NULL;
	expr = ask(&scope->sources[0], expr);
	if (foreign->is_shard)
		return expr;

	expr = (Node *) makeRelabelType((Expr *) expr, column->vartype, -1,
									column->varcollid, COERCE_EXPLICIT_CAST);
	return OidIsValid(column->varcollid) &&
				   column->varcollid != DEFAULT_COLLATION_OID
			   ? collate(expr, column->varcollid)
			   : expr;
}

static Writer *
begin_statement(PlannerInfo *root, RelOptInfo *rel)
{
	const ForeignRel *foreign = rel->fdw_private;
	Writer *writer = palloc0(sizeof(Writer));

	/* $1 is the ctid of a cursor's row; see planned_runs(). */
	writer->deparser = (Deparser){.fragment = &writer->fragment,
								  .first_param_id = foreign->cursor ? 2 : 1};
	writer->scope = (Scope){.deparser = &writer->deparser,
							.resolve = resolve_column,
							.sources = {{.rtindex = 1}}};
	writer->root = root;
	writer->rel = rel;
	writer->table =
		table_open(root->simple_rte_array[rel->relid]->relid, NoLock);
	initStringInfo(&writer->sql);
	writer->nest_level = push_portable_settings();
	return writer;
}

static char *
table_name(const Writer *writer)
{
	return remote_table_name(RelationGetRelid(writer->table));
}

/* Print a translated expression, with the datanode's names for its columns. */
static char *
expr_text(const Writer *writer, Node *expr)
{
	List *columns = writer->scope.sources[0].columns;
	PlannedStmt *context = makeNode(PlannedStmt);
	List *names = NIL;

	foreach_node (Var, column, columns)
		names = lappend(
			names, makeString(remote_column_name(
					   RelationGetRelid(writer->table), column->varattno)));
	context->rtable = list_make1(with_item_entry("t", names, columns));
	return deparse_expression(
		expr, deparse_context_for_plan_tree(context, list_make1("t")), false,
		false);
}

/* The parent's hash keys, in terms of a partition's columns. */
static List *
partition_keys(PlannerInfo *root, const RelOptInfo *rel)
{
	AppendRelInfo *link =
		root->append_rel_array ? root->append_rel_array[rel->relid] : NULL;

	if (link == NULL)
		return NIL;
	return (List *) adjust_appendrel_attrs(
		root, (Node *) hash_keys(find_base_rel(root, link->parent_relid)), 1,
		&link);
}

static void
append_where(Writer *writer, List *quals)
{
	const ForeignRel *foreign = writer->rel->fdw_private;

	if (foreign->cursor)
		appendStringInfo(
			&writer->sql,
			" WHERE ctid = ANY (dist_join_internal.row_versions(%s, $1))",
			quote_literal_cstr(table_name(writer)));
	foreach_ptr (Node, qual,
				 translate_quals(&writer->scope, quals,
								 partition_keys(writer->root, writer->rel)))
		appendStringInfo(&writer->sql, " %s %s",
						 foreach_current_index(qual) == 0 && !foreign->cursor
							 ? "WHERE"
							 : "AND",
						 expr_text(writer, qual));
}

static void
append_order(Writer *writer, List *pathkeys)
{
	foreach_ptr (ForeignSortKey, key,
				 foreign_sort_keys(writer->root, writer->rel, pathkeys))
		appendStringInfo(&writer->sql, "%s %s %s NULLS %s",
						 foreach_current_index(key) == 0 ? " ORDER BY" : ",",
						 expr_text(writer, translate_expr(&writer->scope,
														  (Node *) key->expr)),
						 key->descending ? "DESC" : "ASC",
						 key->nulls_first ? "FIRST" : "LAST");
}

/* Returns whether the scan locks its rows; see foreign_row_mark_type(). */
static bool
append_locking_clause(Writer *writer)
{
	static const char *const strengths[] = {[LCS_FORKEYSHARE] = "KEY SHARE",
											[LCS_FORSHARE] = "SHARE",
											[LCS_FORNOKEYUPDATE] =
												"NO KEY UPDATE",
											[LCS_FORUPDATE] = "UPDATE"};
	static const char *const policies[] = {[LockWaitBlock] = "",
										   [LockWaitSkip] = " SKIP LOCKED",
										   [LockWaitError] = " NOWAIT"};
	const PlanRowMark *mark =
		get_plan_rowmark(writer->root->rowMarks, writer->rel->relid);

	if (mark == NULL || mark->strength == LCS_NONE ||
		mark->markType != ROW_MARK_COPY)
		return false;
	appendStringInfo(&writer->sql, " FOR %s%s", strengths[mark->strength],
					 policies[mark->waitPolicy]);
	return true;
}

static void
finish_statement(Writer *writer, ForeignScan *scan, List *attnums,
				 bool locks_rows)
{
	const ForeignRel *foreign = writer->rel->fdw_private;
	void *private[FOREIGN_PRIVATE_ITEMS];
	List *types =
		foreign->cursor ? list_make1(makeString(format_type_be(TIDOID))) : NIL;

	scan->fdw_exprs = writer->deparser.params;
	foreach_ptr (Node, param, scan->fdw_exprs)
		types = lappend(types, makeString(format_type_be(exprType(param))));

	private[FOREIGN_SQL] = makeString(writer->sql.data);
	private[FOREIGN_COLUMNS] = attnums;
	private[FOREIGN_PARAM_TYPES] = types;
	private[FOREIGN_FALLIBLE_PARAMS] = fallible_params(scan->fdw_exprs);
	private[FOREIGN_FUNCTIONS] = foreign->planning.functions;
	private[FOREIGN_USES_LOCALE] = makeBoolean(writer->fragment.uses_locale);
	private[FOREIGN_IS_SMALL] =
		makeBoolean(foreign->fetched < FIRST_FETCH_ROWS &&
					writer->root->tuple_fraction == 0);
	private[FOREIGN_LOCKS_ROWS] = makeBoolean(locks_rows);
	private[FOREIGN_CURSOR] = foreign->cursor;
	scan->fdw_private = NIL;
	for (int i = 0; i < FOREIGN_PRIVATE_ITEMS; i++)
		scan->fdw_private = lappend(scan->fdw_private, private[i]);

	pop_settings(writer->nest_level);
	table_close(writer->table, NoLock);
}

static void
write_select(PlannerInfo *root, RelOptInfo *rel, ForeignScan *scan,
			 List *pathkeys)
{
	Writer *writer = begin_statement(root, rel);
	List *attnums = add_used_columns(
		NIL, writer->table,
		(Node *) list_make2(rel->reltarget->exprs, scan->scan.plan.qual),
		rel->relid);

	appendStringInfo(&writer->sql, "SELECT %s FROM %s",
					 remote_column_list(writer->table, attnums, ""),
					 table_name(writer));
	append_where(writer, scan->fdw_recheck_quals);
	append_order(writer, pathkeys);
	finish_statement(writer, scan, attnums, append_locking_clause(writer));
}

ForeignScan *
plan_foreign_scan(PlannerInfo *root, RelOptInfo *rel, Oid relid,
				  ForeignPath *path, List *tlist, List *clauses, Plan *outer)
{
	const ForeignRel *foreign = rel->fdw_private;
	List *remote = NIL;
	List *local = NIL;
	ForeignScan *scan;

	foreach_node (RestrictInfo, restriction, clauses)
	{
		if (list_member_ptr(foreign->remote, restriction))
			remote = lappend(remote, restriction->clause);
		else if (!restriction->pseudoconstant &&
				 !(foreign->cursor && IsA(restriction->clause, CurrentOfExpr)))
			local = lappend(local, restriction->clause);
	}

	scan = make_foreignscan(tlist, local, rel->relid, NIL, NIL, NIL, remote,
							outer);
	write_select(root, rel, scan, path->path.pathkeys);
	return scan;
}

/* Look through a Result that tests a condition once, and passes all columns on. */
static Plan *
below_condition(Plan *plan)
{
	return IsA(plan, Result) && outerPlan(plan) &&
				   equal(plan->targetlist, outerPlan(plan)->targetlist)
			   ? outerPlan(plan)
			   : plan;
}

/* The part of a ModifyTable's input that has the rows of one table. */
static Plan *
target_input(const ModifyTable *modify, int target_index)
{
	Plan *plan = below_condition(outerPlan(modify));

	if (IsA(plan, Append) &&
		target_index < list_length(((Append *) plan)->appendplans))
		return list_nth(((Append *) plan)->appendplans, target_index);
	return outerPlan(modify);
}

/* In "n = n + 42", a parameter lets the datanode use one plan for every value. */
static Node *
lift_constants(Writer *writer, Node *value)
{
	ListCell *cell;

	if (IsA(value, Const) && !((Const *) value)->constisnull &&
		get_typtype(exprType(value)) != TYPTYPE_PSEUDO)
		return parameter_for(&writer->deparser, value);
	foreach (cell, IsA(value, OpExpr) ? ((OpExpr *) value)->args : NIL)
		lfirst(cell) = lift_constants(writer, lfirst(cell));
	return value;
}

static void
append_assignments(Writer *writer, List *values, List *attnums)
{
	foreach_int (attnum, attnums)
	{
		Node *value =
			translate_expr(&writer->scope,
						   (Node *) list_nth_node(TargetEntry, values,
												  foreach_current_index(attnum))
							   ->expr);

		value = lift_constants(writer, value);
		appendStringInfo(
			&writer->sql, "%s %s = %s",
			foreach_current_index(attnum) == 0 ? " SET" : ",",
			remote_column_list(writer->table, list_make1_int(attnum), ""),
			TupleDescAttr(RelationGetDescr(writer->table), attnum - 1)
					->attgenerated
				? "DEFAULT"
				: expr_text(writer, value));
	}
}

/* Core would compute the new values once more, from the rows that come back. */
static void
blank_targetlist(ForeignScan *scan)
{
	List *tlist = copyObject(scan->scan.plan.targetlist);

	foreach_node (TargetEntry, entry, tlist)
	{
		if (!IsA(entry->expr, Var) ||
			((Var *) entry->expr)->varattno == InvalidAttrNumber)
			entry->expr = (Expr *) null_like((Node *) entry->expr);
	}
	scan->scan.plan.targetlist = tlist;
}

/*
 * Turn a table's scan into an UPDATE or DELETE that its datanode runs whole, if that
 * can be done.  Core has seen that no trigger or check needs the rows.
 */
bool
plan_direct_modify(PlannerInfo *root, ModifyTable *plan, Index rtindex,
				   int target_index)
{
	Node *returning = plan->returningLists
						  ? list_nth(plan->returningLists, target_index)
						  : NULL;
	Plan *input = target_input(plan, target_index);
	ForeignScan *scan = (ForeignScan *) below_condition(input);
	Oid relid = planner_rt_fetch(rtindex, root)->relid;
	Oid leaf = distributed_table_of(relid);
	List *values = NIL;
	List *assigned = NIL;
	List *returned;
	Writer *writer;

	if ((plan->operation != CMD_UPDATE && plan->operation != CMD_DELETE) ||
		!IsA(scan, ForeignScan) || scan->scan.scanrelid != rtindex)
		return false;

	/* A volatile function in RETURNING is to see only the rows changed so far. */
	if (scan->scan.plan.qual != NIL || root->multiexpr_params != NIL ||
		contain_volatile_functions(returning))
		return false;
	if (plan->operation == CMD_UPDATE)
		get_translated_update_targetlist(root, rtindex, &values, &assigned);
	if (OidIsValid(leaf) &&
		concerns_foreign_keys(leaf, plan->operation, relid, assigned))
		return false;
	if (!server_can_compute(
			root, find_base_rel(root, rtindex),
			(Node *) list_truncate(values, list_length(assigned)), true))
		return false;

	writer = begin_statement(root, find_base_rel(root, rtindex));
	returned = add_used_columns(NIL, writer->table, returning, rtindex);
	appendStringInfo(&writer->sql, "%s %s",
					 plan->operation == CMD_UPDATE ? "UPDATE" : "DELETE FROM",
					 table_name(writer));
	append_assignments(writer, values, assigned);
	append_where(writer, scan->fdw_recheck_quals);
	appendStringInfoString(&writer->sql,
						   returning_clause(writer->table, returned));
	finish_statement(writer, scan, returned, true);

	scan->operation = plan->operation;
	scan->resultRelation = rtindex;
	blank_targetlist(scan);
	input->targetlist = copyObject(scan->scan.plan.targetlist);
	return true;
}
