/*
 * bulk_insert.h
 *		Storing the rows of a plain INSERT ... SELECT many at a time.
 */
#ifndef DIST_JOIN_BULK_INSERT_H
#define DIST_JOIN_BULK_INSERT_H

#include "nodes/execnodes.h"

extern bool can_insert_in_bulk(const PlanState *top);
extern uint64 insert_in_bulk(PlanState *top);

#endif /* DIST_JOIN_BULK_INSERT_H */
