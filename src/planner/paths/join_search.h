/*
 * join_search.h
 *		The search for the ways to join two relations.
 *
 * Sides are numbered: 0 is the outer, 1 the inner.
 */
#ifndef DIST_JOIN_JOIN_SEARCH_H
#define DIST_JOIN_JOIN_SEARCH_H

#include "planner/paths/ship.h"

typedef struct JoinSearch
{
	PlannerInfo *root;
	RelOptInfo *rel;
	JoinType type;
	RelOptInfo *rels[2];
	int fixed; /* the side with the table that a fragment writes to, or -1 */

	List *keys; /* JoinKeys */
	List *join_quals;
	List *quals;
	List *late; /* quals with a correlated subquery, applied last */
	List *hidden;
	List *stand_ins;
	Shipment shipment;
	double selectivity; /* of the quals that are deferred */
	double matches[2];	/* see matches_by_index() */

	/* These follow from the candidates of the sides. */
	List *candidates[2];
	Candidate *cheapest[2];
	Needs context; /* of the two cheapest together */
	int nnodes;
	double scale;
	Cost work; /* the same wherever the rows meet */

	Decision *decision;
	List *results;
	Candidate *best;   /* of the results */
	bool has_improved; /* has this search added any? */
} JoinSearch;

/* join_moves.c */
extern bool set_join_sides(JoinSearch *search, List *outer, List *inner);
extern Candidate *make_join(const JoinSearch *search, Candidate *outer,
							Candidate *inner);
extern void keep_join(JoinSearch *search, Candidate *join);
extern void consider_all_moves(JoinSearch *search);
extern Candidate *join_again(const Candidate *join, Candidate *outer,
							 Candidate *inner);

/* join_lookup.c */
extern Cost lookup_cost(const JoinSearch *search, int side,
						const Candidate *table, double probes,
						DistributionKind probes_are);
extern void consider_lookup(JoinSearch *search);

/* hints.c */
extern void judge_move(const JoinSearch *search, int side,
					   const Distribution *to, Needs *needs);

#endif /* DIST_JOIN_JOIN_SEARCH_H */
