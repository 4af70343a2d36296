/*
 * probe.h
 *		Run-time filters from a hash join to the scan that probes it.
 */
#ifndef DIST_JOIN_PROBE_H
#define DIST_JOIN_PROBE_H

#include "nodes/execnodes.h"

#include "transport/bloom.h"

/* Keys of a join that drops the outer rows without a match, which one scan below it supplies. */
typedef struct Probe
{
	HashJoinState *join;
	PlanState *scan;
	List *scan_attnos;
	List *build_attnos;
} Probe;

extern Var *as_var(Expr *expr);
extern AttrNumber scanned_column(const PlanState *scan, Expr *key);
extern List *find_probes(HashJoinState *join);
extern void await_hash_table(const Probe *probe);
extern Bloom probe_make_filter(const Probe *probe);

#endif /* DIST_JOIN_PROBE_H */
