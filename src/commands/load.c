/*
 * load.c
 *		Sending rows to tables on datanodes in bulk.
 *
 * Rows collect in a buffer per target, and each buffer travels as a COPY of
 * its own.  So a session is never in COPY mode while other code runs, which
 * postgres_fdw could not recover from, and an error can be raised anywhere.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "cluster/command.h"
#include "cluster/remote.h"
#include "cluster/session.h"
#include "commands/load.h"
#include "compat.h"

/* A buffer of this size fits into a socket's, so sending it does not block. */
#define CHUNK_BYTES (128 * 1024)
#define MAX_BUFFERED_BYTES (16 * 1024 * 1024)

typedef struct LoadColumn
{
	int index;		  /* in the slot */
	FmgrInfo convert; /* the type's send or output function */
} LoadColumn;

struct LoadTarget
{
	Load *load;
	const Datanode *node;
	Oid userid;
	char *command;
	TupleDesc desc;
	int ncolumns;
	LoadColumn *columns;
	bool binary;
	StringInfoData data; /* rows in COPY's format */
	List *tuples;		 /* rows yet to be turned into text */
	Size buffered;
	PGconn *conn; /* while its COPY runs */
};

struct Load
{
	MemoryContext context;
	MemoryContext row_context;
	MemoryContext tuple_context;
	int options;
	List *targets;
	List *running; /* targets whose COPY has not been answered */
	Size buffered;
};

/* The load that session_release_hook waits for. */
static Load *running_load = NULL;

char *
qualified_name(Oid relid)
{
	return quote_qualified_identifier(
		get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));
}

/*
 * With LOAD_OVERLAP, the datanodes store one batch while the caller produces
 * the next.  The caller then must not use a session without borrowing it, and
 * must call forget_load() if there is an error.
 */
Load *
begin_load(int options)
{
	Load *load = palloc0(sizeof(Load));

	load->context = CurrentMemoryContext;
	load->row_context = AllocSetContextCreate(
		load->context, "dist_join load row", ALLOCSET_DEFAULT_SIZES);
	load->tuple_context = AllocSetContextCreate(
		load->context, "dist_join load tuples", ALLOCSET_DEFAULT_SIZES);
	load->options = options;
	return load;
}

/* Is a type's binary form the same on every node, whatever the client is? */
static bool
has_portable_binary_form(Oid type)
{
	Oid base = getBaseType(type);
	Oid element = get_element_type(base);

	switch (OidIsValid(element) ? element : base)
	{
		case BOOLOID:
		case BYTEAOID:
		case DATEOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case INETOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case INTERVALOID:
		case NUMERICOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case TIMETZOID:
		case UUIDOID:
			return true;
		case BPCHAROID:
		case JSONBOID:
		case JSONOID:
		case TEXTOID:
		case VARCHAROID:
			break;
		default:
			if (!type_is_enum(base))
				return false;
	}

	/* Send functions convert text to the encoding of our own client. */
	return pg_get_client_encoding() == GetDatabaseEncoding() ||
		   pg_get_client_encoding() == PG_SQL_ASCII;
}

/* The table on the datanode has the columns of "desc", by name. */
LoadTarget *
add_load_target(Load *load, const Datanode *node, Oid userid, const char *table,
				TupleDesc desc)
{
	MemoryContext caller = MemoryContextSwitchTo(load->context);
	LoadTarget *target = palloc0(sizeof(LoadTarget));
	StringInfoData names;

	target->load = load;
	target->node = node;
	target->userid = userid;
	target->desc = CreateTupleDescCopy(desc);
	target->columns = palloc(desc->natts * sizeof(LoadColumn));
	target->binary = true;
	initStringInfo(&target->data);

	initStringInfo(&names);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->attisdropped || column->attgenerated)
			continue;
		appendStringInfo(&names, "%s%s", names.len ? ", " : "(",
						 quote_identifier(NameStr(column->attname)));
		target->columns[target->ncolumns++].index = i;
		target->binary &= has_portable_binary_form(column->atttypid);
	}
	target->command =
		psprintf("COPY %s %s%s FROM STDIN (FORMAT %s%s)", table, names.data,
				 names.len ? ")" : "", target->binary ? "binary" : "text",
				 load->options & LOAD_FREEZE ? ", FREEZE" : "");

	for (int i = 0; i < target->ncolumns; i++)
	{
		Oid type = TupleDescAttr(desc, target->columns[i].index)->atttypid;
		Oid function;
		bool varlena;

		if (target->binary)
			getTypeBinaryOutputInfo(type, &function, &varlena);
		else
			getTypeOutputInfo(type, &function, &varlena);
		fmgr_info(function, &target->columns[i].convert);
	}

	load->targets = lappend(load->targets, target);
	MemoryContextSwitchTo(caller);
	return target;
}

