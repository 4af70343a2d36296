/*
 * stream_filter.c
 *		Run-time filters that a stream's consumer sends to its producers.
 *
 * Once a join's hash table is built, the producers are told to leave out rows that it has no
 * match for.  Each datanode decides this from its own plan and for its own rows, so the others
 * need not agree.  A producer knows nothing of the join, and goes by a column's default hash.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "columns/partition_hash.h"
#include "common/plan_tree.h"
#include "executor/fragment/stream.h"

static const Var *
stream_column(const RuntimeFilter *filter, const FilterColumn *column)
{
	return as_var(
		get_tle_by_resno(filter->target->plan->targetlist, column->attno)
			->expr);
}

/* Do values that the operator finds equal get the same default hash? */
static bool
hashes_by(Oid operator, Oid type, Oid collation)
{
	const TypeCacheEntry *entry = lookup_type_cache(
		type, TYPECACHE_HASH_OPFAMILY | TYPECACHE_HASH_EXTENDED_PROC);

	return OidIsValid(entry->hash_extended_proc) &&
		   op_in_opfamily(operator, entry->hash_opf) &&
		   (!OidIsValid(collation) || get_collation_isdeterministic(collation));
}

/* For a filter whose target is the only scan of a stream. */
bool
can_send_filter(const RuntimeFilter *filter)
{
	foreach_ptr (FilterColumn, column, filter->columns)
	{
		const Var *var = stream_column(filter, column);
		const OpExpr *clause = column->clause;

		if (!hashes_by(clause->opno, var->vartype, var->varcollid) ||
			!hashes_by(clause->opno, exprType(lsecond(clause->args)),
					   clause->inputcollid))
			return false;
	}
	return filter->target->plan->plan_rows >= FILTER_MIN_ROWS;
}

static Bloom
make_bloom(const RuntimeFilter *filter)
{
	int ncolumns = list_length(filter->columns);
	Bloom bloom = bloom_make(store_count(filter->store));
	KeyHash *functions = palloc(ncolumns * sizeof(KeyHash));
	VectorSpace *spaces = palloc(ncolumns * sizeof(VectorSpace));
	Vector *keys = palloc(ncolumns * sizeof(Vector));
	List *attnos = NIL;
	EntryNumber last = NO_ENTRY;
	int count;

	foreach_ptr (FilterColumn, column, filter->columns)
	{
		keyhash_init(&functions[list_length(attnos)],
					 exprType(lsecond(column->clause->args)),
					 column->clause->inputcollid);
		attnos = lappend_int(attnos, list_length(attnos) + 1);
	}
	while ((count = filter_read_keys(filter, &last, keys, spaces)) > 0)
	{
		uint64 hashes[VECTOR_ROWS];

		partition_hashes(functions, attnos, keys, first_rows(count), hashes);
		for (int i = 0; i < count; i++)
			bloom_add(&bloom, hashes[i]);
	}
	pfree(spaces);
	return bloom;
}

/* Add it to a message, unless the hash table has spilled or is too large to drop much. */
void
pack_stream_filter(StringInfo message, const RuntimeFilter *filter)
{
	List *attnos = NIL;
	Bloom bloom;

	if (filter->store == NULL ||
		store_count(filter->store) > filter->target->plan->plan_rows)
		return;

	foreach_ptr (FilterColumn, column, filter->columns)
		attnos = lappend_int(attnos, stream_column(filter, column)->varattno);
	bloom = make_bloom(filter);
	pack_ints(message, attnos);
	pq_sendint32(message, bloom.nwords);
	pq_sendbytes(message, (const char *) bloom.words,
				 bloom.nwords * sizeof(uint64));
	pfree(bloom.words);
}
