/*
 * copies.h
 *		When the copies of a replicated table may be read in its place.
 */
#ifndef DIST_JOIN_COPIES_H
#define DIST_JOIN_COPIES_H

#include "nodes/pg_list.h"

extern void init_copies(void);
extern bool may_read_copies(Oid relid);
extern bool copies_have_version(Oid relid, int64 version, List *nodes,
								Oid userid);
extern void forget_copy_versions(void);

#endif /* DIST_JOIN_COPIES_H */
