/*
 * foreign_path.h
 *		Paths that read one foreign table.
 */
#ifndef DIST_JOIN_FOREIGN_PATH_H
#define DIST_JOIN_FOREIGN_PATH_H

#include "planner/paths/planning.h"

/* The fdw_private of a RelOptInfo. */
typedef struct ForeignRel
{
	Planning planning;	   /* in which its server is the only datanode */
	bool is_shard;		   /* of a distributed table */
	List *remote;		   /* the RestrictInfos that the datanode applies */
	double fetched;		   /* rows that are left after those */
	CurrentOfExpr *cursor; /* of a shard's WHERE CURRENT OF, or NULL */
} ForeignRel;

/* One item of an ORDER BY for the datanode. */
typedef struct ForeignSortKey
{
	Expr *expr;
	bool descending;
	bool nulls_first;
} ForeignSortKey;

extern bool server_can_compute(PlannerInfo *root, RelOptInfo *rel, Node *expr,
							   bool is_conditional);
extern List *foreign_sort_keys(PlannerInfo *root, RelOptInfo *rel,
							   List *pathkeys);

extern void size_foreign_table(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern void add_foreign_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern RowMarkType foreign_row_mark_type(RangeTblEntry *rte,
										 LockClauseStrength strength);

#endif /* DIST_JOIN_FOREIGN_PATH_H */
