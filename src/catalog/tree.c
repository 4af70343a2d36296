/*
 * tree.c
 *		Finding one's way in a distributed table's partition tree.
 *
 * Its leaves are foreign tables, one for each shard.  Their parent is
 * partitioned by hash and has the shards' name; above it may be tables
 * partitioned by range or list.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/cluster.h"
#include "catalog/tree.h"
#include "common/compat.h"

/* The table itself, or its parent if it is a foreign partition of ours. */
Oid
distributed_table_of(Oid relid)
{
	if (get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		get_rel_relispartition(relid))
		relid = get_partition_parent(relid, true);
	return is_distributed_table(relid) ? relid : InvalidOid;
}

Oid
partition_root(Oid relid)
{
	List *ancestors =
		get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

	return ancestors ? llast_oid(ancestors) : relid;
}

/* A distributed table and its partitions, without the foreign ones. */
List *
distributed_tree(Oid relid)
{
	List *members = find_all_inheritors(relid, NoLock, NULL);
	List *tree = NIL;

	foreach_oid (member, members)
	{
		if (is_distributed_table(member))
			tree = lappend_oid(tree, member);
	}
	return tree;
}

/* A table's own foreign partitions. */
List *
shards_of(Oid relid)
{
	List *members = find_inheritance_children(relid, NoLock);
	List *shards = NIL;

	foreach_oid (member, members)
	{
		if (get_rel_relkind(member) == RELKIND_FOREIGN_TABLE)
			shards = lappend_oid(shards, member);
	}
	return shards;
}

List *
datanodes_of_shards(List *shards)
{
	List *nodes = NIL;

	foreach_oid (shard, shards)
		nodes = lappend(nodes, datanode_of(shard));
	return nodes;
}
