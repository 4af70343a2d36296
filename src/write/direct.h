/*
 * direct.h
 *		Writes that a datanode runs whole.
 */
#ifndef DIST_JOIN_DIRECT_H
#define DIST_JOIN_DIRECT_H

#include "foreign/fdwapi.h"

extern void begin_direct_modify(ForeignScanState *node, int eflags);
extern TupleTableSlot *iterate_direct_modify(ForeignScanState *node);
extern void end_direct_modify(ForeignScanState *node);
extern void truncate_foreign_tables(List *rels, DropBehavior behavior,
									bool restart_sequences);

#endif /* DIST_JOIN_DIRECT_H */
