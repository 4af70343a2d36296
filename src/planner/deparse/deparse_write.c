/*
 * deparse_write.c
 *		Writing the INSERT, UPDATE, DELETE or MERGE that a fragment runs on a shard.
 *
 * The joins above the target become its FROM list and its WHERE, so that the datanode's
 * executor waits for rows and rechecks them as it would for any client.  A table with
 * range or list partitions gets a WITH item for each.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/columns.h"
#include "catalog/conflict.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/write.h"
#include "planner/deparse/deparse.h"

/* The first Sources, which are rows of the target. */
typedef enum TargetRow
{
	ROW_TARGET,
	ROW_EXCLUDED,
	ROW_OLD,
	ROW_NEW
} TargetRow;

static const char *const row_names[] = {"target", "excluded", "old", "new"};

/* What is joined to the target. */
typedef struct Partner
{
	Source source;
	const Candidate *join;
	List *quals; /* translated, and only if it is under EXISTS */
	char *name;
	char *select; /* for FROM */
} Partner;

typedef struct Writer
{
	Scope scope; /* first, for resolve() */
	Write write;
	Oid relid;
	Source rows[lengthof(row_names)];
	List *partners;
	const Partner *in_exists;
	bool in_returning;

	/* Translated. */
	List *quals;
	List *actions;
	List *returned;

	List *context; /* to print them in */
} Writer;

static bool
is_under_exists(const Partner *partner)
{
	return partner->join->join.type == JOIN_SEMI ||
		   partner->join->join.type == JOIN_ANTI;
}

static Node *
resolve_in_partner(Writer *writer, Partner *partner, Node *expr)
{
	const Candidate *join = partner->join;

	if (!is_under_exists(partner) || partner == writer->in_exists)
		return ask(&partner->source, expr);

	foreach_ptr (Expr, hidden, join->join.hidden)
	{
		if (same_expr(hidden, (Expr *) expr))
			return translate_expr(
				&writer->scope,
				list_nth(join->join.stand_ins, foreach_current_index(hidden)));
	}
	return null_like(expr);
}

static TargetRow
row_for(const Writer *writer, const Var *var)
{
	switch (version_of(&writer->write, var))
	{
		case VERSION_EXCLUDED:
			return ROW_EXCLUDED;
		case VERSION_OLD:
			return writer->in_returning ? ROW_OLD : ROW_TARGET;
		case VERSION_NEW:
			return ROW_NEW;
		default:
			return ROW_TARGET;
	}
}

static Node *
resolve(Scope *scope, Node *expr)
{
	Writer *writer = (Writer *) scope;
	Var *column;

	foreach_ptr (Partner, partner, writer->partners)
	{
		if (comes_from(partner->join, partner->source.candidate, expr))
			return resolve_in_partner(writer, partner, expr);
	}
	if (!IsA(expr, Var))
		return NULL;

	/* A column has one name, whichever range table entry stands for its row. */
	column = (Var *) copyObject(expr);
	column->varno = writer->write.target;
	return ask_table(&writer->rows[row_for(writer, (Var *) expr)], column);
}

static List *
translate_list(Writer *writer, List *exprs)
{
	return (List *) translate_expr(&writer->scope, (Node *) exprs);
}

/* Take apart the joins above the target, and translate their conditions. */
static void
add_joins(Writer *writer, const Candidate *candidate)
{
	Partner *partner;

	if (candidate->kind == CANDIDATE_SCAN)
	{
		writer->quals = translate_list(writer, candidate->quals);
		return;
	}

	add_joins(writer, joined_side(candidate, writer->write.target, true));
	partner = palloc0(sizeof(Partner));
	partner->join = candidate;
	partner->source = (Source){
		.candidate = joined_side(candidate, writer->write.target, false),
		.rtindex = lengthof(row_names) + list_length(writer->partners) + 1};
	writer->partners = lappend(writer->partners, partner);
	writer->quals =
		list_concat(writer->quals, translate_list(writer, candidate->quals));

	writer->in_exists = partner;
	if (is_under_exists(partner))
		partner->quals = translate_list(writer, candidate->join.quals);
	else
		writer->quals = list_concat(
			writer->quals, translate_list(writer, candidate->join.quals));
	writer->in_exists = NULL;
}

