/*
 * search.c
 *		Finding out which of some keys a table has.
 *
 * A local table is asked by one query.  The shards of a distributed one are asked all at
 * once, each for the keys that hash to it if the search has the distribution column.
 */
#include "postgres.h"

#include "access/hash.h"
#include "access/table.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "catalog/cluster.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/pack.h"
#include "keys/keys.h"

/* A query that returns the number of each key that it finds. */
static char *
search_sql(const Search *search, Oid table, const KeyParams *params)
{
	const char *from = table_sql(table);
	const char *match = match_sql(search, params);
	const char *lock =
		search->flags & SEARCH_LOCKS ? " FOR KEY SHARE OF x" : "";

	if (!params->are_arrays)
		return psprintf("SELECT 1 FROM %s WHERE %s%s%s", from, match,
						search->flags & SEARCH_COUNTS ? "" : " LIMIT 1", lock);
	if (search->flags & (SEARCH_LOCKS | SEARCH_COUNTS))
		return psprintf("SELECT k.n FROM %s JOIN %s ON %s%s", keys_sql(params),
						from, match, lock);
	return psprintf("SELECT k.n FROM %s WHERE EXISTS (SELECT FROM %s WHERE %s)",
					keys_sql(params), from, match);
}

/* "places" has the index in the whole search of each key that was asked for. */
static void
note_found(Found *found, List *places, Datum number)
{
	int32 index = DatumGetInt32(number) - 1;

	require_valid(index >= 0 && index < list_length(places));
	found->keys[list_nth_int(places, index)] = true;
	found->rows++;
}

static KeyParams *
params_at(const Search *search, List *keys, List *places)
{
	List *chosen = NIL;

	foreach_int (place, places)
		chosen = lappend(chosen, list_nth(keys, place));
	return key_params(search, chosen, search->key->ncolumns);
}

static void
search_local_table(const Search *search, List *keys, List *places, Found *found)
{
	Oid relid = search->table->relid;
	KeyParams *params;

	SPI_connect();
	params = params_at(search, keys, places);
	run_local_query(relid, search_sql(search, relid, params), params,
					search->flags & SEARCH_LATEST);
	for (uint64 i = 0; i < SPI_processed; i++)
		note_found(found, places,
				   SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc,
								 1, &(bool){false}));
	SPI_finish();
}

/* Which of a key's values decides its shard, and how that hashes; -1 if none does. */
static int
find_hashed_value(const Search *search, Relation leaf, FmgrInfo *hash)
{
	PartitionKey hashed = RelationGetPartitionKey(leaf);
	AttrNumber attnum = get_attnum(
		search->table->relid,
		get_attname(RelationGetRelid(leaf), hashed->partattrs[0], false));

	for (int i = 0; i < search->key->ncolumns; i++)
	{
		Oid equals = search_operator(search, i);
		Oid collation = search->key->collations[i];
		Oid left;
		Oid right;
		Oid type;
		Oid function;

		if (search->table->attnums[i] != attnum ||
			!op_in_opfamily(equals, hashed->partopfamily[0]) ||
			(OidIsValid(collation) && collation != hashed->partcollation[0]))
			continue;

		op_input_types(equals, &left, &right);
		type = search->source == &search->key->referenced ? left : right;
		function = get_opfamily_proc(hashed->partopfamily[0], type, type,
									 HASHEXTENDED_PROC);
		if (OidIsValid(function) &&
			IsBinaryCoercible(search->source->types[i], type) &&
			IsBinaryCoercible(search->table->types[i],
							  hashed->partopcintype[0]))
		{
			fmgr_info(function, hash);
			return i;
		}
	}
	return -1;
}

/* A ShardQuery for each shard that may have any of the keys. */
static List *
plan_shard_queries(const Search *search, Relation leaf, List *keys,
				   List *places)
{
	FmgrInfo hash;
	int hashed = find_hashed_value(search, leaf, &hash);
	Oid *collation = RelationGetPartitionKey(leaf)->partcollation;
	PartitionDesc shards = RelationGetPartitionDesc(leaf, true);
	List **routed = palloc0(shards->nparts * sizeof(List *));
	KeyParams *all = hashed < 0 ? params_at(search, keys, places) : NULL;
	List *queries = NIL;

	foreach_int (place, all ? NIL : places)
	{
		const Key *key = list_nth(keys, place);
		uint64 value = compute_partition_hash_value(
			1, &hash, collation, &key->values[hashed], &key->isnull[hashed]);
		int shard =
			shards->boundinfo->indexes[value % shards->boundinfo->nindexes];

		routed[shard] = lappend_int(routed[shard], place);
	}

	for (int i = 0; i < shards->nparts; i++)
	{
		ShardQuery *query;

		if (all == NULL && routed[i] == NIL)
			continue;
		query = palloc0(sizeof(ShardQuery));
		query->shard = shards->oids[i];
		query->places = all ? places : routed[i];
		query->params = all ? all : params_at(search, keys, routed[i]);
		query->sql = search_sql(search, query->shard, query->params);
		queries = lappend(queries, query);
	}
	return queries;
}

static void
search_leaf(const Search *search, Oid relid, List *keys, List *places,
			Found *found)
{
	Relation leaf = table_open(relid, RowShareLock);
	List *queries = plan_shard_queries(search, leaf, keys, places);
	TupleDesc desc = CreateTemplateTupleDesc(1);

	table_close(leaf, NoLock);
	TupleDescInitEntry(desc, 1, NULL, INT4OID, -1, 0);
	run_shard_queries(relid, queries, search->flags);

	foreach_ptr (ShardQuery, query, queries)
	{
		ShardRows rows = open_shard_rows(query, desc);
		Datum number;

		while (next_shard_row(&rows, &number, &(bool){false}))
			note_found(found, query->places, number);
	}
}

/* New partitions are the likeliest to be wanted, so they come first. */
static void
search_shards(const Search *search, List *keys, List *places, Found *found)
{
	List *leaves = leaf_tables(search->table->relid);

	for (int i = list_length(leaves) - 1; i >= 0 && places != NIL; i--)
	{
		List *missing = NIL;

		CHECK_FOR_INTERRUPTS();
		search_leaf(search, list_nth_oid(leaves, i), keys, places, found);
		if (i == 0 || (search->flags & SEARCH_COUNTS))
			continue;

		foreach_int (place, places)
		{
			if (!found->keys[place])
				missing = lappend_int(missing, place);
		}
		places = missing;
	}
}

/* Only a single key may have nulls. */
Found
search_keys(const Search *search, List *keys)
{
	Found found = {palloc0(list_length(keys) * sizeof(bool))};
	Oid relid = search->table->relid;
	int place = 0;

	LockRelationOid(relid, RowShareLock);
	foreach_ptr (List, part, split_keys(search, keys))
	{
		List *places = NIL;

		for (int i = 0; i < list_length(part); i++)
			places = lappend_int(places, place++);

		if (is_distributed_table(relid))
			search_shards(search, keys, places, &found);
		else
			search_local_table(search, keys, places, &found);
	}
	return found;
}
