/*
 * probe.h
 *		Run-time filters from a hash join to the scan that probes it.
 */
#ifndef DIST_JOIN_PROBE_H
#define DIST_JOIN_PROBE_H

#include "nodes/execnodes.h"

#include "transport/bloom.h"

/* A key of a join that drops the outer rows without a match. */
typedef struct Probe
{
	HashJoinState *join; /* NULL if there is nothing to filter by */
	AttrNumber scan_attno;
	AttrNumber build_attno;
	double rows; /* expected of the scan */
} Probe;

extern Var *as_var(Expr *expr);
extern AttrNumber scanned_column(const PlanState *scan, Expr *key);
extern Probe probe_for(HashJoinState *join, AttrNumber scan_attno, double rows);
extern Bloom probe_make_filter(const Probe *probe);

#endif /* DIST_JOIN_PROBE_H */
