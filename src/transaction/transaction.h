/*
 * transaction.h
 *		Transactions across nodes.  See the README in this directory.
 */
#ifndef DIST_JOIN_TRANSACTION_H
#define DIST_JOIN_TRANSACTION_H

#include "access/xact.h"
#include "executor/execdesc.h"
#include "libpq-fe.h"
#include "storage/lock.h"

#include "catalog/cluster.h"

/* How long we wait for a datanode while others may be waiting for us. */
#define NODE_TIMEOUT_S 10
#define NODE_TIMEOUT_MS (NODE_TIMEOUT_S * 1000)

/* The part that one of postgres_fdw's sessions has in the transaction. */
typedef struct Participant
{
	Oid userid; /* a user who has this session */
	Oid anchor;
	NameData name;	  /* of the server */
	NameData node_id; /* empty unless it is a datanode that we have claimed */
	struct Connection *connection;
	SubTransactionId subxact; /* in which it was last opened */

	bool may_write;
	bool is_lost; /* was the connection closed under the transaction? */
	char *gid;	  /* set once it has been asked to prepare */
	PQconninfoOption *login; /* how to connect again, if lost after that */

	/* Its snapshot. */
	uint64 epoch;	/* when it was taken (see gate.c), or 0 if unknown */
	uint64 commits; /* it includes at least this many of shared->commits */
	bool is_fixed;	/* must it last until the transaction ends? */
	bool has_newer_copies; /* than the coordinator's snapshot of the tables */
} Participant;

/* What outlasts the transaction. */
typedef struct Connection
{
	Oid umid;		   /* postgres_fdw has one session for each user mapping */
	PGconn *conn;	   /* NULL while there is none */
	uint32 generation; /* how many have been closed before it */

	/* shared->doubts when the node was last found to have none; else 0. */
	uint64 doubts;
	Participant *participant; /* in the current transaction, if any */
} Connection;

typedef enum Outcome
{
	OUTCOME_UNKNOWN, /* undecided, or not a transaction of ours */
	OUTCOME_COMMIT,
	OUTCOME_ROLLBACK,
} Outcome;

/* shared.c */
extern void init_transactions(void);

/* participant.c */
extern List *participants;

extern Participant *enlist(Oid foreign_table, Oid userid);
extern Participant *enlist_writer(Oid foreign_table, Oid userid);
extern Datanode *claimed_datanode(Oid serverid);
extern bool is_managed(const Participant *participant);
extern void cancel_participants(SubTransactionId subxact);
extern void forget_participants(void);
extern void send_to(const Participant *participant, const char *sql);
extern void await_reply(PGconn *conn, TimestampTz deadline);
extern TimestampTz node_deadline(void);

/* gate.c */
extern void set_own_locktag(LOCKTAG *tag, Oid serverid, int pid);
extern void hold_off_readers(void);
extern void begin_commit_phase(void);
extern void end_commit_phase(void);
extern uint64 hold_off_commits(void);
extern void allow_commits(void);
extern uint64 current_epoch(void);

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
extern void init_commit(void);
extern void precede_fdw_commit(void);
extern void note_copies_changed(void);

/* resolve.c */
extern bool resolve_in_doubt(List *nodes);

/* monitor.c */
extern void init_monitor(void);
extern void request_visit(Oid database, int delay_ms);
extern bool try_in_transaction(void (*work)(void *arg), void *arg,
							   int timeout_ms);

/* fdw.c */
extern void init_fdw_wrapper(void);

/* snapshot.c */
extern void init_snapshots(void);
extern void will_read(Oid foreign_table, Oid userid);
extern bool give_up_snapshot(Participant *participant);
extern void will_read_copies(void);
extern void require_agreement(Oid relid);
extern void fix_serializable_snapshots(Oid userid);

/* renew.c */
extern void init_early_snapshots(void);
extern void renew_snapshot(Snapshot snapshot);

/* deadlock.c */
extern void init_deadlocks(void);
extern void break_deadlocks(int nnodes);
extern void report_if_deadlocked(void);

#endif /* DIST_JOIN_TRANSACTION_H */
