/*
 * open_scan.h
 *		The SELECTs that a coordinator reads in parts.
 */
#ifndef DIST_JOIN_OPEN_SCAN_H
#define DIST_JOIN_OPEN_SCAN_H

#include "utils/portal.h"

extern Portal open_scan(int number, CachedPlanSource *source,
						ParamListInfo params);
extern Portal find_scan(int number);
extern void close_other_scans(List *numbers);
extern void forget_scans(void);

#endif /* DIST_JOIN_OPEN_SCAN_H */
