/*
 * load.h
 *		Sending rows to tables on datanodes in bulk.
 */
#ifndef DIST_JOIN_LOAD_H
#define DIST_JOIN_LOAD_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "cluster/catalog.h"

typedef struct Load Load;
typedef struct LoadTarget LoadTarget;

extern Load *begin_load(bool overlap);
extern LoadTarget *add_load_target(Load *load, const Datanode *node, Oid userid,
								   const char *table, TupleDesc desc);
extern void load_row(LoadTarget *target, TupleTableSlot *slot);
extern void finish_load(Load *load);
extern void forget_load(Load *load);

extern char *qualified_name(Oid relid);

#endif /* DIST_JOIN_LOAD_H */
