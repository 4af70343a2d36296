/*
 * validate.c
 *		Checking the rows that a table has when it gets a foreign key.
 *
 * Each distinct key is searched for.  A single join would need a role that may read both
 * tables, and could not see past the transaction's snapshot on the datanodes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/tree.h"
#include "common/compat.h"
#include "keys/arm.h"
#include "keys/keys.h"

typedef struct Validation
{
	ForeignKey *key;
	TupleDesc desc;
	MemoryContext context; /* of the keys */
	List *keys;			   /* that have yet to be searched for */
} Validation;

static char *
distinct_keys_sql(const ForeignKey *key, Oid table)
{
	StringInfoData columns;

	initStringInfo(&columns);
	for (int i = 0; i < key->ncolumns; i++)
		appendStringInfo(
			&columns, "%sx.%s", i > 0 ? ", " : "",
			column_sql(key->referencing.relid, key->referencing.attnums[i]));
	return psprintf("SELECT DISTINCT %s FROM %s", columns.data,
					table_sql(table));
}

static void
check_keys(Validation *validation)
{
	MemoryContext caller = MemoryContextSwitchTo(validation->context);
	int place = bms_next_member(
		find_orphans(validation->key, validation->keys, SEARCH_LATEST), -1);

	if (place >= 0)
		report_orphan(validation->key, list_nth(validation->keys, place));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(validation->context);
	validation->keys = NIL;
}

static void
add_key(Validation *validation, const Key *row)
{
	MemoryContext caller;
	Key *key;

	CHECK_FOR_INTERRUPTS();
	if (is_exempt(validation->key, row))
		return;

	caller = MemoryContextSwitchTo(validation->context);
	key = make_key(validation->key->ncolumns);
	for (int i = 0; i < validation->key->ncolumns; i++)
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(validation->desc, i);

		key->isnull[i] = row->isnull[i];
		key->values[i] =
			row->isnull[i]
				? 0
				: datumCopy(row->values[i], column->attbyval, column->attlen);
	}
	validation->keys = lappend(validation->keys, key);
	MemoryContextSwitchTo(caller);

	if (list_length(validation->keys) >= KEYS_PER_QUERY)
		check_keys(validation);
}

static void
read_shards(Validation *validation, Oid leaf)
{
	Key *row = make_key(validation->key->ncolumns);
	List *queries = NIL;

	foreach_oid (shard, shards_of(leaf))
	{
		ShardQuery *query = palloc0(sizeof(ShardQuery));

		query->shard = shard;
		query->sql = distinct_keys_sql(validation->key, shard);
		queries = lappend(queries, query);
	}
	run_shard_queries(leaf, queries, SEARCH_LATEST);

	foreach_ptr (ShardQuery, query, queries)
	{
		ShardRows rows = open_shard_rows(query, validation->desc);

		while (next_shard_row(&rows, row->values, row->isnull))
			add_key(validation, row);
	}
}

static void
read_local_table(Validation *validation, Oid relid)
{
	Key *row = make_key(validation->key->ncolumns);
	KeyCaller caller;
	Portal cursor;
	uint64 count;

	SPI_connect();
	PushActiveSnapshot(GetLatestSnapshot());
	caller = act_as_owner(relid);
	cursor = SPI_cursor_open_with_args(
		NULL, distinct_keys_sql(validation->key, relid), 0, NULL, NULL, NULL,
		true, CURSOR_OPT_NO_SCROLL);
	act_as_caller(caller);
	PopActiveSnapshot();

	do
	{
		SPITupleTable *rows;

		SPI_cursor_fetch(cursor, true, KEYS_PER_QUERY);
		rows = SPI_tuptable;
		count = SPI_processed;
		for (uint64 i = 0; i < count; i++)
		{
			heap_deform_tuple(rows->vals[i], rows->tupdesc, row->values,
							  row->isnull);
			add_key(validation, row);
		}
		SPI_freetuptable(rows);
	} while (count > 0);

	SPI_cursor_close(cursor);
	SPI_finish();
}

/* Its referencing table is plain or a leaf. */
void
validate_foreign_key(Oid constraint)
{
	ForeignKey *key = get_foreign_key(constraint);
	Oid relid = key->referencing.relid;
	Validation validation = {key, CreateTemplateTupleDesc(key->ncolumns),
							 AllocSetContextCreate(CurrentMemoryContext,
												   "dist_join validated keys",
												   ALLOCSET_DEFAULT_SIZES)};

	for (int i = 0; i < key->ncolumns; i++)
		TupleDescInitEntry(validation.desc, i + 1, NULL,
						   get_atttype(relid, key->referencing.attnums[i]), -1,
						   0);

	CommandCounterIncrement();
	if (is_in_shards(relid))
		read_shards(&validation, relid);
	else
		read_local_table(&validation, relid);
	check_keys(&validation);
	MemoryContextDelete(validation.context);
}
