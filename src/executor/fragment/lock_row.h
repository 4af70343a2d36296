/*
 * lock_row.h
 *		Locking one row for a coordinator.
 */
#ifndef DIST_JOIN_LOCK_ROW_H
#define DIST_JOIN_LOCK_ROW_H

#include "storage/itemptr.h"

#include "common/protocol.h"

typedef enum LockOutcome
{
	ROW_LOCKED,
	ROW_LOCKED_NEWER,	 /* a version that another transaction has made since */
	ROW_ALREADY_CHANGED, /* by this statement */
	ROW_SKIPPED,
} LockOutcome;

extern LockOutcome lock_row(const Statement *statement, ItemPointer tid);
extern bool delete_as_moved(const Statement *statement, ItemPointer tid);

#endif /* DIST_JOIN_LOCK_ROW_H */
