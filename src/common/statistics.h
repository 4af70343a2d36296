/*
 * statistics.h
 *		Telling core's planner what we know of a column.
 */
#ifndef DIST_JOIN_STATISTICS_H
#define DIST_JOIN_STATISTICS_H

#include "utils/selfuncs.h"

extern void set_distinct_values(VariableStatData *data, double count);
extern void narrow_to_filtered_rows(RelOptInfo *rel);

#endif /* DIST_JOIN_STATISTICS_H */
