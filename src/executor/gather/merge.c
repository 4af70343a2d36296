/*
 * merge.c
 *		Merging the datanodes' sorted results.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "utils/sortsupport.h"

#include "common/compat.h"
#include "executor/gather/merge.h"

/* One node's result, and its current row. */
typedef struct Source
{
	RowCodec *codec;
	BatchCursor cursor;
	Datum *values;
	bool *isnull;
} Source;

struct Merge
{
	Dispatch *dispatch;
	int ncolumns;
	int nkeys;
	SortSupport keys;
	binaryheap *heap;	 /* of the nodes that have a current row */
	bool returned_first; /* has the top of the heap been returned? */
	Source sources[FLEXIBLE_ARRAY_MEMBER];
};

/* Reversed, because a binaryheap has its greatest element on top. */
static int
compare_sources(Datum a, Datum b, void *arg)
{
	const Merge *merge = arg;
	const Source *left = &merge->sources[DatumGetInt32(b)];
	const Source *right = &merge->sources[DatumGetInt32(a)];

	for (int i = 0; i < merge->nkeys; i++)
	{
		int column = merge->keys[i].ssup_attno - 1;
		int order = ApplySortComparator(
			left->values[column], left->isnull[column], right->values[column],
			right->isnull[column], &merge->keys[i]);

		if (order != 0)
			return order;
	}
	return 0;
}

static bool
advance(Merge *merge, int node)
{
	Source *source = &merge->sources[node];

	return dispatch_read_row(merge->dispatch, node, source->codec,
							 &source->cursor, source->values, source->isnull);
}

/* The order is SortGroupClauses whose references are column numbers. */
Merge *
merge_begin(Dispatch *dispatch, int nnodes, TupleDesc desc, List *order)
{
	Merge *merge = palloc0(offsetof(Merge, sources) + nnodes * sizeof(Source));

	merge->dispatch = dispatch;
	merge->ncolumns = desc->natts;
	merge->keys = palloc0(list_length(order) * sizeof(SortSupportData));
	foreach_node (SortGroupClause, clause, order)
	{
		SortSupport key = &merge->keys[merge->nkeys++];

		key->ssup_cxt = CurrentMemoryContext;
		key->ssup_attno = clause->tleSortGroupRef;
		key->ssup_collation =
			TupleDescAttr(desc, key->ssup_attno - 1)->attcollation;
		key->ssup_nulls_first = clause->nulls_first;
		PrepareSortSupportFromOrderingOp(clause->sortop, key);
	}

	merge->heap = binaryheap_allocate(nnodes, compare_sources, merge);
	for (int node = 0; node < nnodes; node++)
	{
		merge->sources[node] =
			(Source){.codec = codec_create(desc, desc->natts),
					 .values = palloc(desc->natts * sizeof(Datum)),
					 .isnull = palloc(desc->natts * sizeof(bool))};
		if (advance(merge, node))
			binaryheap_add_unordered(merge->heap, Int32GetDatum(node));
	}
	binaryheap_build(merge->heap);
	return merge;
}

/* Fetch the next row in order; false at the end. */
bool
merge_next(Merge *merge, Datum *values, bool *isnull)
{
	const Source *first;

	if (merge->returned_first && !binaryheap_empty(merge->heap))
	{
		Datum node = binaryheap_first(merge->heap);

		if (advance(merge, DatumGetInt32(node)))
			binaryheap_replace_first(merge->heap, node);
		else
			binaryheap_remove_first(merge->heap);
	}
	if (binaryheap_empty(merge->heap))
		return false;

	first = &merge->sources[DatumGetInt32(binaryheap_first(merge->heap))];
	memcpy(values, first->values, merge->ncolumns * sizeof(Datum));
	memcpy(isnull, first->isnull, merge->ncolumns * sizeof(bool));
	merge->returned_first = true;
	return true;
}
