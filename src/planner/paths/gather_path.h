/*
 * gather_path.h
 *		Letting candidates compete with core's paths.
 */
#ifndef DIST_JOIN_GATHER_PATH_H
#define DIST_JOIN_GATHER_PATH_H

#include "planner/paths/planning.h"

/* What a GATHER runs first, in the hope of enough rows; see first_page.c. */
typedef struct Attempts
{
	Candidate *candidate;
	Const *size; /* of its page, to be set to each of these in turn: */
	List *sizes;
	int rows_needed;
} Attempts;

/* gather_path.c */
typedef struct StreamingPath
{
	CustomPath custom; /* its custom_paths feed streams */
	Candidate *candidate;
	List *outputs; /* what the datanodes return */
	bool filters;  /* are the table's quals left to the coordinator? */
	const Attempts *attempts; /* or NULL */
} StreamingPath;

extern List *pinning_values(const Candidate *candidate);
extern Path *create_streaming_path(RelOptInfo *rel, Candidate *candidate,
								   PathTarget *target);
extern Path *cheapest_streaming_path(RelOptInfo *rel, List *candidates,
									 PathTarget *target);
extern bool belongs_on_datanodes(const Candidate *candidate);
extern bool offer_path(RelOptInfo *rel, Path *path, bool force);

/* fallback.c */
typedef struct Fallback
{
	const Candidate *broadcast;
	double row_limit;
	Candidate *candidate; /* the whole fragment, without that broadcast */
} Fallback;

extern List *plan_fallbacks(const Candidate *candidate);

#endif /* DIST_JOIN_GATHER_PATH_H */
