/*
 * snapshot.c
 *		Snapshots of the datanodes that agree with each other.
 *
 * A cluster snapshot stands for one of the coordinator's own.  It is a number, under
 * which some datanodes each keep a snapshot of theirs, all taken inside the gate.
 * Above READ COMMITTED there is just one, for the whole transaction.
 *
 * Nodes that may turn out to be needed are optional: we ask them too, but go on
 * without one that is down or silent.  If it is needed after all, it can join
 * late, provided that nothing has committed on it in between.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/waits.h"
#include "transaction/shared.h"
#include "transaction/snapshot.h"

/* How long an optional node is waited for, and then how long it is left alone. */
#define OPTIONAL_PATIENCE_MS 1000
#define OPTIONAL_PAUSE_MS 5000

typedef struct ClusterSnapshot
{
	Snapshot local; /* registered; NULL for that of the transaction */
	int number;
	List *members;			   /* the Participants that have their part */
	uint64 commits[NODE_BITS]; /* each node's count when it was taken */
	bool has_newer_copies;	   /* than the coordinator's snapshot has tables */
} ClusterSnapshot;

static List *snapshots = NIL;
static int last_number = 0;
static bool is_imported = false; /* by SET TRANSACTION SNAPSHOT */

static ClusterSnapshot *
find_snapshot(Snapshot local)
{
	foreach_ptr (ClusterSnapshot, snapshot, snapshots)
	{
		if (snapshot->local == NULL || snapshot->local == local)
			return snapshot;
	}
	return NULL;
}

bool
has_cluster_snapshot(Snapshot local)
{
	return find_snapshot(local) != NULL;
}

static uint64
commits_on(int bit)
{
	return pg_atomic_read_u64(&node_state(bit)->commits);
}

/* Registering keeps another snapshot from getting the same address. */
static ClusterSnapshot *
make_snapshot(Snapshot local)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ClusterSnapshot *snapshot = palloc0(sizeof(ClusterSnapshot));

	/* Otherwise it is NEW_SNAPSHOT, for which a datanode gives its transaction's. */
	if (!IsolationUsesXactSnapshot())
	{
		snapshot->local =
			RegisterSnapshotOnOwner(local, TopTransactionResourceOwner);
		snapshot->number = ++last_number;
	}
	for (int bit = 0; bit < NODE_BITS; bit++)
		snapshot->commits[bit] = commits_on(bit);

	snapshots = lappend(snapshots, snapshot);
	MemoryContextSwitchTo(caller);
	return snapshot;
}

static void
add_member(ClusterSnapshot *snapshot, Participant *participant)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	snapshot->members = list_append_unique_ptr(snapshot->members, participant);
	MemoryContextSwitchTo(caller);
}

static void
drop_snapshot(ClusterSnapshot *snapshot)
{
	UnregisterSnapshotFromOwner(snapshot->local, TopTransactionResourceOwner);
	snapshots = list_delete_ptr(snapshots, snapshot);
	list_free(snapshot->members);
	pfree(snapshot);
}

void
release_cluster_snapshot(Snapshot local)
{
	ClusterSnapshot *snapshot = find_snapshot(local);

	if (snapshot && snapshot->local)
		drop_snapshot(snapshot);
}

/* Drop those that only we still refer to. */
static void
drop_unused_snapshots(void)
{
	for (int i = list_length(snapshots) - 1; i >= 0; i--)
	{
		ClusterSnapshot *snapshot = list_nth(snapshots, i);

		if (snapshot->local && snapshot->local->regd_count == 1 &&
			snapshot->local->active_count == 0)
			drop_snapshot(snapshot);
	}
}

/* For a header.  The datanode drops the others. */
List *
live_snapshot_numbers(void)
{
	List *numbers = NIL;

	drop_unused_snapshots();
	foreach_ptr (ClusterSnapshot, snapshot, snapshots)
		numbers = lappend_int(numbers, snapshot->number);
	return numbers;
}

