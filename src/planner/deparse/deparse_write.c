/*
 * deparse_write.c
 *		Writing the INSERT, UPDATE, DELETE or MERGE that a fragment runs on a shard.
 *
 * The joins above the target become its FROM list and its WHERE, so that the datanode's
 * executor waits for rows and rechecks them as it would for any client.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/columns.h"
#include "catalog/conflict.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/write.h"
#include "planner/deparse/write_scope.h"

static const char *const row_names[] = {"target", "excluded", "old", "new"};

static bool
is_under_exists(const Partner *partner)
{
	return partner->join->join.type == JOIN_SEMI ||
		   partner->join->join.type == JOIN_ANTI;
}

static Node *
resolve_in_partner(WriteScope *writer, Partner *partner, Node *expr)
{
	if (!is_under_exists(partner) || partner == writer->in_exists)
		return ask(&partner->source, expr);
	return translate_hidden(&writer->scope, partner->join, expr);
}

static TargetRow
row_for(const WriteScope *writer, const Var *var)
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
	WriteScope *writer = (WriteScope *) scope;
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

/* Take apart the joins above the target, and translate their conditions. */
static void
add_joins(WriteScope *writer, const Candidate *candidate)
{
	Partner *partner;

	if (candidate->kind == CANDIDATE_SCAN)
	{
		writer->quals = translate_list(&writer->scope, candidate->quals);
		return;
	}

	add_joins(writer, joined_side(candidate, writer->write.target, true));
	partner = palloc0(sizeof(Partner));
	partner->join = candidate;
	partner->source = (Source){
		.candidate = joined_side(candidate, writer->write.target, false),
		.rtindex = TARGET_ROWS + list_length(writer->partners) + 1};
	writer->partners = lappend(writer->partners, partner);
	writer->quals = list_concat(
		writer->quals, translate_list(&writer->scope, candidate->quals));

	writer->in_exists = partner;
	if (is_under_exists(partner))
		partner->quals = translate_list(&writer->scope, candidate->join.quals);
	else
		writer->quals =
			list_concat(writer->quals,
						translate_list(&writer->scope, candidate->join.quals));
	writer->in_exists = NULL;
}

