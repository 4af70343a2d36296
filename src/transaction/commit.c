/*
 * commit.c
 *		Committing on every node or on none.
 *
 * The README has the steps.  Whatever we cannot finish is left to resolve.c.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/waits.h"
#include "transaction/command.h"
#include "transaction/shared.h"
#include "transaction/snapshot.h"

/* How long decisions may pile up before the monitor deletes them. */
#define TIDY_DELAY_MS 30000

/* For a node whose last CommandStatus does not tell all. */
#define STATUS_QUERY \
	"SELECT pg_catalog.pg_current_xact_id_if_assigned()," \
	" pg_catalog.current_setting('max_prepared_transactions')"

static List *prepared = NIL; /* the Participants asked to prepare */
static bool copies_changed = false;

void
note_copies_changed(void)
{
	copies_changed = true;
}

static bool
may_have_written(const Participant *participant)
{
	return participant->has_run_script ||
		   participant->session->status.has_written;
}

static bool
is_in_transaction(const Participant *participant)
{
	return participant->depth > 0 && !is_lost(participant);
}

/* Raise an error unless all that the transaction has written is still there. */
static void
check_participants(void)
{
	foreach_ptr (Participant, participant, participants)
	{
		if (participant->depth == 0 || !participant->may_write)
			continue;
		if (is_lost(participant))
			report_loss(participant);

		/* Its COMMIT would roll back, and report success. */
		if (session_state(participant->session) == PQTRANS_INERROR)
			ereport(
				ERROR, errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
				errmsg("the transaction has failed on datanode \"%s\"",
					   session_name(participant->session)),
				errdetail(
					"The error was caught by a block that had not caused it."));
	}
}

/*
 * Deferred triggers and held cursors run as whoever commits.  Those of an ordinary
 * role must not get the rights of the login that way, nor of another superuser.
 */
static void
queue_committing_role(Participant *participant)
{
	Header header = {.kind = TASK_NONE};
	Session *session = participant->session;
	Oid userid = participant->unprivileged;

	session->hides_details = participant->has_secret_writes;
	if (!OidIsValid(userid) || !participant->has_had_header)
		return;
	if (session->is_superuser && !superuser() &&
		has_user_mapping(GetUserId(), session->serverid))
		userid = GetUserId();

	/* This very transaction may have dropped the role, and all of its triggers. */
	if (!has_user_mapping(userid, session->serverid))
		return;
	header.role = unconstify(char *, session_role(session, userid));
	session_queue_command(session, header_pack(&header), NULL, NULL,
						  (Receiver){0});
}

static void
send_ending(Participant *participant, const char *sql)
{
	queue_committing_role(participant);
	session_queue_sql(participant->session, sql);
	session_send(participant->session);
}

/*
 * Find out exactly who has written.  Deferred triggers may write as well, and must
 * not wait for a row once any node has prepared, so they are fired first.
 */
static List *
confirm_writers(List *candidates)
{
	List *unsure = NIL;
	List *writers = NIL;

	foreach_ptr (Participant, participant, candidates)
	{
		if (!participant->has_run_script &&
			!participant->session->status.may_defer_work)
			continue;
		queue_committing_role(participant);
		session_queue_sql(participant->session,
						  "SET CONSTRAINTS ALL IMMEDIATE");
		session_queue_sql(participant->session, STATUS_QUERY);
		session_send(participant->session);
		unsure = lappend(unsure, participant->session);
	}

	sessions_await(unsure);
	foreach_ptr (Session, session, unsure)
	{
		List *row = linitial(session_rows(session));

		session->status.has_written = linitial(row) != NULL;
		session->status.can_prepare = strcmp(lsecond(row), "0") != 0;
	}

	foreach_ptr (Participant, participant, candidates)
	{
		if (participant->session->status.has_written)
			writers = lappend(writers, participant);
	}
	return writers;
}

/* After a crash we would not know of a node that is being added. */
static bool
can_prepare(const Participant *participant)
{
	return participant->node_id && participant->session->status.can_prepare &&
		   can_record_decision();
}

static void
prepare(List *writers)
{
	uint64 decision = record_decision();

	request_monitor(MyDatabaseId, TIDY_DELAY_MS);
	foreach_ptr (Participant, participant, writers)
	{
		participant->gid = make_gid(participant, decision);
		prepared = lappend(prepared, participant);
		send_ending(participant,
					psprintf("PREPARE TRANSACTION %s",
							 quote_literal_cstr(participant->gid)));
	}
	sessions_await(sessions_of(writers));
}

static void
commit_at_once(List *writers)
{
	foreach_ptr (Participant, participant, writers)
	{
		count_commit(participant);
		send_ending(participant, "COMMIT");
	}
	if (writers != NIL)
		sessions_await_commit(sessions_of(writers));
}

/* Only a serializable transaction can fail at this, so others do not wait. */
static void
commit_readers(List *writers)
{
	List *awaited = NIL;

	foreach_ptr (Participant, participant, participants)
	{
		if (!is_in_transaction(participant) ||
			list_member_ptr(writers, participant))
			continue;

		send_ending(participant, "COMMIT");
		participant->depth = 0;
		if (participant->may_write ||
			(IsolationIsSerializable() && participant->is_needed))
			awaited = lappend(awaited, participant->session);
		else
			session_disown(participant->session);
	}
	sessions_await(awaited);
}

static void
commit_in_two_phases(List *writers, bool has_written_here)
{
	NodeSet nodes = has_written_here ? node_set(COORDINATOR_BIT) : 0;
	List *able = NIL;
	List *unable = NIL;

	foreach_ptr (Participant, participant, writers)
	{
		nodes |= node_set(participant->bit);
		if (can_prepare(participant))
			able = lappend(able, participant);
		else
			unable = lappend(unable, participant);
	}

	if (able != NIL)
		prepare(able);
	enter_gate(GATE_COMMIT, nodes, 0);
	commit_at_once(unable);
}

