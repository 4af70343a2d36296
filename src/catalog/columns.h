/*
 * columns.h
 *		Lists of a foreign table's columns, by attribute number.
 */
#ifndef DIST_JOIN_COLUMNS_H
#define DIST_JOIN_COLUMNS_H

#include "access/htup.h"
#include "nodes/primnodes.h"
#include "utils/relcache.h"

/* In place of a range table index: every Var that does not come from a subplan. */
#define ANY_TABLE 0

extern List *add_stored_columns(List *attnums, Relation rel);
extern List *add_whole_version(List *attnums, Relation rel);
extern List *add_used_columns(List *attnums, Relation rel, Node *exprs,
							  Index rtindex);
extern bool uses_system_columns(Node *exprs);
extern List *assignable_columns(Relation rel);
extern Var *column_var(Relation rel, Index rtindex, AttrNumber attnum);
extern bool equal_means_same(const Var *column);
extern bool is_in_unique_key(Relation rel, AttrNumber attnum);
extern void clear_system_columns(HeapTuple tuple);
extern HeapTuple form_version(Relation rel, List *attnums, const Datum *given,
							  const bool *given_null);
extern char *remote_column_list(Relation rel, List *attnums,
								const char *prefix);
extern char *returning_clause(Relation rel, List *attnums);

#endif /* DIST_JOIN_COLUMNS_H */
