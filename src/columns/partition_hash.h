/*
 * partition_hash.h
 *		Hashing vectors of keys as hash partitioning does.
 */
#ifndef DIST_JOIN_PARTITION_HASH_H
#define DIST_JOIN_PARTITION_HASH_H

#include "columns/vector.h"
#include "common/keyhash.h"

extern void partition_hashes(KeyHash *functions, const List *attnos,
							 const Vector *columns, Selection rows,
							 uint64 *hashes);

#endif /* DIST_JOIN_PARTITION_HASH_H */
