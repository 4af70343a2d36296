/*
 * ddl_plan.h
 *		Looking at a DDL statement before core runs it.
 */
#ifndef DIST_JOIN_DDL_PLAN_H
#define DIST_JOIN_DDL_PLAN_H

#include "nodes/pg_list.h"

/* What a DDL statement needs beyond what the catalogs show afterwards. */
typedef struct DdlPlan
{
	List *tables;		/* the distributed and replicated ones it names */
	List *parents;		/* and those that only gain or lose a partition */
	bool remake_shards; /* core can only run it without foreign partitions */

	/*
	 * Column names, each followed by the SQL for its values in existing rows,
	 * or by NULL if only the coordinator could compute them.
	 */
	List *fills;	   /* of new columns */
	List *conversions; /* to a new type */
} DdlPlan;

extern void check_references(Node *stmt);
extern DdlPlan plan_ddl(Node *stmt, const char *query);

#endif /* DIST_JOIN_DDL_PLAN_H */
