/*
 * policy.h
 *		Row-level security for the rows written to a distributed table.
 */
#ifndef DIST_JOIN_POLICY_H
#define DIST_JOIN_POLICY_H

#include "nodes/parsenodes.h"

extern void enforce_policies(Query *query);

#endif /* DIST_JOIN_POLICY_H */
