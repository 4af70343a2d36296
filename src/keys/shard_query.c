/*
 * shard_query.c
 *		Running a foreign key's query on several shards at once.
 *
 * This does not go through the planner.  A SELECT ... FOR KEY SHARE would lock its rows
 * one by one, and could not see past the transaction's snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/settings.h"
#include "common/typewalk.h"
#include "executor/gather/remote_query.h"
#include "keys/keys.h"
#include "transaction/snapshot.h"

static void
accept_rows(void *spool, char kind, const char *data, int size)
{
	if (kind == REPLY_BATCH)
		spool_append(spool, data, size);
}

/* A table of a predefined role's belongs, on a datanode, to whoever added that. */
static Command
make_command(Oid leaf, const ShardQuery *query, int flags)
{
	const Datanode *node = datanode_of(query->shard);
	RemoteAccess access = {.serverid = node->serverid,
						   .userid = relation_owner(leaf),
						   .is_shard = true,
						   .is_by_owner = true};
	bool locks = flags & SEARCH_LOCKS;
	Command command;

	if (!has_user_mapping(access.userid, node->serverid))
		access.userid = relation_owner(node->anchor);
	for (int i = 0; query->params && i < query->params->count; i++)
		access.uses_locale |= type_has_money(query->params->types[i]);

	command = remote_command(&access, TASK_STATEMENT,
							 GetCurrentCommandId(locks), locks);
	command.receiver = (Receiver){accept_rows, query->result, true};
	return command;
}

static void
send_query(Command *command, const ShardQuery *query, int flags)
{
	const KeyParams *params = query->params;
	Statement statement = {.sql = query->sql,
						   .sees_latest = flags & SEARCH_LATEST};
	List *values = NIL;

	for (int i = 0; params && i < params->count; i++)
	{
		statement.param_types = lappend(
			statement.param_types, format_type_be_qualified(params->types[i]));
		values =
			lappend(values, text_param(params->nulls[i] == 'n'
										   ? NULL
										   : portable_text(params->types[i],
														   params->values[i])));
	}
	send_command(command, statement_pack(&statement),
				 arguments_pack(&(StatementArguments){list_make1(values)}));
}

/* Takes ShardQueries for different shards of a leaf, and runs them as its owner. */
void
run_shard_queries(Oid leaf, List *queries, int flags)
{
	Command *commands = palloc(list_length(queries) * sizeof(Command));
	List *sessions = NIL;

	CommandCounterIncrement();
	foreach_ptr (ShardQuery, query, queries)
	{
		Command *command = &commands[foreach_current_index(query)];

		query->result = spool_create(false);
		*command = make_command(leaf, query, flags);
		prepare_command(command);

		/* A lock that we have waited for elsewhere may be of such a commit. */
		await_earlier_commits(command->participant);
		sessions = lappend(sessions, command->participant->session);
	}

	foreach_ptr (ShardQuery, query, queries)
		send_query(&commands[foreach_current_index(query)], query, flags);
	sessions_await(sessions);
}

ShardRows
open_shard_rows(const ShardQuery *query, TupleDesc desc)
{
	return (ShardRows){query->result, spool_reader(query->result),
					   codec_create(desc, desc->natts)};
}

/* The values last until the next call.  The rows must be read to their end. */
bool
next_shard_row(ShardRows *rows, Datum *values, bool *isnull)
{
	int nest_level;

	while (!batch_has_rows(&rows->batch))
	{
		if (!spool_read(rows->reader, &rows->batch))
		{
			spool_destroy(rows->result);
			return false;
		}
		batch_open(rows->codec, &rows->batch);
	}

	nest_level = push_input_settings();
	batch_read(rows->codec, &rows->batch, values, isnull);
	pop_settings(nest_level);
	return true;
}
