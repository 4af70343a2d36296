/*
 * router.c
 *		Sorting a stream's rows into batches for the nodes that receive them.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/router.h"
#include "transport/batch.h"

typedef struct Key
{
	int column;
	Oid collation;
	FmgrInfo hash;
} Key;

struct Router
{
	RowCodec *codec;
	int ncolumns;
	bool broadcast;
	BatchSink sink;
	void *sink_arg;

	List *receivers;		 /* node numbers, each once */
	StringInfoData *batches; /* per node; a broadcast fills only the first */
	int modulus;
	int *route;

	MemoryContext scratch; /* for what hash functions allocate */
	int nkeys;
	Key keys[FLEXIBLE_ARRAY_MEMBER];
};

static void
prepare_key(Key *key, TupleDesc desc, int column)
{
	Form_pg_attribute attr = TupleDescAttr(desc, column);
	Oid function =
		lookup_type_cache(attr->atttypid, TYPECACHE_HASH_EXTENDED_PROC)
			->hash_extended_proc;

	if (!OidIsValid(function))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("could not identify an extended hash function for type %s",
				   format_type_be(attr->atttypid)));

	key->column = column;
	key->collation = attr->attcollation;
	fmgr_info(function, &key->hash);
}

Router *
router_create(const StreamSpec *spec, TupleDesc desc, int nnodes,
			  BatchSink sink, void *arg)
{
	Router *router =
		palloc0(offsetof(Router, keys) + list_length(spec->keys) * sizeof(Key));

	router->codec = codec_create(desc, spec->ncolumns);
	router->ncolumns = spec->ncolumns;
	router->broadcast = spec->broadcast;
	router->sink = sink;
	router->sink_arg = arg;

	router->receivers = list_concat_unique_int(NIL, spec->route);
	router->batches = palloc(nnodes * sizeof(StringInfoData));
	for (int node = 0; node < nnodes; node++)
		initStringInfo(&router->batches[node]);
	router->route = palloc(list_length(spec->route) * sizeof(int));
	foreach_int (node, spec->route)
		router->route[router->modulus++] = node;

	router->scratch = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join keys", ALLOCSET_DEFAULT_SIZES);
	foreach_int (column, spec->keys)
		prepare_key(&router->keys[router->nkeys++], desc, column);
	return router;
}

static inline uint64
hash_key(Router *router, Key *key, Datum value)
{
	MemoryContext caller;
	uint64 hash;

	if (key->hash.fn_oid == F_HASHINT4EXTENDED)
		return hash_bytes_uint32_extended(DatumGetInt32(value),
										  HASH_PARTITION_SEED);

	caller = MemoryContextSwitchTo(router->scratch);
	hash =
		DatumGetUInt64(FunctionCall2Coll(&key->hash, key->collation, value,
										 UInt64GetDatum(HASH_PARTITION_SEED)));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(router->scratch);
	return hash;
}

/* This must agree with compute_partition_hash_value(). */
static inline int
choose_node(Router *router, const TupleTableSlot *slot)
{
	uint64 hash = 0;

	for (int i = 0; i < router->nkeys; i++)
	{
		Key *key = &router->keys[i];

		if (!slot->tts_isnull[key->column])
			hash = hash_combine64(
				hash, hash_key(router, key, slot->tts_values[key->column]));
	}
	return router->route[hash % router->modulus];
}

static void
emit(Router *router, int node, uint32 flags)
{
	StringInfo batch = &router->batches[router->broadcast ? 0 : node];

	router->sink(router->sink_arg, node, flags, batch->data, batch->len);
}

/* Take a row, and say whether that sent a batch off. */
bool
router_add(Router *router, TupleTableSlot *slot)
{
	int node;
	StringInfo batch;

	slot_getsomeattrs(slot, router->ncolumns);
	node = router->broadcast ? 0 : choose_node(router, slot);
	batch = &router->batches[node];
	batch_append(router->codec, batch, slot->tts_values, slot->tts_isnull);
	if (likely(batch->len < BATCH_SIZE))
		return false;

	if (!router->broadcast)
		emit(router, node, 0);
	else
	{
		foreach_int (receiver, router->receivers)
			emit(router, receiver, 0);
	}
	resetStringInfo(batch);
	return true;
}

/* Send what is left, and tell every receiver that it is the last. */
void
router_finish(Router *router)
{
	foreach_int (receiver, router->receivers)
		emit(router, receiver, MESSAGE_LAST);
}

/* The node for a key, given as a row of its values. */
int
route_key(List *route, TupleTableSlot *key)
{
	StreamSpec spec = {.route = route};

	for (int i = 0; i < key->tts_tupleDescriptor->natts; i++)
		spec.keys = lappend_int(spec.keys, i);
	return choose_node(
		router_create(&spec, key->tts_tupleDescriptor, 0, NULL, NULL), key);
}
