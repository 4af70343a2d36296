/*
 * key_joins.h
 *		Estimating joins on all columns of a unique key.
 */
#ifndef DIST_JOIN_KEY_JOINS_H
#define DIST_JOIN_KEY_JOINS_H

#include "nodes/pathnodes.h"

extern void assume_foreign_keys(PlannerInfo *root, List *rels);

#endif /* DIST_JOIN_KEY_JOINS_H */
