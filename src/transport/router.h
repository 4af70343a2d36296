/*
 * router.h
 *		Sorting a stream's rows into batches for the nodes that receive them.
 */
#ifndef DIST_JOIN_ROUTER_H
#define DIST_JOIN_ROUTER_H

#include "executor/tuptable.h"

#include "columns/bloom.h"
#include "columns/vector.h"
#include "common/fragment.h"

/* Takes a batch for a node; flags are those of a message. */
typedef void (*BatchSink)(void *arg, int node, uint32 flags, const char *batch,
						  Size size);

typedef struct Router Router;

extern Router *router_create(const StreamSpec *spec, TupleDesc desc, int nnodes,
							 int self, BatchSink sink, void *arg);
extern void router_add_filter(Router *router, int node, List *attnos,
							  Bloom bloom);
extern bool router_add(Router *router, TupleTableSlot *slot);
extern bool router_takes_vectors(const Router *router);
extern bool router_add_vectors(Router *router, const VectorBatch *batch);
extern int64 router_finish(Router *router);

#endif /* DIST_JOIN_ROUTER_H */
