/*
 * router.c
 *		Sorting a stream's rows into batches for the nodes that receive them.
 */
#include "postgres.h"

#include "columns/partition_hash.h"
#include "transport/batch.h"
#include "transport/message.h"
#include "transport/router.h"

/* Filters are dropped once they pass this share of the rows. */
#define FILTER_USELESS_SHARE 0.8

#define EVERY_NODE (-1)

/* Of the values in some columns that a node has a use for. */
typedef struct Filter
{
	Bloom bloom;
	BloomTrial trial;
	List *attnos;
	KeyHash *hashes; /* NULL if those are the stream's keys */
} Filter;

typedef struct Destination
{
	StringInfoData batch;
	List *filters;
} Destination;

struct Router
{
	const StreamSpec *spec;
	RowCodec *codec;
	int self;
	BatchSink sink;
	void *sink_arg;

	List *receivers;
	int nnodes;
	/* Where each node's rows start in a sorted batch, and then those for all. */
	uint16 *starts;
	Destination *destinations;
	StringInfoData common; /* the batch for every receiver */
	int modulus;
	int *route;

	TupleDesc desc;
	List *keys; /* their attribute numbers */
	KeyHash *hashes;
	int64 rows_filtered;
};

/* "self" is the sending node, or -1 for the coordinator. */
Router *
router_create(const StreamSpec *spec, TupleDesc desc, int nnodes, int self,
			  BatchSink sink, void *arg)
{
	Router *router = palloc0(sizeof(Router));

	router->spec = spec;
	router->codec = codec_create(desc, spec->ncolumns);
	router->self = self;
	router->desc = desc;
	router->sink = sink;
	router->sink_arg = arg;

	router->receivers = spec->kind == STREAM_LOCAL
							? list_make1_int(self)
							: stream_receivers(spec, nnodes);
	router->nnodes = nnodes;
	router->starts = palloc((nnodes + 2) * sizeof(uint16));
	router->destinations = palloc0(nnodes * sizeof(Destination));
	for (int node = 0; node < nnodes; node++)
		initStringInfo(&router->destinations[node].batch);
	initStringInfo(&router->common);
	router->route = palloc(list_length(spec->route) * sizeof(int));
	foreach_int (node, spec->route)
		router->route[router->modulus++] = node;

	foreach_int (column, spec->keys)
		router->keys = lappend_int(router->keys, column + 1);
	router->hashes = keyhashes_create(desc, router->keys);
	return router;
}

/* From now on, rows for this node may be dropped unless these columns are in the filter. */
void
router_add_filter(Router *router, int node, List *attnos, Bloom bloom)
{
	Destination *to = &router->destinations[node];
	Filter *filter = palloc(sizeof(Filter));

	*filter = (Filter){bloom, {FILTER_USELESS_SHARE}, attnos};
	if (!equal(attnos, router->keys))
		filter->hashes = keyhashes_create(router->desc, attnos);
	to->filters = lappend(to->filters, filter);
}

static inline bool
is_wanted(const Destination *to, const TupleTableSlot *slot, uint64 key_hash)
{
	foreach_ptr (Filter, filter, to->filters)
	{
		if (!filter->trial.failed &&
			!bloom_test(&filter->bloom,
						filter->hashes ? keyhashes_row(filter->hashes,
													   filter->attnos, slot)
									   : key_hash,
						&filter->trial))
			return false;
	}
	return true;
}

static inline int
routed_node(const Router *router, uint64 hash)
{
	uint32 modulus = router->modulus;

	/* A division takes as long as the hash does. */
	return router->route[(modulus & (modulus - 1)) == 0 ? hash & (modulus - 1)
														: hash % modulus];
}

static inline int
choose_node(const Router *router, NullableDatum first_key, uint64 hash)
{
	const StreamSpec *spec = router->spec;

	if (spec->kind == STREAM_LOCAL)
		return router->self;
	if (spec->is_reply)
		hash = first_key.value;
	if (spec->keeps_nulls && first_key.isnull)
		return router->self;
	for (int i = 0; i < spec->nhot; i++)
	{
		if (hash == spec->hot[i])
			return spec->kind == STREAM_PART_LOCAL ? router->self : EVERY_NODE;
	}

	return routed_node(router, hash);
}

static void
emit(Router *router, int node, StringInfo batch, uint32 flags)
{
	if (node != EVERY_NODE)
		router->sink(router->sink_arg, node, flags, batch->data, batch->len);
	else
	{
		foreach_int (receiver, router->receivers)
			router->sink(router->sink_arg, receiver, flags, batch->data,
						 batch->len);
	}
	resetStringInfo(batch);
}

