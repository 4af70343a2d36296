/*
 * remote_index.h
 *		Building and dropping the indexes of shards and copies, while writes go on.
 */
#ifndef DIST_JOIN_REMOTE_INDEX_H
#define DIST_JOIN_REMOTE_INDEX_H

#include "nodes/pg_list.h"

extern void build_remote_indexes(Oid indexid);
extern void rebuild_remote_indexes(Oid table, const char *command);
extern void drop_remote_indexes(Oid table, const char *name);
extern void commit_statement_so_far(void);
extern void commit_keeping_lock(Oid table);
extern void release_kept_lock(Oid table);
extern void mark_index_valid(Oid indexid);

#endif /* DIST_JOIN_REMOTE_INDEX_H */
