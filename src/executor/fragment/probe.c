/*
 * probe.c
 *		Run-time filters from a hash join to the scans whose rows probe it.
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
#include "common/fragment.h"
#include "common/keyhash.h"
#include "common/typewalk.h"
#include "executor/fragment/probe.h"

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

/* The input of a node that a Var of its result comes from, if that may lose rows; or NULL. */
static PlanState *
source_of(PlanState *node, const Var *var)
{
	JoinType type;

	if (IsA(node, HashState))
		return outerPlanState(node);
	if (IsA(node, SubqueryScanState))
		return ((SubqueryScanState *) node)->subplan;
	if (!IsA(node, HashJoinState) && !IsA(node, NestLoopState))
		return NULL;

	/* No row may turn up for lack of its match, and the input must be read only once. */
	type = ((JoinState *) node)->jointype;
	if (var->varno == OUTER_VAR)
		return type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI ||
					   type == JOIN_ANTI
				   ? outerPlanState(node)
				   : NULL;
	return type == JOIN_INNER && IsA(node, HashJoinState) ? innerPlanState(node)
														  : NULL;
}

/* Follow a column of a node's result down to a scan, and set it to that one's; or NULL. */
static PlanState *
trace_column(PlanState *node, AttrNumber *attno)
{
	while (node != NULL)
	{
		const TargetEntry *column =
			get_tle_by_resno(node->plan->targetlist, *attno);
		const Var *var = column ? as_var(column->expr) : NULL;

		if (var == NULL || var->varattno <= 0)
			return NULL;
		*attno = var->varattno;
		if (IsA(node, SeqScanState) || IsA(node, CustomScanState))
			return node;
		node = source_of(node, var);
	}
	return NULL;
}

static Probe *
probe_of(List **probes, HashJoinState *join, PlanState *scan)
{
	foreach_ptr (Probe, probe, *probes)
	{
		if (probe->scan == scan)
			return probe;
	}
	*probes = lappend(*probes, palloc0(sizeof(Probe)));
	*(Probe *) llast(*probes) = (Probe){join, scan};
	return llast(*probes);
}

/* For a join that runs once: a Probe for each scan that is long enough. */
List *
find_probes(HashJoinState *join)
{
	const HashJoin *plan = (HashJoin *) join->js.ps.plan;
	List *build_keys = castNode(Hash, innerPlan(plan))->hashkeys;
	List *probes = NIL;

	if (!drops_unmatched(plan->join.jointype) || plan->join.plan.parallel_aware)
		return NIL;

	foreach_ptr (Expr, key, plan->hashkeys)
	{
		int i = foreach_current_index(key);
		AttrNumber attno;
		PlanState *scan;
		Probe *probe;

		if (!hashes_alike(list_nth_oid(plan->hashoperators, i),
						  list_nth_oid(plan->hashcollations, i), key,
						  list_nth(build_keys, i)))
			continue;
		attno = as_var(key)->varattno;
		scan = trace_column(outerPlanState(join), &attno);
		if (scan == NULL || scan->plan->plan_rows < FILTER_MIN_ROWS)
			continue;

		probe = probe_of(&probes, join, scan);
		probe->scan_attnos = lappend_int(probe->scan_attnos, attno);
		probe->build_attnos = lappend_int(
			probe->build_attnos, as_var(list_nth(build_keys, i))->varattno);
	}
	return probes;
}

/* Keep the join from peeking at its outer input before it builds its table. */
void
await_hash_table(const Probe *probe)
{
	probe->join->hj_OuterNotEmpty = true;
}

/*
 * A filter of the finished hash table's keys, unless that is not worth having.
 */
Bloom
probe_make_filter(const Probe *probe)
{
	HashJoinTable table = probe->join->hj_HashTable;
	TupleTableSlot *slot = probe->join->hj_HashTupleSlot;
	KeyHash *hashes;
	Bloom filter;

	/* With several batches, most of the keys are on disk. */
	if (table == NULL || table->nbatch > 1 ||
		table->totalTuples > probe->scan->plan->plan_rows)
		return (Bloom){0};

	filter = bloom_make(table->totalTuples);
	hashes = keyhashes_create(slot->tts_tupleDescriptor, probe->build_attnos);
	for (HashMemoryChunk chunk = table->chunks; chunk;
		 chunk = chunk->next.unshared)
	{
		for (Size offset = 0; offset < chunk->used;)
		{
			MinimalTuple tuple =
				HJTUPLE_MINTUPLE(HASH_CHUNK_DATA(chunk) + offset);

			slot_getallattrs(ExecStoreMinimalTuple(tuple, slot, false));
			bloom_add(&filter,
					  keyhashes_row(hashes, probe->build_attnos, slot));
			offset += MAXALIGN(HJTUPLE_OVERHEAD + tuple->t_len);
		}
	}
	ExecClearTuple(slot);
	return filter;
}
