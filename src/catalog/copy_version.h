/*
 * copy_version.h
 *		The version of a replicated table, and of each of its copies.
 */
#ifndef DIST_JOIN_COPY_VERSION_H
#define DIST_JOIN_COPY_VERSION_H

#include "utils/snapshot.h"

/* Nothing is known of the rows. */
#define NO_COPY_VERSION 0

extern int64 new_copy_version(void);
extern int64 get_copy_version(Oid relid, Snapshot snapshot);
extern int64 set_copy_version(Oid relid, int64 version);

#endif /* DIST_JOIN_COPY_VERSION_H */
