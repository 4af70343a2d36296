/*
 * hide_shards.c
 *		Keeping core from extending a foreign key to foreign partitions.
 *
 * This is a hack.  Core gives each partition of either table a constraint of its own, fails
 * on a foreign one, and has no hook there.  But it first creates the constraint or the
 * triggers of their parent, of which we are told.  From then on the parent's relhassubclass
 * is off, so it seems to have no partitions.
 *
 * They are back before any query is planned, and as soon as core has run the statement.
 * Other sessions never see the change.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"

#include "catalog/foreign_key.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "ddl/foreign_keys.h"

static List *hidden = NIL;

/* This takes effect with core's next CommandCounterIncrement(). */
void
hide_shards(Oid relid)
{
	MemoryContext caller;

	if (list_member_oid(hidden, relid) || !is_leaf_table(relid) ||
		!is_in_shards(relid) || shards_of(relid) == NIL)
		return;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	hidden = lappend_oid(hidden, relid);
	MemoryContextSwitchTo(caller);
	LockRelationOid(relid, ShareRowExclusiveLock);
	SetRelationHasSubclass(relid, false);
}

void
reveal_shards(void)
{
	List *tables = hidden;

	if (tables == NIL)
		return;

	hidden = NIL;
	CommandCounterIncrement();
	foreach_oid (relid, tables)
		SetRelationHasSubclass(relid, true);
	CommandCounterIncrement();
	list_free(tables);
}

/* After an error, whose rollback brings them back. */
void
forget_hidden_shards(void)
{
	hidden = NIL;
}
