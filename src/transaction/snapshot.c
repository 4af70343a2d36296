/*
 * snapshot.c
 *		Giving each statement snapshots that agree on all the nodes it reads.
 *
 * While a statement starts, its scans name the sessions that they will read.
 * Usually these have only just begun their transactions, within one epoch, and
 * nothing more is needed.  Otherwise their snapshots are renewed all at once,
 * with commits held off.
 *
 * A snapshot cannot be renewed under an open statement, nor above READ
 * COMMITTED.  So whoever may be joined by other statements takes snapshots on
 * every datanode, for them to share.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "transaction/command.h"
#include "session/remote.h"
#include "common/compat.h"
#include "transaction/shared.h"
#include "transaction/transaction.h"
#include "common/waits.h"

#define RESOLUTION_POLL_MS 20

/* A statement between ExecutorStart() and ExecutorEnd(). */
typedef struct Statement
{
	Snapshot snapshot;
	List *holds; /* Participants whose snapshots must stay while it is open */
	MemoryContextCallback on_end;
} Statement;

static ExecutorStart_hook_type next_executor_start;

static List *open_statements = NIL;

/* What a statement will read on the datanodes. */
typedef struct Reads
{
	List *sessions; /* Participants */
	bool has_copies;
} Reads;

/* Those of the statement that is starting. */
static Reads *starting_reads = NULL;

/* Called as a scan of a datanode is initialized. */
void
will_read(Oid foreign_table, Oid userid)
{
	Participant *participant = enlist(foreign_table, userid);

	if (starting_reads && is_managed(participant))
		starting_reads->sessions =
			list_append_unique_ptr(starting_reads->sessions, participant);
}

/* The copies must be of the tables as the coordinator's snapshot has them. */
void
will_read_copies(void)
{
	if (starting_reads)
		starting_reads->has_copies = true;
}

static List *
add_all_datanodes(List *sessions, Oid userid)
{
	List *nodes = get_datanodes();

	foreach_ptr (Datanode, node, nodes)
	{
		Participant *participant;

		if (!has_user_mapping(userid, node->serverid))
			continue;
		participant = enlist(node->anchor, userid);
		if (is_managed(participant))
			sessions = list_append_unique_ptr(sessions, participant);
	}
	return sessions;
}

static bool
is_held(const Participant *participant)
{
	foreach_ptr (Statement, statement, open_statements)
	{
		if (list_member_ptr(statement->holds, participant))
			return true;
	}
	return participant->is_fixed;
}

static List *
renewable(List *sessions)
{
	List *result = NIL;

	foreach_ptr (Participant, participant, sessions)
	{
		if (!is_held(participant))
			result = lappend(result, participant);
	}
	return result;
}

/*
 * May the caller renew one session's snapshot, and is there reason to?  If so,
 * the next statement will not take it to agree with any other.
 */
bool
give_up_snapshot(Participant *participant)
{
	uint64 commits = pg_atomic_read_u64(&shared->commits);

	if (!is_managed(participant) || IsolationUsesXactSnapshot() ||
		is_held(participant) || participant->commits >= commits)
		return false;

	participant->epoch = 0;
	participant->commits = commits;
	return true;
}

/* Has a replicated table changed since the transaction's snapshot? */
static bool
copies_are_newer(void)
{
	uint64 next = U64FromFullTransactionId(ReadNextFullTransactionId());
	Snapshot snapshot = GetTransactionSnapshot();

	for (int i = 0; i < MaxBackends; i++)
	{
		uint64 xid = pg_atomic_read_u64(&shared->backends[i].copy_writer);

		if (xid != 0 && next - xid < MaxTransactionId / 2 &&
			XidInMVCCSnapshot((TransactionId) xid, snapshot))
			return true;
	}
	return false;
}

/* The coordinator's share, which must fall in the same epoch. */
static void
align_coordinator(List *sessions, Snapshot local)
{
	bool newer = IsolationUsesXactSnapshot() && copies_are_newer();

	if (local)
		renew_snapshot(local);
	foreach_ptr (Participant, participant, sessions)
		participant->has_newer_copies = newer;
}

/*
 * A node that may have missed a commit lists its prepared transactions.  The
 * list is made first, so that what is not on it is in the snapshot.
 */
static void
request_snapshot(const Participant *participant, uint64 doubts)
{
	const char *renew = "dist_join.renew_snapshot()";

	if (participant->connection->doubts == doubts)
		send_to(participant, psprintf("SELECT NULL, %s", renew));
	else
		send_to(participant,
				psprintf("SELECT (SELECT string_agg(gid, ' ') FROM (%s) p), %s",
						 prepared_gids_query(NameStr(participant->node_id)),
						 renew));
}

