/*
 * hashed_rows.c
 *		Rows that are stored once, and then found by a hash.
 *
 * They stay in memory if they fit in hash memory.  Otherwise they are sorted by hash into a
 * temporary file, of which only a directory is in memory.  Rows with one hash keep their order.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "common/compat.h"
#include "executor/fragment/hashed_rows.h"

typedef struct KeptRow
{
	struct KeptRow *next;
	int32 hash;
	Datum values[FLEXIBLE_ARRAY_MEMBER]; /* followed by the null flags */
} KeptRow;

struct HashedRows
{
	TupleDesc desc;
	EState *estate;
	int64 count;
	int64 nbuckets;
	int32 sought;

	/* In memory. */
	MemoryContext context;
	KeptRow *last_added; /* heads all rows, until there are buckets */
	KeptRow **buckets;
	KeptRow *next_kept;

	/* Or in a file. */
	TupleTableSlot *slot; /* the columns, the row's number, the hash */
	Tuplesortstate *sort;
	BufFile *file;
	off_t *starts; /* of each bucket in the file, and then its end */
	off_t bytes_left;
};

HashedRows *
hashed_rows_create(TupleDesc desc, EState *estate)
{
	HashedRows *rows = palloc0(sizeof(HashedRows));

	rows->desc = desc;
	rows->estate = estate;

	/* Small blocks, since the limit is checked against whole ones. */
	rows->context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join hashed rows", 0, 8 * 1024, 64 * 1024);
	return rows;
}

/* This keeps the order of the hashes. */
static int64
bucket_of(const HashedRows *rows, int32 hash)
{
	return (hash * rows->nbuckets) >> 31;
}

static bool *
nulls_of(const HashedRows *rows, KeptRow *kept)
{
	return (bool *) &kept->values[rows->desc->natts];
}

static TupleTableSlot *
store_columns(const HashedRows *rows, TupleTableSlot *slot, const Datum *values,
			  const bool *nulls)
{
	ExecClearTuple(slot);
	memcpy(slot->tts_values, values, rows->desc->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, nulls, rows->desc->natts * sizeof(bool));
	return ExecStoreVirtualTuple(slot);
}

static void
keep_row(HashedRows *rows, int32 hash, const TupleTableSlot *row)
{
	int ncolumns = rows->desc->natts;
	MemoryContext caller = MemoryContextSwitchTo(rows->context);
	KeptRow *kept = palloc(offsetof(KeptRow, values) +
						   ncolumns * (sizeof(Datum) + sizeof(bool)));

	for (int i = 0; i < ncolumns; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(rows->desc, i);

		nulls_of(rows, kept)[i] = row->tts_isnull[i];
		kept->values[i] =
			row->tts_isnull[i] || column->attbyval
				? row->tts_values[i]
				: datumCopy(row->tts_values[i], false, column->attlen);
	}
	kept->hash = hash;
	kept->next = rows->last_added;
	rows->last_added = kept;
	MemoryContextSwitchTo(caller);
}

static void
sort_row(HashedRows *rows, int64 number, int32 hash, const Datum *values,
		 const bool *nulls)
{
	TupleTableSlot *slot = store_columns(rows, rows->slot, values, nulls);
	int ncolumns = rows->desc->natts;

	slot->tts_values[ncolumns] = Int64GetDatum(number);
	slot->tts_values[ncolumns + 1] = Int32GetDatum(hash);
	slot->tts_isnull[ncolumns] = slot->tts_isnull[ncolumns + 1] = false;
	tuplesort_puttupleslot(rows->sort, slot);
}

static TupleDesc
add_sort_columns(TupleDesc row)
{
	TupleDesc desc = CreateTemplateTupleDesc(row->natts + 2);

	for (int attnum = 1; attnum <= row->natts; attnum++)
		TupleDescCopyEntry(desc, attnum, row, attnum);
	TupleDescInitEntry(desc, desc->natts - 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, desc->natts, NULL, INT4OID, -1, 0);
	return desc;
}

/* Hand the rows in memory over to a sort, which takes all further ones too. */
static void
start_sort(HashedRows *rows)
{
	TupleDesc desc = add_sort_columns(rows->desc);
	AttrNumber columns[] = {desc->natts, desc->natts - 1};
	Oid operators[] = {Int4LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};
	int64 number = rows->count;

	rows->slot =
		ExecInitExtraTupleSlot(rows->estate, desc, &TTSOpsMinimalTuple);
	rows->sort = tuplesort_begin_heap(desc, lengthof(columns), columns,
									  operators, collations, nulls_first,
									  work_mem, NULL, TUPLESORT_NONE);
	for (KeptRow *kept = rows->last_added; kept; kept = kept->next)
		sort_row(rows, --number, kept->hash, kept->values,
				 nulls_of(rows, kept));
	rows->last_added = NULL;
	MemoryContextReset(rows->context);
}

