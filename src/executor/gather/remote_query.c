/*
 * remote_query.c
 *		Running a Statement on a foreign table, and reading its rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/heap.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "catalog/columns.h"
#include "catalog/ctid.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/settings.h"
#include "common/typewalk.h"
#include "executor/gather/remote_query.h"

static bool
has_money(TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			type_has_money(TupleDescAttr(desc, i)->atttypid))
			return true;
	}
	return false;
}

static bool
has_all_rights(Oid relid, Oid userid, AclMode needs)
{
	return pg_class_aclmask(relid, userid, needs, ACLMASK_ALL) == needs;
}

/*
 * A violated constraint's error quotes the row, as far as the role that a datanode acts as
 * may read it.  Core goes by the current user, even where a view's owner does the writing.
 */
bool
must_hide_details(Oid table, Oid actor)
{
	Oid root;

	if (superuser())
		return false;

	root = partition_root(table);
	if (check_enable_rls(root, InvalidOid, true) == RLS_ENABLED ||
		check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
		return true;
	return actor != GetUserId() &&
		   !has_all_rights(root, GetUserId(), ACL_SELECT) &&
		   !has_all_rights(table, GetUserId(), ACL_SELECT);
}

/*
 * Core has checked that the user may run the statement.  But to carry it out, we may
 * need more rights on a shard than that takes: an UPDATE of one column reads the
 * whole row.  Then we act as the table's owner.
 */
RemoteAccess
remote_access(Relation rel, Oid userid, AclMode needs)
{
	Oid table = distributed_table_of(RelationGetRelid(rel));
	RemoteAccess access = {.serverid =
							   GetForeignServerIdByRelId(RelationGetRelid(rel)),
						   .userid = OidIsValid(userid) ? userid : GetUserId(),
						   .is_shard = OidIsValid(table),
						   .uses_locale = has_money(RelationGetDescr(rel))};

	if (!access.is_shard)
		return access;

	if (!has_all_rights(table, access.userid, needs) &&
		!has_all_rights(partition_root(table), access.userid, needs))
	{
		Oid owner = mapped_user_for(datanode_of(RelationGetRelid(rel)),
									relation_owner(table));

		if ((access.is_by_owner = has_user_mapping(owner, access.serverid)))
			access.userid = owner;
	}
	access.hides_details = must_hide_details(table, access.userid);
	return access;
}

/* The caller says which snapshot it needs, if any. */
Command
remote_command(const RemoteAccess *access, TaskKind kind, CommandId command_id,
			   bool writes)
{
	List *settings = settings_to_carry(access->uses_locale);

	/* The user's search path must not steer code that runs as the owner. */
	if (access->is_by_owner)
		settings = add_setting(settings, "search_path", PORTABLE_SEARCH_PATH);
	else if (writes)
		settings = add_search_path(settings);

	return (Command){.serverid = access->serverid,
					 .userid = access->userid,
					 .header = {.kind = kind,
								.command_id = command_id,
								.writes = writes,
								.settings = settings},
					 .hides_details = access->hides_details};
}

static RowCodec *
make_codec(const RemoteQuery *query)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(query->attnums));

	foreach_int (attnum, query->attnums)
	{
		const FormData_pg_attribute *column =
			attnum < 0
				? SystemAttributeDefinition(attnum)
				: TupleDescAttr(RelationGetDescr(query->rel), attnum - 1);

		TupleDescInitEntry(desc, foreach_current_index(attnum) + 1, NULL,
						   column->atttypid, column->atttypmod, 0);
	}
	return query->access.is_shard ? codec_create(desc, desc->natts)
								  : codec_create_for_text(desc);
}

/* The result lasts as long as the current memory context. */
RemoteQuery *
remote_query_create(Relation rel, RemoteAccess access, Statement statement,
					List *attnums)
{
	RemoteQuery *query = palloc0(sizeof(RemoteQuery));

	statement.as_text = !access.is_shard;
	query->rel = rel;
	query->access = access;
	query->task = statement_pack(&statement);
	query->attnums = attnums;
	query->context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join remote rows", ALLOCSET_DEFAULT_SIZES);

	query->codec = make_codec(query);
	query->received = palloc(list_length(attnums) * sizeof(Datum));
	query->received_null = palloc(list_length(attnums) * sizeof(bool));
	if (rel->rd_rel->relispartition &&
		list_member_int(attnums, SelfItemPointerAttributeNumber))
		query->ctid_shift = ctid_shift(RelationGetRelid(rel));
	return query;
}

