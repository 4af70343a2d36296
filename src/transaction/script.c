/*
 * script.c
 *		Running administrative SQL on datanodes.
 *
 * Results are lists of rows, as session_rows() makes them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/settings.h"
#include "transaction/command.h"

/* Whose rights to use on the datanodes while we act here as a superuser, if valid. */
Oid acting_user = InvalidOid;

/* A superuser who has no user mapping uses that of whoever added the datanode. */
Oid
mapped_user_for(const Datanode *node, Oid userid)
{
	if (!has_user_mapping(userid, node->serverid) && superuser_arg(userid))
		return relation_owner(node->anchor);
	return userid;
}

/*
 * The role on whose behalf we act.  If the extra rights are gone again, as in
 * ANALYZE, then so is the right to act for whoever began it all.
 */
Oid
current_actor(void)
{
	return OidIsValid(acting_user) && superuser() ? acting_user : GetUserId();
}

static List *
await_rows(List *sessions)
{
	List *results = NIL;

	/* In turn, so that SQL which fails everywhere always names the same node. */
	foreach_ptr (Session, session, sessions)
	{
		session_await(session);
		results = lappend(results, session_rows(session));
	}
	return results;
}

/* Run SQL on several nodes at once, in the current transaction. */
List *
run_everywhere(List *nodes, Oid userid, const char *sql)
{
	Command *commands = palloc(list_length(nodes) * sizeof(Command));
	CommandId command_id = GetCurrentCommandId(!IsInParallelMode());
	List *sessions = NIL;

	foreach_ptr (Datanode, node, nodes)
	{
		Command *command = &commands[foreach_current_index(node)];

		*command =
			(Command){.serverid = node->serverid,
					  .userid = mapped_user_for(node, userid),
					  .header = {.command_id = command_id, .writes = true}};
		prepare_command(command);
	}

	for (int i = 0; i < list_length(nodes); i++)
	{
		Participant *participant = commands[i].participant;

		/* Once there has been a header, settings come from those. */
		if (participant->has_had_header)
			commands[i].header.settings = script_settings();
		send_script(
			&commands[i],
			LockTimeout > 0
				? psprintf("SET LOCAL lock_timeout = %d; %s", LockTimeout, sql)
				: sql);
		sessions = lappend(sessions, participant->session);
	}
	return await_rows(sessions);
}

List *
run_script(const Datanode *node, Oid userid, const char *sql)
{
	return linitial(
		run_everywhere(list_make1(unconstify(Datanode *, node)), userid, sql));
}

/*
 * Run a statement such as VACUUM, as the role that has logged in.  That commits the
 * remote transactions first, so the caller must not have written in them.
 */
List *
run_outside_transaction(List *nodes, const char *sql)
{
	List *sessions = NIL;

	release_sessions();
	foreach_ptr (Datanode, node, nodes)
	{
		Participant *participant =
			enlist(node->serverid, mapped_user_for(node, GetUserId()));

		participant->level = GetCurrentTransactionNestLevel();
		if (participant->depth > 0)
		{
			session_queue_sql(participant->session, "COMMIT");
			session_send(participant->session);
		}
		participant->depth = participant->live_depth = 0;
		sessions = lappend(sessions, participant->session);
	}
	sessions_await(sessions);

	foreach_ptr (Session, session, sessions)
		session_send_script(session, sql);
	return await_rows(sessions);
}
