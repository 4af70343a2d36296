/*
 * resolve.c
 *		Finishing the prepared transactions that their backends left behind.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "transaction/command.h"

/* Was a prepared transaction passed over, for its backend or for a standby? */
static bool passed_over;

/* Readers have been kept off it by doubt.c, so this needs no gate. */
static void
finish(Datanode *node, const char *gid, bool commit)
{
	run_outside_transaction(list_make1(node),
							psprintf("%s PREPARED %s",
									 commit ? "COMMIT" : "ROLLBACK",
									 quote_literal_cstr(gid)));
	ereport(
		LOG,
		commit
			? errmsg("committed in-doubt transaction \"%s\" on datanode \"%s\"",
					 gid, node->name)
			: errmsg(
				  "rolled back in-doubt transaction \"%s\" on datanode \"%s\"",
				  gid, node->name));
}

static List *
ask_for_gids(const Datanode *node, const char *query)
{
	List *gids = NIL;

	foreach_ptr (List, row,
				 run_script(node, relation_owner(node->anchor), query))
		gids = lappend(gids, linitial(row));
	return gids;
}

static void
resolve_node(void *arg)
{
	Datanode *node = arg;
	bool standbys_lag = false;

	foreach_ptr (char, gid,
				 ask_for_gids(node, prepared_gids_query(node->node_id)))
	{
		Outcome outcome =
			is_being_finished(gid) ? OUTCOME_UNKNOWN : get_outcome(gid);

		if (outcome == OUTCOME_COMMIT && !standbys_lag)
			standbys_lag = !standbys_catch_up();

		if (outcome == OUTCOME_UNKNOWN ||
			(outcome == OUTCOME_COMMIT && standbys_lag))
			passed_over |= is_own_gid(gid);
		else
			finish(node, gid, outcome == OUTCOME_COMMIT);
	}
}

/*
 * The last commit stays: however far behind a standby is, it lacks that one if it
 * lacks any.
 */
static void
forget_commits(void *arg)
{
	const Datanode *node = arg;
	const char *ours = gid_condition(node->node_id);

	if (schema_is_current())
		run_script(
			node, relation_owner(node->anchor),
			psprintf(
				"DELETE FROM dist_join.commit_catalog WHERE %s AND prepared <"
				" (SELECT max(prepared) FROM dist_join.commit_catalog WHERE %s)",
				ours, ours));
}

/*
 * The snapshot of the decisions is taken before the nodes are asked again.  A
 * transaction that commits meanwhile is on the first list or on the second.
 */
static void
tidy(void *arg)
{
	List *gids = NIL;

	foreach_ptr (Datanode, node, get_datanodes())
	{
		gids = list_concat(
			gids, ask_for_gids(node, prepared_gids_query(node->node_id)));
		if (schema_is_current())
			gids = list_concat(
				gids,
				ask_for_gids(
					node,
					psprintf(
						"SELECT gid FROM dist_join.commit_catalog WHERE %s",
						gid_condition(node->node_id))));
	}
	forget_decisions(GetActiveSnapshot(), gids);
}

/* Returns false if there is reason to try again soon. */
bool
resolve_in_doubt(List *nodes)
{
	bool reached_all = true;

	passed_over = false;
	foreach_ptr (Datanode, node, nodes)
		reached_all &= try_in_transaction(resolve_node, node, NODE_TIMEOUT_MS);
	foreach_ptr (Datanode, node, nodes)
		reached_all = reached_all &&
					  try_in_transaction(forget_commits, node, NODE_TIMEOUT_MS);
	return reached_all && try_in_transaction(tidy, NULL, NODE_TIMEOUT_MS) &&
		   !passed_over;
}

/*
 * resolve_now(), for claim_datanodes(), which would wait for the locks of these
 * transactions while a monitor waits for the claim.  It ends the sessions'
 * transactions, so they must not have written yet.
 */
PG_FUNCTION_INFO_V1(dist_join_resolve_now);
Datum
dist_join_resolve_now(PG_FUNCTION_ARGS)
{
	foreach_ptr (Datanode, node, get_datanodes())
		resolve_node(node);
	PG_RETURN_VOID();
}