static void
accept_reply(void *arg, char kind, const char *data, int size)
{
	RemoteQuery *query = arg;
	MemoryContext caller = MemoryContextSwitchTo(query->context);

	if (query->spool == NULL)
	{
		query->spool = spool_create(query->keeps_rows);
		query->reader = spool_reader(query->spool);
	}
	if (kind == REPLY_BATCH)
		spool_append(query->spool, data, size);
	else if (kind == REPLY_OUTCOMES)
	{
		for (int i = 0; i < size; i++)
			query->outcomes = lappend_int(query->outcomes, data[i]);
	}
	MemoryContextSwitchTo(caller);
}

/* Takes a remote_command(), which is then ready to be sent with the query's task. */
void
remote_query_prepare(RemoteQuery *query, Command *command)
{
	/* A table that was small when its plan was made may not be any more. */
	if (query->is_by_ctid)
		command->header.settings = add_setting(
			add_setting(command->header.settings, "enable_seqscan", "off"),
			"enable_tidscan", "on");

	command->receiver = (Receiver){accept_reply, query, true};
	prepare_command(command);
}

/* The same, and run it.  Its rows come after any that are still unread. */
CommandStatus
remote_query_run(RemoteQuery *query, Command *command,
				 const StatementArguments *arguments)
{
	remote_query_prepare(query, command);
	send_command(command, query->task, arguments_pack(arguments));
	return await_command(command);
}

/* Put the next row that has come into a heap tuple slot.  Other columns are null. */
bool
remote_query_next(RemoteQuery *query, TupleTableSlot *slot)
{
	MemoryContext caller;
	HeapTuple tuple;
	int nest_level;

	while (!batch_has_rows(&query->batch))
	{
		if (query->spool == NULL || !spool_read(query->reader, &query->batch))
		{
			ExecClearTuple(slot);
			return false;
		}
		batch_open(query->codec, &query->batch);
	}

	nest_level = push_input_settings();
	batch_read(query->codec, &query->batch, query->received,
			   query->received_null);
	pop_settings(nest_level);

	caller = MemoryContextSwitchTo(slot->tts_mcxt);
	tuple = form_version(query->rel, query->attnums, query->received,
						 query->received_null);
	tuple->t_self.ip_posid += query->ctid_shift;
	tuple->t_data->t_ctid = tuple->t_self;
	ExecStoreHeapTuple(tuple, slot, true);
	MemoryContextSwitchTo(caller);
	return true;
}

void
remote_query_rewind(RemoteQuery *query)
{
	Assert(query->keeps_rows);
	if (query->spool)
		spool_rewind(query->reader);
	query->batch = (BatchCursor){0};
}

/* Forget the rows that have come.  This is due at the end too, unless NULL. */
void
remote_query_clear(RemoteQuery *query)
{
	if (query == NULL || query->spool == NULL)
		return;
	spool_destroy(query->spool);
	MemoryContextReset(query->context);
	query->spool = NULL;
	query->outcomes = NIL;
	query->batch = (BatchCursor){0};
}

/* A ctid that remote_query_next() has made, as the datanode knows it. */
ParamValue *
ctid_param(const RemoteQuery *query, Datum ctid)
{
	ItemPointerData tid = *(ItemPointer) DatumGetPointer(ctid);

	if (query->rel->rd_rel->relispartition)
		unshift_ctid(&tid);
	return text_param(portable_text(TIDOID, PointerGetDatum(&tid)));
}

/* A query that locks a row as "lock" says, and returns its newest version. */
RemoteQuery *
row_lock_create(Relation rel, RemoteAccess access, Statement lock,
				List *attnums)
{
	RemoteQuery *query;

	lock.lock_table = remote_table_name(RelationGetRelid(rel));
	lock.sql = psprintf("SELECT %s FROM %s WHERE ctid = $1",
						remote_column_list(rel, attnums, ""), lock.lock_table);
	query = remote_query_create(rel, access, lock, attnums);
	query->is_by_ctid = true;
	return query;
}

/* The status counts no row if that is gone, or was skipped. */
CommandStatus
row_lock_run(RemoteQuery *query, EState *estate, Datum ctid)
{
	Command command = remote_command(&query->access, TASK_STATEMENT,
									 estate->es_output_cid, true);

	command.snapshot = estate->es_snapshot;
	return remote_query_run(
		query, &command,
		&(StatementArguments){
			.runs = list_make1(list_make1(ctid_param(query, ctid)))});
}
