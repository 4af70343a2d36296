/*
 * join_table.c
 *		The hash table of a Vector Hash Join, and its partitions.
 *
 * If the inner rows outgrow memory, both inputs are divided by their hashes, and each pair
 * of partitions is joined in the same way.  Where dividing does not help, because most rows
 * have one key, the inner partition is loaded a piece at a time, and the outer one is read
 * again for each piece.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "executor/vector/join_table.h"

/* Of the rows that were divided: a partition with more is not divided again. */
#define LOPSIDED_SHARE 0.8

/* Room is made for no more on the strength of an estimate. */
#define MAX_EXPECTED_ROWS 1000000

#define BUCKETS_PER_ROW 2

/* A small table can afford more, and saves a second look for rows that have no match. */
#define CACHED_BUCKETS 16384

typedef struct PartitionPair
{
	Partition *outer;
	Partition *inner;
	bool is_lopsided;

	/* With several pieces, a bit for each outer row that has had a match. */
	uint8 *matched;
	int64 next_row;
} PartitionPair;

static uint32
buckets_for(uint32 rows)
{
	return pg_nextpower2_32(Max(Max(rows, 1) * BUCKETS_PER_ROW,
								Min(rows * (uint64) 8, CACHED_BUCKETS)));
}

static Size
buckets_size(const JoinTable *table)
{
	return buckets_for(store_count(&table->store)) * sizeof(EntryNumber);
}

/* Given a flag for each column. */
static bool
is_set_for_a_key(const JoinTable *table, const bool *flags)
{
	for (int i = 0; i < list_length(table->keys); i++)
	{
		if (flags[i])
			return true;
	}
	return false;
}

/* As in core, the row that came last is first in its chain. */
static void
link_entries(JoinTable *table)
{
	const Store store = table->store;
	uint32 mask = table->mask = buckets_for(store_count(&store)) - 1;
	bool has_null_keys = is_set_for_a_key(table, store.has_nulls);
	EntryNumber *buckets;

	if (table->buckets)
		pfree(table->buckets);
	table->buckets = buckets =
		memset(allocate_table(GetMemoryChunkContext(store.allocation),
							  buckets_size(table)),
			   0, buckets_size(table));

	for (EntryNumber number = 1; number < store.end; number++)
	{
		Entry *entry = store_entry(&store, number);

		if (number + 32 < store.end)
			__builtin_prefetch(
				&buckets[store_entry(&store, number + 32)->hash & mask]);
		if (has_null_keys &&
			is_set_for_a_key(table, entry_nulls(&store, entry)))
			continue;
		entry->next = buckets[entry->hash & mask];
		buckets[entry->hash & mask] = number;
	}
}

/* Hash a batch, and return the rows that can be of use.  They may lie in "space". */
static Selection
hash_batch(const JoinTable *table, KeySide side, const VectorBatch *batch,
		   uint64 *hashes, RowNumber *space)
{
	hash_rows(table->keys, side, batch->columns, batch->count, hashes);
	if (side == SIDE_STORED ? table->kind->keeps_inner
							: table->kind->keeps_outer)
		return first_rows(batch->count);
	return select_not_null(batch->columns, list_length(table->keys),
						   first_rows(batch->count), space);
}

static void
spill_store(JoinTable *table)
{
	Store *store = &table->store;
	VectorSpace *spaces = palloc(store->ncolumns * sizeof(VectorSpace));
	Vector *columns = palloc(store->ncolumns * sizeof(Vector));
	EntryNumber entries[VECTOR_ROWS];
	uint64 hashes[VECTOR_ROWS];
	EntryNumber last = NO_ENTRY;
	int count;

	while ((count = store_list(store, &last, VECTOR_ROWS, entries)) > 0)
	{
		for (int i = 0; i < store->ncolumns; i++)
			columns[i] = store_gather(store, i, entries, first_rows(count),
									  false, &spaces[i]);
		for (int i = 0; i < count; i++)
			hashes[i] = store_entry(store, entries[i])->hash;
		feed_spill(table->inner, columns, hashes, first_rows(count));
	}
	pfree(spaces);
	pfree(columns);
	store_reset(store);
}

/* Returns the partitions. */
static List *
spill_rest(JoinTable *table, KeySide side)
{
	Feed *feed = side == SIDE_STORED ? table->inner : table->outer;
	const VectorBatch *batch;

	while ((batch = feed_next(feed)) != NULL)
	{
		uint64 hashes[VECTOR_ROWS];
		RowNumber space[VECTOR_ROWS];

		feed_spill(feed, batch->columns, hashes,
				   hash_batch(table, side, batch, hashes, space));
	}
	return feed_end_spill(feed);
}