/* Take a row, and say whether that sent a batch off. */
bool
router_add(Router *router, TupleTableSlot *slot)
{
	StringInfo batch = &router->common;
	int node = EVERY_NODE;

	slot_getsomeattrs(slot, router->spec->ncolumns);
	if (router->spec->kind != STREAM_BROADCAST)
	{
		uint64 hash = keyhashes_row(router->hashes, router->keys, slot);
		NullableDatum first_key = {0};

		if (router->keys != NIL)
			first_key.value = slot_getattr(slot, linitial_int(router->keys),
										   &first_key.isnull);
		node = choose_node(router, first_key, hash);
		if (node != EVERY_NODE)
		{
			Destination *to = &router->destinations[node];

			if (!is_wanted(to, slot, hash))
			{
				router->rows_filtered++;
				return false;
			}
			batch = &to->batch;
		}
	}

	batch_append(router->codec, batch, slot->tts_values, slot->tts_isnull);
	if (likely(batch->len < BATCH_SIZE))
		return false;
	emit(router, node, batch, 0);
	return true;
}

/* Can it take a VectorBatch?  Not if values have to be converted on their way. */
bool
router_takes_vectors(const Router *router)
{
	return codec_reads_in_place(router->codec);
}

/* As is_wanted().  The result may lie in "space". */
static Selection
select_wanted(Router *router, const Destination *to, const VectorBatch *batch,
			  const uint64 *key_hashes, Selection rows, RowNumber *space)
{
	foreach_ptr (Filter, filter, to->filters)
	{
		uint64 hashes[VECTOR_ROWS];
		int count = 0;

		if (filter->trial.failed)
			continue;
		if (filter->hashes)
			partition_hashes(filter->hashes, filter->attnos, batch->columns,
							 rows, hashes);
		for (int i = 0; i < rows.count; i++)
		{
			RowNumber row = space[count] = rows.rows[i];

			count += bloom_may_have(
				&filter->bloom, filter->hashes ? hashes[i] : key_hashes[row]);
		}
		bloom_count_tests(&filter->trial, rows.count, count);
		router->rows_filtered += rows.count - count;
		rows = (Selection){count, space};
	}
	return rows;
}

/* Returns whether that sent a batch off. */
static bool
add_rows(Router *router, int node, const VectorBatch *batch, Selection rows)
{
	StringInfo buffer = node == EVERY_NODE ? &router->common
										   : &router->destinations[node].batch;
	bool has_sent = false;

	for (int done = 0; done < rows.count;)
	{
		done += batch_append_columns(router->codec, buffer, batch->columns,
									 part_of(rows, done, VECTOR_ROWS));
		if (buffer->len < BATCH_SIZE && done == rows.count)
			break;
		emit(router, node, buffer, 0);
		has_sent = true;
	}
	return has_sent;
}

/* For each row its node, or the number of nodes if it goes to all. */
static void
choose_nodes(const Router router, const VectorBatch *batch,
			 const uint64 *hashes, uint16 *places)
{
	const StreamSpec *spec = router.spec;
	Vector key =
		router.keys ? batch->columns[linitial_int(spec->keys)] : null_vector;
	int count = batch->count;

	if (!spec->is_reply && !(spec->keeps_nulls && key.isnull) &&
		spec->nhot == 0)
	{
		for (int row = 0; row < count; row++)
			places[row] = routed_node(&router, hashes[row]);
		return;
	}
	for (int row = 0; row < count; row++)
	{
		int node = choose_node(
			&router, (NullableDatum){key.values[row], vector_is_null(key, row)},
			hashes[row]);

		places[row] = node == EVERY_NODE ? router.nnodes : node;
	}
}

/* As router_add().  A stream's producer gives it either rows or vectors, never both. */
bool
router_add_vectors(Router *router, const VectorBatch *batch)
{
	Selection all = first_rows(batch->count);
	const uint16 *starts = router->starts;
	uint64 hashes[VECTOR_ROWS];
	uint16 places[VECTOR_ROWS];
	RowNumber sorted[VECTOR_ROWS];
	bool has_sent = false;

	if (router->spec->kind == STREAM_BROADCAST)
		return add_rows(router, EVERY_NODE, batch, all);
	if (router->spec->kind == STREAM_LOCAL)
		return add_rows(router, router->self, batch, all);

	partition_hashes(router->hashes, router->keys, batch->columns, all, hashes);
	choose_nodes(*router, batch, hashes, places);
	sort_by_place(all, places, router->nnodes + 1, router->starts, sorted);
	for (int node = 0; node <= router->nnodes; node++)
	{
		Selection rows = {starts[node + 1] - starts[node],
						  sorted + starts[node]};

		if (node == router->nnodes)
			has_sent |= add_rows(router, EVERY_NODE, batch, rows);
		else
			has_sent |= add_rows(
				router, node, batch,
				select_wanted(router, &router->destinations[node], batch,
							  hashes, rows, sorted + starts[node]));
	}
	return has_sent;
}

/*
 * Send what is left, marked as the last.  Returns how many rows were filtered
 * out.
 */
int64
router_finish(Router *router)
{
	if (router->spec->kind == STREAM_BROADCAST)
	{
		emit(router, EVERY_NODE, &router->common, MESSAGE_LAST);
		return 0;
	}

	if (router->common.len > 0)
		emit(router, EVERY_NODE, &router->common, 0);
	foreach_int (node, router->receivers)
		emit(router, node, &router->destinations[node].batch, MESSAGE_LAST);
	return router->rows_filtered;
}
