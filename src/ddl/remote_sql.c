/*
 * remote_sql.c
 *		The functions through which SQL runs other SQL on datanodes.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/settings.h"
#include "ddl/objects.h"
#include "transaction/command.h"
#include "write/access.h"

/* A row as psql prints it unaligned; NULL if it is a single NULL. */
static char *
join_columns(List *row)
{
	StringInfoData line;

	if (list_length(row) == 1)
		return linitial(row);

	initStringInfo(&line);
	foreach_ptr (char, value, row)
		appendStringInfo(&line, "%s%s", foreach_current_index(value) ? "|" : "",
						 value ? value : "");
	return line.data;
}

/* execute_on(anchors, sql) returns the first row from each datanode. */
PG_FUNCTION_INFO_V1(dist_join_execute_on);
Datum
dist_join_execute_on(PG_FUNCTION_ARGS)
{
	ArrayBuildState *answers =
		initArrayResult(TEXTOID, CurrentMemoryContext, false);
	List *nodes = datanodes_of(PG_GETARG_DATUM(0));
	List *results = run_everywhere(nodes, current_actor(),
								   text_to_cstring(PG_GETARG_TEXT_PP(1)));

	foreach_ptr (List, rows, results)
	{
		char *answer = rows ? join_columns(linitial(rows)) : NULL;

		accumArrayResult(answers, answer ? CStringGetTextDatum(answer) : 0,
						 answer == NULL, TEXTOID, CurrentMemoryContext);
	}
	PG_RETURN_DATUM(makeArrayResult(answers, CurrentMemoryContext));
}

/* execute_as_admin(anchor, sql) */
PG_FUNCTION_INFO_V1(dist_join_execute_as_admin);
Datum
dist_join_execute_as_admin(PG_FUNCTION_ARGS)
{
	Datanode *node = datanode_of(PG_GETARG_OID(0));
	List *rows = run_script(node, relation_owner(node->anchor),
							text_to_cstring(PG_GETARG_TEXT_PP(1)));
	char *answer = rows ? join_columns(linitial(rows)) : NULL;

	if (answer == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(answer));
}

/* execute_as_owner(table, anchor, sql) */
PG_FUNCTION_INFO_V1(dist_join_execute_as_owner);
Datum
dist_join_execute_as_owner(PG_FUNCTION_ARGS)
{
	run_script(datanode_of(PG_GETARG_OID(1)), upkeep_user(PG_GETARG_OID(0)),
			   text_to_cstring(PG_GETARG_TEXT_PP(2)));
	PG_RETURN_VOID();
}

/* Refuse statements that would leave the session unfit for our own. */
static void
check_user_command(List *statements)
{
	foreach_node (RawStmt, raw, statements)
	{
		Node *stmt = raw->stmt;

		if (IsA(stmt, TransactionStmt) || IsA(stmt, VariableSetStmt) ||
			IsA(stmt, DiscardStmt) ||
			(IsA(stmt, CopyStmt) && ((CopyStmt *) stmt)->filename == NULL))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("run_on_datanodes() cannot run %s",
					   CreateCommandName(stmt)),
				errdetail(
					"It runs inside the current transaction, in the sessions that queries use."),
				errhint("Connect to each datanode to run this command."));
	}
}

/* A command that gives a datanode the caller's search path. */
static char *
search_path_command(void)
{
	List *schemas = fetch_search_path(false);
	StringInfoData command;

	initStringInfo(&command);
	appendStringInfoString(&command, "SET LOCAL search_path = ");
	foreach_oid (schema, schemas)
	{
		if (!isTempNamespace(schema))
			appendStringInfo(&command, "%s, ",
							 quote_identifier(get_namespace_name(schema)));
	}
	appendStringInfoString(&command, "pg_temp");
	return command.data;
}

/*
 * The user's SQL as the datanodes are to run it.  Where that hides the command tag of
 * its last statement, a query returns the tag instead.
 */
static char *
user_script(const char *sql, List *statements)
{
	StringInfoData script;
	int done = 0;

	initStringInfo(&script);
	foreach_node (RawStmt, raw, statements)
	{
		int start = raw->stmt_location;
		int length = raw->stmt_len > 0 ? raw->stmt_len : strlen(sql + start);
		const char *command;

		if (!is_about_objects(raw->stmt))
			continue;
		command = tolerant_command(raw->stmt, pnstrdup(sql + start, length));
		appendStringInfo(&script, "%.*s%s\n; SELECT %s", start - done,
						 sql + done, command ? command : "",
						 quote_literal_cstr(CreateCommandName(raw->stmt)));
		done = start + length;
	}
	appendStringInfoString(&script, sql + done);
	return script.data;
}

PG_FUNCTION_INFO_V1(dist_join_run_on_datanodes);
Datum
dist_join_run_on_datanodes(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	List *statements = raw_parser(sql, RAW_PARSE_DEFAULT);
	List *nodes = get_datanodes();

	InitMaterializedSRF(fcinfo, 0);
	check_user_command(statements);
	require_datanodes();
	sql = user_script(sql, statements);

	/*
	 * One after the other, so that a command that fails everywhere always
	 * names the same datanode.
	 */
	foreach_ptr (Datanode, node, nodes)
	{
		Oid userid = current_actor();
		List *rows;

		rows = run_script(node, userid,
						  psprintf("%s; %s", search_path_command(), sql));
		run_script(node, userid,
				   "SET LOCAL search_path = " PORTABLE_SEARCH_PATH);

		foreach_ptr (List, row, rows)
		{
			char *line = join_columns(row);
			Datum values[] = {CStringGetTextDatum(node->name),
							  line ? CStringGetTextDatum(line) : 0};
			bool nulls[] = {false, line == NULL};

			tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
		}
	}
	finish_repeating(statements);
	PG_RETURN_VOID();
}

/*
 * find_table(name, missing_ok), on a datanode.  A cast to regclass takes no lock,
 * and so may still find the old table after it has been made anew.
 */
PG_FUNCTION_INFO_V1(dist_join_find_table);
Datum
dist_join_find_table(PG_FUNCTION_ARGS)
{
	Oid relid = RangeVarGetRelid(
		makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0))),
		AccessShareLock, PG_GETARG_BOOL(1));

	if (!OidIsValid(relid))
		PG_RETURN_NULL();
	PG_RETURN_OID(relid);
}
