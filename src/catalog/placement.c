/*
 * placement.c
 *		Where a partitioned table's rows are, according to the catalogs.
 *
 * It makes no difference whether distribute() or a person built the table.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "catalog/cluster.h"
#include "catalog/placement.h"
#include "common/compat.h"

/* The datanode that holds a leaf partition, or -1. */
int
get_partition_node(Oid relid, List *datanodes)
{
	Oid serverid;

	if (get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE)
		return -1;

	serverid = GetForeignServerIdByRelId(relid);
	foreach_ptr (Datanode, datanode, datanodes)
	{
		if (datanode->serverid == serverid)
			return foreach_current_index(datanode);
	}
	return -1;
}

/* Eight partitions dealt out to four nodes place rows as four would. */
static List *
shortest_route(List *route)
{
	int modulus = list_length(route);

	for (int period = 1; period < modulus; period++)
	{
		bool repeats = modulus % period == 0;

		for (int i = period; repeats && i < modulus; i++)
			repeats = list_nth_int(route, i) == list_nth_int(route, i - period);
		if (repeats)
			return list_truncate(route, period);
	}
	return route;
}

/* Fill in the keys and route, if each hash partition is on one node. */
static void
place_by_hash(Placement *placement, Oid root, Relation table, List *partitions)
{
	PartitionKey key = RelationGetPartitionKey(table);
	PartitionBoundInfo bounds =
		RelationGetPartitionDesc(table, true)->boundinfo;
	List *keys = NIL;
	List *route = NIL;

	for (int i = 0; i < key->partnatts; i++)
	{
		PlacementKey *column = palloc(sizeof(PlacementKey));

		if (key->partattrs[i] == InvalidAttrNumber)
			return;
		column->attnum =
			get_attnum(root, get_attname(RelationGetRelid(table),
										 key->partattrs[i], false));
		column->opfamily = key->partopfamily[i];
		column->collation = key->partcollation[i];
		keys = lappend(keys, column);
	}

	for (int remainder = 0; remainder < bounds->nindexes; remainder++)
	{
		/*
		 * No row has a remainder that lacks a partition, so any node will do.
		 */
		const Placement *partition =
			list_nth(partitions, Max(bounds->indexes[remainder], 0));
		int node;

		if (!bms_get_singleton_member(partition->nodes, &node))
			return;
		route = lappend_int(route, node);
	}

	placement->keys = keys;
	placement->route = shortest_route(route);
}

static bool
placed_alike(const Placement *a, const Placement *b)
{
	if (list_length(a->keys) != list_length(b->keys) ||
		!equal(a->route, b->route))
		return false;

	foreach_ptr (PlacementKey, key, a->keys)
	{
		const PlacementKey *other =
			list_nth(b->keys, foreach_current_index(key));

		if (key->attnum != other->attnum || key->opfamily != other->opfamily ||
			key->collation != other->collation)
			return false;
	}
	return true;
}

/* Ranges or lists that are all hashed alike leave the whole hashed. */
static void
place_like_partitions(Placement *placement, List *partitions)
{
	const Placement *first = linitial(partitions);

	foreach_ptr (Placement, partition, partitions)
	{
		if (!placed_alike(partition, first))
			return;
	}
	placement->keys = first->keys;
	placement->route = first->route;
}

static Placement *
place_subtree(Oid root, Oid relid, List *datanodes)
{
	Placement *placement = palloc0(sizeof(Placement));
	List *partitions = NIL;
	PartitionDesc desc;
	Relation table;

	check_stack_depth();

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
	{
		int node = get_partition_node(relid, datanodes);

		if (node < 0)
			placement->stray = relid;
		else
			placement->nodes = bms_make_singleton(node);
		return placement;
	}

	table = table_open(relid, AccessShareLock);
	desc = RelationGetPartitionDesc(table, true);
	for (int i = 0; i < desc->nparts; i++)
	{
		Placement *partition = place_subtree(root, desc->oids[i], datanodes);

		placement->nodes = bms_add_members(placement->nodes, partition->nodes);
		if (OidIsValid(partition->stray))
			placement->stray = partition->stray;
		partitions = lappend(partitions, partition);
	}

	if (partitions != NIL &&
		RelationGetPartitionKey(table)->strategy == PARTITION_STRATEGY_HASH)
		place_by_hash(placement, root, table, partitions);
	if (partitions != NIL && placement->keys == NIL)
		place_like_partitions(placement, partitions);

	table_close(table, NoLock);
	return placement;
}

Placement *
get_placement(Oid relid, List *datanodes)
{
	return place_subtree(relid, relid, datanodes);
}
