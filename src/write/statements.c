/*
 * statements.c
 *		The SQL for each Operation that a Write node asks of a shard.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"

#include "catalog/columns.h"
#include "catalog/conflict.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "write/writer.h"

/* The stored row is wanted if anything is going to look at it. */
static List *
wanted_back(const Writer *writer, const Target *target)
{
	const TriggerDesc *triggers = target->info->ri_TrigDesc;

	if (writer->css.ss.ps.plan->targetlist != NIL ||
		has_steps(writer, STEP_CHECK) ||
		(triggers &&
		 (triggers->trig_insert_after_row || triggers->trig_update_after_row)))
		return add_whole_version(NIL, target->rel);
	return NIL;
}

/* As in core, the rows for a trigger are locked by what SET names. */
static LockTupleMode
lock_mode(const Writer *writer, const Target *target)
{
	const TriggerDesc *triggers = target->info->ri_TrigDesc;

	if (!has_command(writer_steps(writer), CMD_UPDATE))
		return LockTupleExclusive;
	if (triggers && triggers->trig_update_before_row)
		return ExecUpdateLockMode(writer_estate(writer), writer->table);
	return LockTupleNoKeyExclusive;
}

static RowWrite *
around(RemoteQuery *query)
{
	RowWrite *write = palloc0(sizeof(RowWrite));

	write->query = query;
	query->is_by_ctid = true;
	return write;
}

static RowWrite *
make_lock(const Writer *writer, const Target *target)
{
	AclMode needs =
		has_command(writer_steps(writer), CMD_UPDATE) ? ACL_UPDATE : ACL_DELETE;

	return around(row_lock_create(
		target->rel,
		remote_access(target->rel, target->userid, ACL_SELECT | needs),
		(Statement){.lock_mode = lock_mode(writer, target),
					.lock_wait = LockWaitBlock,
					.lock_purpose = LOCK_TO_WRITE},
		add_whole_version(NIL, target->rel)));
}

static RowWrite *
make_move_out(const Target *target)
{
	char *table = remote_table_name(RelationGetRelid(target->rel));

	return around(remote_query_create(
		target->rel,
		remote_access(target->rel, target->userid, ACL_SELECT | ACL_DELETE),
		(Statement){.sql = psprintf("DELETE FROM %s WHERE ctid = $1", table),
					.lock_table = table,
					.lock_mode = LockTupleExclusive,
					.lock_wait = LockWaitBlock,
					.lock_purpose = LOCK_TO_MOVE},
		NIL));
}

/*
 * For DO UPDATE, the shard locks the row that is in the way and sends it back.  The SET is
 * never carried out, but decides how strong that lock is.
 */
static RowWrite *
make_proposal(const Writer *writer, const WrittenShard *shard)
{
	const Target *target = shard->target;
	List *whole = add_whole_version(NIL, target->rel);
	List *sent = NIL;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s ON CONFLICT %sDO ", insert_sql(target, &sent),
					 conflict_target(shard->leaf, writer->write.arbiters));
	if (writer->write.on_conflict == ONCONFLICT_NOTHING)
		return make_row_write(
			target,
			ACL_INSERT | (writer->write.arbiters != NIL ? ACL_SELECT : 0),
			psprintf("%sNOTHING", sql.data), sent, wanted_back(writer, target));

	foreach_int (attnum, named_columns(target))
		appendStringInfo(
			&sql, "%s %s = DEFAULT",
			foreach_current_index(attnum) == 0 ? "UPDATE SET" : ",",
			remote_column_list(target->rel, list_make1_int(attnum), ""));
	appendStringInfo(&sql, " WHERE dist_join_internal.send_conflict(ROW(%s))",
					 remote_column_list(target->rel, whole, "existing."));
	return make_row_write(target, ACL_INSERT | ACL_UPDATE, sql.data, sent,
						  whole);
}

RowWrite *
make_shard_statement(const Writer *writer, const WrittenShard *shard,
					 Operation operation)
{
	const Target *target = shard->target;
	List *sent = NIL;
	char *sql;

	switch (operation)
	{
		case OP_LOCK:
			return make_lock(writer, target);
		case OP_DELETE:
			return make_delete(target, wanted_back(writer, target));
		case OP_MOVE_OUT:
			return make_move_out(target);
		case OP_UPDATE:
			return make_update(target, wanted_back(writer, target));
		case OP_INSERT:
			sql = insert_sql(target, &sent);
			return make_row_write(target, ACL_INSERT, sql, sent,
								  wanted_back(writer, target));
		case OP_PROPOSE:
			return make_proposal(writer, shard);
	}
	pg_unreachable();
}
