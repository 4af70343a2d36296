/*
 * stream_index.c
 *		Looking up a stream's rows by key, for a correlated subquery.
 *
 * The subquery would otherwise read all of a broadcast for each outer row.  Rows with one
 * key keep their order, or an aggregate such as string_agg() would change its result once
 * there is an index.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/plan_tree.h"
#include "executor/fragment/hashed_rows.h"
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
	HashedRows *rows;
	bool can_match; /* in the current lookup */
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

/* Takes a function that returns all of the scan's rows, untested. */
void
stream_index_fill(StreamIndex *index, ExecScanAccessMtd next_row)
{
	ScanState *scan = index->scan;

	index->rows = hashed_rows_create(
		scan->ss_ScanTupleSlot->tts_tupleDescriptor, scan->ps.state);
	for (;;)
	{
		TupleTableSlot *row = next_row(scan);
		int32 hash;

		if (TupIsNull(row))
			break;
		scan->ps.ps_ExprContext->ecxt_scantuple = row;
		if ((hash = hash_keys(index, SIDE_COLUMN)) >= 0)
			hashed_rows_add(index->rows, hash, row);
	}
	hashed_rows_finish(index->rows);
}

/* Start to look for the values that the conditions have now. */
void
stream_index_seek(StreamIndex *index)
{
	int32 hash = hash_keys(index, SIDE_VALUE);

	index->can_match = hash >= 0;
	if (index->can_match)
		hashed_rows_seek(index->rows, hash);
}

/* The next row with the hash that was sought, in the scan's slot. */
TupleTableSlot *
stream_index_next(StreamIndex *index)
{
	TupleTableSlot *row = index->scan->ss_ScanTupleSlot;

	return index->can_match ? hashed_rows_next(index->rows, row)
							: ExecClearTuple(row);
}

void
stream_index_end(StreamIndex *index)
{
	hashed_rows_end(index->rows);
}
