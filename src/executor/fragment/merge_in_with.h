/*
 * merge_in_with.h
 *		MERGE as a WITH query, on the versions that reject it.
 */
#ifndef DIST_JOIN_MERGE_IN_WITH_H
#define DIST_JOIN_MERGE_IN_WITH_H

#include "nodes/parsenodes.h"

extern List *take_merges(RawStmt *raw);
extern List *analyze_with_merges(RawStmt *raw, List *merges, const char *sql,
								 Oid **types, int *ntypes);

#endif /* DIST_JOIN_MERGE_IN_WITH_H */
