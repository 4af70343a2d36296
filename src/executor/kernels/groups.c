/*
 * groups.c
 *		A hash table with one entry for each distinct key.
 *
 * A whole batch is first looked up by its hashes alone, and then the keys are compared
 * column by column.  The few rows that this proves wrong are looked up one at a time.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "executor/kernels/groups.h"

/* With few keys in so many, a lookup seldom has to try a second one. */
#define INITIAL_SLOTS 256

/* Fewer stay in the processor's cache. */
#define PREFETCH_MIN_SLOTS 16384

Groups *
groups_create(List *keys, const Shape *shapes, int ncolumns, Size extra_size)
{
	Groups *groups = palloc0(sizeof(Groups));

	groups->keys = keys;
	store_init(&groups->store, shapes, ncolumns, extra_size);
	groups_reset(groups);
	return groups;
}

static void
make_slots(Groups *groups, uint32 nslots)
{
	if (groups->slots)
		pfree(groups->slots);
	groups->mask = nslots - 1;
	groups->slots = memset(allocate_table(GetMemoryChunkContext(groups),
										  groups_slots_size(groups)),
						   0, groups_slots_size(groups));
}

void
groups_reset(Groups *groups)
{
	store_reset(&groups->store);
	make_slots(groups, INITIAL_SLOTS);
}

/* Keep half of the slots free, even if all of the next rows are new. */
static void
make_room(Groups *groups, int count)
{
	const Store *store = &groups->store;

	if (2 * (store->end + count) <= groups->mask)
		return;

	make_slots(groups, pg_nextpower2_32(2 * (store->end + count) + 1));
	for (EntryNumber entry = 1; entry < store->end; entry++)
	{
		uint32 hash = store_entry(store, entry)->hash;
		uint32 place = hash & groups->mask;

		if (entry + 16 < store->end)
			__builtin_prefetch(
				&groups->slots[store_entry(store, entry + 16)->hash &
							   groups->mask]);
		while (groups->slots[place].entry != NO_ENTRY)
			place = (place + 1) & groups->mask;
		groups->slots[place] = (GroupSlot){hash, entry};
	}
}

static EntryNumber
find_one(Groups *groups, const Vector *columns, const uint64 *hashes,
		 RowNumber row, bool may_add)
{
	uint32 hash = hashes[row];
	uint32 place = hash & groups->mask;

	for (; groups->slots[place].entry != NO_ENTRY;
		 place = (place + 1) & groups->mask)
	{
		GroupSlot slot = groups->slots[place];
		Pairs pair = {slot.hash == hash, &row, &slot.entry};

		match_keys(groups->keys, columns, &groups->store, &pair);
		if (pair.count > 0)
			return slot.entry;
	}

	if (may_add)
	{
		groups->slots[place] = (GroupSlot){hash, groups->store.end};
		store_add(&groups->store, columns, hashes, (Selection){1, &row});
	}
	return groups->slots[place].entry;
}

/*
 * Give each row the first entry with its hash, or a new one.  List those rows whose keys
 * have yet to be compared.
 */
static void
find_by_hash(Groups *groups, const Vector *columns, const uint64 *hashes,
			 int count, bool may_add, EntryNumber *entries, Pairs *unproven)
{
	GroupSlot *slots = groups->slots;
	uint32 mask = groups->mask;
	RowNumber added[VECTOR_ROWS];
	int nadded = 0;
	int npairs = 0;

	for (int row = 0; mask >= PREFETCH_MIN_SLOTS && row < count; row++)
		__builtin_prefetch(&slots[hashes[row] & mask]);

	for (int row = 0; row < count; row++)
	{
		uint32 hash = hashes[row];
		uint32 place = hash & mask;

		while (slots[place].hash != hash && slots[place].entry != NO_ENTRY)
			place = (place + 1) & mask;

		unproven->rows[npairs] = row;
		unproven->entries[npairs] = slots[place].entry;
		npairs += slots[place].entry != NO_ENTRY;
		if (may_add && slots[place].entry == NO_ENTRY)
		{
			slots[place] = (GroupSlot){hash, groups->store.end + nadded};
			added[nadded++] = row;
		}
		entries[row] = slots[place].entry;
	}

	unproven->count = npairs;
	store_add(&groups->store, columns, hashes, (Selection){nadded, added});
}

/* Set each row's entry: NO_ENTRY if its key is new and may not be added. */
void
groups_find(Groups *groups, const Vector *columns, const uint64 *hashes,
			int count, bool may_add, EntryNumber *entries)
{
	RowNumber rows[VECTOR_ROWS];
	EntryNumber candidates[VECTOR_ROWS];
	Pairs pairs = {0, rows, candidates};
	RowNumber tried[VECTOR_ROWS];
	int ntried;

	if (may_add)
		make_room(groups, count);
	find_by_hash(groups, columns, hashes, count, may_add, entries, &pairs);

	ntried = pairs.count;
	memcpy(tried, rows, ntried * sizeof(RowNumber));
	match_keys(groups->keys, columns, &groups->store, &pairs);

	for (int i = 0, proven = 0; pairs.count < ntried && i < ntried; i++)
	{
		if (proven < pairs.count && rows[proven] == tried[i])
			proven++;
		else
			entries[tried[i]] =
				find_one(groups, columns, hashes, tried[i], may_add);
	}
}