/* The tables with a local table's own name on several datanodes. */
List *
add_load_targets(Load *load, List *nodes, Relation rel)
{
	char *name = qualified_name(RelationGetRelid(rel));
	List *targets = NIL;

	foreach_ptr (Datanode, node, nodes)
		targets =
			lappend(targets, add_load_target(load, node, command_user(node),
											 name, RelationGetDescr(rel)));
	return targets;
}

static void
append_binary_value(StringInfo data, FmgrInfo *send, Datum value)
{
	bytea *bytes;

	/* The commonest send functions are not worth a call and an allocation. */
	switch (send->fn_oid)
	{
		case F_INT4SEND:
		case F_DATE_SEND:
			pq_sendint32(data, sizeof(int32));
			pq_sendint32(data, DatumGetInt32(value));
			return;
		case F_INT8SEND:
		case F_TIMESTAMP_SEND:
		case F_TIMESTAMPTZ_SEND:
			pq_sendint32(data, sizeof(int64));
			pq_sendint64(data, DatumGetInt64(value));
			return;
		case F_TEXTSEND:
		case F_VARCHARSEND:
		case F_BPCHARSEND:
		case F_BYTEASEND:
			bytes = DatumGetByteaPP(value);
			break;
		default:
			bytes = SendFunctionCall(send, value);
	}
	pq_sendint32(data, VARSIZE_ANY_EXHDR(bytes));
	appendBinaryStringInfo(data, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
}

static void
append_binary_row(LoadTarget *target, TupleTableSlot *slot)
{
	/* The signature, no flags and no header extension. */
	static const char header[19] = "PGCOPY\n\377\r\n";

	if (target->data.len == 0)
		appendBinaryStringInfo(&target->data, header, sizeof(header));

	pq_sendint16(&target->data, target->ncolumns);
	for (int i = 0; i < target->ncolumns; i++)
	{
		LoadColumn *column = &target->columns[i];

		if (slot->tts_isnull[column->index])
			pq_sendint32(&target->data, -1);
		else
			append_binary_value(&target->data, &column->convert,
								slot->tts_values[column->index]);
	}
}

static void
append_text_value(StringInfo data, const char *value)
{
	for (; *value; value++)
	{
		if (*value == '\\' || *value == '\t' || *value == '\n' ||
			*value == '\r')
			appendStringInfoCharMacro(data, '\\');
		appendStringInfoCharMacro(data, *value);
	}
}

/*
 * Output functions need other settings than whatever produced the rows, and
 * changing them is too slow to do for each row.
 */
static void
append_text_rows(LoadTarget *target)
{
	int settings = set_transmission_settings();
	MemoryContext caller = MemoryContextSwitchTo(target->load->row_context);

	foreach_ptr (HeapTupleData, tuple, target->tuples)
	{
		for (int i = 0; i < target->ncolumns; i++)
		{
			LoadColumn *column = &target->columns[i];
			bool isnull;
			Datum value =
				heap_getattr(tuple, column->index + 1, target->desc, &isnull);

			if (i > 0)
				appendStringInfoChar(&target->data, '\t');
			if (isnull)
				appendStringInfoString(&target->data, "\\N");
			else
				append_text_value(&target->data,
								  OutputFunctionCall(&column->convert, value));
		}
		appendStringInfoChar(&target->data, '\n');
		MemoryContextReset(target->load->row_context);
	}
	target->tuples = NIL;

	MemoryContextSwitchTo(caller);
	AtEOXact_GUC(true, settings);
}

void
forget_load(Load *load)
{
	if (running_load != load)
		return;
	running_load = NULL;
	session_release_hook = NULL;
}

/*
 * Wait for a target's answer.  A COPY error would name a line of the buffer,
 * and the line that our own COPY has reached since; neither is the bad one.
 */
static void
await_target(LoadTarget *target)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		PQclear(remote_last_result(target->node->name, target->conn));
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		error->context = psprintf("while storing rows on datanode \"%s\"",
								  target->node->name);
		ReThrowError(error);
	}
	PG_END_TRY();
}

