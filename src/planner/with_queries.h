/*
 * with_queries.h
 *		Seeing to it that a WITH query is computed once.
 */
#ifndef DIST_JOIN_WITH_QUERIES_H
#define DIST_JOIN_WITH_QUERIES_H

#include "planner/paths/planning.h"

/* The WITH queries that a plan computes more than once. */
typedef struct Repeats
{
	Bitmapset *locations; /* as in Planning.unshared */
	bool are_wrong;		  /* might one give other rows the second time? */
	Cost cost;			  /* to be added to the plan's */
} Repeats;

extern Repeats settle_with_queries(PlannedStmt *statement, Planning *state);

#endif /* DIST_JOIN_WITH_QUERIES_H */
