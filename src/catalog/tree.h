/*
 * tree.h
 *		Finding one's way in a distributed table's partition tree.
 */
#ifndef DIST_JOIN_TREE_H
#define DIST_JOIN_TREE_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

extern Oid distributed_table_of(Oid relid);
extern Oid partition_root(Oid relid);
extern List *distributed_tree(Oid relid);
extern bool is_leaf_table(Oid relid);
extern bool has_own_shards(Oid relid);
extern List *leaf_tables(Oid relid);
extern bool is_distribution_column(Oid relid, const char *column);
extern AttrNumber hash_key_of(Oid leaf);
extern Bitmapset *placing_columns(Oid relid);
extern List *shards_of(Oid relid);
extern List *datanodes_of_table(Oid relid);
extern List *datanodes_of_shards(List *shards);

#endif /* DIST_JOIN_TREE_H */
