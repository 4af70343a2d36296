/*
 * datanode.h
 *		What identifies a datanode.
 */
#ifndef DIST_JOIN_DATANODE_H
#define DIST_JOIN_DATANODE_H

typedef struct Datanode
{
	int position;  /* later ones have higher numbers */
	char *name;	   /* of the foreign server */
	Oid serverid;  /* the foreign server */
	Oid anchor;	   /* a foreign table on it, owned by whoever added it */
	char *node_id; /* how other nodes know it; NULL until it has been added */
} Datanode;

#endif /* DIST_JOIN_DATANODE_H */
