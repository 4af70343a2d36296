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

#define LOAD_OVERLAP 0x01 /* see begin_load() */
#define LOAD_FREEZE 0x02  /* the tables are new in this subtransaction */

extern Load *begin_load(int options);
extern LoadTarget *add_load_target(Load *load, const Datanode *node, Oid userid,
								   const char *table, TupleDesc desc);
extern List *add_load_targets(Load *load, List *nodes, Relation rel);
extern void load_row(LoadTarget *target, TupleTableSlot *slot);
extern void finish_load(Load *load);

extern char *qualified_name(Oid relid);

#endif /* DIST_JOIN_LOAD_H */
