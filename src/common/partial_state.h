/*
 * partial_state.h
 *		Which aggregates can pass their state from one node to another.
 */
#ifndef DIST_JOIN_PARTIAL_STATE_H
#define DIST_JOIN_PARTIAL_STATE_H

#include "nodes/pg_list.h"

extern Oid partial_state_type(void);
extern bool is_partial_state(Oid type);
extern Oid state_type_of(Oid aggregate, List *arg_types);
extern bool has_portable_state(Oid aggregate, List *arg_types);

#endif /* DIST_JOIN_PARTIAL_STATE_H */
