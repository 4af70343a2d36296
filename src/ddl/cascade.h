/*
 * cascade.h
 *		Refusing what DROP ... CASCADE would do only because a table is distributed.
 */
#ifndef DIST_JOIN_CASCADE_H
#define DIST_JOIN_CASCADE_H

#include "nodes/pg_list.h"

typedef struct Cascade
{
	const Node *stmt; /* NULL if the statement is no such DROP */
	bool had_tables;
	List *keys;		 /* of the distributed tables that have gone */
	List *shortened; /* OIDs of the relations that have lost a column */
} Cascade;

extern Cascade begin_cascade(const Node *stmt);
extern void note_cascade(Cascade *cascade, Oid relid, int column);
extern void check_cascade(const Cascade *cascade);

#endif /* DIST_JOIN_CASCADE_H */
