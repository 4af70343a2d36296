/*
 * conflict.h
 *		Telling a shard which of its keys an ON CONFLICT is about.
 */
#ifndef DIST_JOIN_CONFLICT_H
#define DIST_JOIN_CONFLICT_H

#include "nodes/pg_list.h"

extern char *conflict_target(Oid relid, List *arbiters);

#endif /* DIST_JOIN_CONFLICT_H */
