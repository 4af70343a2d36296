/*
 * participant.c
 *		The sessions that the current transaction has with datanodes.
 *
 * It has one with each, whichever roles it acts as.  BEGIN and savepoints are sent
 * only when a command needs them, and go with that command.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/timestamp.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/waits.h"
#include "session/login.h"
#include "transaction/shared.h"

/* Tells our locks from those of other extensions; also in lock_waits(). */
#define OWN_LOCK_SUBID 25706

List *participants = NIL;

/* Do commits on the datanodes pass through this database? */
bool
coordinates(void)
{
	return datanodes_are_claimed() && !RecoveryInProgress();
}

int
node_bit(const Datanode *node)
{
	return node->position % COORDINATOR_BIT;
}

/*
 * Whose mapping logs in for a user: that of the superuser who added the datanode,
 * which can act as any role there, unless it is of no use to this client.
 */
static Oid
choose_login(const Datanode *node, Oid userid)
{
	Oid admin = node ? relation_owner(node->anchor) : InvalidOid;

	if (node == NULL || !has_user_mapping(admin, node->serverid) ||
		(admin != GetAuthenticatedUserId() &&
		 needs_clients_keys(admin, node->serverid)))
		return userid;
	return admin;
}

/* Show in pg_locks whose backend that is, for dist_join.lock_waits(). */
static void
announce_session(const Session *session)
{
	ResourceOwner owner = CurrentResourceOwner;
	LOCKTAG tag = {.locktag_field1 = MyDatabaseId,
				   .locktag_field2 = session->serverid,
				   .locktag_field3 = session_pid(session),
				   .locktag_field4 = OWN_LOCK_SUBID,
				   .locktag_type = LOCKTAG_USERLOCK,
				   .locktag_lockmethodid = DEFAULT_LOCKMETHOD};

	CurrentResourceOwner = TopTransactionResourceOwner;
	LockAcquire(&tag, AccessShareLock, false, false);
	CurrentResourceOwner = owner;
}

static Participant *
add_participant(Session *session, const Datanode *node)
{
	bool is_claimed = node != NULL && coordinates();
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Participant *participant = palloc0(sizeof(Participant));

	participant->session = session;
	participant->generation = session->generation;
	participant->node_id = is_claimed ? pstrdup(node->node_id) : NULL;
	participant->bit = is_claimed ? node_bit(node) : NO_NODE_BIT;
	participants = lappend(participants, participant);
	MemoryContextSwitchTo(caller);

	session->status = (CommandStatus){0};
	announce_session(session);
	return participant;
}

bool
is_lost(const Participant *participant)
{
	return participant->generation != participant->session->generation;
}

void
report_loss(const Participant *participant)
{
	session_check(participant->session);
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost connection to datanode \"%s\"",
				   session_name(participant->session)),
			errdetail("What the transaction did there is gone."));
}

/* One that was lost before the transaction had any need of it is replaced. */
static Participant *
find_participant(Oid serverid)
{
	foreach_ptr (Participant, participant, participants)
	{
		if (participant->session->serverid == serverid &&
			(!is_lost(participant) || participant->is_needed))
			return participant;
	}
	return NULL;
}

/* The participant that is to run a user's commands on a server. */
Participant *
enlist(Oid serverid, Oid userid)
{
	Participant *participant = find_participant(serverid);
	const Datanode *node;
	Session *session;

	if (participant && is_lost(participant))
		report_loss(participant);
	if (participant)
		return participant;

	node = find_datanode(serverid);
	session = get_session(serverid, choose_login(node, userid));
	session_connect(session, NO_DEADLINE);
	if (node)
		require_same_library(session);
	return add_participant(session, node);
}

/* The same for the current user; NULL if the node cannot be had by the deadline. */
Participant *
try_enlist(const Datanode *node, TimestampTz deadline)
{
	Participant *participant = find_participant(node->serverid);
	Oid login;
	Session *session;

	if (participant)
		return is_lost(participant) ? NULL : participant;

	login = choose_login(node, GetUserId());
	if (!has_user_mapping(login, node->serverid))
		return NULL;
	session = get_session(node->serverid, login);
	return session_connect(session, deadline) && has_same_library(session)
			   ? add_participant(session, node)
			   : NULL;
}