static void
translate_steps(Writer *writer, List *steps, List *outputs)
{
	foreach_node (MergeAction, step, steps)
	{
		if (is_action(step))
			writer->actions = lappend(
				writer->actions,
				make_step(step_kind(step), step->commandType,
						  (Node *) translate_list(writer, (List *) step->qual),
						  translate_list(writer, step->targetList)));
	}

	writer->in_returning = true;
	foreach_ptr (Node, output, outputs)
	{
		bool is_merge_action =
			IsA(output, Var) &&
			version_of(&writer->write, (Var *) output) == VERSION_ACTION;

		writer->returned = lappend(
			writer->returned,
			is_merge_action ? NULL : translate_expr(&writer->scope, output));
	}
}

/* Write the partners, once everything has been asked of them, and name all columns. */
static void
finish_sources(Writer *writer)
{
	Deparser *deparser = writer->scope.deparser;
	PlannedStmt *statement = makeNode(PlannedStmt);
	List *aliases = NIL;

	for (int i = 0; i < lengthof(row_names); i++)
	{
		List *names = NIL;

		foreach_node (Var, column, writer->rows[i].columns)
			names =
				lappend(names, makeString(get_attname(
								   writer->relid, column->varattno, false)));
		aliases = lappend(aliases, pstrdup(row_names[i]));
		statement->rtable = lappend(
			statement->rtable,
			with_item_entry(llast(aliases), names, writer->rows[i].columns));
	}

	foreach_ptr (Partner, partner, writer->partners)
	{
		int streams = list_length(deparser->fragment->streams);
		Query *query = build_query(deparser, partner->source.candidate,
								   partner->source.columns);

		/* A recheck of a row then takes its partner as it was, and reads no stream. */
		if (list_length(deparser->fragment->streams) > streams &&
			query->limitOffset == NULL)
			query->limitOffset = int8_constant(0);
		aliases = lappend(aliases, next_name(deparser, "source_"));
		partner->name = llast(aliases);
		partner->select = pg_get_querydef(query, false);
		statement->rtable =
			lappend(statement->rtable,
					with_item_entry(llast(aliases), column_names(query),
									partner->source.columns));
	}
	writer->context = deparse_context_for_plan_tree(statement, aliases);
}

static char *
expr_text(const Writer *writer, Node *expr)
{
	return deparse_expression(expr, writer->context, true, false);
}

static char *
condition_text(const Writer *writer, List *quals)
{
	return expr_text(writer, (Node *) make_ands_explicit(quals));
}

static const char *
column_name(const Writer *writer, AttrNumber attnum)
{
	return quote_identifier(get_attname(writer->relid, attnum, false));
}

static char *
column_list(const Writer *writer)
{
	Relation rel = table_open(writer->relid, NoLock);
	char *list = remote_column_list(rel, assignable_columns(rel), "");

	table_close(rel, NoLock);
	return list;
}

static void
append_assignments(StringInfo sql, const Writer *writer,
				   const MergeAction *action)
{
	foreach_node (TargetEntry, value, action->targetList)
		appendStringInfo(sql, "%s %s = %s",
						 foreach_current_index(value) == 0 ? " SET" : ",",
						 column_name(writer, value->resno),
						 expr_text(writer, (Node *) value->expr));
}

static void
append_change(StringInfo sql, const Writer *writer, const char *table)
{
	bool updates = writer->write.command == CMD_UPDATE;
	const char *separator = updates ? " FROM" : " USING";

	appendStringInfo(sql, "%s %s AS target", updates ? "UPDATE" : "DELETE FROM",
					 table);
	append_assignments(sql, writer, linitial(writer->actions));
	foreach_ptr (Partner, partner, writer->partners)
	{
		if (is_under_exists(partner))
			continue;
		appendStringInfo(sql, "%s (%s) %s", separator, partner->select,
						 partner->name);
		separator = ",";
	}

	appendStringInfo(sql, " WHERE %s", condition_text(writer, writer->quals));
	foreach_ptr (Partner, partner, writer->partners)
	{
		if (is_under_exists(partner))
			appendStringInfo(
				sql, " AND %sEXISTS (SELECT FROM (%s) %s WHERE %s)",
				partner->join->join.type == JOIN_ANTI ? "NOT " : "",
				partner->select, partner->name,
				condition_text(writer, partner->quals));
	}
}

