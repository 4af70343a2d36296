/*
 * store.c
 *		The rows of a hash table.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "miscadmin.h"

#include "executor/kernels/store.h"

#define INITIAL_CAPACITY 64
#define HUGE_PAGE_SIZE (2 * 1024 * 1024)

/* So that twice as many buckets, and a batch more, can still be numbered. */
#define MAX_ENTRIES (1 << 29)

/*
 * For memory that is read at random.  With small pages, faulting them in and translating
 * their addresses take longer than the reads do.  It is only advice, and may be ignored.
 */
void *
allocate_table(MemoryContext context, Size size)
{
	char *table = MemoryContextAllocHuge(context, size);

#ifdef MADV_HUGEPAGE
	uintptr_t start = TYPEALIGN(HUGE_PAGE_SIZE, table);
	uintptr_t end = TYPEALIGN_DOWN(HUGE_PAGE_SIZE, table + size);

	if (start < end)
		(void) madvise((void *) start, end - start, MADV_HUGEPAGE);
#endif
	return table;
}

/* Each entry's extra room starts out as zeros.  It is aligned if it could hold a word. */
void
store_init(Store *store, const Shape *shapes, int ncolumns, Size extra_size)
{
	*store = (Store){ncolumns, shapes, palloc(ncolumns * sizeof(bool))};
	store->nulls_offset = offsetof(Entry, values) + ncolumns * sizeof(Datum);
	store->extra_offset = store->nulls_offset + ncolumns * sizeof(bool);
	if (extra_size >= sizeof(Datum))
		store->extra_offset = MAXALIGN(store->extra_offset);
	store->entry_size = MAXALIGN(store->extra_offset + extra_size);

	store->capacity = INITIAL_CAPACITY;
	store->entries = store->allocation =
		palloc0(store->capacity * store->entry_size);
	memset(entry_nulls(store, store_entry(store, NO_ENTRY)), true, ncolumns);
	arena_init(&store->arena);
	store_reset(store);
}

/* The room for entries is kept, since it is slow to get from the system again. */
void
store_reset(Store *store)
{
	store->end = 1;
	memset(store->has_nulls, false, store->ncolumns);
	arena_reset(&store->arena);
}

/* Make room for so many entries, or for as many as memory is to hold. */
void
store_reserve(Store *store, double capacity)
{
	char *old = store->allocation;

	capacity = Min(
		capacity, Max(get_hash_memory_limit() / store->entry_size, store->end) +
					  2.0 * VECTOR_ROWS);
	if (capacity <= store->capacity)
		return;

	/* Aligned, the commonest entries never lie in two cache lines. */
	store->capacity = Min(capacity, 2.0 * MAX_ENTRIES);
	store->allocation = allocate_table(GetMemoryChunkContext(old),
									   store->capacity * store->entry_size +
										   PG_CACHE_LINE_SIZE);
	store->entries = memcpy((char *) CACHELINEALIGN(store->allocation),
							store->entries, store->end * store->entry_size);
	pfree(old);
}

static void
add_column(Store *store, int column, Vector from, Selection rows)
{
	Shape shape = store->shapes[column];
	Size entry_size = store->entry_size;
	char *first = (char *) store_entry(store, store->end);
	char *value = (char *) &((Entry *) first)->values[column];

	for (int i = 0; i < rows.count; i++, value += entry_size)
	{
		Datum given = from.values[rows.rows[i]];

		*(Datum *) value = shape.form == FORM_WORD || given == 0
							   ? given
							   : arena_keep(&store->arena, shape, given);
	}
	for (int i = 0; from.isnull && i < rows.count; i++)
		store->has_nulls[column] |=
			entry_nulls(store, (Entry *) (first + i * entry_size))[column] =
				from.isnull[rows.rows[i]];
}

/* Add copies of some rows, in their order.  This may move all entries. */
void
store_add(Store *store, const Vector *columns, const uint64 *hashes,
		  Selection rows)
{
	if (store->end + rows.count > store->capacity)
		store_reserve(store, Max(store->capacity * 4, store->end + rows.count));

	memset(store_entry(store, store->end), 0, rows.count * store->entry_size);
	for (int i = 0; i < rows.count; i++)
		store_entry(store, store->end + i)->hash = hashes[rows.rows[i]];
	for (int column = 0; column < store->ncolumns; column++)
		add_column(store, column, columns[column], rows);
	store->end += rows.count;
}

/* A column of the entries that some rows have.  Say if NO_ENTRY may be among those. */
Vector
store_gather(const Store *store, int column, const EntryNumber *entries,
			 Selection rows, bool has_missing, VectorSpace *space)
{
	/* A copy, or each write would make the compiler read it again. */
	const Store own = *store;
	bool has_nulls = has_missing || own.has_nulls[column];

	for (int i = 0; i < rows.count; i++)
	{
		RowNumber row = rows.rows[i];
		const Entry *entry = store_entry(&own, entries[row]);

		space->values[row] = entry->values[column];
		if (has_nulls)
			space->isnull[row] = entry_nulls(&own, entry)[column];
	}
	return vector_in(space, has_nulls);
}

/* List some of the entries after "last", and advance that.  Returns how many. */
int
store_list(const Store *store, EntryNumber *last, int most,
		   EntryNumber *entries)
{
	int count = Min(store_count(store) - *last, most);

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < count; i++)
		entries[i] = *last + 1 + i;
	*last += count;
	return count;
}

/* Room that has never been written to takes no memory. */
Size
store_size(const Store *store)
{
	return store->end * store->entry_size + store->arena.used;
}

/* Has it used up a hash table's memory, with what else belongs to the table? */
bool
store_is_full(const Store *store, Size other_size)
{
	return store_size(store) + other_size > get_hash_memory_limit() ||
		   store->end > MAX_ENTRIES;
}
