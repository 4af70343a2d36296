/*
 * in_use.c
 *		Keeping a session from changing the tables that it is reading.
 *
 * Locks do not stop their own session.  What makes core refuse TRUNCATE, DROP and the
 * like under an open cursor is that its scans have the tables open.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/rel.h"

#include "catalog/in_use.h"
#include "catalog/tree.h"
#include "common/compat.h"

/*
 * Open the tables that a scan reads on datanodes, and those that they are shards of.
 * Range or list parents above those stay free, as over plain partitions.
 */
List *
hold_tables(List *relids)
{
	List *held = NIL;
	Oid last_table = InvalidOid;

	foreach_oid (relid, relids)
	{
		Oid table = distributed_table_of(relid);

		if (OidIsValid(table) && table != last_table)
			held = lappend(held, relation_open(table, AccessShareLock));
		last_table = table;
		held = lappend(held, relation_open(relid, AccessShareLock));
	}
	return held;
}

/* After an error, their resource owner sees to it. */
void
release_tables(List *held)
{
	foreach_ptr (RelationData, rel, held)
		relation_close(rel, NoLock);
}

/* Unlike CheckTableNotInUse(), this does not mind pending triggers. */
void
check_not_held(Oid relid, const char *command)
{
	Relation rel = try_relation_open(relid, AccessShareLock);

	if (rel == NULL)
		return;
	if (rel->rd_refcnt > 1)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg(
				"cannot %s \"%s\" because it is being used by active queries in this session",
				command, RelationGetRelationName(rel)));
	relation_close(rel, AccessShareLock);
}