static void
append_merge_action(StringInfo sql, const Writer *writer,
					const MergeAction *action)
{
	static const char *const cases[] = {[STEP_MATCHED] = "MATCHED",
										[STEP_NO_TARGET] = "NOT MATCHED",
										[STEP_NO_SOURCE] =
											"NOT MATCHED BY SOURCE"};

	/* Without a condition, a later action would be rejected as unreachable. */
	appendStringInfo(sql, " WHEN %s AND %s THEN ", cases[step_kind(action)],
					 condition_text(writer, (List *) action->qual));
	switch (action->commandType)
	{
		case CMD_INSERT:
			appendStringInfo(sql, "INSERT (%s) VALUES", column_list(writer));
			foreach_node (TargetEntry, value, action->targetList)
				appendStringInfo(sql, "%s%s",
								 foreach_current_index(value) == 0 ? " ("
																   : ", ",
								 expr_text(writer, (Node *) value->expr));
			appendStringInfoChar(sql, ')');
			break;
		case CMD_UPDATE:
			appendStringInfoString(sql, "UPDATE");
			append_assignments(sql, writer, action);
			break;
		case CMD_DELETE:
			appendStringInfoString(sql, "DELETE");
			break;
		default:
			appendStringInfoString(sql, "DO NOTHING");
	}
}

static void
append_merge(StringInfo sql, const Writer *writer, const char *table,
			 const char *source)
{
	const Partner *partner =
		writer->partners != NIL ? linitial(writer->partners) : NULL;

	appendStringInfo(sql, "MERGE INTO %s AS target USING (%s) %s ON %s", table,
					 partner == NULL ? "SELECT"
					 : source		 ? source
									 : partner->select,
					 partner ? partner->name : "source",
					 condition_text(writer, writer->quals));
	foreach_node (MergeAction, action, writer->actions)
		append_merge_action(sql, writer, action);
}

static void
append_insert(StringInfo sql, const Writer *writer, Oid leaf, const char *rows)
{
	const MergeAction *action = find_step(writer->actions, STEP_CONFLICT);

	appendStringInfo(sql, "INSERT INTO %s AS target (%s) %s",
					 qualified_name(leaf), column_list(writer), rows);
	if (writer->write.on_conflict == ONCONFLICT_NONE)
		return;

	appendStringInfo(sql, " ON CONFLICT %sDO %s",
					 conflict_target(leaf, writer->write.arbiters),
					 action ? "UPDATE" : "NOTHING");
	if (action == NULL)
		return;
	append_assignments(sql, writer, action);
	if (action->qual)
		appendStringInfo(sql, " WHERE %s",
						 condition_text(writer, (List *) action->qual));
}

/*
 * "rows" is the SELECT of an INSERT, or one to stand for a MERGE's source.  With "counts",
 * a row is returned for each one written.
 */
static char *
statement_for(const Writer *writer, Oid leaf, const char *rows, bool counts)
{
	StringInfoData sql;

	initStringInfo(&sql);
	if (writer->write.command == CMD_INSERT)
		append_insert(&sql, writer, leaf, rows);
	else if (writer->write.command == CMD_MERGE)
		append_merge(&sql, writer, qualified_name(leaf), rows);
	else
		append_change(&sql, writer, qualified_name(leaf));

	foreach_ptr (Node, output, writer->returned)
		appendStringInfo(&sql, "%s %s",
						 foreach_current_index(output) == 0 ? " RETURNING"
															: ",",
						 output ? expr_text(writer, output) : "merge_action()");
	if (counts && writer->returned == NIL)
		appendStringInfoString(&sql, " RETURNING 1");
	return sql.data;
}

/* The SELECT of an INSERT.  A single row is sent as parameters, so that its plan is reused. */
static Query *
build_new_rows(Writer *writer, const Candidate *insert)
{
	Deparser *deparser = writer->scope.deparser;
	List *values = NIL;

	if (insert->input)
		return build_query(deparser, insert->input, insert->write.values);

	foreach_ptr (Node, value, translate_list(writer, insert->write.values))
		values =
			lappend(values, IsA(value, Const) && !((Const *) value)->constisnull
								? parameter_for(deparser, value)
								: value);
	return make_select(deparser, values);
}