/* The row must be a virtual tuple. */
void
hashed_rows_add(HashedRows *rows, int32 hash, const TupleTableSlot *row)
{
	Assert(hash >= 0 && row->tts_nvalid == rows->desc->natts);
	if (rows->sort)
		sort_row(rows, rows->count, hash, row->tts_values, row->tts_isnull);
	else
		keep_row(rows, hash, row);
	rows->count++;

	if (rows->sort == NULL && MemoryContextMemAllocated(rows->context, false) >
								  get_hash_memory_limit())
		start_sort(rows);
}

static int32
stored_hash(TupleTableSlot *slot)
{
	bool isnull;

	return DatumGetInt32(
		slot_getattr(slot, slot->tts_tupleDescriptor->natts, &isnull));
}

static void
write_file(HashedRows *rows)
{
	int64 next_bucket = 0;
	off_t size = 0;

	rows->starts = palloc((rows->nbuckets + 1) * sizeof(off_t));
	rows->file = BufFileCreateTemp(false);
	tuplesort_performsort(rows->sort);
	while (tuplesort_gettupleslot(rows->sort, true, false, rows->slot, NULL))
	{
		MinimalTuple tuple = ExecFetchSlotMinimalTuple(rows->slot, NULL);
		int64 bucket = bucket_of(rows, stored_hash(rows->slot));

		CHECK_FOR_INTERRUPTS();
		while (next_bucket <= bucket)
			rows->starts[next_bucket++] = size;
		BufFileWrite(rows->file, tuple, tuple->t_len);
		size += tuple->t_len;
	}
	while (next_bucket <= rows->nbuckets)
		rows->starts[next_bucket++] = size;
	tuplesort_end(rows->sort);
	rows->sort = NULL;
}

/* Going from the last row to the first leaves each bucket in order. */
static void
link_buckets(HashedRows *rows)
{
	rows->buckets = palloc0(rows->nbuckets * sizeof(KeptRow *));
	while (rows->last_added)
	{
		KeptRow *kept = rows->last_added;
		KeptRow **bucket = &rows->buckets[bucket_of(rows, kept->hash)];

		rows->last_added = kept->next;
		kept->next = *bucket;
		*bucket = kept;
	}
}

void
hashed_rows_finish(HashedRows *rows)
{
	int64 room = Min(get_hash_memory_limit(), MaxAllocSize) / sizeof(off_t) - 1;

	rows->nbuckets = Min(rows->count + 1, room);
	if (rows->sort)
		write_file(rows);
	else
		link_buckets(rows);
}

void
hashed_rows_seek(HashedRows *rows, int32 hash)
{
	int64 bucket = bucket_of(rows, hash);

	Assert(hash >= 0);
	rows->sought = hash;
	if (rows->file == NULL)
	{
		rows->next_kept = rows->buckets[bucket];
		return;
	}

	rows->bytes_left = rows->starts[bucket + 1] - rows->starts[bucket];
	if (rows->bytes_left > 0 &&
		BufFileSeek(rows->file, 0, rows->starts[bucket], SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in the temporary file of a stream"));
}

static void
read_bytes(HashedRows *rows, void *bytes, size_t size)
{
	if (BufFileRead(rows->file, bytes, size) != size)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read from the temporary file of a stream"));
	rows->bytes_left -= size;
}

static TupleTableSlot *
read_row(HashedRows *rows)
{
	MinimalTuple tuple;
	uint32 size;

	read_bytes(rows, &size, sizeof(size));
	tuple = MemoryContextAlloc(rows->slot->tts_mcxt, size);
	tuple->t_len = size;
	read_bytes(rows, (char *) tuple + sizeof(size), size - sizeof(size));
	return ExecStoreMinimalTuple(tuple, rows->slot, true);
}

/* Put the next row with the hash that was sought into a slot, or clear that. */
TupleTableSlot *
hashed_rows_next(HashedRows *rows, TupleTableSlot *row)
{
	while (rows->next_kept)
	{
		KeptRow *kept = rows->next_kept;

		CHECK_FOR_INTERRUPTS();
		rows->next_kept = kept->next;
		if (kept->hash == rows->sought)
			return store_columns(rows, row, kept->values, nulls_of(rows, kept));
	}
	while (rows->bytes_left > 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (stored_hash(read_row(rows)) == rows->sought)
			return store_columns(rows, row, rows->slot->tts_values,
								 rows->slot->tts_isnull);
	}
	return ExecClearTuple(row);
}

void
hashed_rows_end(HashedRows *rows)
{
	if (rows->file)
		BufFileClose(rows->file);
}
