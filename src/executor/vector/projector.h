/*
 * projector.h
 *		Filtering and projecting the batches that a node reads.
 */
#ifndef DIST_JOIN_PROJECTOR_H
#define DIST_JOIN_PROJECTOR_H

#include "executor/kernels/scope.h"

/* Goes on to the next batch, and returns its number of rows; 0 at the end. */
typedef int (*BatchReader)(void *arg);

typedef struct Projector
{
	Scope *scope;
	BatchReader read; /* takes the loader's argument */
	List **filters;	  /* RuntimeFilters, which come first; or NULL */
	List *conditions;
	List *outputs;

	int next; /* the first live row that is still to be projected */
	bool is_done;
	VectorBatch batch;
} Projector;

extern Projector *projector_create(PlanState *parent, List *quals, List *exprs,
								   BatchReader read, ColumnLoader load,
								   void *arg);
extern const VectorBatch *projector_next(Projector *projector);
extern void projector_restart(Projector *projector);

#endif /* DIST_JOIN_PROJECTOR_H */
