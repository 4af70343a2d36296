/*
 * runtime_filter.h
 *		Dropping rows early that a hash join further up has no match for.
 */
#ifndef DIST_JOIN_RUNTIME_FILTER_H
#define DIST_JOIN_RUNTIME_FILTER_H

#include "columns/bloom.h"
#include "executor/kernels/hash_key.h"
#include "executor/kernels/scope.h"

/* One of a join's keys, where a node further down returns it. */
typedef struct FilterColumn
{
	const OpExpr *clause;
	int stored;		  /* the key's number, from 0 */
	AttrNumber attno; /* in the node's result */
} FilterColumn;

typedef struct RuntimeFilter
{
	PlanState *join;
	PlanState *target;
	List *columns;
	List *keys;			  /* a HashedKey for each */
	const Store *store;	  /* once the join has all its inner rows in memory */
	int64 *rows_filtered; /* a further count of what it drops, or NULL */
	bool is_redundant;	  /* the target has no use for it, or passes it on */

	/* One of these, once it is worth making. */
	Bloom bloom;
	uint64 *bitmap; /* a bit for each integer from "lowest" on */
	int64 lowest;
	uint64 range;

	int64 rows_seen;
	int tested; /* in the current trial */
	int passed;
	double passing_share; /* in the last one */
} RuntimeFilter;

extern List *place_runtime_filters(PlanState *join, List *clauses, List *keys);
extern void apply_runtime_filters(List *filters, Scope *scope, List *outputs);
extern int filter_read_keys(const RuntimeFilter *filter, EntryNumber *last,
							Vector *columns, VectorSpace *spaces);

#endif /* DIST_JOIN_RUNTIME_FILTER_H */
