/*
 * protocol.c
 *		Packing headers and statements for the trip to a datanode.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "common/compat.h"
#include "common/protocol.h"

/* Changes whenever anything that nodes send each other does. */
#define PROTOCOL_VERSION 5

void
report_other_release(void)
{
	ereport(
		ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
		errmsg("the coordinator runs another release of dist_join"),
		errhint("Install the same release on every node and restart them."));
}

bytea *
header_pack(const Header *header)
{
	StringInfoData buf;

	pq_begintypsend(&buf);
	pq_sendint32(&buf, PROTOCOL_VERSION);
	pq_sendint32(&buf, header->kind);
	pack_optional_string(&buf, header->role);
	pq_sendint32(&buf, header->snapshot);
	pq_sendint32(&buf, header->command_id);
	pq_sendbyte(&buf, header->writes);
	pack_ints(&buf, header->snapshots);
	pack_ints(&buf, header->scans);
	pack_strings(&buf, header->settings);
	return pq_endtypsend(&buf);
}

Header *
header_unpack(const bytea *packed)
{
	StringInfoData buf = begin_unpacking(packed);
	Header *header = palloc(sizeof(Header));

	if (pq_getmsgint(&buf, 4) != PROTOCOL_VERSION)
		report_other_release();

	header->kind = unpack_below(&buf, TASK_KINDS);
	header->role = unpack_optional_string(&buf);
	header->snapshot = unpack_below(&buf, PG_INT32_MAX);
	header->command_id = pq_getmsgint(&buf, 4);
	require_valid(header->command_id != InvalidCommandId);
	header->writes = unpack_bool(&buf);
	header->snapshots = unpack_ints(&buf, PG_INT32_MAX);
	header->scans = unpack_ints(&buf, PG_INT32_MAX);
	header->settings = unpack_strings(&buf);
	require_valid(list_length(header->settings) % 2 == 0);
	pq_getmsgend(&buf);
	return header;
}

bytea *
statement_pack(const Statement *statement)
{
	StringInfoData buf;

	pq_begintypsend(&buf);
	pack_string(&buf, statement->sql);
	pack_strings(&buf, statement->param_types);
	pq_sendbyte(&buf, statement->as_text);
	pq_sendbyte(&buf, statement->sees_latest);
	pack_optional_string(&buf, statement->lock_table);
	pq_sendint32(&buf, statement->lock_mode);
	pq_sendint32(&buf, statement->lock_wait);
	pq_sendint32(&buf, statement->lock_purpose);
	return pq_endtypsend(&buf);
}

Statement *
statement_unpack(const bytea *packed)
{
	StringInfoData buf = begin_unpacking(packed);
	Statement *statement = palloc(sizeof(Statement));

	statement->sql = unpack_string(&buf);
	statement->param_types = unpack_strings(&buf);
	statement->as_text = unpack_bool(&buf);
	statement->sees_latest = unpack_bool(&buf);
	statement->lock_table = unpack_optional_string(&buf);
	statement->lock_mode = unpack_below(&buf, LockTupleExclusive + 1);
	statement->lock_wait = unpack_below(&buf, LockWaitError + 1);
	statement->lock_purpose = unpack_below(&buf, LOCK_TO_MOVE + 1);
	pq_getmsgend(&buf);
	return statement;
}

bytea *
arguments_pack(const StatementArguments *arguments)
{
	StringInfoData buf;

	pq_begintypsend(&buf);
	pq_sendint32(&buf, list_length(arguments->runs));
	foreach_ptr (List, run, arguments->runs)
	{
		pq_sendint32(&buf, list_length(run));
		foreach_ptr (ParamValue, param, run)
			pack_param(&buf, param);
	}
	pq_sendbyte(&buf, arguments->wants_outcomes);
	pq_sendint32(&buf, arguments->scan);
	pq_sendint32(&buf, arguments->rows);
	return pq_endtypsend(&buf);
}

StatementArguments *
arguments_unpack(const bytea *packed)
{
	StringInfoData buf = begin_unpacking(packed);
	StatementArguments *arguments = palloc0(sizeof(StatementArguments));

	for (int runs = unpack_count(&buf); runs > 0; runs--)
	{
		List *run = NIL;

		for (int params = unpack_count(&buf); params > 0; params--)
			run = lappend(run, unpack_param(&buf));
		arguments->runs = lappend(arguments->runs, run);
	}
	arguments->wants_outcomes = unpack_bool(&buf);
	arguments->scan = unpack_below(&buf, PG_INT32_MAX);
	arguments->rows = unpack_below(&buf, PG_INT32_MAX);
	pq_getmsgend(&buf);
	return arguments;
}
