/*
 * router.c
 *		Sorting a stream's rows into batches for the nodes that receive them.
 */
#include "postgres.h"

#include "common/compat.h"
#include "transport/message.h"
#include "transport/router.h"
#include "common/keyhash.h"
#include "transport/batch.h"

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
choose_node(const Router *router, const TupleTableSlot *slot, uint64 hash)
{
	const StreamSpec *spec = router->spec;
	uint32 modulus = router->modulus;

	if (spec->kind == STREAM_LOCAL)
		return router->self;
	if (spec->is_reply)
		hash = slot->tts_values[linitial_int(spec->keys)];
	if (spec->keeps_nulls && slot->tts_isnull[linitial_int(spec->keys)])
		return router->self;
	for (int i = 0; i < spec->nhot; i++)
	{
		if (hash == spec->hot[i])
			return spec->kind == STREAM_PART_LOCAL ? router->self : EVERY_NODE;
	}

	/* A division takes as long as the hash does. */
	return router->route[(modulus & (modulus - 1)) == 0 ? hash & (modulus - 1)
														: hash % modulus];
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

		node = choose_node(router, slot, hash);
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
