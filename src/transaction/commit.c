/*
 * commit.c
 *		Committing on every node or on none.
 *
 * postgres_fdw commits its sessions just before the coordinator commits.  Ahead
 * of that we prepare those that wrote, and leave each an empty transaction for
 * postgres_fdw to end.  After the coordinator's commit or abort we finish the
 * prepared ones.  Whatever we cannot finish is left to resolve.c.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "session/remote.h"
#include "session/session.h"
#include "common/compat.h"
#include "transaction/shared.h"
#include "transaction/transaction.h"

/* How long decisions may pile up before the monitor deletes them. */
#define TIDY_DELAY_MS 30000

/* Several times as many as libpq has. */
#define MAX_CONNECTION_OPTIONS 200

/* Deferred triggers may write, and must not wait once any node has prepared. */
#define POLL_COMMAND \
	"SET CONSTRAINTS ALL IMMEDIATE;" \
	"SELECT pg_current_xact_id_if_assigned() IS NOT NULL," \
	" current_setting('max_prepared_transactions') <> '0'"

static List *prepared = NIL;
static bool copies_changed = false;

void
note_copies_changed(void)
{
	copies_changed = true;
}

static PGresult *
result_from(const Participant *participant)
{
	return remote_last_result(NameStr(participant->name),
							  participant->connection->conn);
}

/* The participants whose commit may matter to the others. */
static List *
possible_writers(void)
{
	List *writers = NIL;

	foreach_ptr (Participant, participant, participants)
	{
		if (!participant->may_write)
			continue;
		if (participant->is_lost)
			ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("lost connection to datanode \"%s\"",
						   NameStr(participant->name)),
					errdetail("What the transaction did there is gone."));

		/* Its COMMIT would roll back, and report success. */
		if (PQtransactionStatus(participant->connection->conn) ==
			PQTRANS_INERROR)
			ereport(
				ERROR, errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
				errmsg("the transaction has failed on datanode \"%s\"",
					   NameStr(participant->name)),
				errdetail(
					"The error was caught by a block that had not caused it."));
		writers = lappend(writers, participant);
	}
	return writers;
}

/* Ask which of them did write.  *able receives those that can prepare. */
static int
poll_writers(List *candidates, List **able)
{
	int writers = 0;

	foreach_ptr (Participant, participant, candidates)
		send_to(participant, POLL_COMMAND);
	foreach_ptr (Participant, participant, candidates)
	{
		PGresult *result = result_from(participant);
		bool wrote = *PQgetvalue(result, 0, 0) == 't';
		bool can_prepare = *PQgetvalue(result, 0, 1) == 't';

		PQclear(result);
		writers += wrote;

		/* After a crash we would not know of a node that is being added. */
		if (wrote && can_prepare && is_managed(participant))
			*able = lappend(*able, participant);
	}
	return writers;
}

static void
prepare(List *writers)
{
	uint64 decision = record_decision();

	request_visit(MyDatabaseId, TIDY_DELAY_MS);
	foreach_ptr (Participant, participant, writers)
	{
		participant->gid = make_gid(participant, decision);
		prepared = lappend(prepared, participant);
		send_to(participant, psprintf("PREPARE TRANSACTION %s; BEGIN",
									  quote_literal_cstr(participant->gid)));
	}
	foreach_ptr (Participant, participant, writers)
		PQclear(result_from(participant));
}

static void
prepare_if_needed(void)
{
	List *candidates = possible_writers();
	List *able = NIL;
	int writers;
	int others = TransactionIdIsValid(GetTopTransactionIdIfAny());

	/* A serializable reader can still refuse to commit. */
	if (IsolationIsSerializable() && list_length(participants) > 1)
		others++;
	if (candidates == NIL || list_length(candidates) + others < 2)
		return;

	release_sessions();
	writers = poll_writers(candidates, &able);
	if (writers == 0 || writers + others < 2)
		return;

	if (able != NIL && can_record_decision())
		prepare(able);

	/* The rest become visible as soon as postgres_fdw commits them. */
	if (list_length(prepared) < writers)
		begin_commit_phase();
}

/* Did a participant end its prepared transaction? */
static bool
has_finished(PGconn *conn, TimestampTz deadline)
{
	bool finished = false;

	for (;;)
	{
		PGresult *result;

		await_reply(conn, deadline);
		if ((result = PQgetResult(conn)) == NULL)
			return finished;
		finished |= PQresultStatus(result) == PGRES_COMMAND_OK;
		PQclear(result);
	}
}