/* False if the snapshot lacks a transaction that has committed. */
static bool
receive_snapshot(const Participant *participant, TimestampTz deadline)
{
	PGconn *conn = participant->connection->conn;
	PGresult *result;
	char *gids;
	bool complete = true;

	await_reply(conn, deadline);
	result = remote_last_result(NameStr(participant->name), conn);
	gids = pstrdup(PQgetvalue(result, 0, 0));
	PQclear(result);

	for (char *rest, *gid = strtok_r(gids, " ", &rest); gid != NULL;
		 gid = strtok_r(NULL, " ", &rest))
	{
		Outcome outcome = get_outcome(gid);

		if (outcome != OUTCOME_UNKNOWN)
			request_visit(MyDatabaseId, 0);
		complete &= outcome != OUTCOME_COMMIT;
	}
	return complete;
}

/* Returns a participant that has yet to complete a commit, or NULL. */
static Participant *
try_renewing(List *sessions, Snapshot local)
{
	uint64 epoch = hold_off_commits();
	uint64 commits = pg_atomic_read_u64(&shared->commits);
	uint64 doubts = pg_atomic_read_u64(&shared->doubts);
	TimestampTz deadline = node_deadline();
	Participant *behind = NULL;

	foreach_ptr (Participant, participant, sessions)
	{
		participant->epoch = 0;
		participant->is_fixed = IsolationIsSerializable();
		request_snapshot(participant, doubts);
	}
	align_coordinator(sessions, local);
	foreach_ptr (Participant, participant, sessions)
	{
		if (receive_snapshot(participant, deadline))
		{
			participant->epoch = epoch;
			participant->commits = commits;
			participant->connection->doubts = doubts;
		}
		else
			behind = participant;
	}
	allow_commits();
	return behind;
}

static void
renew(List *sessions, Snapshot local)
{
	TimestampTz deadline = node_deadline();
	Participant *behind;

	while ((behind = try_renewing(sessions, local)) != NULL)
	{
		if (IsolationIsSerializable() || GetCurrentTimestamp() > deadline)
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg(
					"datanode \"%s\" has yet to complete a committed transaction",
					NameStr(behind->name)),
				errhint(
					"Try again. If it persists, see the view dist_join.in_doubt_transactions and the server log."));

		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  RESOLUTION_POLL_MS, wait_event(WAIT_RESOLUTION));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Do the snapshots have all of that many commits? */
static bool
are_recent(List *sessions, uint64 commits)
{
	uint64 doubts = pg_atomic_read_u64(&shared->doubts);

	foreach_ptr (Participant, participant, sessions)
	{
		if (participant->commits < commits ||
			participant->connection->doubts != doubts)
			return false;
	}
	return true;
}

static bool
are_from_epoch(List *sessions, uint64 epoch)
{
	foreach_ptr (Participant, participant, sessions)
	{
		if (participant->epoch != epoch)
			return false;
	}
	return epoch != 0;
}

/*
 * A serializable transaction cannot renew the snapshot that its first command
 * on a datanode takes, so this must come before any.
 */
void
fix_serializable_snapshots(Oid userid)
{
	List *sessions;

	if (!IsolationIsSerializable())
		return;
	sessions = renewable(
		add_all_datanodes(NIL, OidIsValid(userid) ? userid : GetUserId()));
	if (sessions != NIL)
		renew(sessions, NULL);
}

/* The open statement whose snapshot this one has, as in a STABLE function. */
static Statement *
find_caller(const Statement *statement)
{
	foreach_ptr (Statement, other, open_statements)
	{
		if (other != statement && other->snapshot == statement->snapshot)
			return other;
	}
	return NULL;
}

/* Is it a cursor, or might it call functions or fire triggers? */
static bool
may_be_joined(const QueryDesc *query)
{
	foreach_ptr (ResultRelInfo, target,
				 query->estate->es_opened_result_relations)
	{
		if (target->ri_TrigDesc)
			return true;
	}
	return query->plannedstmt->invalItems != NIL ||
		   (ActivePortal && ActivePortal->visible && ActivePortal->name[0]);
}

/* The tables that a statement uses on the coordinator itself. */
static List *
local_tables(const EState *estate)
{
	List *tables = NIL;

	for (int i = 0; i < estate->es_range_table_size; i++)
	{
		Relation rel = estate->es_relations[i];

		if (rel && RELKIND_HAS_TABLE_AM(rel->rd_rel->relkind) &&
			!RelationUsesLocalBuffers(rel))
			tables = lappend(tables, rel);
	}
	return tables;
}

