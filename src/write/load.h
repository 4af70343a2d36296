/*
 * load.h
 *		Sending rows to tables on datanodes in bulk.
 */
#ifndef DIST_JOIN_LOAD_H
#define DIST_JOIN_LOAD_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "transaction/command.h"

typedef struct Load Load;
typedef struct LoadTarget LoadTarget;

#define LOAD_OVERLAP 0x01  /* see begin_load() */
#define LOAD_FREEZE 0x02   /* the tables are new in this subtransaction */
#define LOAD_AS_OWNER 0x04 /* with just the rights of their owners */

/* The option of COPY by which a datanode is told of LOAD_AS_OWNER. */
#define AS_OWNER_OPTION "dist_join_as_owner"

extern Load *begin_load(int options, CommandId command_id);
extern LoadTarget *add_load_target(Load *load, Command command,
								   const char *table, TupleDesc desc);
extern List *add_load_targets(Load *load, List *nodes, Oid userid,
							  Relation rel);
extern void load_row(LoadTarget *target, TupleTableSlot *slot);
extern void finish_load(Load *load);
extern void forget_loads(int level);

#endif /* DIST_JOIN_LOAD_H */
