/*
 * own_table.h
 *		Reading and writing the extension's own tables, whoever the user is.
 */
#ifndef DIST_JOIN_OWN_TABLE_H
#define DIST_JOIN_OWN_TABLE_H

#include "access/htup.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

extern Oid own_relid(const char *name);
extern Datum own_value(Relation rel, HeapTuple tuple, const char *column);
extern HeapTuple own_tuple(Relation rel, int count, const char *const *columns,
						   const Datum *values);
extern List *own_rows(Relation rel, Snapshot snapshot);

#endif /* DIST_JOIN_OWN_TABLE_H */
