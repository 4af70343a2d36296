/*
 * merge.h
 *		Merging the datanodes' sorted results.
 */
#ifndef DIST_JOIN_MERGE_H
#define DIST_JOIN_MERGE_H

#include "executor/gather/dispatch.h"

typedef struct Merge Merge;

extern Merge *merge_begin(Dispatch *dispatch, int nnodes, TupleDesc desc,
						  List *order);
extern bool merge_next(Merge *merge, Datum *values, bool *isnull);

#endif /* DIST_JOIN_MERGE_H */
