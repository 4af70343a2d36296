/*
 * probe.c
 *		Run-time filters from a hash join to the scan that probes it.
 *
 * Once the hash table is built, the stream's producers are told to leave out
 * rows that it has no match for.  Each datanode decides this from its own plan
 * and for its own rows, so the others need not agree.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/hashjoin.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "executor/fragment/probe.h"
#include "common/keyhash.h"
#include "common/typewalk.h"

/*
 * For a shorter scan, making and sending a filter takes longer than it saves.
 */
#define FILTER_MIN_ROWS 10000

/* The Var that an expression is, or NULL. */
Var *
as_var(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return IsA(expr, Var) ? (Var *) expr : NULL;
}

/* The column of a scan that a key of its parent is, or 0. */
AttrNumber
scanned_column(const PlanState *scan, Expr *key)
{
	const Var *var = as_var(key);

	if (var == NULL || var->varno != OUTER_VAR)
		return InvalidAttrNumber;
	var = as_var(get_tle_by_resno(scan->plan->targetlist, var->varattno)->expr);
	return var ? Max(var->varattno, 0) : InvalidAttrNumber;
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

/*
 * Do values that the operator finds equal get the same default hash on both
 * sides?
 */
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

/*
 * For a join that runs once, and whose outer input is a scan: a key to filter
 * the scan by.  If scan_attno is not 0, only that column will do.
 */
Probe
probe_for(HashJoinState *join, AttrNumber scan_attno, double rows)
{
	const HashJoin *plan = (HashJoin *) join->js.ps.plan;
	List *build_keys = castNode(Hash, innerPlan(plan))->hashkeys;

	if (!drops_unmatched(plan->join.jointype) || rows < FILTER_MIN_ROWS)
		return (Probe){NULL};

	foreach_ptr (Expr, key, plan->hashkeys)
	{
		int i = foreach_current_index(key);
		AttrNumber attno = scanned_column(outerPlanState(join), key);

		if (attno == InvalidAttrNumber ||
			(scan_attno != InvalidAttrNumber && attno != scan_attno) ||
			!hashes_alike(list_nth_oid(plan->hashoperators, i),
						  list_nth_oid(plan->hashcollations, i), key,
						  list_nth(build_keys, i)))
			continue;

		/* Keep the join from peeking at the scan before it builds its table. */
		join->hj_OuterNotEmpty = true;
		return (Probe){join, attno, as_var(list_nth(build_keys, i))->varattno,
					   rows};
	}
	return (Probe){NULL};
}

/*
 * A filter of the finished hash table's keys, unless that is not worth having.
 */
Bloom
probe_make_filter(const Probe *probe)
{
	HashJoinState *join = probe->join;
	AttrNumber attno = probe->build_attno;
	HashJoinTable table = join->hj_HashTable;
	TupleTableSlot *slot = join->hj_HashTupleSlot;
	const FormData_pg_attribute *column =
		TupleDescAttr(slot->tts_tupleDescriptor, attno - 1);
	KeyHash hash;
	Bloom filter;

	/* With several batches, most of the keys are on disk. */
	if (table == NULL || table->nbatch > 1 || table->totalTuples > probe->rows)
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
									 attno, &isnull);

			if (!isnull)
				bloom_add(&filter, keyhash_add(&hash, 0, key));
			offset += MAXALIGN(HJTUPLE_OVERHEAD + tuple->t_len);
		}
	}
	ExecClearTuple(slot);
	return filter;
}
