/*
 * deparse_leaves.c
 *		A streamed write on a table with range or list partitions.
 *
 * A datanode has a plain table for each leaf, and no parent to route rows.  So the fragment
 * has a WITH item that writes to each, and picks its new rows by the leaf's bounds.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/columns.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "planner/deparse/write_scope.h"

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
add_new_rows_item(const WriteScope *writer, Query *rows)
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
					 target_column_list(writer), pg_get_querydef(rows, false));
}

static char *
no_partition_call(const WriteScope *writer)
{
	return psprintf("dist_join_internal.no_partition(%s, %s)",
					quote_literal_cstr(
						get_namespace_name(get_rel_namespace(writer->relid))),
					quote_literal_cstr(get_rel_name(writer->relid)));
}

/* A test of a MERGE's source row: would what is inserted for it lie within these bounds? */
static char *
inserts_within(const WriteScope *writer, const MergeAction *insert,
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
						 write_expr_text(writer, OidIsValid(collation)
													 ? collate(expr, collation)
													 : expr),
						 target_column_name(writer, value->resno));
	}
	return psprintf("EXISTS (SELECT FROM (SELECT %s) new_row WHERE %s)",
					row.data, bounds);
}

/* What a leaf's statement starts from, if that is in the WITH item "item". */
static char *
rows_for_leaf(const WriteScope *writer, const char *item, Oid leaf)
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
homeless_test(const WriteScope *writer, List *leaves)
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
			appendStringInfo(
				&test, " WHEN %s THEN %s",
				write_condition_text(writer, (List *) action->qual),
				action->commandType == CMD_INSERT ? no_partition_call(writer)
												  : "false");
	}
	appendStringInfo(&test, " ELSE %s END",
					 insert ? "false" : no_partition_call(writer));
	return test.data;
}

/* Define the WITH item that all leaves take their rows from, if any, and return its name. */
static const char *
add_rows_item(const WriteScope *writer, Query *rows)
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
char *
write_to_leaves(const WriteScope *writer, List *leaves, Query *rows,
				List *outputs)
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
						 shard_write_sql(writer, leaf,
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
						 null_list_text(outputs), item,
						 homeless_test(writer, leaves));
	return result.len > 0 ? result.data : "SELECT WHERE false";
}
