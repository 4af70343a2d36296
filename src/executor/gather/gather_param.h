/*
 * gather_param.h
 *		The values that the coordinator computes for a datanode.
 */
#ifndef DIST_JOIN_GATHER_PARAM_H
#define DIST_JOIN_GATHER_PARAM_H

#include "nodes/execnodes.h"

#include "common/fragment.h"

typedef struct GatherParams
{
	List *exprs;	/* ExprStates */
	List *fallible; /* the places of those that could raise an error */
	ExprContext *econtext;
	MemoryContext context;
	List *values; /* the last ParamValues, in that context */
} GatherParams;

extern bool is_known_at_start(const ExprState *expr,
							  const ExprContext *econtext);
extern List *evaluate_params(GatherParams *params, bool plan_only);
extern List *last_params(const GatherParams *params);
extern void check_functions(List *functions);

#endif /* DIST_JOIN_GATHER_PARAM_H */
