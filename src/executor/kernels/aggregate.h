/*
 * aggregate.h
 *		Aggregates that take a batch at a time.
 */
#ifndef DIST_JOIN_AGGREGATE_H
#define DIST_JOIN_AGGREGATE_H

#include "nodes/execnodes.h"

#include "columns/vector.h"

typedef struct Aggregate Aggregate;

/* Takes some rows in their order.  Each row's state is "offset" bytes into its group's. */
typedef void (*AdvanceMethod)(Aggregate *aggregate, const Vector *args,
							  Selection rows, char *const *groups);

/*
 * Gives the result as a vector holds it, or for a partial aggregate what core's would pass on.
 * It may allocate.
 */
typedef NullableDatum (*FinishMethod)(Aggregate *aggregate, void *state);

typedef struct AggregateMethods
{
	AdvanceMethod advance;
	FinishMethod finish;
	Size state_size;  /* a state starts out as zeros */
	bool skips_nulls; /* then it is given no row with a null argument */
} AggregateMethods;

struct Aggregate
{
	AggregateMethods methods;
	Aggref *aggref;
	Shape shape;	   /* of the result */
	bool may_be_large; /* nothing limits the size of its state or its result */
	Size offset;
	int option;			  /* the methods' own */
	ExprContext *states;  /* has the memory for what states point to */
	ExprContext *scratch; /* and this for the time of one call */
	struct CoreAggregate *core;
};

/* sums.c */
extern AggregateMethods aggregate_kernel(const Aggref *aggref, int *option);

/* aggregate.c */
extern bool can_aggregate(const Aggref *aggref);
extern Aggregate *aggregate_create(Aggref *aggref, ExprContext *states,
								   ExprContext *scratch);
extern Datum core_partial_state(Aggregate *aggregate, Datum only_value);

#endif /* DIST_JOIN_AGGREGATE_H */