static void
translate_steps(WriteScope *writer, List *steps, List *outputs)
{
	foreach_node (MergeAction, step, steps)
	{
		if (is_action(step))
			writer->actions = lappend(
				writer->actions,
				make_step(step_kind(step), step->commandType,
						  (Node *) translate_list(&writer->scope,
												  (List *) step->qual),
						  translate_list(&writer->scope, step->targetList)));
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
finish_sources(WriteScope *writer)
{
	Deparser *deparser = writer->scope.deparser;
	PlannedStmt *statement = makeNode(PlannedStmt);
	List *aliases = NIL;

	for (int i = 0; i < TARGET_ROWS; i++)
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
		if ((partner->source.candidate->needs.has_streams ||
			 list_length(deparser->fragment->streams) > streams) &&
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

char *
write_expr_text(const WriteScope *writer, Node *expr)
{
	return deparse_expression(expr, writer->context, true, false);
}

char *
write_condition_text(const WriteScope *writer, List *quals)
{
	return write_expr_text(writer, (Node *) make_ands_explicit(quals));
}

const char *
target_column_name(const WriteScope *writer, AttrNumber attnum)
{
	return quote_identifier(get_attname(writer->relid, attnum, false));
}

char *
target_column_list(const WriteScope *writer)
{
	Relation rel = table_open(writer->relid, NoLock);
	char *list = remote_column_list(rel, assignable_columns(rel), "");

	table_close(rel, NoLock);
	return list;
}

static void
append_assignments(StringInfo sql, const WriteScope *writer,
				   const MergeAction *action)
{
	foreach_node (TargetEntry, value, action->targetList)
		appendStringInfo(sql, "%s %s = %s",
						 foreach_current_index(value) == 0 ? " SET" : ",",
						 target_column_name(writer, value->resno),
						 write_expr_text(writer, (Node *) value->expr));
}

static void
append_change(StringInfo sql, const WriteScope *writer, const char *table)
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

	appendStringInfo(sql, " WHERE %s",
					 write_condition_text(writer, writer->quals));
	foreach_ptr (Partner, partner, writer->partners)
	{
		if (is_under_exists(partner))
			appendStringInfo(
				sql, " AND %sEXISTS (SELECT FROM (%s) %s WHERE %s)",
				partner->join->join.type == JOIN_ANTI ? "NOT " : "",
				partner->select, partner->name,
				write_condition_text(writer, partner->quals));
	}
}

static void
append_merge_action(StringInfo sql, const WriteScope *writer,
					const MergeAction *action)
{
	static const char *const cases[] = {[STEP_MATCHED] = "MATCHED",
										[STEP_NO_TARGET] = "NOT MATCHED",
										[STEP_NO_SOURCE] =
											"NOT MATCHED BY SOURCE"};

	/* Without a condition, a later action would be rejected as unreachable. */
	appendStringInfo(sql, " WHEN %s AND %s THEN ", cases[step_kind(action)],
					 write_condition_text(writer, (List *) action->qual));
	switch (action->commandType)
	{
		case CMD_INSERT:
			appendStringInfo(sql, "INSERT (%s) VALUES",
							 target_column_list(writer));
			foreach_node (TargetEntry, value, action->targetList)
				appendStringInfo(sql, "%s%s",
								 foreach_current_index(value) == 0 ? " ("
																   : ", ",
								 write_expr_text(writer, (Node *) value->expr));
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
append_merge(StringInfo sql, const WriteScope *writer, const char *table,
			 const char *source)
{
	const Partner *partner =
		writer->partners != NIL ? linitial(writer->partners) : NULL;

	appendStringInfo(sql, "MERGE INTO %s AS target USING (%s) %s ON %s", table,
					 partner == NULL ? "SELECT"
					 : source		 ? source
									 : partner->select,
					 partner ? partner->name : "source",
					 write_condition_text(writer, writer->quals));
	foreach_node (MergeAction, action, writer->actions)
		append_merge_action(sql, writer, action);
}

static void
append_insert(StringInfo sql, const WriteScope *writer, Oid leaf,
			  const char *rows)
{
	const MergeAction *action = find_step(writer->actions, STEP_CONFLICT);

	appendStringInfo(sql, "INSERT INTO %s AS target (%s) %s",
					 qualified_name(leaf), target_column_list(writer), rows);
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
						 write_condition_text(writer, (List *) action->qual));
}

/*
 * "rows" is the SELECT of an INSERT, or one to stand for a MERGE's source.  With "counts",
 * a row is returned for each one written.
 */
char *
shard_write_sql(const WriteScope *writer, Oid leaf, const char *rows,
				bool counts)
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
		appendStringInfo(
			&sql, "%s %s",
			foreach_current_index(output) == 0 ? " RETURNING" : ",",
			output ? write_expr_text(writer, output) : "merge_action()");
	if (counts && writer->returned == NIL)
		appendStringInfoString(&sql, " RETURNING 1");
	return sql.data;
}

/* The SELECT of an INSERT.  A single row is sent as parameters, so that its plan is reused. */
static Query *
build_new_rows(WriteScope *writer, const Candidate *insert)
{
	Deparser *deparser = writer->scope.deparser;
	List *values = NIL;

	if (insert->input)
		return build_query(deparser, insert->input, insert->write.values);

	foreach_ptr (Node, value,
				 translate_list(&writer->scope, insert->write.values))
		values =
			lappend(values, IsA(value, Const) && !((Const *) value)->constisnull
								? parameter_for(deparser, value)
								: value);
	return make_select(deparser, values);
}

/* A SELECT list that fits below the write's own in a UNION. */
char *
null_list_text(List *outputs)
{
	StringInfoData list;

	initStringInfo(&list);
	foreach_ptr (Node, output, outputs)
		appendStringInfo(
			&list, "%s%s", list.len > 0 ? ", " : "",
			deparse_expression(null_like(output), NIL, false, true));
	return list.data;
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
	appendStringInfo(&sql, "%s\nSELECT %s", streams, null_list_text(outputs));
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
	WriteScope writer = {
		.scope = {.deparser = deparser, .candidate = write, .resolve = resolve},
		.write = decode_write(query->mergeActionList)};
	List *leaves = write->write.leaves;
	Query *rows = NULL;

	writer.relid = rt_fetch(writer.write.target, query->rtable)->relid;
	for (int i = 0; i < TARGET_ROWS; i++)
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
	return shard_write_sql(&writer, linitial_oid(leaves),
						   rows ? pg_get_querydef(rows, false) : NULL, false);
}
