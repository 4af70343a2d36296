/*
 * resolve.c
 *		Finishing the prepared transactions that their backends left behind.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "cluster/command.h"
#include "cluster/remote.h"
#include "compat.h"
#include "transaction/transaction.h"

/* Was a prepared transaction passed over because its backend is at work? */
static bool passed_over;

static void
execute(const Participant *participant, const char *sql)
{
	send_to(participant, sql);
	PQclear(remote_last_result(NameStr(participant->name),
							   participant->connection->conn));
}

static void
finish(const Datanode *node, const char *gid, bool commit)
{
	Participant *participant =
		enlist_writer(node->anchor, relation_owner(node->anchor));

	if (commit)
		begin_commit_phase();

	/* Step out of postgres_fdw's transaction block. */
	execute(participant, "COMMIT");
	execute(participant,
			psprintf("%s PREPARED %s", commit ? "COMMIT" : "ROLLBACK",
					 quote_literal_cstr(gid)));
	execute(participant, "BEGIN");

	ereport(
		LOG,
		commit
			? errmsg("committed in-doubt transaction \"%s\" on datanode \"%s\"",
					 gid, node->name)
			: errmsg(
				  "rolled back in-doubt transaction \"%s\" on datanode \"%s\"",
				  gid, node->name));
}

static void
resolve_node(void *arg)
{
	const Datanode *node = arg;
	List *rows = run_command(node, relation_owner(node->anchor),
							 prepared_gids_query(node->node_id));

	foreach_ptr (List, row, rows)
	{
		const char *gid = linitial(row);
		Outcome outcome;

		if (is_being_finished(gid))
			passed_over = true;
		else if ((outcome = get_outcome(gid)) != OUTCOME_UNKNOWN)
			finish(node, gid, outcome == OUTCOME_COMMIT);
	}
}

/* The snapshot of the decisions is taken before the nodes are asked again. */
static void
tidy(void *arg)
{
	List *gids = NIL;
	List *nodes = get_datanodes();

	foreach_ptr (Datanode, node, nodes)
	{
		List *rows = run_command(node, relation_owner(node->anchor),
								 prepared_gids_query(node->node_id));

		foreach_ptr (List, row, rows)
			gids = lappend(gids, linitial(row));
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
	return reached_all && try_in_transaction(tidy, NULL, NODE_TIMEOUT_MS) &&
		   !passed_over;
}
