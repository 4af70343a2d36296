/*
 * columns.h
 *		Lists of a foreign table's columns, by attribute number.
 */
#ifndef DIST_JOIN_COLUMNS_H
#define DIST_JOIN_COLUMNS_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* In place of a range table index: every Var that does not come from a subplan. */
#define ANY_TABLE 0

extern List *add_stored_columns(List *attnums, Relation rel);
extern List *add_whole_version(List *attnums, Relation rel);
extern List *add_used_columns(List *attnums, Relation rel, Node *exprs,
							  Index rtindex);
extern char *remote_column_list(Relation rel, List *attnums,
								const char *prefix);
extern char *returning_clause(Relation rel, List *attnums);

#endif /* DIST_JOIN_COLUMNS_H */
