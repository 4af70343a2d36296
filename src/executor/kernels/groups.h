/*
 * groups.h
 *		A hash table with one entry for each distinct key.
 */
#ifndef DIST_JOIN_GROUPS_H
#define DIST_JOIN_GROUPS_H

#include "executor/kernels/hash_key.h"

typedef struct GroupSlot
{
	uint32 hash;
	EntryNumber entry;
} GroupSlot;

typedef struct Groups
{
	/* The store's first columns.  The others are from a group's first row. */
	List *keys;
	Store store;
	GroupSlot *slots;
	uint32 mask; /* one less than there are slots */
} Groups;

extern Groups *groups_create(List *keys, const Shape *shapes, int ncolumns,
							 Size extra_size);
extern void groups_reset(Groups *groups);
extern void groups_find(Groups *groups, const Vector *columns,
						const uint64 *hashes, int count, bool may_add,
						EntryNumber *entries);

/* What it takes beside its store. */
static inline Size
groups_slots_size(const Groups *groups)
{
	return ((Size) groups->mask + 1) * sizeof(GroupSlot);
}

#endif /* DIST_JOIN_GROUPS_H */
