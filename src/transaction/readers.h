/*
 * readers.h
 *		Functions in C that run queries under their caller's snapshot.
 */
#ifndef DIST_JOIN_READERS_H
#define DIST_JOIN_READERS_H

#include "nodes/plannodes.h"

extern bool is_reader_in_c(Oid function);
extern List *builtin_readers_in(Query *query);

#endif /* DIST_JOIN_READERS_H */
