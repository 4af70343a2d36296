/*
 * server.c
 *		Moving a foreign server between postgres_fdw and our own wrapper.
 *
 * A transaction must have one view of a datanode, so we serve every foreign table on
 * its server.  The two wrappers take the same options, and no row moves.  SQL has no
 * command for this, so we change the catalog ourselves.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_foreign_data_wrapper.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/lookup.h"
#include "catalog/own_table.h"
#include "common/compat.h"
#include "ddl/utility.h"

/* One column of those rows of a catalog in which another has some value. */
static List *
find_oids(Oid catalog, AttrNumber wanted, AttrNumber column, Oid value)
{
	Relation rel = table_open(catalog, AccessShareLock);
	List *found = NIL;
	bool isnull;

	foreach_ptr (HeapTupleData, row, own_rows(rel, NULL))
	{
		if (DatumGetObjectId(heap_getattr(row, column, rel->rd_att, &isnull)) ==
			value)
			found = lappend_oid(found, DatumGetObjectId(heap_getattr(
										   row, wanted, rel->rd_att, &isnull)));
	}
	table_close(rel, AccessShareLock);
	return found;
}

/* The new wrapper has sessions of its own, which would not see the old one's work. */
static void
take_table(Oid relid, const char *server)
{
	Relation rel = try_table_open(relid, AccessExclusiveLock);

	if (rel == NULL)
		return;
	if (CheckRelationLockedByMe(rel, RowExclusiveLock, false) ||
		CheckRelationLockedByMe(rel, RowShareLock, false))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg(
				"cannot hand over server \"%s\" in a transaction that has written to foreign table \"%s\"",
				server, RelationGetRelationName(rel)),
			errhint("Commit first."));
	CacheInvalidateRelcache(rel);
	table_close(rel, NoLock);
}

static void
set_wrapper(const ForeignServer *server, const char *wrapper)
{
	Oid fdwid = get_foreign_data_wrapper_oid(wrapper, false);
	Relation catalog;
	HeapTuple tuple;

	if (server->fdwid == fdwid)
		return;
	foreach_oid (
		relid, find_oids(ForeignTableRelationId, Anum_pg_foreign_table_ftrelid,
						 Anum_pg_foreign_table_ftserver, server->serverid))
		take_table(relid, server->servername);

	catalog = table_open(ForeignServerRelationId, RowExclusiveLock);
	tuple = SearchSysCacheCopy1(FOREIGNSERVEROID,
								ObjectIdGetDatum(server->serverid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for foreign server %u",
			 server->serverid);
	((Form_pg_foreign_server) GETSTRUCT(tuple))->srvfdw = fdwid;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);

	changeDependencyFor(ForeignServerRelationId, server->serverid,
						ForeignDataWrapperRelationId, server->fdwid, fdwid);
	CommandCounterIncrement();
}

/* serve_server(server, ours) gives it to our wrapper, or back to postgres_fdw. */
PG_FUNCTION_INFO_V1(dist_join_serve_server);
Datum
dist_join_serve_server(PG_FUNCTION_ARGS)
{
	set_wrapper(GetForeignServerByName(NameStr(*PG_GETARG_NAME(0)), false),
				PG_GETARG_BOOL(1) ? WRAPPER_NAME : STOCK_WRAPPER_NAME);
	PG_RETURN_VOID();
}

static bool
drops_extension(const DropStmt *stmt)
{
	if (stmt->removeType != OBJECT_EXTENSION &&
		stmt->removeType != OBJECT_SCHEMA)
		return false;
	return list_member(stmt->objects, makeString("dist_join"));
}

/* Before any utility statement.  The tables outlive the extension. */
void
hand_back_servers(const Node *stmt)
{
	if (!IsA(stmt, DropStmt) || !drops_extension((const DropStmt *) stmt) ||
		!superuser())
		return;

	forget_parameters();
	foreach_oid (serverid,
				 find_oids(ForeignServerRelationId, Anum_pg_foreign_server_oid,
						   Anum_pg_foreign_server_srvfdw,
						   get_foreign_data_wrapper_oid(WRAPPER_NAME, true)))
		set_wrapper(GetForeignServer(serverid), STOCK_WRAPPER_NAME);
}
