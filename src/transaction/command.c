/*
 * command.c
 *		Running administrative SQL on datanodes, in the current transaction.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "transaction/command.h"
#include "session/remote.h"
#include "session/session.h"
#include "common/compat.h"
#include "transaction/transaction.h"

Oid acting_user = InvalidOid;

/* The server of a foreign table, which need not be a datanode yet. */
Datanode *
datanode_of(Oid foreign_table)
{
	Oid serverid = GetForeignServerIdByRelId(foreign_table);
	List *nodes = get_datanodes();
	Datanode *node;

	foreach_ptr (Datanode, known, nodes)
	{
		if (known->serverid == serverid)
			return known;
	}

	node = palloc0(sizeof(Datanode));
	node->anchor = foreign_table;
	node->serverid = serverid;
	node->name = GetForeignServer(node->serverid)->servername;
	return node;
}

/* The same for each element of a regclass array. */
List *
datanodes_of(Datum foreign_tables)
{
	ArrayIterator tables =
		array_create_iterator(DatumGetArrayTypeP(foreign_tables), 0, NULL);
	List *nodes = NIL;
	Datum table;
	bool isnull;

	while (array_iterate(tables, &table, &isnull))
		nodes = lappend(nodes, datanode_of(DatumGetObjectId(table)));
	return nodes;
}

Oid
relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

bool
has_user_mapping(Oid userid, Oid serverid)
{
	return SearchSysCacheExists2(USERMAPPINGUSERSERVER,
								 ObjectIdGetDatum(userid),
								 ObjectIdGetDatum(serverid)) ||
		   SearchSysCacheExists2(USERMAPPINGUSERSERVER,
								 ObjectIdGetDatum(InvalidOid),
								 ObjectIdGetDatum(serverid));
}

/*
 * Whose session runs a command: the user's own, so that it neither misses nor
 * waits for what the transaction has done so far.  A superuser who has none
 * uses that of whoever added the datanode.
 */
Oid
session_user_for(const Datanode *node, Oid userid)
{
	if (!has_user_mapping(userid, node->serverid) && superuser_arg(userid))
		return relation_owner(node->anchor);
	return userid;
}

/*
 * The role on whose behalf we act.  If the extra rights are gone again, as in
 * ANALYZE, then so is the right to use the sessions of whoever began it all.
 */
Oid
current_actor(void)
{
	return OidIsValid(acting_user) && superuser() ? acting_user : GetUserId();
}

char *
qualified_name(Oid relid)
{
	return quote_qualified_identifier(
		get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));
}

static PGconn *
send_command(const Datanode *node, Oid userid, const char *sql)
{
	PGconn *conn = borrow_session(node->anchor, session_user_for(node, userid));

	if (!PQsendQuery(conn, sql))
		ThrowErrorData(remote_error(node->name, conn, NULL));
	return conn;
}

/*
 * The rows of the last statement sent, each a list of strings and NULLs.  A
 * statement that is not a query gives its command tag instead.
 */
static List *
receive_rows(const Datanode *node, PGconn *conn)
{
	PGresult *result = remote_last_result(node->name, conn);
	List *volatile rows = NIL;

	PG_TRY();
	{
		if (PQresultStatus(result) != PGRES_TUPLES_OK)
			rows = list_make1(list_make1(pstrdup(PQcmdStatus(result))));

		for (int i = 0; i < PQntuples(result); i++)
		{
			List *row = NIL;

			for (int j = 0; j < PQnfields(result); j++)
				row = lappend(row, PQgetisnull(result, i, j)
									   ? NULL
									   : pstrdup(PQgetvalue(result, i, j)));
			rows = lappend(rows, row);
		}
	}
	PG_FINALLY();
	{
		PQclear(result);
	}
	PG_END_TRY();

	return rows;
}

List *
run_command(const Datanode *node, Oid userid, const char *sql)
{
	return receive_rows(node, send_command(node, userid, sql));
}

/* Run a command on several nodes at once.  Returns a list of rows per node. */
List *
run_everywhere(List *nodes, Oid userid, const char *sql)
{
	List *conns = NIL;
	List *results = NIL;
	ListCell *node, *conn;

	foreach (node, nodes)
		conns = lappend(conns, send_command(lfirst(node), userid, sql));
	forboth (node, nodes, conn, conns)
		results = lappend(results, receive_rows(lfirst(node), lfirst(conn)));
	return results;
}

/*
 * Our SQL functions read a datanode's catalogs after the coordinator has waited
 * for its locks.  A snapshot from earlier in the transaction would not show what
 * it waited for.
 */
static void
freshen_snapshot(const Datanode *node, Oid userid)
{
	Participant *participant =
		enlist(node->anchor, session_user_for(node, userid));

	if (give_up_snapshot(participant))
		run_command(node, userid, "SELECT dist_join.renew_snapshot()");
}

/* run_command(), on an up-to-date snapshot. */
List *
run_admin_command(const Datanode *node, Oid userid, const char *sql)
{
	freshen_snapshot(node, userid);
	return run_command(node, userid, sql);
}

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
	List *results;

	foreach_ptr (Datanode, node, nodes)
		freshen_snapshot(node, current_actor());
	results = run_everywhere(nodes, current_actor(),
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
	List *rows = run_admin_command(node, relation_owner(node->anchor),
								   text_to_cstring(PG_GETARG_TEXT_PP(1)));
	char *answer = rows ? join_columns(linitial(rows)) : NULL;

	if (answer == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(answer));
}

/* Refuse statements that would leave postgres_fdw's session unfit for it. */
static void
check_user_command(const char *sql)
{
	List *statements = raw_parser(sql, RAW_PARSE_DEFAULT);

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
	appendStringInfoString(&command, "''");
	return command.data;
}

PG_FUNCTION_INFO_V1(dist_join_run_on_datanodes);
Datum
dist_join_run_on_datanodes(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	List *nodes = get_datanodes();

	InitMaterializedSRF(fcinfo, 0);
	check_user_command(sql);
	require_datanodes();

	/*
	 * One after the other, so that a command that fails everywhere always
	 * names the same datanode.
	 */
	foreach_ptr (Datanode, node, nodes)
	{
		Oid userid = current_actor();
		List *rows;

		run_command(node, userid, search_path_command());
		rows = run_command(node, userid, sql);
		run_command(node, userid, "SET LOCAL search_path = pg_catalog");

		foreach_ptr (List, row, rows)
		{
			char *line = join_columns(row);
			Datum values[] = {CStringGetTextDatum(node->name),
							  line ? CStringGetTextDatum(line) : 0};
			bool nulls[] = {false, line == NULL};

			tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
		}
	}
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