/* Everything up to the coordinator's own commit. */
static void
before_commit(void)
{
	bool has_written_here = TransactionIdIsValid(GetTopTransactionIdIfAny());
	List *writers = NIL;

	release_sessions();
	check_participants();
	foreach_ptr (Participant, participant, participants)
	{
		if (is_in_transaction(participant) && may_have_written(participant))
			writers = lappend(writers, participant);
	}

	if (list_length(writers) + has_written_here > 1)
		writers = confirm_writers(writers);
	commit_readers(writers);

	if (writers != NIL && list_length(writers) + has_written_here > 1)
		commit_in_two_phases(writers, has_written_here);
	else
		commit_at_once(writers);
}

static void
warn_unconfirmed(const Session *session)
{
	ereport(
		WARNING, errcode(ERRCODE_CONNECTION_FAILURE),
		errmsg("datanode \"%s\" has not confirmed the commit",
			   session_name(session)),
		session->error ? errdetail_internal("%s", session->error->detail
													  ? session->error->detail
													  : session->error->message)
					   : 0,
		errhint(
			"The transaction is committed. That datanode will complete it as soon as it can be reached."));
}

static bool
has_confirmed(const Participant *participant)
{
	return !is_lost(participant) && !session_is_busy(participant->session) &&
		   participant->session->error == NULL;
}

/* Returns whether all have confirmed it.  Those that do leave the gate at once. */
static bool
tell_participants(const char *verb)
{
	List *sessions = sessions_of(prepared);
	TimestampTz deadline = node_deadline();

	foreach_ptr (Participant, participant, prepared)
	{
		if (is_lost(participant))
			continue;
		session_queue_sql(participant->session,
						  psprintf("%s PREPARED %s", verb,
								   quote_literal_cstr(participant->gid)));
		session_send(participant->session);
	}

	for (;;)
	{
		NodeSet unconfirmed = 0;

		foreach_ptr (Participant, participant, prepared)
			unconfirmed |=
				has_confirmed(participant) ? 0 : node_set(participant->bit);
		leave_gate(~unconfirmed);
		if (!sessions_are_busy(sessions))
			return unconfirmed == 0;

		sessions_poll(sessions, PGINVALID_SOCKET, 0, -1,
					  wait_event(WAIT_COMMAND));
		if (GetCurrentTimestamp() > deadline)
			sessions_give_up(sessions);
	}
}

/* The outcome is settled, so this must raise no error. */
static void
after_commit(void)
{
	if (copies_changed)
		pg_atomic_write_u64(
			&backend_slot(MyProc)->copy_writer,
			U64FromFullTransactionId(GetTopFullTransactionIdIfAny()));
	if (prepared == NIL)
		return;

	foreach_ptr (Participant, participant, prepared)
		count_commit(participant);
	note_nodes_asked();

	if (!standbys_have(XactLastCommitEnd))
		ereport(
			WARNING, errmsg("the datanodes have not been told of the commit"),
			errdetail(
				"A synchronous standby does not have it yet, and would roll it back if it were promoted."),
			errhint("They will complete the transaction as soon as it has."));
	else if (tell_participants("COMMIT"))
		return;
	else
	{
		foreach_ptr (Participant, participant, prepared)
		{
			if (!has_confirmed(participant))
				warn_unconfirmed(participant->session);
		}
	}
	note_doubt();
	request_monitor(MyDatabaseId, 0);
}

static void
roll_back(void)
{
	List *sessions = sessions_of(participants);
	List *awaited = NIL;

	leave_gate(ALL_NODES);
	sessions_abandon(sessions);
	foreach_ptr (Participant, participant, participants)
	{
		Session *session = participant->session;

		if (is_lost(participant) || session_state(session) == PQTRANS_IDLE)
			continue;
		session_queue_sql(session, "ROLLBACK");
		session_send(session);
		session_disown(session);

		/* Its row locks must be gone before the client hears of it. */
		if (participant->may_write)
			awaited = lappend(awaited, session);
	}
	sessions_settle(awaited, node_deadline(), wait_event(WAIT_COMMAND));
	sessions_give_up(awaited);

	if (prepared != NIL && !tell_participants("ROLLBACK"))
		request_monitor(MyDatabaseId, 0);
}

static void
before_prepare(void)
{
	foreach_ptr (Participant, participant, participants)
	{
		if (participant->may_write)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot PREPARE a transaction that has written or locked rows on datanode \"%s\"",
					session_name(participant->session)),
				errhint("COMMIT is atomic across the datanodes by itself."));
	}
	before_commit();
}

void
end_remote_transactions(XactEvent event)
{
	MemoryContext caller = CurrentMemoryContext;

	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		MemoryContextSwitchTo(TopTransactionContext);
		if (event == XACT_EVENT_PRE_COMMIT)
			await_end_of_pause();
		if (participants != NIL && event == XACT_EVENT_PRE_COMMIT)
			before_commit();
		else if (participants != NIL)
			before_prepare();
		MemoryContextSwitchTo(caller);
		release_cluster_snapshots();
		return;
	}

	if (participants != NIL && event == XACT_EVENT_COMMIT)
		after_commit();
	else if (participants != NIL && event == XACT_EVENT_ABORT)
		roll_back();

	leave_gate(ALL_NODES);
	prepared = NIL;
	copies_changed = false;
	forget_cluster_snapshots();
	forget_participants();
}
