/*
 * action.c
 *		CASCADE, SET NULL and SET DEFAULT.
 *
 * Each is an ordinary statement on the referencing table, so it fires that table's triggers
 * and those of further foreign keys.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "keys/keys.h"

/*
 * Above READ COMMITTED, a statement on shards cannot see a referencing row that was added
 * after the snapshot.  Core fails on such a row too.  One that has gone meanwhile can hide it
 * from the counts, but then the statement fails on that.
 */
void
require_no_new_references(const ForeignKey *key, List *keys)
{
	Search seen = {key, &key->referencing, &key->referenced, SEARCH_COUNTS};
	Search latest = {key, &key->referencing, &key->referenced,
					 SEARCH_COUNTS | SEARCH_LATEST};

	if (IsolationUsesXactSnapshot() &&
		search_keys(&latest, keys).rows > search_keys(&seen, keys).rows)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent update"));
}

static char *
assignments_sql(const Duty *duty, const KeyParams *params)
{
	const ForeignKey *key = duty->key;
	bool on_delete = duty->command == CMD_DELETE;
	const AttrNumber *attnums =
		on_delete ? key->cleared : key->referencing.attnums;
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < (on_delete ? key->ncleared : key->ncolumns); i++)
	{
		const char *value = "NULL";

		if (duty->action == FKCONSTR_ACTION_CASCADE)
			value = value_sql(params, key->ncolumns + i);
		else if (duty->action == FKCONSTR_ACTION_SETDEFAULT)
			value = "DEFAULT";
		appendStringInfo(&sql, "%s%s = %s", i > 0 ? ", " : "",
						 column_sql(key->referencing.relid, attnums[i]), value);
	}
	return sql.data;
}

static char *
action_sql(const Duty *duty, const Search *search, const KeyParams *params)
{
	bool deletes =
		duty->command == CMD_DELETE && duty->action == FKCONSTR_ACTION_CASCADE;
	const char *table = table_sql(search->table->relid);
	StringInfoData sql;

	initStringInfo(&sql);
	if (deletes)
		appendStringInfo(&sql, "DELETE FROM %s", table);
	else
		appendStringInfo(&sql, "UPDATE %s SET %s", table,
						 assignments_sql(duty, params));
	if (params->are_arrays)
		appendStringInfo(&sql, " %s %s", deletes ? "USING" : "FROM",
						 keys_sql(params));
	appendStringInfo(&sql, " WHERE %s", match_sql(search, params));
	return sql.data;
}

void
run_action(const Duty *duty, List *keys)
{
	const ForeignKey *key = duty->key;
	Search search = {key, &key->referencing, &key->referenced};
	Oid table = key->referencing.relid;
	bool is_local = !is_distributed_table(table);

	if (!is_local)
		require_no_new_references(key, keys);

	foreach_ptr (List, part, split_keys(&search, keys))
	{
		KeyParams *params;

		SPI_connect();
		params = key_params(&search, part, duty->nvalues);
		run_local_query(table, action_sql(duty, &search, params), params,
						is_local);
		SPI_finish();
	}
}
