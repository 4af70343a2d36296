/*
 * table_scan.h
 *		Run-time filters and prefetching for a table that a hash join reads.
 */
#ifndef DIST_JOIN_TABLE_SCAN_H
#define DIST_JOIN_TABLE_SCAN_H

#include "executor/fragment/probe.h"

extern void prefetch_for_table(HashJoinState *join, PlanState *scan);
extern bool filter_table(const Probe *probe, int64 *rows_filtered);

#endif /* DIST_JOIN_TABLE_SCAN_H */