/* Before a commit.  After an abort, their resource owner sees to it. */
void
release_cluster_snapshots(void)
{
	while (snapshots != NIL)
		drop_snapshot(llast(snapshots));
}

void
forget_cluster_snapshots(void)
{
	snapshots = NIL;
	last_number = 0;
	is_imported = false;
}

void
note_imported_snapshot(void)
{
	is_imported = true;
}

static NodeSet
nodes_of(List *some_participants)
{
	NodeSet nodes = 0;

	foreach_ptr (Participant, participant, some_participants)
		nodes |= node_set(participant->bit);
	return nodes;
}

static TimestampTz
optional_deadline(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
									   OPTIONAL_PATIENCE_MS);
}

static void
note_missed(int bit)
{
	pg_atomic_write_u64(&node_state(bit)->missed_at, GetCurrentTimestamp());
}

/* An optional node has failed us.  Nothing is lost by starting afresh later. */
static void
dismiss(Participant *participant)
{
	Assert(!participant->is_needed);
	session_close(participant->session);
	session_disown(participant->session);
}

/* Participants for those of the Datanodes that can be reached, and are ready. */
static List *
enlist_optional(List *nodes, List *required)
{
	List *optional = NIL;

	foreach_ptr (Datanode, node, nodes)
	{
		TimestampTz deadline = optional_deadline();
		Participant *participant;

		if (!TimestampDifferenceExceeds(
				pg_atomic_read_u64(&node_state(node_bit(node))->missed_at),
				GetCurrentTimestamp(), OPTIONAL_PAUSE_MS))
			continue;

		participant = try_enlist(node, deadline);
		if (participant && list_member_ptr(required, participant))
			continue;
		if (participant && is_resolved_by(participant, deadline))
			optional = lappend(optional, participant);
		else if (participant && !participant->is_needed)
			dismiss(participant);

		if (GetCurrentTimestamp() >= deadline)
			note_missed(node_bit(node));
	}
	return optional;
}

/* Returns those of the optional Participants that may be asked. */
static List *
enter_without_doubts(List *required, List *optional, NodeSet also)
{
	List *entered = NIL;
	NodeSet nodes;
	bool has_doubts;

	/* A backend notes its doubt before it leaves the gate. */
	do
	{
		leave_gate(ALL_NODES);
		foreach_ptr (Participant, participant, required)
			await_resolution(participant);

		nodes = enter_gate(GATE_SNAPSHOT, nodes_of(required) | also,
						   nodes_of(optional));
		has_doubts = false;
		foreach_ptr (Participant, participant, required)
			has_doubts |= !has_no_doubts(participant);
	} while (has_doubts);

	foreach_ptr (Participant, participant, optional)
	{
		if ((nodes & node_set(participant->bit)) && has_no_doubts(participant))
			entered = lappend(entered, participant);
	}
	return entered;
}

/* It survives savepoints, and so needs none. */
static void
ask_for_snapshot(Participant *participant, int number, List *live)
{
	Header header = {.kind = TASK_NONE,
					 .snapshot = number,
					 .snapshots = live,
					 .scans = participant->scans};

	queue_begin(participant, 1);
	participant->has_had_header = true;
	session_queue_command(participant->session, header_pack(&header), NULL,
						  NULL, (Receiver){0});
	session_send(participant->session);
}

static List *
still_busy(List *some_participants)
{
	List *busy = NIL;

	foreach_ptr (Participant, participant, some_participants)
	{
		if (session_is_busy(participant->session))
			busy = lappend(busy, participant);
	}
	return busy;
}

