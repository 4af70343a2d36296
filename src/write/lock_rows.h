/*
 * lock_rows.h
 *		The plan node that locks rows before an UPDATE or a DELETE changes them.
 */
#ifndef DIST_JOIN_LOCK_ROWS_H
#define DIST_JOIN_LOCK_ROWS_H

#include "nodes/extensible.h"

extern const CustomScanMethods lock_rows_methods;

extern void add_row_locks(PlannedStmt *statement);

#endif /* DIST_JOIN_LOCK_ROWS_H */
