/*
 * prefetch.h
 *		Loading a hash join's buckets ahead of its rows.
 */
#ifndef DIST_JOIN_PREFETCH_H
#define DIST_JOIN_PREFETCH_H

#include "nodes/execnodes.h"

/* Buckets are fetched for this many rows at a time. */
#define PREFETCH_ROWS 64

typedef struct Prefetch
{
	const HashJoinState *join;
	AttrNumber attno; /* the scan's column that picks a bucket, or 0 */
	bool key_is_int8;
	bool is_build_side;
} Prefetch;

extern Prefetch prefetch_for(const HashJoinState *join, const PlanState *scan);
extern bool prefetch_pays(const Prefetch *prefetch);
extern void prefetch_buckets(const Prefetch *prefetch, const Datum *keys,
							 int stride, int nrows);
extern void prefetch_for_later_batches(HashJoinState *join);

#endif /* DIST_JOIN_PREFETCH_H */
