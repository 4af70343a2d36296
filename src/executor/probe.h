/*
 * probe.h
 *		Run-time filters from a hash join to the stream that probes it.
 */
#ifndef DIST_JOIN_PROBE_H
#define DIST_JOIN_PROBE_H

#include "nodes/execnodes.h"

#include "executor/bloom.h"
#include "fragment.h"

extern AttrNumber scanned_column(const PlanState *scan, Expr *key);
extern AttrNumber probe_filter_column(HashJoinState *join,
									  const StreamSpec *spec);
extern Bloom probe_make_filter(HashJoinState *join, AttrNumber attno,
							   const StreamSpec *spec);

#endif /* DIST_JOIN_PROBE_H */
