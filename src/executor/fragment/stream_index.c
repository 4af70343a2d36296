/*
 * stream_index.c
 *		Looking up a stream's rows by key, for a correlated subquery.
 *
 * The subquery would otherwise read all of a broadcast for each outer row.  The rows are
 * sorted by the hash of their key, into a temporary file.  Only a directory of that stays
 * in memory, so a stream of any size will do.  Rows with one key keep their order, or an
 * aggregate such as string_agg() would change its result once there is an index.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "storage/buffile.h"
#include "utils/lsyscache.h"
#include "utils/tuplesort.h"

#include "common/compat.h"
#include "common/plan_tree.h"
#include "executor/fragment/stream_index.h"

/* The operands of a condition "column = value". */
typedef enum Side
{
	SIDE_COLUMN,
	SIDE_VALUE
} Side;

typedef struct Key
{
	ExprState *exprs[2]; /* by Side */
	FmgrInfo hashes[2];
	Oid collation;
} Key;

struct StreamIndex
{
	ScanState *scan;
	List *keys;
	BufFile *file;
	int64 nbuckets;
	off_t *starts;		  /* of each bucket in the file, and then its end */
	TupleTableSlot *slot; /* the stream's columns, the row's number, the hash */

	/* The current lookup. */
	int32 hash;
	off_t bytes_left;
};

static bool
is_steady(Node *expr)
{
	return !contain_subplans(expr) && !contain_volatile_functions(expr);
}

/* An expression must be known not to fail for any row. */
static bool
is_column(Node *expr, bool is_proven)
{
	return as_var((Expr *) expr) ||
		   (is_proven && contain_var_clause(expr) &&
			pull_paramids((Expr *) expr) == NULL && is_steady(expr));
}

static bool
lasts_for_a_scan(Node *expr)
{
	return !contain_var_clause(expr) && is_steady(expr);
}

static Key *
as_key(const OpExpr *qual, PlanState *scan, bool is_proven)
{
	Oid hashes[2];
	int column;
	Key *key;

	if (!IsA(qual, OpExpr) || list_length(qual->args) != 2)
		return NULL;
	column = contain_var_clause(linitial(qual->args)) ? 0 : 1;
	if (!is_column(list_nth(qual->args, column), is_proven) ||
		!lasts_for_a_scan(list_nth(qual->args, 1 - column)) ||
		!op_strict(qual->opno) ||
		!op_hashjoinable(qual->opno, exprType(linitial(qual->args))) ||
		!get_op_hash_functions(qual->opno, &hashes[0], &hashes[1]))
		return NULL;

	key = palloc(sizeof(Key));
	key->collation = qual->inputcollid;
	for (int i = 0; i < 2; i++)
	{
		Side side = i == column ? SIDE_COLUMN : SIDE_VALUE;

		key->exprs[side] = ExecInitExpr(list_nth(qual->args, i), scan);
		fmgr_info(hashes[i], &key->hashes[side]);
	}
	return key;
}

/*
 * NULL if the scan's conditions give no key.  It must still test the rows that it gets.
 * If it has ever come to its end, its first condition has been tried on every row.
 */
StreamIndex *
stream_index_create(ScanState *scan, bool has_seen_end)
{
	List *keys = NIL;
	StreamIndex *index;

	foreach_ptr (OpExpr, qual, scan->ps.plan->qual)
	{
		Key *key = as_key(qual, &scan->ps,
						  has_seen_end && foreach_current_index(qual) == 0);

		if (key)
			keys = lappend(keys, key);
	}
	if (keys == NIL || scan->ss_ScanTupleSlot->tts_tupleDescriptor->natts + 2 >
						   MaxTupleAttributeNumber)
		return NULL;

	index = palloc0(sizeof(StreamIndex));
	index->scan = scan;
	index->keys = keys;
	return index;
}

/* Not negative, unless a null rules out any match. */
static int32
hash_keys(const StreamIndex *index, Side side)
{
	ExprContext *econtext = index->scan->ps.ps_ExprContext;
	MemoryContext caller;
	uint32 hash = 0;
	bool isnull = false;

	ResetExprContext(econtext);
	caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	foreach_ptr (Key, key, index->keys)
	{
		Datum value = ExecEvalExpr(key->exprs[side], econtext, &isnull);

		if (isnull)
			break;
		hash =
			hash_combine(hash, DatumGetUInt32(FunctionCall1Coll(
								   &key->hashes[side], key->collation, value)));
	}
	MemoryContextSwitchTo(caller);
	return isnull ? -1 : (int32) (murmurhash32(hash) >> 1);
}

/* This keeps the order of the hashes. */
static int64
bucket_of(const StreamIndex *index, int32 hash)
{
	return (hash * index->nbuckets) >> 31;
}

