/*
 * lookup.c
 *		Names, owners and options, from PostgreSQL's own catalogs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_index.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/lookup.h"
#include "common/compat.h"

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

bool
uses_our_wrapper(Oid serverid)
{
	return GetSysCacheOid1(FOREIGNSERVEROID, Anum_pg_foreign_server_srvfdw,
						   ObjectIdGetDatum(serverid)) ==
		   get_foreign_data_wrapper_oid(WRAPPER_NAME, true);
}

/* Also what a datanode calls its copy of a replicated table. */
char *
qualified_name(Oid relid)
{
	return quote_qualified_identifier(
		get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));
}

/* What its datanode calls a shard, or any other foreign table.  Quoted. */
char *
remote_table_name(Oid foreign_table)
{
	List *options = GetForeignTable(foreign_table)->options;
	const char *schema = string_option(options, "schema_name");
	const char *table = string_option(options, "table_name");

	return quote_qualified_identifier(
		schema ? schema : get_namespace_name(get_rel_namespace(foreign_table)),
		table ? table : get_rel_name(foreign_table));
}

/* Not quoted. */
char *
remote_column_name(Oid foreign_table, AttrNumber attnum)
{
	char *name =
		attnum > 0
			? string_option(GetForeignColumnOptions(foreign_table, attnum),
							"column_name")
			: NULL;

	return name ? name : get_attname(foreign_table, attnum, false);
}

/* The first of that name in a list of DefElems, or NULL. */
char *
string_option(List *options, const char *name)
{
	foreach_node (DefElem, option, options)
	{
		if (strcmp(option->defname, name) == 0)
			return defGetString(option);
	}
	return NULL;
}

/* The wrapper's validator has seen to the syntax of these. */
bool
bool_option(List *options, const char *name, bool otherwise)
{
	const char *text = string_option(options, name);
	bool value;

	return text && parse_bool(text, &value) ? value : otherwise;
}

double
real_option(List *options, const char *name, double otherwise)
{
	const char *text = string_option(options, name);
	double value;

	return text && parse_real(text, &value, 0, NULL) ? value : otherwise;
}

/* A foreign table's options, and after them its server's. */
List *
table_options(Oid foreign_table)
{
	const ForeignTable *table = GetForeignTable(foreign_table);

	return list_concat(table->options,
					   GetForeignServer(table->serverid)->options);
}

List *
indexes_of(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	List *indexes = RelationGetIndexList(rel);

	table_close(rel, AccessShareLock);
	return indexes;
}

/* The keys of a table that are DEFERRABLE, by the OIDs of their constraints. */
List *
deferrable_keys(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	List *keys = NIL;

	foreach_oid (indexid, RelationGetIndexList(rel))
	{
		HeapTuple tuple =
			SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(indexid));

		if (HeapTupleIsValid(tuple) &&
			!((Form_pg_index) GETSTRUCT(tuple))->indimmediate)
			keys = lappend_oid(keys, get_index_constraint(indexid));
	}
	table_close(rel, NoLock);
	return keys;
}

/* Is it written in SQL or a procedural language, and not one of ours? */
bool
may_run_queries(Oid function)
{
	HeapTuple tuple;
	Form_pg_proc form;
	bool may;

	if (function < FirstNormalObjectId ||
		!HeapTupleIsValid(
			tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function))))
		return false;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	may = form->prolang != ClanguageId && form->prolang != INTERNALlanguageId &&
		  strcmp(get_namespace_name(form->pronamespace),
				 "dist_join_internal") != 0;
	ReleaseSysCache(tuple);
	return may;
}
