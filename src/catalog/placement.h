/*
 * placement.h
 *		Where a partitioned table's rows are, according to the catalogs.
 */
#ifndef DIST_JOIN_PLACEMENT_H
#define DIST_JOIN_PLACEMENT_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

/* A column that the table is hashed on. */
typedef struct PlacementKey
{
	AttrNumber attnum;
	Oid opfamily;
	Oid collation;
} PlacementKey;

/* Nodes are places in the list of Datanodes. */
typedef struct Placement
{
	Bitmapset *nodes; /* that hold a partition */
	List *keys;		  /* NIL unless a hash of these decides a row's node */
	List *route;	  /* the node for each remainder of that hash */
	Oid stray;		  /* a partition that is on no datanode, if any */
} Placement;

extern Placement *get_placement(Oid relid, List *datanodes);
extern int get_partition_node(Oid relid, List *datanodes);

#endif /* DIST_JOIN_PLACEMENT_H */
