/*
 * shared.h
 *		What the transactions of one coordinator know about each other.
 */
#ifndef DIST_JOIN_SHARED_H
#define DIST_JOIN_SHARED_H

#include "lib/ilist.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/proc.h"
#include "storage/spin.h"

#include "transaction/transaction.h"

#define MAX_MONITOR_REQUESTS 128

/* A database that needs a monitor. */
typedef struct MonitorRequest
{
	Oid database; /* InvalidOid if the entry is free */
	TimestampTz due;
} MonitorRequest;

/* A backend that waits at the gate, or has entered; see gate.c. */
typedef struct GatePass
{
	dlist_node node; /* in order of arrival */
	Oid database;
	GateMode mode;
	NodeSet nodes;
	bool has_entered;
	bool is_stalled; /* does it wait for one who waits for a silent node? */
	TimestampTz asked_at; /* since when it has waited for its nodes, or 0 */
} GatePass;

typedef struct BackendSlot
{
	GatePass pass;

	/* When the transaction was first about to write on a datanode, or 0. */
	pg_atomic_uint64 writing_since;

	/* The last full transaction ID that changed copies; outlives the backend. */
	pg_atomic_uint64 copy_writer;

	/* Set to have the backend end a deadlock. */
	pg_atomic_flag is_victim;
	char deadlock[1024];
} BackendSlot;

/* Databases, like datanodes, may share one.  That costs only caution. */
typedef struct NodeState
{
	pg_atomic_uint64 commits;	/* that may have written on the node */
	pg_atomic_uint64 missed_at; /* when it last gave no snapshot in time */
} NodeState;

#define NODE_STATES 4093
#define TURNS 1021

typedef struct SharedState
{
	/* Commits that have left a node's part prepared, counting from 1. */
	pg_atomic_uint64 doubts;
	NodeState nodes[NODE_STATES];

	/* Since when someone has had a table's turn, or 0; see write/turn.c. */
	pg_atomic_uint64 turns[TURNS];

	LWLock *gate_lock; /* protects the GatePasses */
	dlist_head passes;
	ConditionVariable gate_changed;

	slock_t mutex; /* protects the next three */
	Latch *launcher;
	MonitorRequest requests[MAX_MONITOR_REQUESTS];
	bool monitor_all;

	BackendSlot backends[FLEXIBLE_ARRAY_MEMBER]; /* in the order of PGPROCs */
} SharedState;

extern SharedState *shared;

extern BackendSlot *backend_slot(const PGPROC *proc);
extern NodeState *node_state(int bit);
extern void count_commit(const Participant *participant);

#endif /* DIST_JOIN_SHARED_H */
