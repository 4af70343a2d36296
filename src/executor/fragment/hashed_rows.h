/*
 * hashed_rows.h
 *		Rows that are stored once, and then found by a hash.
 */
#ifndef DIST_JOIN_HASHED_ROWS_H
#define DIST_JOIN_HASHED_ROWS_H

#include "executor/executor.h"

typedef struct HashedRows HashedRows;

/* No hash is negative. */
extern HashedRows *hashed_rows_create(TupleDesc desc, EState *estate);
extern void hashed_rows_add(HashedRows *rows, int32 hash,
							const TupleTableSlot *row);
extern void hashed_rows_finish(HashedRows *rows);
extern void hashed_rows_seek(HashedRows *rows, int32 hash);
extern TupleTableSlot *hashed_rows_next(HashedRows *rows, TupleTableSlot *row);
extern void hashed_rows_end(HashedRows *rows);

#endif /* DIST_JOIN_HASHED_ROWS_H */
