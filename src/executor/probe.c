/*
 * probe.c
 *		What a stream can do for the hash join that reads it.
 *
 * It can ask its producers to leave out rows that the hash table has no match
 * for.  And since it has a whole batch in hand, it can have the processor fetch
 * many rows' buckets at once, where the join would wait for each in turn.
 *
 * Each datanode looks at its own plan, so neither needs the others to agree.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/hashjoin.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/probe.h"
#include "keyhash.h"
#include "typewalk.h"

/* For a shorter stream, a filter's messages take longer than the rows would. */
#define FILTER_MIN_ROWS 10000

/* A smaller hash table stays in the processor's cache. */
#define PREFETCH_MIN_BUCKETS 32768

/* The Var that an expression is, or NULL. */
static Var *
as_var(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return IsA(expr, Var) ? (Var *) expr : NULL;
}

/* The stream's column that a key of the consumer's parent is, or -1. */
static int
stream_column(const PlanState *consumer, Expr *key)
{
	const Var *var = as_var(key);

	if (var && var->varno == OUTER_VAR)
		var = as_var(
			get_tle_by_resno(consumer->plan->targetlist, var->varattno)->expr);
	return var && var->varno == INDEX_VAR ? var->varattno - 1 : -1;
}

/* Does the join drop every outer row that has no match? */
static bool
drops_unmatched(JoinType type)
{
	return type != JOIN_LEFT && type != JOIN_FULL && type != JOIN_ANTI;
}

static bool
is_bytewise(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/* Do values that the operator finds equal get the same default hash on both
 * sides? */
static bool
hashes_alike(Oid operator, Oid collation, Expr *probe_key, Expr *build_key)
{
	foreach_ptr (Expr, key, list_make2(probe_key, build_key))
	{
		const Var *var = as_var(key);
		const TypeCacheEntry *type;

		if (var == NULL || !is_bytewise(var->varcollid))
			return false;
		type =
			lookup_type_cache(var->vartype, TYPECACHE_HASH_OPFAMILY |
												TYPECACHE_HASH_EXTENDED_PROC);
		if (!OidIsValid(type->hash_extended_proc) ||
			!op_in_opfamily(operator, type->hash_opf) ||
			type_contains(var->vartype, type_is_enum))
			return false;
	}
	return is_bytewise(collation);
}

/* The hash table's column that must equal the stream's key, or 0. */
static AttrNumber
find_filter_column(const HashJoin *plan, const PlanState *consumer,
				   const StreamSpec *spec)
{
	List *build_keys = castNode(Hash, innerPlan(plan))->hashkeys;

	if (!drops_unmatched(plan->join.jointype) || list_length(spec->keys) != 1 ||
		spec->from_coordinator || spec->rows < FILTER_MIN_ROWS)
		return InvalidAttrNumber;

	foreach_ptr (Expr, key, plan->hashkeys)
	{
		int i = foreach_current_index(key);

		if (stream_column(consumer, key) == linitial_int(spec->keys) &&
			hashes_alike(list_nth_oid(plan->hashoperators, i),
						 list_nth_oid(plan->hashcollations, i), key,
						 list_nth(build_keys, i)))
			return as_var(list_nth(build_keys, i))->varattno;
	}
	return InvalidAttrNumber;
}

/* Look at a join, run only once, that has the consumer as either input. */
Probe
probe_join(HashJoinState *join, PlanState *consumer, const StreamSpec *spec)
{
	const HashJoin *plan = (HashJoin *) join->js.ps.plan;
	Probe probe = {.join = join,
				   .is_build_side = consumer != outerPlanState(join),
				   .prefetch_column = -1};
	List *keys = probe.is_build_side ? castNode(Hash, innerPlan(plan))->hashkeys
									 : plan->hashkeys;
	Oid type = exprType(linitial(keys));

	if (list_length(keys) == 1 && (type == INT4OID || type == INT8OID))
		probe.prefetch_column = stream_column(consumer, linitial(keys));
	probe.key_is_int8 = type == INT8OID;

	if (!probe.is_build_side)
		probe.filter_attno = find_filter_column(plan, consumer, spec);

	/* Keep the join from peeking at the stream before it builds its table. */
	if (probe.filter_attno != InvalidAttrNumber)
		join->hj_OuterNotEmpty = true;
	return probe;
}

/* A filter of the finished hash table's keys, unless that is not worth having.
 */
Bloom
probe_make_filter(const Probe *probe, const StreamSpec *spec)
{
	HashJoinTable table = probe->join->hj_HashTable;
	TupleTableSlot *slot = probe->join->hj_HashTupleSlot;
	const FormData_pg_attribute *column =
		TupleDescAttr(slot->tts_tupleDescriptor, probe->filter_attno - 1);
	KeyHash hash;
	Bloom filter;

	/* With several batches, most of the keys are on disk. */
	if (table == NULL || table->nbatch > 1 || table->totalTuples > spec->rows)
		return (Bloom){0};

	filter = bloom_make(table->totalTuples);
	keyhash_init(&hash, column->atttypid, column->attcollation);
	for (HashMemoryChunk chunk = table->chunks; chunk;
		 chunk = chunk->next.unshared)
	{
		for (Size offset = 0; offset < chunk->used;)
		{
			MinimalTuple tuple =
				HJTUPLE_MINTUPLE(HASH_CHUNK_DATA(chunk) + offset);
			bool isnull;
			Datum key = slot_getattr(ExecStoreMinimalTuple(tuple, slot, false),
									 probe->filter_attno, &isnull);

			if (!isnull)
				bloom_add(&filter, keyhash_add(&hash, 0, key));
			offset += MAXALIGN(HJTUPLE_OVERHEAD + tuple->t_len);
		}
	}
	ExecClearTuple(slot);
	return filter;
}

bool
probe_wants_prefetch(const Probe *probe)
{
	return probe->join && probe->prefetch_column >= 0 &&
		   probe->join->hj_HashTable &&
		   probe->join->hj_HashTable->nbuckets >= PREFETCH_MIN_BUCKETS;
}

/*
 * Start loading what the join will touch for some rows.  This guesses at how
 * the join hashes; a wrong guess, as for a null, only wastes the effort.
 */
void
probe_prefetch(const Probe *probe, const Datum *values, int ncolumns, int nrows)
{
	const HashJoinTableData *table = probe->join->hj_HashTable;
	HashJoinTuple *links[PREFETCH_ROWS];

	for (int row = 0; row < nrows; row++)
	{
		Datum key = values[row * ncolumns + probe->prefetch_column];
		uint32 hash =
			hash_bytes_uint32(probe->key_is_int8 ? fold_int8(DatumGetInt64(key))
												 : DatumGetInt32(key));

		links[row] = &table->buckets.unshared[hash & (table->nbuckets - 1)];
		__builtin_prefetch(links[row]);
	}

	/* Then the first two tuples of each chain, which is most of it. */
	for (int depth = 0; depth < 2 && !probe->is_build_side; depth++)
	{
		int nchains = nrows;

		nrows = 0;
		for (int i = 0; i < nchains; i++)
		{
			HashJoinTuple tuple = *links[i];

			__builtin_prefetch(tuple);
			__builtin_prefetch((char *) tuple + HJTUPLE_OVERHEAD +
							   MAXALIGN(SizeofMinimalTupleHeader));
			links[nrows] = (HashJoinTuple *) tuple;
			nrows += tuple != NULL;
		}
	}
}
