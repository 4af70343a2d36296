/*
 * runtime_filter.c
 *		Dropping rows early that a hash join further up has no match for.
 *
 * The filter for one integer key is a bitmap if the keys are near enough to each other, and
 * any other is a Bloom filter.  It is dropped when it lets too many rows pass.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/vector/runtime_filter.h"

/* A filter may have so many keys for each row that has come by, and some more. */
#define KEYS_PER_ROW 4
#define FREE_KEYS 4096

/* Likewise a bitmap may have so many bits for each key. */
#define BITS_PER_KEY 1024
#define FREE_BITS (128 * 1024)
#define MAX_BITS (16 * 1024 * 1024)

#define USELESS_SHARE 0.7

/* A vector for each of the filter's columns, from the entries after "last".  Returns how many. */
int
filter_read_keys(const RuntimeFilter *filter, EntryNumber *last,
				 Vector *columns, VectorSpace *spaces)
{
	EntryNumber entries[VECTOR_ROWS];
	int count = store_list(filter->store, last, VECTOR_ROWS, entries);

	foreach_ptr (FilterColumn, column, filter->columns)
	{
		int i = foreach_current_index(column);

		columns[i] = store_gather(filter->store, column->stored, entries,
								  first_rows(count), false, &spaces[i]);
	}
	return count;
}

/* The zeros of null keys get in too, which does no harm. */
static bool
make_bitmap(RuntimeFilter *filter)
{
	const Store *store = filter->store;
	int place = ((FilterColumn *) linitial(filter->columns))->stored;
	int64 lowest =
		store_count(store) > 0 ? store_entry(store, 1)->values[place] : 0;
	int64 highest = lowest;
	uint64 span;

	for (EntryNumber entry = 1; entry < store->end; entry++)
	{
		int64 key = store_entry(store, entry)->values[place];

		lowest = Min(lowest, key);
		highest = Max(highest, key);
	}
	span = (uint64) highest - lowest;
	if (span >= Min(FREE_BITS + (uint64) store_count(store) * BITS_PER_KEY,
					MAX_BITS) ||
		span / BITS_PER_BYTE > get_hash_memory_limit() / 4)
		return false;

	/* One more bit, which is never set, stands for all keys outside. */
	filter->lowest = lowest;
	filter->range = span + 1;
	filter->bitmap = palloc0((filter->range / 64 + 1) * sizeof(uint64));
	for (EntryNumber entry = 1; entry < store->end; entry++)
	{
		uint64 bit = store_entry(store, entry)->values[place] - lowest;

		filter->bitmap[bit / 64] |= UINT64CONST(1) << bit % 64;
	}
	return true;
}

static void
make_bloom(RuntimeFilter *filter)
{
	int ncolumns = list_length(filter->columns);
	VectorSpace *spaces = palloc(ncolumns * sizeof(VectorSpace));
	Vector columns[INDEX_MAX_KEYS];
	uint64 hashes[VECTOR_ROWS];
	EntryNumber last = NO_ENTRY;
	int count;

	filter->bloom = bloom_make(store_count(filter->store));
	while ((count = filter_read_keys(filter, &last, columns, spaces)) > 0)
	{
		hash_rows(filter->keys, SIDE_STORED, columns, count, hashes);
		for (int i = 0; i < count; i++)
			bloom_add(&filter->bloom, hashes[i]);
	}
	pfree(spaces);
}

/* Make it once the rows that it could have tested would have paid for that. */
static bool
is_usable(RuntimeFilter *filter, int count)
{
	MemoryContext caller;

	if (filter->store == NULL || filter->is_redundant ||
		filter->passing_share > USELESS_SHARE ||
		list_length(filter->columns) > INDEX_MAX_KEYS)
		return false;
	if (filter->bitmap || filter->bloom.nwords > 0)
		return true;

	filter->rows_seen += count;
	if (store_count(filter->store) >
		FREE_KEYS + filter->rows_seen * KEYS_PER_ROW)
		return false;

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(filter));
	if (list_length(filter->keys) > 1 ||
		((HashedKey *) linitial(filter->keys))->class != CLASS_INTEGER ||
		!make_bitmap(filter))
		make_bloom(filter);
	MemoryContextSwitchTo(caller);
	return true;
}

static int
test_bitmap(const RuntimeFilter filter, const Datum *keys, Selection rows,
			RowNumber *passed)
{
	int count = 0;

	for (int i = 0; i < rows.count; i++)
	{
		uint64 bit = Min(keys[i] - filter.lowest, filter.range);

		passed[count] = rows.rows[i];
		count += filter.bitmap[bit / 64] >> bit % 64 & 1;
	}
	return count;
}

static int
test_bloom(const RuntimeFilter filter, const Vector *columns, Selection rows,
		   RowNumber *passed)
{
	uint64 hashes[VECTOR_ROWS];
	int count = 0;

	hash_rows(filter.keys, SIDE_PROBING, columns, rows.count, hashes);
	for (int i = 0; i < rows.count; i++)
	{
		passed[count] = rows.rows[i];
		count += bloom_may_have(&filter.bloom, hashes[i]);
	}
	return count;
}

static void
apply_filter(RuntimeFilter *filter, Scope *scope, List *outputs)
{
	Selection rows = scope->live;
	Vector columns[INDEX_MAX_KEYS];
	RowNumber passed[VECTOR_ROWS];
	int count;

	foreach_ptr (FilterColumn, column, filter->columns)
		columns[foreach_current_index(column)] =
			evaluate(list_nth(outputs, column->attno - 1), rows);
	count = filter->bitmap
				? test_bitmap(*filter, columns[0].values, rows, passed)
				: test_bloom(*filter, columns, rows, passed);
	scope_narrow(scope, (Selection){count, passed});

	filter->tested += rows.count;
	filter->passed += count;
	InstrCountFiltered2(scope->parent, rows.count - count);
	if (filter->rows_filtered)
		*filter->rows_filtered += rows.count - count;
}

static int
compare_shares(const ListCell *a, const ListCell *b)
{
	double left = ((const RuntimeFilter *) lfirst(a))->passing_share;
	double right = ((const RuntimeFilter *) lfirst(b))->passing_share;

	return (left > right) - (left < right);
}

/* Remove rows from a batch.  The list is kept in the order of what each filter drops. */
void
apply_runtime_filters(List *filters, Scope *scope, List *outputs)
{
	bool has_news = false;

	foreach_ptr (RuntimeFilter, filter, filters)
	{
		if (scope->live.count > 0 && is_usable(filter, scope->live.count))
			apply_filter(filter, scope, outputs);
		if (filter->tested >= BLOOM_TRIAL_ROWS)
		{
			filter->passing_share = (double) filter->passed / filter->tested;
			filter->tested = filter->passed = 0;
			has_news = true;
		}
	}
	if (has_news)
		list_sort(filters, compare_shares);
}
