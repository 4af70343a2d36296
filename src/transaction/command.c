/*
 * command.c
 *		Sending a command to a datanode, as part of the current transaction.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/compat.h"
#include "common/waits.h"
#include "transaction/command.h"
#include "transaction/shared.h"
#include "transaction/snapshot.h"

/*
 * Whoever leaves something running on the sessions while other code runs sets
 * this to a function that makes them idle again and resets it.
 */
void (*session_release_hook)(void) = NULL;

/* For whoever holds back rows that a later command would have to see. */
void (*before_command_hook)(const Header *header) = NULL;

static int last_scan_number = 0;

void
release_sessions(void)
{
	if (session_release_hook)
		session_release_hook();
}

static const char *
role_for(const Participant *participant, Oid userid)
{
	Session *session = participant->session;
	const char *role = session_role(session, userid);

	if (role && !session->is_superuser)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot act as role \"%s\" on datanode \"%s\" in a transaction that has logged in there as another",
				GetUserNameFromId(userid, false), session_name(session)),
			errdetail("Only a superuser's login can act as several roles."),
			errhint(
				"Commit first, or put a password into the user mapping of the superuser who added the datanode."));
	return role;
}

/*
 * Do all that can wait for other sessions, or use them.  After this, several
 * commands can be sent to different nodes without a pause.
 */
void
prepare_command(Command *command)
{
	Participant *participant;

	release_sessions();
	if (before_command_hook)
		before_command_hook(&command->header);

	if (!OidIsValid(command->userid))
		command->userid = GetUserId();
	if (command->level == 0)
		command->level = GetCurrentTransactionNestLevel();

	command->participant = participant =
		enlist(command->serverid, command->userid);
	participant->level = Max(participant->level, command->level);
	join_transaction_snapshot(participant);

	command->header.role =
		unconstify(char *, role_for(participant, command->userid));
	command->header.snapshot =
		command->snapshot ? snapshot_number(command->snapshot, participant)
						  : NEW_SNAPSHOT;
}

static bool
has_done_anything(void)
{
	foreach_ptr (Participant, participant, participants)
	{
		if (participant->depth > 0)
			return true;
	}
	return TransactionIdIsValid(GetTopTransactionIdIfAny());
}

static bool
can_stand_alone(const Command *command)
{
	return command->stands_alone && command->participant->depth == 0 &&
		   command->header.snapshot == NEW_SNAPSHOT &&
		   !IsolationUsesXactSnapshot() &&
		   !(command->header.writes && has_done_anything());
}

/* Queue what the command needs of the remote transaction. */
static void
begin_command(Command *command)
{
	Participant *participant = command->participant;

	Assert(!is_lost(participant) || !session_is_open(participant->session));
	if (command->header.writes)
	{
		note_writer(participant);
		participant->has_secret_writes |= command->hides_details;
	}
	participant->session->hides_details =
		command->hides_details ||
		(participant->has_secret_writes && command->header.kind == TASK_NONE);

	command->stands_alone = can_stand_alone(command);
	if (command->stands_alone)
	{
		if (command->header.writes)
			count_commit(participant);
		return;
	}

	participant->is_needed = true;
	if (!superuser_arg(command->userid) &&
		(command->header.writes || !OidIsValid(participant->unprivileged)))
		participant->unprivileged = command->userid;

	/* A savepoint of its own is released with the next command. */
	queue_begin(participant, command->level + command->may_cancel);
	participant->live_depth -= command->may_cancel;
	if (command->may_cancel)
		session_send(participant->session);
}

static void
queue_command(Command *command, const bytea *task, const bytea *arguments)
{
	Participant *participant = command->participant;

	command->header.snapshots = live_snapshot_numbers();
	command->header.scans = participant->scans;
	participant->has_had_header |= !command->stands_alone;
	session_queue_command(participant->session, header_pack(&command->header),
						  task, arguments, command->receiver);
}

void
send_command(Command *command, const bytea *task, const bytea *arguments)
{
	begin_command(command);
	queue_command(command, task, arguments);
	session_send(command->participant->session);
}

CommandStatus
await_command(const Command *command)
{
	Session *session = command->participant->session;
	List *sessions = list_make1(session);

	if (command->stands_alone && command->header.writes)
		sessions_await_commit(sessions);
	else
		sessions_await(sessions);
	list_free(sessions);
	return session->status;
}

/* Stop Commands that were sent with may_cancel, as if they had never run. */
void
cancel_commands(List *commands)
{
	List *canceled = NIL;

	foreach_ptr (Command, command, commands)
	{
		Session *session = command->participant->session;

		/* A cancel that hit the SAVEPOINT itself would fail the transaction. */
		Assert(command->may_cancel);
		while (session_awaits_sql(session))
			sessions_wait(list_make1(session), PGINVALID_SOCKET, 0, -1,
						  wait_event(WAIT_COMMAND));
		canceled = lappend(canceled, command->participant);
	}
	if (commands != NIL)
		roll_back_to(canceled, ((Command *) linitial(commands))->level + 1);
}

/*
 * Send plain SQL in place of a task, for the caller to await.  It needs a header
 * only to change something, so a node that lacks the extension can run it too.
 */
void
send_script(Command *command, const char *sql)
{
	Participant *participant = command->participant;
	Session *session = participant->session;

	Assert(command->header.kind == TASK_NONE && !command->stands_alone);
	begin_command(command);
	if (participant->has_had_header || command->header.role ||
		command->header.settings != NIL)
		queue_command(command, NULL, NULL);
	if (session_is_busy(session))
		session_send(session);
	session_await(session);

	participant->has_run_script = true;
	session_send_script(session, sql);
}

/* The datanode keeps a scan open for as long as headers list its number. */
int
open_scan_number(Participant *participant)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	last_scan_number = last_scan_number % (PG_INT32_MAX - 1) + 1;
	participant->scans = lappend_int(participant->scans, last_scan_number);
	participant->scan_levels =
		lappend_int(participant->scan_levels, GetCurrentTransactionNestLevel());
	MemoryContextSwitchTo(caller);
	return last_scan_number;
}

void
close_scan_number(Participant *participant, int number)
{
	for (int i = list_length(participant->scans) - 1; i >= 0; i--)
	{
		if (list_nth_int(participant->scans, i) == number)
			forget_scan(participant, i);
	}
}
