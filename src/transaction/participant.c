/*
 * participant.c
 *		The sessions that the current transaction has with datanodes.
 *
 * postgres_fdw opens and closes the connections.  libpq tells us when it closes
 * one, so that we can keep them past the end of its own commit.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "access/xlog.h"
#include "foreign/foreign.h"
#include "foreign/fdwapi.h"
#include "libpq-events.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "session/cancel.h"
#include "session/remote.h"
#include "session/session.h"
#include "session/watch.h"
#include "common/compat.h"
#include "transaction/shared.h"
#include "transaction/transaction.h"
#include "common/waits.h"

List *participants = NIL;

static List *connections = NIL;

static int
notice_closing(PGEventId event, void *info, void *arg)
{
	Connection *connection = arg;

	if (event == PGEVT_CONNDESTROY)
	{
		Participant *participant = connection->participant;

		if (participant)
			participant->is_lost = true;
		if (participant && participant->gid)
			participant->login = PQconninfo(connection->conn);
		connection->conn = NULL;
		connection->generation++;
		connection->doubts = 0;
	}
	return true;
}

static Connection *
get_connection(Oid umid)
{
	MemoryContext caller;
	Connection *connection;

	foreach_ptr (Connection, known, connections)
	{
		if (known->umid == umid)
			return known;
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	connection = palloc0(sizeof(Connection));
	connection->umid = umid;
	connections = lappend(connections, connection);
	MemoryContextSwitchTo(caller);
	return connection;
}

/* NULL for other servers, which keep postgres_fdw's own behavior. */
Datanode *
claimed_datanode(Oid serverid)
{
	List *nodes = datanodes_are_claimed() && !RecoveryInProgress()
					  ? get_datanodes()
					  : NIL;

	foreach_ptr (Datanode, node, nodes)
	{
		if (node->serverid == serverid)
			return node;
	}
	return NULL;
}

bool
is_managed(const Participant *participant)
{
	return NameStr(participant->node_id)[0] != '\0';
}

/* Show in pg_locks whose backend that is, for dist_join.lock_waits(). */
static void
announce_session(Oid serverid, const PGconn *conn)
{
	ResourceOwner owner = CurrentResourceOwner;
	LOCKTAG tag;

	set_own_locktag(&tag, serverid, PQbackendPID(conn));
	CurrentResourceOwner = TopTransactionResourceOwner;
	LockAcquire(&tag, AccessShareLock, false, false);
	CurrentResourceOwner = owner;
}

static Participant *
add_participant(Connection *connection, Oid foreign_table, Oid userid)
{
	Oid serverid = GetForeignServerIdByRelId(foreign_table);
	const Datanode *node = claimed_datanode(serverid);
	Participant *participant;
	MemoryContext caller;

	if (node)
		require_same_library(node->name, connection->conn);

	participant =
		MemoryContextAllocZero(TopTransactionContext, sizeof(Participant));
	participant->userid = userid;
	participant->anchor = foreign_table;
	participant->connection = connection;
	namestrcpy(&participant->name,
			   node ? node->name : GetForeignServer(serverid)->servername);
	if (node)
		namestrcpy(&participant->node_id, node->node_id);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	participants = lappend(participants, participant);
	MemoryContextSwitchTo(caller);
	connection->participant = participant;

	announce_session(serverid, connection->conn);
	return participant;
}

static Participant *
open_participant(Connection *connection, Oid foreign_table, Oid user)
{
	bool was_begun = connection->conn != NULL &&
					 PQtransactionStatus(connection->conn) != PQTRANS_IDLE;
	uint64 commits = pg_atomic_read_u64(&shared->commits);
	uint64 epoch = current_epoch();
	PGconn *conn = watch_opening(&connection->conn, foreign_table, user);
	Participant *participant = connection->participant;

	precede_fdw_commit();
	if (connection->conn == NULL)
	{
		if (!PQregisterEventProc(conn, notice_closing, "dist_join", connection))
			ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
					errmsg("out of memory"));
		connection->conn = conn;
		was_begun = false;
	}

	if (participant == NULL)
	{
		participant = add_participant(connection, foreign_table, user);

		/* A node that knows the session takes a snapshot as it begins. */
		if (IsolationIsSerializable())
			participant->is_fixed = was_begun;
		else if (!was_begun && connection->doubts != 0)
		{
			participant->commits = commits;
			participant->epoch = epoch == current_epoch() ? epoch : 0;
		}
	}
	participant->subxact = GetCurrentSubTransactionId();
	return participant;
}

/* Borrow a session, as borrow_session() does, in order to read. */
Participant *
enlist(Oid foreign_table, Oid userid)
{
	Oid user = OidIsValid(userid) ? userid : GetUserId();
	Connection *connection = get_connection(
		GetUserMapping(user, GetForeignServerIdByRelId(foreign_table))->umid);
	Participant *participant = connection->participant;

	/* With its savepoints in place and no request pending, it is ready. */
	release_sessions();
	if (participant && participant->subxact == GetCurrentSubTransactionId() &&
		PQtransactionStatus(connection->conn) == PQTRANS_INTRANS)
		return participant;
	return open_participant(connection, foreign_table, user);
}

/* The same, for anything that may write or lock. */
Participant *
enlist_writer(Oid foreign_table, Oid userid)
{
	Participant *participant = enlist(foreign_table, userid);
	BackendSlot *slot = backend_slot(MyProc);

	if (!participant->may_write && is_managed(participant))
	{
		fix_serializable_snapshots(participant->userid);
		if (pg_atomic_read_u64(&slot->writing_since) == 0)
			pg_atomic_write_u64(&slot->writing_since, GetCurrentTimestamp());
	}
	participant->may_write = true;
	return participant;
}

/*
 * Stop what the sessions that a subtransaction used are still running, before
 * postgres_fdw does as it rolls back: its request could block for ever.
 */
void
cancel_participants(SubTransactionId subxact)
{
	List *conns = NIL;

	foreach_ptr (Participant, participant, participants)
	{
		if (participant->subxact >= subxact)
			conns = lappend(conns, participant->connection->conn);
	}
	if (conns != NIL)
		cancel_commands(conns);
	list_free(conns);
}

void
forget_participants(void)
{
	foreach_ptr (Participant, participant, participants)
		participant->connection->participant = NULL;
	participants = NIL;
	pg_atomic_clear_flag(&backend_slot(MyProc)->is_victim);
	pg_atomic_write_u64(&backend_slot(MyProc)->writing_since, 0);
}

void
send_to(const Participant *participant, const char *sql)
{
	PGconn *conn = participant->connection->conn;

	if (!PQsendQuery(conn, sql))
		ThrowErrorData(remote_error(NameStr(participant->name), conn, NULL));
}

TimestampTz
node_deadline(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), NODE_TIMEOUT_MS);
}

/*
 * Wait until PQgetResult() would not block.  A connection that is silent past
 * the deadline is broken off, since only postgres_fdw may close it.
 */
void
await_reply(PGconn *conn, TimestampTz deadline)
{
	while (PQisBusy(conn))
	{
		long timeout =
			TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
		int events = WaitLatchOrSocket(MyLatch,
									   WL_LATCH_SET | WL_SOCKET_READABLE |
										   WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
									   PQsocket(conn), timeout,
									   wait_event(WAIT_COMMAND));

		if (events & WL_TIMEOUT)
			shutdown(PQsocket(conn), SHUT_RDWR);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (!PQconsumeInput(conn))
			break;
	}
}