/* Leave the gate node by node, as each answers or is given up. */
static void
await_snapshots(List *asked)
{
	TimestampTz patience_ends = optional_deadline();
	TimestampTz deadline = node_deadline();

	note_nodes_asked();
	while ((asked = still_busy(asked)) != NIL)
	{
		leave_gate(~nodes_of(asked));
		CHECK_FOR_INTERRUPTS();
		sessions_poll(sessions_of(asked), PGINVALID_SOCKET, 0, -1,
					  wait_event(WAIT_COMMAND));

		foreach_ptr (Participant, participant, asked)
		{
			if (!session_is_busy(participant->session) ||
				GetCurrentTimestamp() <
					(participant->is_needed ? deadline : patience_ends))
				continue;
			sessions_give_up(list_make1(participant->session));
			if (participant->bit != NO_NODE_BIT)
				note_missed(participant->bit);
		}
	}
}

static void
add_members(ClusterSnapshot *snapshot, List *asked)
{
	List *live = live_snapshot_numbers();

	foreach_ptr (Participant, participant, asked)
		ask_for_snapshot(participant, snapshot->number, live);
	await_snapshots(asked);

	foreach_ptr (Participant, participant, asked)
	{
		if (participant->session->error && !participant->is_needed)
			dismiss(participant);
		else
		{
			session_check(participant->session);
			add_member(snapshot, participant);
		}
	}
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

/* A snapshot of now, which sees the same commands of our own.  It is pushed. */
static Snapshot
push_newer_snapshot(Snapshot old)
{
	PushCopiedSnapshot(GetLatestSnapshot());
	GetActiveSnapshot()->curcid = old->curcid;
	return GetActiveSnapshot();
}

static Snapshot
take_inside_gate(Snapshot local, List *required, List *optional,
				 bool renew_local)
{
	ClusterSnapshot *snapshot;

	optional = enter_without_doubts(
		required, optional, renew_local ? node_set(COORDINATOR_BIT) : 0);
	if (renew_local)
		local = push_newer_snapshot(local);
	snapshot = make_snapshot(local);
	snapshot->has_newer_copies =
		IsolationUsesXactSnapshot() && copies_are_newer();

	add_members(snapshot, list_concat(optional, required));
	return local;
}

static void
need(List *required)
{
	foreach_ptr (Participant, participant, required)
		participant->is_needed = true;
}

/*
 * Take the cluster snapshot for one of the coordinator's, on some Participants and
 * optionally on some Datanodes.
 *
 * With renew_local, the coordinator's tables are to agree with them too.  Then the
 * result is a new snapshot in place of "local", which the caller must pop.
 */
Snapshot
take_cluster_snapshot(Snapshot local, List *required, List *optional,
					  bool renew_local)
{
	volatile Snapshot result = NULL;

	Assert(!has_cluster_snapshot(local));
	need(required);
	drop_unused_snapshots();
	PG_TRY();
	{
		result = take_inside_gate(
			local, required, enlist_optional(optional, required), renew_local);
	}
	PG_FINALLY();
	{
		leave_gate(ALL_NODES);
	}
	PG_END_TRY();

	return result;
}

/*
 * Take the transaction's snapshot, the coordinator's own included, as of one instant on
 * all nodes.  An error ends the transaction, which leaves the gate.
 */
void
take_backup_snapshot(void)
{
	List *all = NIL;

	if (XactIsoLevel != XACT_REPEATABLE_READ || FirstSnapshotSet)
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("a backup needs a new REPEATABLE READ transaction"));
	PreventCommandDuringRecovery("a backup of the cluster");
	require_datanodes();
	foreach_ptr (Datanode, node, get_datanodes())
		all = lappend(all, enlist(node->serverid, GetUserId()));
	need(all);

	enter_without_doubts(all, NIL, node_set(COORDINATOR_BIT));
	pause_commits(all);
	GetTransactionSnapshot();
	add_members(make_snapshot(NULL), all);
	leave_gate(ALL_NODES);
	resume_commits(all);
}

/* Before a node is read, by one who may have seen on another what is committing. */
void
await_earlier_commits(Participant *participant)
{
	await_commits_under_way(node_set(participant->bit));
	await_resolution(participant);
}

