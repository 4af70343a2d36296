/*
 * table_scan.h
 *		Run-time filters and prefetching for a table that a hash join reads.
 */
#ifndef DIST_JOIN_TABLE_SCAN_H
#define DIST_JOIN_TABLE_SCAN_H

#include "nodes/execnodes.h"

extern void assist_table_scan(HashJoinState *join, PlanState *scan,
							  int64 *rows_filtered);

#endif /* DIST_JOIN_TABLE_SCAN_H */
