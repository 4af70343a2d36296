/*
 * probe.h
 *		What a stream can do for the hash join that reads it.
 */
#ifndef DIST_JOIN_PROBE_H
#define DIST_JOIN_PROBE_H

#include "nodes/execnodes.h"

#include "executor/bloom.h"
#include "fragment.h"

/* Rows are decoded, and their buckets fetched, this many at a time. */
#define PREFETCH_ROWS 32

typedef struct Probe
{
	HashJoinState *join; /* NULL unless the stream is a hash join's input */
	bool is_build_side;
	AttrNumber filter_attno; /* the hash table's column to filter by, or 0 */
	int prefetch_column; /* the stream's column that picks a bucket, or -1 */
	bool key_is_int8;
} Probe;

extern Probe probe_join(HashJoinState *join, PlanState *consumer,
						const StreamSpec *spec);
extern Bloom probe_make_filter(const Probe *probe, const StreamSpec *spec);
extern bool probe_wants_prefetch(const Probe *probe);
extern void probe_prefetch(const Probe *probe, const Datum *values,
						   int ncolumns, int nrows);

#endif /* DIST_JOIN_PROBE_H */