static const char *
begin_command(void)
{
	if (IsolationIsSerializable())
		return "BEGIN ISOLATION LEVEL SERIALIZABLE";
	return IsolationUsesXactSnapshot() ? "BEGIN ISOLATION LEVEL REPEATABLE READ"
									   : "BEGIN";
}

static void
queue_savepoint_command(const Participant *participant, const char *verb,
						int level)
{
	char sql[64];

	snprintf(sql, sizeof(sql), "%s s%d", verb, level);
	session_queue_sql(participant->session, sql);
}

/* Have the remote transaction at least as deep as a level of our own. */
void
queue_begin(Participant *participant, int level)
{
	Assert(participant->live_depth <= participant->depth);

	if (participant->depth > participant->live_depth)
		queue_savepoint_command(participant, "RELEASE",
								participant->live_depth + 1);
	participant->depth = participant->live_depth;

	while (participant->depth < level)
	{
		if (++participant->depth == 1)
			session_queue_sql(participant->session, begin_command());
		else
			queue_savepoint_command(participant, "SAVEPOINT",
									participant->depth);
	}
	participant->live_depth = participant->depth;
}

/* The launcher has deadlocks looked for once a writer is taking long. */
void
note_writer(Participant *participant)
{
	BackendSlot *slot = backend_slot(MyProc);

	if (participant->node_id && pg_atomic_read_u64(&slot->writing_since) == 0)
		pg_atomic_write_u64(&slot->writing_since, GetCurrentTimestamp());
	participant->may_write = true;
}

/*
 * Stop what these participants are running, and undo it back to the savepoint of
 * a level.  If that fails, the next command finds the transaction aborted.
 */
void
roll_back_to(List *some_participants, int level)
{
	List *sessions = sessions_of(some_participants);

	sessions_abandon(sessions);
	foreach_ptr (Participant, participant, some_participants)
	{
		if (is_lost(participant) || participant->depth < level)
			continue;
		queue_savepoint_command(participant, "ROLLBACK TO", level);
		session_send(participant->session);
		participant->depth = level;
		participant->live_depth = level - 1;
	}

	HOLD_INTERRUPTS();
	sessions_settle(sessions, NO_DEADLINE, wait_event(WAIT_COMMAND));
	RESUME_INTERRUPTS();
	foreach_ptr (Session, session, sessions)
		session_disown(session);
	list_free(sessions);
}

void
forget_scan(Participant *participant, int index)
{
	participant->scans = list_delete_nth_cell(participant->scans, index);
	participant->scan_levels =
		list_delete_nth_cell(participant->scan_levels, index);
}

/* Core does not end the scans of a subtransaction that fails. */
static void
pass_on_scans(Participant *participant, int level, bool has_failed)
{
	for (int i = list_length(participant->scans) - 1; i >= 0; i--)
	{
		ListCell *scan_level = list_nth_cell(participant->scan_levels, i);

		if (lfirst_int(scan_level) >= level && has_failed)
			forget_scan(participant, i);
		else if (lfirst_int(scan_level) >= level)
			lfirst_int(scan_level) = level - 1;
	}
}

void
end_remote_subtransactions(SubXactEvent event)
{
	int level = GetCurrentTransactionNestLevel();
	List *failed = NIL;

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;

	foreach_ptr (Participant, participant, participants)
	{
		if (event == SUBXACT_EVENT_ABORT_SUB && participant->level >= level &&
			!is_lost(participant))
			failed = lappend(failed, participant);
		pass_on_scans(participant, level, event == SUBXACT_EVENT_ABORT_SUB);
		participant->level = Min(participant->level, level - 1);
		participant->live_depth = Min(participant->live_depth, level - 1);
	}
	if (failed != NIL)
		roll_back_to(failed, level);
	list_free(failed);
}

void
forget_participants(void)
{
	if (participants == NIL)
		return;
	participants = NIL;
	pg_atomic_clear_flag(&backend_slot(MyProc)->is_victim);
	pg_atomic_write_u64(&backend_slot(MyProc)->writing_since, 0);
	close_unwanted_sessions();
}

/* A session that has been lost and opened again is no longer its old participant's. */
List *
sessions_of(List *some_participants)
{
	List *sessions = NIL;

	foreach_ptr (Participant, participant, some_participants)
	{
		if (!is_lost(participant) || !session_is_open(participant->session))
			sessions = lappend(sessions, participant->session);
	}
	return sessions;
}

TimestampTz
node_deadline(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), NODE_TIMEOUT_MS);
}
