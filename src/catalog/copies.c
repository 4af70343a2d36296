/*
 * copies.c
 *		When the copies of a replicated table may be read in its place.
 *
 * They may if this transaction has not begun to change the table, and if each
 * has, under its datanode's snapshot, the version that the table has under the
 * statement's.  The executor sees to the second; see gather_copy.c.
 */
#include "postgres.h"

#include "access/relation.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "catalog/cluster.h"
#include "catalog/copies.h"

/* Was a plan made without copies that the next transaction may use? */
static bool plans_are_transient = false;

static bool
trigger_always_fires(Relation rel, const char *name)
{
	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (strcmp(trigger->tgname, name) == 0)
			return trigger->tgenabled == TRIGGER_FIRES_ALWAYS &&
				   strcmp(get_func_name(trigger->tgfoid), "note_change") == 0;
	}
	return false;
}

/*
 * The triggers that note changes fire late, after other triggers and functions
 * may have looked at the table.  But no change comes without one of these locks.
 */
bool
may_have_changed(Relation rel)
{
	return CheckRelationLockedByMe(rel, RowExclusiveLock, false) ||
		   CheckRelationLockedByMe(rel, AccessExclusiveLock, false);
}

/* For the planner: is it a replicated table whose copies are likely to do? */
bool
may_read_copies(Oid relid)
{
	Relation rel;
	bool watched;
	bool changed;

	if (get_table_kind(relid) != TABLE_REPLICATED || !datanodes_are_claimed() ||
		!schema_is_current())
		return false;

	rel = relation_open(relid, AccessShareLock);
	watched = trigger_always_fires(rel, "dist_join_replicate") &&
			  trigger_always_fires(rel, "dist_join_replicate_truncate");
	changed = may_have_changed(rel);
	relation_close(rel, NoLock);

	plans_are_transient |= changed;
	return watched && !changed;
}

/* At the end of a transaction. */
void
discard_transient_plans(void)
{
	if (plans_are_transient)
		ResetPlanCache();
	plans_are_transient = false;
}