/* Divide both inputs, or both of the current partitions.  That leaves no rows to join. */
static void
divide(JoinTable *table)
{
	double loaded = store_count(&table->store);
	double rows = table->current ? table->current->inner->rows
								 : Max(table->inner_rows, 4 * loaded);
	int npartitions = choose_partitions(
		(store_size(&table->store) + buckets_size(table)) * rows / loaded);
	List *inner;
	List *outer;

	feed_begin_spill(table->inner, npartitions);
	spill_store(table);
	inner = spill_rest(table, SIDE_STORED);
	feed_begin_spill(table->outer, npartitions);
	outer = spill_rest(table, SIDE_PROBING);

	rows = 0;
	foreach_ptr (Partition, partition, inner)
		rows += partition->rows;
	for (int i = 0; i < npartitions; i++)
	{
		PartitionPair *pair = palloc(sizeof(PartitionPair));

		*pair = (PartitionPair){list_nth(outer, i), list_nth(inner, i)};
		pair->is_lopsided = pair->inner->rows > rows * LOPSIDED_SHARE;
		table->pending = lappend(table->pending, pair);
	}
	list_free(inner);
	list_free(outer);
	table->has_spilled = true;
	table->report.partitions += npartitions;
}

/* Load the inner rows, or as many as fit. */
void
join_table_fill(JoinTable *table)
{
	Store *store = &table->store;
	const VectorBatch *batch;

	store_reset(store);
	store_reserve(store, table->current ? table->current->inner->rows + 1
										: Min(1.25 * table->inner_rows,
											  MAX_EXPECTED_ROWS));
	table->has_more_pieces = false;
	while (!table->has_more_pieces && (batch = feed_next(table->inner)) != NULL)
	{
		uint64 hashes[VECTOR_ROWS];
		RowNumber space[VECTOR_ROWS];

		store_add(store, batch->columns, hashes,
				  hash_batch(table, SIDE_STORED, batch, hashes, space));
		table->report.peak =
			Max(table->report.peak, store_size(store) + buckets_size(table));
		if (!store_is_full(store, buckets_size(table)) ||
			(table->current && table->inner->rows_left == 0))
			continue;

		if (table->current && table->current->is_lopsided)
			table->has_more_pieces = true;
		else
			divide(table);
	}
	link_entries(table);

	if (table->has_more_pieces && table->current->matched == NULL)
		table->current->matched = MemoryContextAllocExtended(
			CurrentMemoryContext,
			table->current->outer->rows / BITS_PER_BYTE + 1,
			MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static void
drop_current(JoinTable *table)
{
	PartitionPair *pair = table->current;

	if (pair == NULL)
		return;
	feed_drop(table->outer, pair->outer);
	feed_drop(table->inner, pair->inner);
	if (pair->matched)
		pfree(pair->matched);
	pfree(pair);
	table->current = NULL;
}

/* Go on to the next piece, or the next pair of partitions, if there is one. */
bool
join_table_advance(JoinTable *table)
{
	if (!table->has_more_pieces)
	{
		if (table->pending == NIL)
			return false;
		drop_current(table);
		table->current = llast(table->pending);
		table->pending = list_delete_last(table->pending);
		feed_switch_to(table->inner, table->current->inner);
	}

	feed_switch_to(table->outer, table->current->outer);
	table->current->next_row = 0;
	join_table_fill(table);
	return true;
}

/* The next outer batch with its hashes, and for each row whether an earlier piece matched it. */
const VectorBatch *
join_table_next_outer(JoinTable *table, uint64 *hashes, bool *matched)
{
	const PartitionPair *pair = table->current;
	const VectorBatch *batch = feed_next(table->outer);

	if (batch == NULL)
		return NULL;
	hash_rows(table->keys, SIDE_PROBING, batch->columns, batch->count, hashes);
	memset(matched, false, batch->count);
	for (int i = 0; pair && pair->matched && i < batch->count; i++)
	{
		int64 row = pair->next_row + i;

		matched[i] =
			pair->matched[row / BITS_PER_BYTE] >> row % BITS_PER_BYTE & 1;
	}
	return batch;
}

/* When that batch is done. */
void
join_table_note_matches(JoinTable *table, const bool *matched, int count)
{
	PartitionPair *pair = table->current;

	for (int i = 0; pair && pair->matched && i < count; i++, pair->next_row++)
		pair->matched[pair->next_row / BITS_PER_BYTE] |=
			matched[i] << pair->next_row % BITS_PER_BYTE;
}

/* Drop all partitions, and go back to the inputs. */
void
join_table_reset(JoinTable *table)
{
	drop_current(table);
	list_free_deep(table->pending);
	table->pending = NIL;
	table->has_spilled = table->has_more_pieces = false;
	feed_restart(table->outer);
	feed_restart(table->inner);
}
