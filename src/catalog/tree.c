/*
 * tree.c
 *		Finding one's way in a distributed table's partition tree.
 *
 * At the bottom are foreign tables, one for each shard. Their parent, which we call a
 * leaf, is partitioned by hash and has the shards' name; above it may be tables
 * partitioned by range or list.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_partitioned_table.h"
#include "optimizer/optimizer.h"
#include "partitioning/partdesc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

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

/* The test saves a scan of pg_inherits. */
static List *
ancestors_of(Oid relid)
{
	return get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
}

Oid
partition_root(Oid relid)
{
	List *ancestors = ancestors_of(relid);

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

/* Those that have a table's own shards, or its copies. */
List *
datanodes_of_table(Oid relid)
{
	return get_table_kind(relid) == TABLE_REPLICATED
			   ? get_datanodes()
			   : datanodes_of_shards(shards_of(relid));
}

/* Is it one of those whose partitions are shards? */
bool
is_leaf_table(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(relid));
	bool is_hashed;

	if (!HeapTupleIsValid(tuple))
		return false;
	is_hashed = ((Form_pg_partitioned_table) GETSTRUCT(tuple))->partstrat ==
				PARTITION_STRATEGY_HASH;
	ReleaseSysCache(tuple);
	return is_hashed;
}

/* The same for any relation: did distribute() give it shards, rather than its partitions? */
bool
has_own_shards(Oid relid)
{
	return is_distributed_table(relid) && is_leaf_table(relid);
}

/* Those of a distributed table's tree.  It may be the only one itself. */
List *
leaf_tables(Oid relid)
{
	List *leaves = NIL;

	if (is_leaf_table(relid))
		return list_make1_oid(relid);
	foreach_oid (child, find_inheritance_children(relid, NoLock))
		leaves = list_concat(leaves, leaf_tables(child));
	return leaves;
}

AttrNumber
hash_key_of(Oid leaf)
{
	Relation rel = table_open(leaf, AccessShareLock);
	AttrNumber key = get_partition_col_attnum(RelationGetPartitionKey(rel), 0);

	table_close(rel, NoLock);
	return key;
}

/* Are there shards in a distributed table's tree that go by this column? */
bool
is_distribution_column(Oid relid, const char *column)
{
	List *leaves = leaf_tables(relid);

	return leaves != NIL && get_attnum(linitial_oid(leaves), column) ==
								hash_key_of(linitial_oid(leaves));
}

static Bitmapset *
add_key_columns(Bitmapset *attnums, Oid root, Relation rel)
{
	PartitionKey key = RelationGetPartitionKey(rel);
	List *own = NIL;

	for (int i = 0; i < key->partnatts; i++)
		own = lappend_int(own, key->partattrs[i]);
	foreach_node (Var, var, pull_var_clause((Node *) key->partexprs, 0))
		own = lappend_int(own, var->varattno);

	foreach_int (attnum, own)
	{
		if (attnum > 0)
			attnums = bms_add_member(
				attnums, get_attnum(root, get_attname(RelationGetRelid(rel),
													  attnum, false)));
	}
	return attnums;
}

static Bitmapset *
add_tree_keys(Bitmapset *attnums, Oid root, Oid relid, bool *has_seen_leaf)
{
	bool is_leaf = is_leaf_table(relid);
	Relation rel;
	PartitionDesc partitions;

	/* All leaves have the same key, and there may be thousands. */
	if ((is_leaf && *has_seen_leaf) ||
		(rel = try_table_open(relid, AccessShareLock)) == NULL)
		return attnums;
	*has_seen_leaf |= is_leaf;

	attnums = add_key_columns(attnums, root, rel);
	partitions = RelationGetPartitionDesc(rel, true);
	for (int i = 0; !is_leaf && i < partitions->nparts; i++)
	{
		if (!partitions->is_leaf[i])
			attnums = add_tree_keys(attnums, root, partitions->oids[i],
									has_seen_leaf);
		partitions = RelationGetPartitionDesc(rel, true);
	}
	table_close(rel, NoLock);
	return attnums;
}

/* The attnums of the columns that decide which shard a row of a table is in, if any. */
Bitmapset *
placing_columns(Oid relid)
{
	Bitmapset *attnums = add_tree_keys(NULL, relid, relid, &(bool){false});

	foreach_oid (ancestor, ancestors_of(relid))
	{
		Relation rel = table_open(ancestor, AccessShareLock);

		attnums = add_key_columns(attnums, relid, rel);
		table_close(rel, NoLock);
	}
	return attnums;
}