static void
report_newer_copies(Oid relid)
{
	ereport(
		ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
		errmsg("could not read table \"%s\" consistently with the datanodes",
			   get_rel_name(relid)),
		errdetail(
			"A replicated table changed between this transaction's first statement and its first use of the datanodes."),
		errhint("The transaction might succeed if retried."));
}

/* Before a replicated table is read here, in place of its copies. */
void
require_agreement(Oid relid)
{
	foreach_ptr (Participant, participant, participants)
	{
		if (participant->has_newer_copies)
			report_newer_copies(relid);
	}
}

static void
check_agreement(List *reads, List *tables)
{
	const Participant *first = linitial(reads);

	if (list_length(reads) > 1 && !are_from_epoch(reads, first->epoch))
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not read the datanodes consistently"),
			errdetail(
				"The statement needs sessions whose snapshots were taken before and after another transaction's commit."),
			errhint(
				"Try again. Each role has its own sessions, and a view uses its owner's unless \"security_invoker\" is set."));

	foreach_ptr (RelationData, rel, tables)
	{
		if (first->has_newer_copies &&
			get_table_kind(RelationGetRelid(rel)) == TABLE_REPLICATED)
			report_newer_copies(RelationGetRelid(rel));
	}
}

/* "commits" is how many there had been when the statement began. */
static void
take_snapshots(Statement *statement, const QueryDesc *query, const Reads *reads,
			   uint64 commits)
{
	Statement *caller = find_caller(statement);
	Statement *holder = caller ? caller : statement;
	List *tables = local_tables(query->estate);
	List *wanted = list_copy(reads->sessions);
	List *sessions;
	Snapshot local = NULL;
	MemoryContext context;

	if (IsolationUsesXactSnapshot() || caller || may_be_joined(query))
	{
		List *users = NIL;

		foreach_ptr (Participant, participant, reads->sessions)
			users = list_append_unique_oid(users, participant->userid);
		foreach_oid (userid, users)
			wanted = add_all_datanodes(wanted, userid);
	}
	sessions = renewable(wanted);

	if ((tables != NIL || reads->has_copies) && !IsolationUsesXactSnapshot() &&
		!caller && !IsInParallelMode() && IsMVCCSnapshot(query->snapshot) &&
		list_length(sessions) == list_length(wanted))
		local = query->snapshot;

	if (sessions != NIL)
	{
		bool must_agree =
			list_length(wanted) > 1 || local || IsolationUsesXactSnapshot();

		align_coordinator(sessions, local);
		if (!are_recent(sessions, commits) ||
			(must_agree && !are_from_epoch(sessions, current_epoch())))
			renew(sessions, local);
	}
	foreach_ptr (Participant, participant, sessions)
		participant->is_fixed = IsolationUsesXactSnapshot();
	check_agreement(reads->sessions, tables);

	context = MemoryContextSwitchTo(GetMemoryChunkContext(holder));
	holder->holds = list_concat_unique_ptr(holder->holds, wanted);
	MemoryContextSwitchTo(context);
}

static void
close_statement(void *statement)
{
	open_statements = list_delete_ptr(open_statements, statement);
}

static Statement *
open_statement(const QueryDesc *query)
{
	MemoryContext context = query->estate->es_query_cxt;
	Statement *statement = MemoryContextAllocZero(context, sizeof(Statement));
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	statement->snapshot = query->snapshot;
	statement->on_end.func = close_statement;
	statement->on_end.arg = statement;
	MemoryContextRegisterResetCallback(context, &statement->on_end);
	open_statements = lappend(open_statements, statement);
	MemoryContextSwitchTo(caller);
	return statement;
}

static void
start_executor(QueryDesc *query, int eflags)
{
	uint64 commits = pg_atomic_read_u64(&shared->commits);
	Reads *outer_reads = starting_reads;
	Reads reads = {NIL};
	Statement *statement;

	starting_reads = &reads;
	PG_TRY();
	{
		next_executor_start(query, eflags);
	}
	PG_FINALLY();
	{
		starting_reads = outer_reads;
	}
	PG_END_TRY();

	statement = open_statement(query);
	if (reads.sessions != NIL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(query->estate->es_query_cxt);

		take_snapshots(statement, query, &reads, commits);
		MemoryContextSwitchTo(caller);
	}
}

void
init_snapshots(void)
{
	next_executor_start =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
}
