/*
 * transaction.h
 *		Participants, the gate, commits and the monitor. See the README here.
 */
#ifndef DIST_JOIN_TRANSACTION_H
#define DIST_JOIN_TRANSACTION_H

#include "access/xact.h"
#include "postmaster/bgworker.h"
#include "utils/snapshot.h"

#include "catalog/cluster.h"
#include "session/session.h"

/* How long we wait for a datanode while others may be waiting for us. */
#define NODE_TIMEOUT_MS 10000

/* Nodes, as a bit for each.  Datanodes share bits if there are too many. */
typedef uint64 NodeSet;

#define NODE_BITS 64
#define COORDINATOR_BIT (NODE_BITS - 1)
#define NO_NODE_BIT (-1)
#define ALL_NODES (~(NodeSet) 0)

/* The part that one session has in the current transaction. */
typedef struct Participant
{
	Session *session;
	uint32 generation; /* of the session; another one means that it was lost */
	char *node_id;	   /* NULL unless it is a datanode that we have claimed */
	int bit;		   /* in a NodeSet; NO_NODE_BIT without a node_id */

	/*
	 * The remote transaction has a level for BEGIN, and one for each savepoint.  The
	 * savepoint of a subtransaction that has ended is released only with the next
	 * command, so live_depth may be less than depth until then.
	 */
	int depth;
	int live_depth;
	int level; /* the deepest subtransaction of ours that has used it */

	bool
		is_needed; /* false while it has only been an optional node; see snapshot.c */
	bool has_had_header; /* then plain SQL needs one too */
	bool may_write;
	bool has_secret_writes; /* whose deferred checks must not quote rows */
	bool has_run_script; /* which may have written, without a CommandStatus */
	Oid unprivileged;	 /* the last of its users who is no superuser, if any */
	List *scans;		 /* the numbers of those that are open */
	List *scan_levels;	 /* of the subtransactions that they belong to */
	char *gid;			 /* set once it has been asked to prepare */
} Participant;

typedef enum Outcome
{
	OUTCOME_UNKNOWN, /* undecided, or not a transaction of ours */
	OUTCOME_COMMIT,
	OUTCOME_ROLLBACK,
} Outcome;

typedef enum GateMode
{
	GATE_SNAPSHOT,
	GATE_COMMIT
} GateMode;

static inline NodeSet
node_set(int bit)
{
	return bit == NO_NODE_BIT ? 0 : (NodeSet) 1 << bit;
}

/* shared.c */
extern void request_shared_state(void);
extern void attach_shared_state(void);

/* participant.c */
extern List *participants;

extern bool coordinates(void);
extern int node_bit(const Datanode *node);
extern Participant *enlist(Oid serverid, Oid userid);
extern Participant *try_enlist(const Datanode *node, TimestampTz deadline);
extern bool is_lost(const Participant *participant);
extern void report_loss(const Participant *participant);
extern void queue_begin(Participant *participant, int level);
extern void note_writer(Participant *participant);
extern void roll_back_to(List *some_participants, int level);
extern void forget_scan(Participant *participant, int index);
extern void end_remote_subtransactions(SubXactEvent event);
extern void forget_participants(void);
extern List *sessions_of(List *some_participants);
extern TimestampTz node_deadline(void);

/* gate.c */
extern NodeSet enter_gate(GateMode mode, NodeSet required, NodeSet optional);
extern void note_nodes_asked(void);
extern void leave_gate(NodeSet nodes);
extern void await_commits_under_way(NodeSet nodes);

/* pause.c */
extern void await_end_of_pause(void);
extern void run_promptly(List *some_participants, List *statements);
extern void pause_commits(List *some_participants);
extern void resume_commits(List *some_participants);

/* doubt.c */
extern void note_doubt(void);
extern bool has_no_doubts(const Participant *participant);
extern void await_resolution(Participant *participant);
extern bool is_resolved_by(Participant *participant, TimestampTz deadline);

/* decision.c */
extern uint64 record_decision(void);
extern bool can_record_decision(void);
extern char *make_gid(const Participant *participant, uint64 decision);
extern bool is_own_gid(const char *gid);
extern char *gid_condition(const char *node_id);
extern char *prepared_gids_query(const char *node_id);
extern bool is_being_finished(const char *gid);
extern Outcome get_outcome(const char *gid);
extern void forget_decisions(Snapshot snapshot, List *gids);

/* standby.c */
extern void commit_synchronously(void);
extern bool standbys_have(XLogRecPtr lsn);
extern bool standbys_catch_up(void);
extern void note_prepared(const char *gid);

/* commit.c */
extern void note_copies_changed(void);
extern void end_remote_transactions(XactEvent event);

/* resolve.c */
extern bool resolve_in_doubt(List *nodes);

/* monitor.c */
extern void init_monitor(void);
extern BackgroundWorker describe_worker(const char *type, const char *function);
extern void request_monitor(Oid database, int delay_ms);
extern bool try_in_transaction(void (*work)(void *arg), void *arg,
							   int timeout_ms);

/* deadlock.c */
extern void init_deadlocks(void);
extern void break_deadlocks(int nnodes);

#endif /* DIST_JOIN_TRANSACTION_H */
