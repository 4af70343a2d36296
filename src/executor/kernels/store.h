/*
 * store.h
 *		The rows of a hash table.
 */
#ifndef DIST_JOIN_STORE_H
#define DIST_JOIN_STORE_H

#include "columns/arena.h"

/* The number of a stored row.  Row 0 is all nulls, and stands for none. */
typedef uint32 EntryNumber;
#define NO_ENTRY 0

/* Behind its values come their null flags, then room for the table's own use. */
typedef struct Entry
{
	uint32 hash;
	EntryNumber next; /* in its chain */
	Datum values[FLEXIBLE_ARRAY_MEMBER];
} Entry;

/* Entries lie end to end, so a match costs one cache miss whatever its columns. */
typedef struct Store
{
	int ncolumns;
	const Shape *shapes;
	bool *has_nulls; /* for each column */
	Size nulls_offset;
	Size extra_offset;
	Size entry_size;
	char *allocation;
	char *entries;
	EntryNumber end; /* the next one to be added */
	Size capacity;
	Arena arena;
} Store;

static inline Entry *
store_entry(const Store *store, EntryNumber number)
{
	return (Entry *) (store->entries + number * store->entry_size);
}

static inline bool *
entry_nulls(const Store *store, const Entry *entry)
{
	return (bool *) entry + store->nulls_offset;
}

static inline void *
entry_extra(const Store *store, const Entry *entry)
{
	return (char *) entry + store->extra_offset;
}

static inline uint32
store_count(const Store *store)
{
	return store->end - 1;
}

extern void *allocate_table(MemoryContext context, Size size);
extern void store_init(Store *store, const Shape *shapes, int ncolumns,
					   Size extra_size);
extern void store_reserve(Store *store, double capacity);
extern void store_reset(Store *store);
extern void store_add(Store *store, const Vector *columns, const uint64 *hashes,
					  Selection rows);
extern Vector store_gather(const Store *store, int column,
						   const EntryNumber *entries, Selection rows,
						   bool has_missing, VectorSpace *space);
extern int store_list(const Store *store, EntryNumber *last, int most,
					  EntryNumber *entries);
extern Size store_size(const Store *store);
extern bool store_is_full(const Store *store, Size other_size);

#endif /* DIST_JOIN_STORE_H */