/* A SELECT list that fits below the write's own in a UNION. */
static char *
nulls_for(List *outputs)
{
	StringInfoData list;

	initStringInfo(&list);
	foreach_ptr (Node, output, outputs)
		appendStringInfo(
			&list, "%s%s", list.len > 0 ? ", " : "",
			deparse_expression(null_like(output), NIL, false, true));
	return list.data;
}

static char *
bounds_of(Oid leaf)
{
	LOCAL_FCINFO(call, 1);
	Datum bounds;

	/* A default partition may have none, which DirectFunctionCall1() would reject. */
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(leaf)};
	bounds = pg_get_partition_constraintdef(call);
	return call->isnull ? "true" : TextDatumGetCString(bounds);
}

/* Define new_rows, whose columns compare with the partitions' bounds as the table's do. */
static void
add_new_rows_item(const Writer *writer, Query *rows)
{
	Relation rel = table_open(writer->relid, NoLock);

	foreach_int (attnum, assignable_columns(rel))
	{
		TargetEntry *value =
			list_nth(rows->targetList, foreach_current_index(attnum));
		Oid collation =
			TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attcollation;

		if (OidIsValid(collation))
			value->expr = (Expr *) collate((Node *) value->expr, collation);
	}
	table_close(rel, NoLock);
	appendStringInfo(&writer->scope.deparser->stream_items,
					 ",\nnew_rows (%s) AS MATERIALIZED (%s)",
					 column_list(writer), pg_get_querydef(rows, false));
}

static char *
no_partition_call(const Writer *writer)
{
	return psprintf("dist_join_internal.no_partition(%s, %s)",
					quote_literal_cstr(
						get_namespace_name(get_rel_namespace(writer->relid))),
					quote_literal_cstr(get_rel_name(writer->relid)));
}

/* A test of a MERGE's source row: would what is inserted for it lie within these bounds? */
static char *
inserts_within(const Writer *writer, const MergeAction *insert,
			   const char *bounds)
{
	Bitmapset *placing = placing_columns(writer->relid);
	StringInfoData row;

	initStringInfo(&row);
	foreach_node (TargetEntry, value, insert->targetList)
	{
		Node *expr = (Node *) value->expr;
		Oid type;
		int32 typmod;
		Oid collation;

		if (!bms_is_member(value->resno, placing))
			continue;
		get_atttypetypmodcoll(writer->relid, value->resno, &type, &typmod,
							  &collation);
		appendStringInfo(&row, "%s%s AS %s", row.len > 0 ? ", " : "",
						 expr_text(writer, OidIsValid(collation)
											   ? collate(expr, collation)
											   : expr),
						 column_name(writer, value->resno));
	}
	return psprintf("EXISTS (SELECT FROM (SELECT %s) new_row WHERE %s)",
					row.data, bounds);
}

/* What a leaf's statement starts from, if that is in the WITH item "item". */
static char *
rows_for_leaf(const Writer *writer, const char *item, Oid leaf)
{
	const MergeAction *insert = find_command(writer->actions, CMD_INSERT);

	if (item == NULL)
		return NULL;
	return psprintf("SELECT * FROM %s WHERE %s", item,
					writer->write.command == CMD_INSERT ? bounds_of(leaf)
					: insert ? inserts_within(writer, insert, bounds_of(leaf))
							 : "true");
}

/* A condition that raises the error for a row that is to be inserted, but fits no leaf. */
static char *
homeless_test(const Writer *writer, List *leaves)
{
	const MergeAction *insert = find_command(writer->actions, CMD_INSERT);
	StringInfoData test;

	initStringInfo(&test);
	appendStringInfoString(&test, "CASE");
	foreach_oid (leaf, leaves)
		appendStringInfo(&test, " WHEN %s THEN false",
						 insert
							 ? inserts_within(writer, insert, bounds_of(leaf))
							 : bounds_of(leaf));

	foreach_node (MergeAction, action, writer->actions)
	{
		if (step_kind(action) == STEP_NO_TARGET)
			appendStringInfo(&test, " WHEN %s THEN %s",
							 condition_text(writer, (List *) action->qual),
							 action->commandType == CMD_INSERT
								 ? no_partition_call(writer)
								 : "false");
	}
	appendStringInfo(&test, " ELSE %s END",
					 insert ? "false" : no_partition_call(writer));
	return test.data;
}

