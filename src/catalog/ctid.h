/*
 * ctid.h
 *		Keeping the ctids of a table's shards apart.
 */
#ifndef DIST_JOIN_CTID_H
#define DIST_JOIN_CTID_H

#include "storage/itemptr.h"

extern int ctid_shift(Oid partition);
extern void unshift_ctid(ItemPointer tid);

#endif /* DIST_JOIN_CTID_H */
