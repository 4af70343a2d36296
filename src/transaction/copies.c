/*
 * copies.c
 *		When the copies of a replicated table may be read in its place.
 *
 * They may if this transaction has not begun to change the table, and if each
 * has, under its datanode's snapshot, the version that the table has under the
 * statement's.  Asking costs a round trip, so we remember what each connection
 * has said.  A datanode that fails over breaks its connections.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "transaction/command.h"
#include "transaction/copies.h"
#include "catalog/copy_version.h"
#include "session/remote.h"
#include "common/compat.h"
#include "transaction/transaction.h"

/* The version of a copy that a connection has last reported. */
typedef struct Sighting
{
	struct
	{
		Oid umid; /* of the connection */
		Oid relid;
	} key;
	uint32 generation; /* of the connection, when it did */
	int64 version;
} Sighting;

static HTAB *sightings = NULL;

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
static bool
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

static Sighting *
get_sighting(const Participant *participant, Oid relid)
{
	Sighting wanted = {.key = {participant->connection->umid, relid}};
	Sighting *sighting;
	bool found;

	if (sightings == NULL)
	{
		HASHCTL sizes = {.keysize = sizeof(wanted.key),
						 .entrysize = sizeof(Sighting)};

		sightings = hash_create("dist_join copy versions", 64, &sizes,
								HASH_ELEM | HASH_BLOBS);
	}

	sighting = hash_search(sightings, &wanted.key, HASH_ENTER, &found);
	if (!found || sighting->generation != participant->connection->generation)
		sighting->version = NO_COPY_VERSION;
	sighting->generation = participant->connection->generation;
	return sighting;
}

void
forget_copy_versions(void)
{
	hash_destroy(sightings);
	sightings = NULL;
}

/* Ask all of these Participants at once. */
static bool
ask_for_version(List *participants_to_ask, Oid relid, int64 version)
{
	char *query = psprintf("SELECT coalesce(dist_join_internal.copy_version("
						   "dist_join_internal.find_table(%s, true)), 0)",
						   quote_literal_cstr(qualified_name(relid)));
	bool all_have_it = true;

	foreach_ptr (Participant, participant, participants_to_ask)
		send_to(participant, query);
	foreach_ptr (Participant, participant, participants_to_ask)
	{
		PGresult *result = remote_last_result(NameStr(participant->name),
											  participant->connection->conn);
		int64 theirs = strtoi64(PQgetvalue(result, 0, 0), NULL, 10);

		PQclear(result);
		get_sighting(participant, relid)->version = theirs;
		all_have_it &= theirs == version;
	}
	return all_have_it;
}

/*
 * For the executor: do the user's sessions with these Datanodes see this version
 * of a table, and is that what the statement is to see?
 */
bool
copies_have_version(Oid relid, int64 version, List *nodes, Oid userid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	bool changed = may_have_changed(rel);
	List *doubtful = NIL;
	bool is_latest;

	relation_close(rel, NoLock);
	if (changed || version == NO_COPY_VERSION)
		return false;

	/* Who has seen the latest version cannot have moved on to another. */
	is_latest = get_copy_version(relid, SnapshotSelf) == version;
	foreach_ptr (Datanode, node, nodes)
	{
		Participant *participant = enlist(node->anchor, userid);

		if (!is_latest || get_sighting(participant, relid)->version != version)
			doubtful = lappend(doubtful, participant);
	}
	return doubtful == NIL || ask_for_version(doubtful, relid, version);
}

static void
discard_transient_plans(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		return;

	if (plans_are_transient)
		ResetPlanCache();
	plans_are_transient = false;
}

void
init_copies(void)
{
	RegisterXactCallback(discard_transient_plans, NULL);
}
