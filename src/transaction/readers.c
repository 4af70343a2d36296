/*
 * readers.c
 *		Functions in C that run queries under their caller's snapshot.
 *
 * Their volatility does not tell: query_to_xml() is VOLATILE, and nearly all that are
 * STABLE read no table.  So we know those that come with PostgreSQL by name.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "common/portable.h"
#include "transaction/readers.h"

/* By symbol, because users of tablefunc declare functions of their own over these. */
static const char *const tablefunc_symbols[] = {
	"connectby_text", "connectby_text_serial", "crosstab", "crosstab_hash"};

static bool
is_builtin_reader(Oid function)
{
	switch (function)
	{
		case F_DATABASE_TO_XML:
		case F_DATABASE_TO_XML_AND_XMLSCHEMA:
		case F_QUERY_TO_XML:
		case F_QUERY_TO_XML_AND_XMLSCHEMA:
		case F_SCHEMA_TO_XML:
		case F_SCHEMA_TO_XML_AND_XMLSCHEMA:
		case F_TABLE_TO_XML:
		case F_TABLE_TO_XML_AND_XMLSCHEMA:
		case F_TS_REWRITE_TSQUERY_TEXT:
		case F_TS_STAT_TEXT:
		case F_TS_STAT_TEXT_TEXT:
			return true;
		default:
			return false;
	}
}

bool
is_reader_in_c(Oid function)
{
	HeapTuple tuple;
	bool reads = false;

	if (function < FirstNormalObjectId)
		return is_builtin_reader(function);

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return false;
	if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == ClanguageId)
	{
		bool isnull;
		char *symbol = TextDatumGetCString(
			SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));

		reads = IS_AMONG(symbol, tablefunc_symbols);
		pfree(symbol);
	}
	ReleaseSysCache(tuple);
	return reads;
}

static bool
find_readers(Node *node, List **items)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_readers, items, 0);
	if (IsA(node, FuncExpr) && is_builtin_reader(((FuncExpr *) node)->funcid))
	{
		PlanInvalItem *item = makeNode(PlanInvalItem);

		item->cacheId = PROCOID;
		item->hashValue = GetSysCacheHashValue1(
			PROCOID, ObjectIdGetDatum(((FuncExpr *) node)->funcid));
		*items = lappend(*items, item);
	}
	return expression_tree_walker(node, find_readers, items);
}

/*
 * More invalItems for a query's plan.  Before it starts, only those tell that it calls
 * functions which may read any datanode, and core leaves the built-in ones out.
 */
List *
builtin_readers_in(Query *query)
{
	List *items = NIL;

	find_readers((Node *) query, &items);
	return items;
}
