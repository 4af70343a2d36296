/*
 * key_sql.c
 *		The parts of the SQL that compares keys with a table's rows.
 *
 * The table is called "x".  A single key is a parameter for each column.  Several are an
 * array for each, and are joined as "k", whose column "n" numbers them from 1.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_collation.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "keys/keys.h"

/* Lists of keys, each fit for key_params().  There are no arrays of arrays. */
List *
split_keys(const Search *search, List *keys)
{
	bool have_arrays = true;
	List *singles = NIL;

	for (int i = 0; i < search->key->ncolumns; i++)
		have_arrays &= OidIsValid(get_array_type(search->source->types[i]));
	if (have_arrays)
		return keys != NIL ? list_make1(keys) : NIL;

	foreach_ptr (Key, key, keys)
		singles = lappend(singles, list_make1(key));
	return singles;
}

static Datum
column_array(List *keys, int index, Oid type)
{
	ArrayBuildState *array = initArrayResult(type, CurrentMemoryContext, false);

	foreach_ptr (Key, key, keys)
		accumArrayResult(array, key->values[index], key->isnull[index], type,
						 CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

KeyParams *
key_params(const Search *search, List *keys, int nvalues)
{
	KeyParams *params = palloc(sizeof(KeyParams));
	const Key *first = linitial(keys);

	params->count = nvalues;
	params->are_arrays = list_length(keys) > 1;
	for (int i = 0; i < nvalues; i++)
	{
		Oid type = search->source->types[i % search->key->ncolumns];

		params->types[i] = params->are_arrays ? get_array_type(type) : type;
		params->values[i] =
			params->are_arrays ? column_array(keys, i, type) : first->values[i];
		params->nulls[i] = !params->are_arrays && first->isnull[i] ? 'n' : ' ';
	}
	return params;
}

/* A foreign key does not extend to the tables that inherit from one. */
char *
table_sql(Oid relid)
{
	switch (get_rel_relkind(relid))
	{
		case RELKIND_FOREIGN_TABLE:
			return psprintf("%s x", remote_table_name(relid));
		case RELKIND_PARTITIONED_TABLE:
			return psprintf("%s x", qualified_name(relid));
		default:
			return psprintf("ONLY %s x", qualified_name(relid));
	}
}

char *
column_sql(Oid relid, AttrNumber attnum)
{
	return pstrdup(quote_identifier(get_attname(relid, attnum, false)));
}

char *
value_sql(const KeyParams *params, int index)
{
	return psprintf(params->are_arrays ? "k.v%d" : "$%d", index + 1);
}

/* In FROM, unnest() would take a composite value apart. */
char *
keys_sql(const KeyParams *params)
{
	StringInfoData sql;

	Assert(params->are_arrays);
	initStringInfo(&sql);
	appendStringInfoString(&sql, "(SELECT ");
	for (int i = 1; i <= params->count; i++)
		appendStringInfo(&sql, "pg_catalog.unnest($%1$d) AS v%1$d, ", i);
	appendStringInfoString(
		&sql,
		"pg_catalog.generate_series(1, pg_catalog.cardinality($1)) AS n) k");
	return sql.data;
}

/* The condition that a row has a key.  In a single key, a null matches a null. */
char *
match_sql(const Search *search, const KeyParams *params)
{
	const ForeignKey *key = search->key;
	const KeyEnd *table = search->table;
	const KeyEnd *source = search->source;
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < key->ncolumns; i++)
	{
		char *column =
			psprintf("x.%s", column_sql(table->relid, table->attnums[i]));
		char *value = value_sql(params, i);

		appendStringInfoString(&sql, i > 0 ? " AND " : "");
		if (params->nulls[i] == 'n')
		{
			appendStringInfo(
				&sql, "pg_catalog.num_nulls(%s) OPERATOR(pg_catalog.=) 1",
				column);
			continue;
		}
		if (OidIsValid(key->collations[i]))
			value =
				psprintf("(%s COLLATE %s)", value,
						 getObjectIdentity(&(ObjectAddress){CollationRelationId,
															key->collations[i]},
										   false));

		if (source == &key->referenced)
			generate_operator_clause(&sql, value, source->types[i],
									 search_operator(search, i), column,
									 table->types[i]);
		else
			generate_operator_clause(&sql, column, table->types[i],
									 search_operator(search, i), value,
									 source->types[i]);
	}
	return sql.data;
}

/* A referenced value is its left input, and else the table's column is. */
Oid
search_operator(const Search *search, int index)
{
	return search->table == search->source ? search->table->equals[index]
										   : search->key->equals[index];
}
