/*
 * queue.c
 *		Sending a Write node's operations to the shards, many rows at a time.
 *
 * Rows leave before others take their place, so the order of Operations causes no
 * violation of a key that the order of the rows would have avoided.
 */
#include "postgres.h"

#include "access/xact.h"

#include "common/compat.h"
#include "write/writer.h"

/* One command, for all rows that a shard has queued for an Operation. */
typedef struct Parcel
{
	WrittenShard *shard;
	List *rows;
	Command command;
	bytea *arguments;
} Parcel;

static bool
sends_new_version(Operation operation)
{
	return operation >= OP_UPDATE;
}

static List *
params_for(const Writer *writer, const WrittenShard *shard, Operation operation,
		   const Row *row)
{
	const RowWrite *statement = shard->statements[operation];
	List *params = NIL;

	if (sends_new_version(operation))
		params = row_params(
			statement, ExecStoreHeapTuple(to_shard(writer, shard, row->new),
										  shard->target->returned, false));
	if (statement->query->is_by_ctid)
		params =
			lappend(params, ctid_param(statement->query,
									   PointerGetDatum(&row->old->t_self)));
	return params;
}

/* Takes the rows out of the queue.  NULL if none is left to send. */
static Parcel *
pack(const Writer *writer, WrittenShard *shard, Operation operation)
{
	StatementArguments arguments = {.wants_outcomes = true};
	Parcel *parcel = palloc0(sizeof(Parcel));

	foreach_ptr (Row, row, shard->queued[operation])
	{
		/* Another part of the statement has got to the old version first. */
		if (operation == OP_INSERT && row->old &&
			!(row->outcome & RUN_PROCESSED))
			continue;
		parcel->rows = lappend(parcel->rows, row);
		arguments.runs =
			lappend(arguments.runs, params_for(writer, shard, operation, row));
	}
	shard->queued[operation] = NIL;
	if (parcel->rows == NIL)
		return NULL;

	parcel->shard = shard;
	parcel->arguments = arguments_pack(&arguments);
	parcel->command = shard->commands[operation];
	parcel->command.header.settings =
		list_copy(parcel->command.header.settings);
	return parcel;
}

static void
unpack(const Writer *writer, const Parcel *parcel, Operation operation)
{
	RemoteQuery *query = parcel->shard->statements[operation]->query;
	TupleTableSlot *slot = parcel->shard->target->returned;

	require_valid(list_length(query->outcomes) == list_length(parcel->rows));
	foreach_ptr (Row, row, parcel->rows)
	{
		row->outcome =
			list_nth_int(query->outcomes, foreach_current_index(row));
		if (!(row->outcome & RUN_RETURNED))
			continue;

		require_valid(remote_query_next(query, slot));
		if (sends_new_version(operation) && (row->outcome & RUN_PROCESSED))
			row->new = from_shard(writer, parcel->shard, slot);
		else
			row->old = from_shard(writer, parcel->shard, slot);
	}
	remote_query_clear(query);
}

/*
 * Two statements that want the same rows can deadlock if each gets one node first.  For
 * a few rows it is cheap to rule that out, by taking the shards one by one, in order.
 * For more, see turn.c.
 */
static bool
goes_in_order(const Writer *writer, Operation operation)
{
	return (operation == OP_LOCK || operation >= OP_INSERT) &&
		   writer->rows_read <= FEW_ROWS;
}

/* As many as can be sent at once. */
static List *
next_round(const Writer *writer, Operation operation)
{
	List *round = NIL;
	List *servers = NIL;

	foreach_ptr (WrittenShard, shard, writer->shards)
	{
		Oid serverid = shard->commands[operation].serverid;
		Parcel *parcel;

		if (shard->queued[operation] == NIL ||
			list_member_oid(servers, serverid) ||
			(parcel = pack(writer, shard, operation)) == NULL)
			continue;
		round = lappend(round, parcel);
		servers = lappend_oid(servers, serverid);
		if (goes_in_order(writer, operation))
			break;
	}
	return round;
}

/* Is the whole statement one command?  Only a proposal's conflicts would need another. */
static bool
is_one_command(const Writer *writer)
{
	const Plan *plan = writer->css.ss.ps.plan;
	const WrittenShard *shard = linitial(writer->shards);

	return writer->write.command == CMD_INSERT &&
		   writer->write.on_conflict != ONCONFLICT_UPDATE &&
		   writer->input_has_ended &&
		   writer->rows_read == list_length(writer->rows) &&
		   list_length(writer->shards) == 1 && !has_steps(writer, STEP_CHECK) &&
		   shard->target->info->ri_TrigDesc == NULL &&
		   shard->captures[KEYS_INSERTED] == NIL &&
		   is_last_work(writer_estate(writer), plan, plan->targetlist);
}

static void
send_round(const Writer *writer, List *round, Operation operation)
{
	Command *first = &((Parcel *) linitial(round))->command;
	List *sessions = NIL;

	first->stands_alone = is_one_command(writer);
	foreach_ptr (Parcel, parcel, round)
	{
		remote_query_prepare(parcel->shard->statements[operation]->query,
							 &parcel->command);
		sessions = lappend(sessions, parcel->command.participant->session);
	}
	foreach_ptr (Parcel, parcel, round)
		send_command(&parcel->command,
					 parcel->shard->statements[operation]->query->task,
					 parcel->arguments);
	if (first->stands_alone)
		await_command(first);
	else
		sessions_await(sessions);
	foreach_ptr (Parcel, parcel, round)
		unpack(writer, parcel, operation);
}

/* Afterwards each row has its outcome, and any version that its shard has returned. */
void
send_queue(Writer *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);
	List *round;

	stop_holding(&writer->held);
	for (Operation operation = 0; operation < OPERATIONS; operation++)
	{
		while ((round = next_round(writer, operation)) != NIL)
			send_round(writer, round, operation);
	}
	MemoryContextSwitchTo(caller);
}

static void
send_for_others(void *arg)
{
	Writer *writer = arg;

	writer->is_watched = true;
	send_queue(writer);
}

void
begin_queue(Writer *writer)
{
	writer->held = make_held_rows(send_for_others, writer,
								  writer_estate(writer)->es_output_cid);
}

/*
 * This is not left until the rows are sent, which may be under a function's settings.
 * A write takes a new snapshot, since a row that we have locked may be newer than the
 * statement's.
 */
static void
prepare_operation(const Writer *writer, WrittenShard *shard,
				  Operation operation)
{
	const EState *estate = writer_estate(writer);
	Command *command = &shard->commands[operation];

	shard->statements[operation] =
		make_shard_statement(writer, shard, operation);
	*command = remote_command(&shard->statements[operation]->query->access,
							  TASK_STATEMENT, estate->es_output_cid, true);
	command->level = writer->held.level;
	if (operation == OP_LOCK)
		command->snapshot = estate->es_snapshot;
}

void
enqueue(Writer *writer, Operation operation, Row *row)
{
	WrittenShard *shard =
		sends_new_version(operation) ? row->destination : row->source;
	MemoryContext caller;

	if (shard->statements[operation] == NULL)
		prepare_operation(writer, shard, operation);
	hold_rows(&writer->held);

	caller = MemoryContextSwitchTo(writer->batch_context);
	shard->queued[operation] = lappend(shard->queued[operation], row);
	MemoryContextSwitchTo(caller);
}
