/*
 * truncate.c
 *		Letting TRUNCATE ... CASCADE reach shards.
 *
 * Core cascades to the tables that have a foreign key, and counts on each partition having
 * its own.  Foreign partitions have none, so their tables must be named in the statement.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/tree.h"
#include "common/compat.h"
#include "ddl/foreign_keys.h"

/* Lock it as core will, so that it gains no key meanwhile.  Core refuses one who may not. */
static void
lock_to_truncate(Oid relid)
{
	if (get_rel_name(relid) != NULL &&
		pg_class_aclcheck(relid, GetUserId(), ACL_TRUNCATE) == ACLCHECK_OK)
		LockRelationOid(relid, AccessExclusiveLock);
}

static List *
named_tables(const TruncateStmt *stmt)
{
	List *tables = NIL;

	foreach_node (RangeVar, name, stmt->relations)
	{
		Oid relid = RangeVarGetRelid(name, NoLock, false);

		lock_to_truncate(relid);
		tables = list_concat(
			tables, name->inh ? find_all_inheritors(relid, NoLock, NULL)
							  : list_make1_oid(relid));
	}
	return tables;
}

const UtilityCall *
with_cascaded_tables(const UtilityCall *call)
{
	TruncateStmt *stmt =
		castNode(TruncateStmt, copyObject(call->pstmt->utilityStmt));
	List *tables;
	List *referencing;

	if (stmt->behavior != DROP_CASCADE)
		return call;

	tables = named_tables(stmt);
	while ((referencing = heap_truncate_find_FKs(tables)) != NIL)
	{
		tables = list_concat(tables, referencing);
		foreach_oid (relid, referencing)
		{
			lock_to_truncate(relid);
			if (!has_own_shards(relid))
				continue;
			ereport(NOTICE, errmsg("truncate cascades to table \"%s\"",
								   get_rel_name(relid)));
			stmt->relations = lappend(
				stmt->relations,
				makeRangeVar(get_namespace_name(get_rel_namespace(relid)),
							 get_rel_name(relid), -1));
		}
	}
	return with_statement(call, (Node *) stmt);
}
