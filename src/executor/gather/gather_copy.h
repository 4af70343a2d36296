/*
 * gather_copy.h
 *		What a GATHER does about the copies that its fragment reads.
 */
#ifndef DIST_JOIN_GATHER_COPY_H
#define DIST_JOIN_GATHER_COPY_H

#include "utils/snapshot.h"

#include "common/fragment.h"

extern int64 *wanted_copy_versions(const Fragment *fragment, Snapshot snapshot);
extern bool copies_will_do(const Fragment *fragment, Oid userid,
						   const Request *request);
extern List *replace_copies(Fragment *fragment, Snapshot snapshot);

#endif /* DIST_JOIN_GATHER_COPY_H */