/* Define the WITH item that all leaves take their rows from, if any, and return its name. */
static const char *
add_rows_item(const Writer *writer, Query *rows)
{
	const Partner *source;

	if (rows)
	{
		add_new_rows_item(writer, rows);
		return "new_rows";
	}
	if (writer->write.command != CMD_MERGE || writer->partners == NIL)
		return NULL;

	source = linitial(writer->partners);
	appendStringInfo(&writer->scope.deparser->stream_items,
					 ",\n%s AS MATERIALIZED (%s)", source->name,
					 source->select);
	return source->name;
}

/* The result has a row for each one written, unless the datanode is to count a MERGE's. */
static char *
write_to_leaves(const Writer *writer, List *leaves, Query *rows, List *outputs)
{
	Deparser *deparser = writer->scope.deparser;
	const char *item = add_rows_item(writer, rows);
	bool returns = writer->write.command != CMD_MERGE || outputs != NIL;
	StringInfoData result;

	initStringInfo(&result);
	foreach_oid (leaf, leaves)
	{
		const char *name = next_name(deparser, "write_");

		appendStringInfo(&deparser->stream_items, ",\n%s AS (%s)", name,
						 statement_for(writer, leaf,
									   rows_for_leaf(writer, item, leaf),
									   returns));
		if (returns)
			appendStringInfo(&result, "%sSELECT %s FROM %s",
							 result.len > 0 ? " UNION ALL " : "",
							 outputs != NIL ? "*" : "", name);
	}

	if (rows || has_command(writer->actions, CMD_INSERT))
		appendStringInfo(&result, "%sSELECT %s FROM %s WHERE %s",
						 result.len > 0 ? " UNION ALL " : "",
						 nulls_for(outputs), item,
						 homeless_test(writer, leaves));
	return result.len > 0 ? result.data : "SELECT WHERE false";
}

/* A node without a shard of the target only sends, and for that it must name every stream. */
static void
describe_helpers(Deparser *deparser, const Candidate *write,
				 const char *streams, List *outputs)
{
	Fragment *fragment = deparser->fragment;
	StringInfoData sql;

	for (int node = -1; (node = bms_next_member(deparser->nodes, node)) >= 0;)
	{
		if (!bms_is_member(node, write->write.nodes))
			fragment->helpers =
				lappend_int(fragment->helpers, node_number(deparser, node));
	}
	if (fragment->helpers == NIL)
		return;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s\nSELECT %s", streams, nulls_for(outputs));
	for (int i = 1; i <= list_length(fragment->streams); i++)
		appendStringInfo(&sql, "%s " STREAM_NAME_PREFIX "%d",
						 i == 1 ? " FROM" : ",", i);
	appendStringInfoString(&sql, " WHERE false");
	fragment->helpers_body = sql.data;
}

/* The statement of a fragment.  It may add WITH items after those of the streams. */
char *
deparse_write(Deparser *deparser, Candidate *write, List *outputs)
{
	const Query *query = write->root->parse;
	Writer writer = {
		.scope = {.deparser = deparser, .candidate = write, .resolve = resolve},
		.write = decode_write(query->mergeActionList)};
	List *leaves = write->write.leaves;
	Query *rows = NULL;

	writer.relid = rt_fetch(writer.write.target, query->rtable)->relid;
	for (int i = 0; i < lengthof(row_names); i++)
		writer.rows[i].rtindex = i + 1;

	if (writer.write.command == CMD_INSERT)
		rows = build_new_rows(&writer, write);
	else
		add_joins(&writer, write->input);
	translate_steps(&writer, query->mergeActionList, outputs);
	finish_sources(&writer);
	describe_helpers(deparser, write, deparser->stream_items.data, outputs);

	if (list_length(leaves) > 1 ||
		(has_command(query->mergeActionList, CMD_INSERT) &&
		 linitial_oid(leaves) != writer.relid))
		return write_to_leaves(&writer, leaves, rows, outputs);
	return statement_for(&writer, linitial_oid(leaves),
						 rows ? pg_get_querydef(rows, false) : NULL, false);
}