static void
await_running_load(void)
{
	Load *load = running_load;

	forget_load(load);
	foreach_ptr (LoadTarget, target, load->running)
		await_target(target);
}

/* Get a session out of a COPY that it has been asked to start. */
static void
abandon_copy(PGconn *conn)
{
	PGresult *result;

	/* It may be waiting for a lock. */
	if (PQconsumeInput(conn) && PQisBusy(conn))
	{
		PGcancel *cancel = PQgetCancel(conn);
		char message[256];

		PQcancel(cancel, message, sizeof(message));
		PQfreeCancel(cancel);
	}

	while (PQstatus(conn) == CONNECTION_OK &&
		   (result = PQgetResult(conn)) != NULL)
	{
		if (PQresultStatus(result) == PGRES_COPY_IN)
			PQputCopyEnd(conn, "canceled by the coordinator");
		PQclear(result);
	}
}

/* Send the buffers of targets that each have a session of their own. */
static void
send_buffers(List *targets)
{
	PG_TRY();
	{
		foreach_ptr (LoadTarget, target, targets)
		{
			if (!PQsendQuery(target->conn, target->command))
				ThrowErrorData(
					remote_error(target->node->name, target->conn, NULL));
		}
		foreach_ptr (LoadTarget, target, targets)
		{
			await_target(target);
			if (PQputCopyData(target->conn, target->data.data,
							  target->data.len) != 1 ||
				PQputCopyEnd(target->conn, NULL) != 1)
				ThrowErrorData(
					remote_error(target->node->name, target->conn, NULL));
			resetStringInfo(&target->data);
			target->buffered = 0;
		}
	}
	PG_CATCH();
	{
		foreach_ptr (LoadTarget, target, targets)
			abandon_copy(target->conn);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* As many targets with rows as can be sent to at once. */
static List *
next_round(Load *load)
{
	List *round = NIL;
	List *conns = NIL;

	foreach_ptr (LoadTarget, target, load->targets)
	{
		if (target->buffered == 0)
			continue;
		if (target->tuples != NIL)
			append_text_rows(target);

		target->conn = borrow_session(target->node->anchor, target->userid);
		if (!list_member_ptr(conns, target->conn))
		{
			conns = lappend(conns, target->conn);
			round = lappend(round, target);
		}
	}
	list_free(conns);
	return round;
}

static void
flush_load(Load *load)
{
	MemoryContext caller = MemoryContextSwitchTo(load->context);
	List *round;

	while ((round = next_round(load)) != NIL)
	{
		send_buffers(round);
		list_free(load->running);
		load->running = round;
		running_load = load;
		session_release_hook = await_running_load;
		if (!(load->options & LOAD_OVERLAP))
			await_running_load();
	}
	load->buffered = 0;
	MemoryContextReset(load->tuple_context);
	MemoryContextSwitchTo(caller);
}

void
load_row(LoadTarget *target, TupleTableSlot *slot)
{
	Load *load = target->load;
	MemoryContext caller = MemoryContextSwitchTo(load->row_context);
	Size size;

	slot_getallattrs(slot);
	if (target->binary)
	{
		append_binary_row(target, slot);
		size = target->data.len - target->buffered;
	}
	else
	{
		HeapTuple tuple =
			heap_form_tuple(target->desc, slot->tts_values, slot->tts_isnull);

		MemoryContextSwitchTo(load->tuple_context);
		tuple = HeapTupleHasExternal(tuple)
					? toast_flatten_tuple(tuple, target->desc)
					: heap_copytuple(tuple);
		target->tuples = lappend(target->tuples, tuple);
		size = tuple->t_len;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(load->row_context);

	target->buffered += size;
	load->buffered += size;
	if (target->buffered >= CHUNK_BYTES || load->buffered >= MAX_BUFFERED_BYTES)
		flush_load(load);
}

/* Store every row so far.  More may be loaded afterwards. */
void
finish_load(Load *load)
{
	flush_load(load);
	if (running_load == load)
		await_running_load();
}
