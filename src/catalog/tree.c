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
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/cluster.h"
#include "catalog/tree.h"
#include "common/compat.h"

/* An entry of a cache, since each statement asks several times for a shard's parent. */
typedef struct Parent
{
	Oid partition;
	Oid parent;
} Parent;

static Parent parents[256];
static uint64 invalidations = 0;

static void
forget_parents(Datum arg, Oid relid)
{
	if (OidIsValid(relid))
		parents[relid % lengthof(parents)].partition = InvalidOid;
	else
		memset(parents, 0, sizeof(parents));
	invalidations++;
}

static Oid
parent_of(Oid partition)
{
	static bool is_watching = false;
	Parent *entry = &parents[partition % lengthof(parents)];
	uint64 seen = invalidations;
	Oid parent;

	if (entry->partition == partition)
		return entry->parent;
	if (!is_watching)
		CacheRegisterRelcacheCallback(forget_parents, 0);
	is_watching = true;

	parent = get_partition_parent(partition, true);
	if (seen == invalidations)
		*entry = (Parent){partition, parent};
	return parent;
}

/* The table itself, or its parent if it is a foreign partition of ours. */
Oid
distributed_table_of(Oid relid)
{
	if (get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		get_rel_relispartition(relid))
		relid = parent_of(relid);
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
