/*
 * shared.h
 *		What the transactions of one coordinator know about each other.
 */
#ifndef DIST_JOIN_SHARED_H
#define DIST_JOIN_SHARED_H

#include "access/transam.h"
#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/proc.h"
#include "storage/spin.h"

#define MAX_VISITS 128

/* A database that the monitor should visit. */
typedef struct Visit
{
	Oid database; /* InvalidOid if the entry is free */
	TimestampTz due;
} Visit;

typedef struct BackendSlot
{
	/* When the transaction was first about to write on a datanode, or 0. */
	pg_atomic_uint64 writing_since;

	/*
	 * The last full transaction ID that changed copies; outlives the backend.
	 */
	pg_atomic_uint64 copy_writer;

	/* Set before the backend is canceled to end a deadlock. */
	pg_atomic_flag is_victim;
	char deadlock[1024];
} BackendSlot;

typedef struct SharedState
{
	/* These count from 1, so that 0 can stand for "unknown". */
	pg_atomic_uint64 phases_begun; /* commit phases; see gate.c */
	pg_atomic_uint64 phases_ended;
	pg_atomic_uint64 commits; /* that may have written on any datanode */
	pg_atomic_uint64 doubts;  /* commits that left a node's part prepared */

	slock_t mutex; /* protects the next three */
	Latch *launcher;
	Visit visits[MAX_VISITS];
	bool visit_all;

	BackendSlot backends[FLEXIBLE_ARRAY_MEMBER]; /* in the order of PGPROCs */
} SharedState;

extern SharedState *shared;

extern BackendSlot *backend_slot(const PGPROC *proc);

#endif /* DIST_JOIN_SHARED_H */
