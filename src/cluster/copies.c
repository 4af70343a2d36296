/*
 * copies.c
 *		When the copies of a replicated table may be read in its place.
 *
 * A datanode is read at one snapshot for the whole transaction, and the
 * coordinator perhaps at a new one for each statement.  They agree on a table
 * that nobody has changed since the transaction began.  Every writer sends a
 * relcache invalidation, so those are the tables for which none has arrived
 * since then.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "utils/inval.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "cluster/catalog.h"
#include "cluster/copies.h"

/* By OID, modulo the size: a collision only costs a better plan. */
static bool changed[16384];
static bool any_changed = false;

/* Was a plan made without copies that the next transaction may use? */
static bool plans_are_transient = false;

static void
note_invalidation(Datum arg, Oid relid)
{
	/* Those read while a transaction starts are from before it. */
	if (!IsTransactionState() && !IsSubTransaction())
		return;

	if (OidIsValid(relid))
		changed[relid % lengthof(changed)] = true;
	else
		memset(changed, true, sizeof(changed));
	any_changed = true;
}

static void
forget_changes(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		return;

	if (any_changed)
		memset(changed, false, sizeof(changed));
	if (plans_are_transient)
		ResetPlanCache();
	any_changed = plans_are_transient = false;
}

/* Keep this transaction, and those running at its commit, off the copies. */
void
distrust_copies(Relation rel)
{
	CacheInvalidateRelcache(rel);
	changed[RelationGetRelid(rel) % lengthof(changed)] = any_changed = true;
}

static bool
trigger_always_fires(Relation rel, const char *name)
{
	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (strcmp(trigger->tgname, name) == 0)
			return trigger->tgenabled == TRIGGER_FIRES_ALWAYS;
	}
	return false;
}

bool
is_replicated_table(Oid relid)
{
	Relation rel;
	bool watched;

	if (get_table_kind(relid) != TABLE_REPLICATED || !datanodes_are_claimed())
		return false;

	rel = relation_open(relid, AccessShareLock);
	watched = trigger_always_fires(rel, "dist_join_replicate") &&
			  trigger_always_fires(rel, "dist_join_replicate_truncate");
	relation_close(rel, NoLock);

	if (changed[relid % lengthof(changed)])
	{
		plans_are_transient = true;
		return false;
	}
	return watched;
}

void
init_copies(void)
{
	CacheRegisterRelcacheCallback(note_invalidation, 0);
	RegisterXactCallback(forget_changes, NULL);
}
