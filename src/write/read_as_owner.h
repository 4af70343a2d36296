/*
 * read_as_owner.h
 *		Reading a shard with the rights of its owner.
 */
#ifndef DIST_JOIN_READ_AS_OWNER_H
#define DIST_JOIN_READ_AS_OWNER_H

#include "access/tupdesc.h"

#define WHOLE_VALUES (-1)
#define NARROW_PREFIX 'n'
#define WIDE_PREFIX 'w'

extern char *as_owner_command(const char *table, const char *sql);
extern char *read_as_owner_command(const char *table, const char *query,
								   TupleDesc desc, int64 wide_bytes);

#endif /* DIST_JOIN_READ_AS_OWNER_H */