/* A cluster snapshot of one node, which takes it with its first command. */
void
defer_cluster_snapshot(Snapshot local, Participant *participant)
{
	participant->is_needed = true;
	await_earlier_commits(participant);
	add_member(make_snapshot(local), participant);
}

static void
require_no_commit_since(const ClusterSnapshot *snapshot,
						const Participant *participant)
{
	if (participant->bit != NO_NODE_BIT &&
		commits_on(participant->bit) != snapshot->commits[participant->bit])
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not read datanode \"%s\" as of the snapshot",
				   session_name(participant->session)),
			errdetail(
				"It was out of reach, or not known to be needed, when the snapshot was taken, and a transaction has committed on it since."),
			errhint(
				"Try again. A function that reads tables must be STABLE or VOLATILE."));
}

static void
join_late(ClusterSnapshot *snapshot, Participant *participant)
{
	List *required;

	if (list_member_ptr(snapshot->members, participant))
		return;

	required = list_make1(participant);
	need(required);
	PG_TRY();
	{
		enter_without_doubts(required, NIL, 0);
		require_no_commit_since(snapshot, participant);
		add_members(snapshot, required);
	}
	PG_FINALLY();
	{
		leave_gate(ALL_NODES);
	}
	PG_END_TRY();
}

/* Above READ COMMITTED, a datanode's first statement of any kind takes its snapshot. */
void
join_transaction_snapshot(Participant *participant)
{
	if (!IsolationUsesXactSnapshot() || !schema_is_current() ||
		participant->node_id == NULL)
		return;

	if (snapshots == NIL)
		take_cluster_snapshot(NULL, list_make1(participant), get_datanodes(),
							  false);
	join_late(linitial(snapshots), participant);
}

/*
 * Could anything read datanodes later in a utility statement's transaction?  VACUUM and
 * the like need the sessions free of one.
 */
static bool
may_precede_reads(const Node *stmt, ProcessUtilityContext context)
{
	return IsTransactionBlock() || context == PROCESS_UTILITY_QUERY_NONATOMIC ||
		   IsA(stmt, DoStmt) || IsA(stmt, CallStmt) || IsA(stmt, CopyStmt);
}

/* Before a utility statement, for which core may have taken the transaction's snapshot. */
void
follow_transaction_snapshot(PlannedStmt *statement,
							ProcessUtilityContext context)
{
	if (IsolationUsesXactSnapshot() && FirstSnapshotSet && snapshots == NIL &&
		PlannedStmtRequiresSnapshot(statement) &&
		may_precede_reads(statement->utilityStmt, context) &&
		!IsParallelWorker() && coordinates() && schema_is_current() &&
		has_datanodes())
		take_cluster_snapshot(NULL, NIL, get_datanodes(), false);
}

/* For the header of a command that is to read as the coordinator's snapshot does. */
int
snapshot_number(Snapshot local, Participant *participant)
{
	ClusterSnapshot *snapshot = find_snapshot(local);

	if (is_imported)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot read datanode \"%s\" under an imported snapshot",
				   session_name(participant->session)),
			errdetail(
				"An exported snapshot covers only the coordinator's own tables."),
			errhint("Read the table in the transaction that has exported it."));
	if (snapshot == NULL)
	{
		await_earlier_commits(participant);
		return NEW_SNAPSHOT;
	}
	join_late(snapshot, participant);
	return snapshot->number;
}

/* Before a replicated table is read here, beside rows from the datanodes. */
void
require_agreement(Oid relid)
{
	if (snapshots != NIL &&
		((ClusterSnapshot *) linitial(snapshots))->has_newer_copies)
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg(
				"could not read table \"%s\" consistently with the datanodes",
				get_rel_name(relid)),
			errdetail(
				"A replicated table changed between this transaction's snapshot and that of the datanodes."),
			errhint("The transaction might succeed if retried."));
}