static void
warn_unfinished(const Participant *participant, const PGconn *conn)
{
	ereport(
		WARNING, errcode(ERRCODE_CONNECTION_FAILURE),
		errmsg("datanode \"%s\" has not confirmed the commit",
			   NameStr(participant->name)),
		errdetail_internal("%s", pchomp(PQerrorMessage(conn))),
		errhint(
			"The transaction is committed. That datanode will complete it as soon as it can be reached."));
}

/*
 * postgres_fdw closes a session as it commits if the server has been altered or
 * dropped, or keeps no connections.  This stands in for it.
 */
static PGconn *
reconnect(const Participant *participant)
{
	const char *keywords[MAX_CONNECTION_OPTIONS + 2];
	const char *values[MAX_CONNECTION_OPTIONS + 2];
	int count = 0;

	for (const PQconninfoOption *option = participant->login;
		 option && option->keyword && count < MAX_CONNECTION_OPTIONS; option++)
	{
		keywords[count] = option->keyword;
		values[count++] = option->val;
	}
	if (count == 0)
		return NULL;

	keywords[count] = "connect_timeout";
	values[count++] = CppAsString2(NODE_TIMEOUT_S);
	keywords[count] = values[count] = NULL;
	return PQconnectdbParams(keywords, values, false);
}

/* Returns whether all have confirmed it. */
static bool
tell_participants(bool commit)
{
	List *conns = NIL;
	TimestampTz deadline;
	bool in_doubt = false;

	foreach_ptr (Participant, participant, prepared)
	{
		PGconn *conn = participant->is_lost ? reconnect(participant)
											: participant->connection->conn;

		PQsendQuery(conn,
					psprintf("%s PREPARED %s", commit ? "COMMIT" : "ROLLBACK",
							 quote_literal_cstr(participant->gid)));
		conns = lappend(conns, conn);
	}

	deadline = node_deadline();
	foreach_ptr (Participant, participant, prepared)
	{
		PGconn *conn = list_nth(conns, foreach_current_index(participant));
		bool finished = has_finished(conn, deadline);

		in_doubt |= !finished;
		if (commit && !finished)
			warn_unfinished(participant, conn);
		if (participant->is_lost)
			PQfinish(conn);
	}
	return !in_doubt;
}

/* The outcome is settled, so this must raise no error. */
static void
finish_prepared(bool commit)
{
	bool finished = false;

	if (!commit || standbys_have(XactLastCommitEnd))
		finished = tell_participants(commit);
	else
		ereport(
			WARNING, errmsg("the datanodes have not been told of the commit"),
			errdetail(
				"A synchronous standby does not have it yet, and would roll it back if it were promoted."),
			errhint("They will complete the transaction as soon as it has."));

	foreach_ptr (Participant, participant, prepared)
		PQconninfoFree(participant->login);
	if (!finished && commit)
		pg_atomic_fetch_add_u64(&shared->doubts, 1);
	if (!finished)
		request_visit(MyDatabaseId, 0);
}

static void
publish_commit(void)
{
	BackendSlot *slot = backend_slot(MyProc);

	if (copies_changed)
		pg_atomic_write_u64(
			&slot->copy_writer,
			U64FromFullTransactionId(GetTopFullTransactionIdIfAny()));
	if (pg_atomic_read_u64(&slot->writing_since) != 0)
		pg_atomic_fetch_add_u64(&shared->commits, 1);
}

static void
before_fdw(XactEvent event, void *arg)
{
	MemoryContext caller;

	if (event == XACT_EVENT_ABORT)
		cancel_participants(TopSubTransactionId);
	if (event != XACT_EVENT_PRE_COMMIT || participants == NIL)
		return;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	PG_TRY();
	{
		prepare_if_needed();
	}
	PG_CATCH();
	{
		report_if_deadlocked();
		PG_RE_THROW();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
}

static void
before_fdw_subxact(SubXactEvent event, SubTransactionId subxact,
				   SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		cancel_participants(subxact);
}

static void
after_fdw(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && prepared != NIL)
		begin_commit_phase();
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT)
		return;

	if (prepared != NIL)
		finish_prepared(event == XACT_EVENT_COMMIT);
	prepared = NIL;

	if (participants != NIL && event == XACT_EVENT_COMMIT)
		publish_commit();
	if (participants != NIL)
		forget_participants();
	copies_changed = false;
	end_commit_phase();
}

/*
 * Callbacks run newest first, and postgres_fdw registers its own when it first
 * connects.  Call this after that.
 */
void
precede_fdw_commit(void)
{
	static bool registered = false;

	if (registered)
		return;
	RegisterXactCallback(before_fdw, NULL);
	RegisterSubXactCallback(before_fdw_subxact, NULL);
	registered = true;
}

void
init_commit(void)
{
	RegisterXactCallback(after_fdw, NULL);
}