static int32
stored_hash(TupleTableSlot *slot)
{
	bool isnull;

	return DatumGetInt32(
		slot_getattr(slot, slot->tts_tupleDescriptor->natts, &isnull));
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

static void
copy_columns(TupleTableSlot *to, const TupleTableSlot *from, int ncolumns)
{
	ExecClearTuple(to);
	memcpy(to->tts_values, from->tts_values, ncolumns * sizeof(Datum));
	memcpy(to->tts_isnull, from->tts_isnull, ncolumns * sizeof(bool));
	ExecStoreVirtualTuple(to);
}

/* Returns how many rows have a key. */
static int64
sort_rows(const StreamIndex *index, ExecScanAccessMtd next_row,
		  Tuplesortstate *sort)
{
	TupleTableSlot *slot = index->slot;
	int ncolumns = slot->tts_tupleDescriptor->natts - 2;
	int64 rows = 0;

	for (;;)
	{
		TupleTableSlot *row = next_row(index->scan);
		int32 hash;

		if (TupIsNull(row))
			break;
		index->scan->ps.ps_ExprContext->ecxt_scantuple = row;
		if ((hash = hash_keys(index, SIDE_COLUMN)) < 0)
			continue;
		slot->tts_values[ncolumns] = Int64GetDatum(rows);
		slot->tts_values[ncolumns + 1] = Int32GetDatum(hash);
		slot->tts_isnull[ncolumns] = slot->tts_isnull[ncolumns + 1] = false;
		copy_columns(slot, row, ncolumns);
		tuplesort_puttupleslot(sort, slot);
		rows++;
	}
	tuplesort_performsort(sort);
	return rows;
}

static void
write_rows(StreamIndex *index, Tuplesortstate *sort)
{
	int64 next_bucket = 0;
	off_t size = 0;

	while (tuplesort_gettupleslot(sort, true, false, index->slot, NULL))
	{
		MinimalTuple tuple = ExecFetchSlotMinimalTuple(index->slot, NULL);
		int64 bucket = bucket_of(index, stored_hash(index->slot));

		CHECK_FOR_INTERRUPTS();
		while (next_bucket <= bucket)
			index->starts[next_bucket++] = size;
		BufFileWrite(index->file, tuple, tuple->t_len);
		size += tuple->t_len;
	}
	while (next_bucket <= index->nbuckets)
		index->starts[next_bucket++] = size;
}

/* Takes a function that returns all of the scan's rows, untested. */
void
stream_index_fill(StreamIndex *index, ExecScanAccessMtd next_row)
{
	TupleDesc desc =
		add_sort_columns(index->scan->ss_ScanTupleSlot->tts_tupleDescriptor);
	AttrNumber columns[] = {desc->natts, desc->natts - 1};
	Oid operators[] = {Int4LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};
	Tuplesortstate *sort = tuplesort_begin_heap(
		desc, lengthof(columns), columns, operators, collations, nulls_first,
		work_mem, NULL, TUPLESORT_NONE);
	int64 room = Min(get_hash_memory_limit(), MaxAllocSize) / sizeof(off_t) - 1;
	int64 rows;

	index->slot = ExecInitExtraTupleSlot(index->scan->ps.state, desc,
										 &TTSOpsMinimalTuple);
	rows = sort_rows(index, next_row, sort);

	index->nbuckets = Min(rows + 1, room);
	index->starts = palloc((index->nbuckets + 1) * sizeof(off_t));
	index->file = BufFileCreateTemp(false);
	write_rows(index, sort);
	tuplesort_end(sort);
}

/* Start to look for the values that the conditions have now. */
void
stream_index_seek(StreamIndex *index)
{
	const off_t *start;

	index->bytes_left = 0;
	if ((index->hash = hash_keys(index, SIDE_VALUE)) < 0)
		return;

	start = &index->starts[bucket_of(index, index->hash)];
	index->bytes_left = start[1] - start[0];
	if (index->bytes_left > 0 &&
		BufFileSeek(index->file, 0, *start, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in the temporary file of a stream"));
}

static void
read_bytes(StreamIndex *index, void *bytes, size_t size)
{
	if (BufFileRead(index->file, bytes, size) != size)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read from the temporary file of a stream"));
	index->bytes_left -= size;
}

/* The next row with the hash that was sought, in the scan's slot. */
TupleTableSlot *
stream_index_next(StreamIndex *index)
{
	TupleTableSlot *row = index->scan->ss_ScanTupleSlot;

	while (index->bytes_left > 0)
	{
		MinimalTuple tuple;
		uint32 size;

		CHECK_FOR_INTERRUPTS();
		read_bytes(index, &size, sizeof(size));
		tuple = MemoryContextAlloc(index->slot->tts_mcxt, size);
		tuple->t_len = size;
		read_bytes(index, (char *) tuple + sizeof(size), size - sizeof(size));

		if (stored_hash(ExecStoreMinimalTuple(tuple, index->slot, true)) ==
			index->hash)
		{
			copy_columns(row, index->slot, row->tts_tupleDescriptor->natts);
			return row;
		}
	}
	return ExecClearTuple(row);
}

void
stream_index_end(StreamIndex *index)
{
	BufFileClose(index->file);
}
