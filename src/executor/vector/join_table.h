/*
 * join_table.h
 *		The hash table of a Vector Hash Join, and its partitions.
 */
#ifndef DIST_JOIN_JOIN_TABLE_H
#define DIST_JOIN_JOIN_TABLE_H

#include "executor/kernels/hash_key.h"
#include "executor/vector/feed.h"
#include "executor/vector/nodes.h"

typedef struct JoinTable
{
	const JoinKind *kind;
	List *keys; /* the first columns of both feeds */
	Feed *outer;
	Feed *inner;
	double inner_rows; /* the estimate */

	Store store; /* an entry's extra byte says whether it has had a match */
	EntryNumber *buckets;
	uint32 mask;

	bool has_spilled;
	List *pending; /* pairs of partitions that are still to be joined */
	struct PartitionPair *current;
	bool has_more_pieces; /* of the current inner partition */
	MemoryReport report;
} JoinTable;

extern void join_table_fill(JoinTable *table);
extern bool join_table_advance(JoinTable *table);
extern const VectorBatch *join_table_next_outer(JoinTable *table,
												uint64 *hashes, bool *matched);
extern void join_table_note_matches(JoinTable *table, const bool *matched,
									int count);
extern void join_table_reset(JoinTable *table);

static inline bool *
entry_matched(const JoinTable *table, EntryNumber entry)
{
	return entry_extra(&table->store, store_entry(&table->store, entry));
}

#endif /* DIST_JOIN_JOIN_TABLE_H */
