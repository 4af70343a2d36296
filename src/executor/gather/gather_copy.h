/*
 * gather_copy.h
 *		What a GATHER does about the copies that its fragment reads.
 */
#ifndef DIST_JOIN_GATHER_COPY_H
#define DIST_JOIN_GATHER_COPY_H

#include "utils/snapshot.h"

#include "common/fragment.h"
#include "transaction/command.h"

extern int64 *wanted_copy_versions(const Fragment *fragment, Snapshot snapshot);
extern bool copies_will_do(const Fragment *fragment, const Request *request,
						   const Command *pattern);
extern void forget_copy_versions(void);
extern List *replace_copies(Fragment *fragment, Snapshot snapshot);

#endif /* DIST_JOIN_GATHER_COPY_H */
