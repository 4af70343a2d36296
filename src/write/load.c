/*
 * load.c
 *		Sending rows to tables on datanodes in bulk.
 *
 * Rows collect in a buffer per target, in COPY's format.  Each COPY should take
 * many: in a new table, 16 and later leave up to 64 pages empty after each.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/settings.h"
#include "write/copy_in.h"
#include "write/held.h"
#include "write/load.h"

/* How much a target collects if its COPY stays open, and if it does not. */
#define OVERLAP_CHUNK_BYTES (64 * 1024)
#define CHUNK_BYTES (4 * 1024 * 1024)
#define MAX_BUFFERED_BYTES (32 * 1024 * 1024)

/* A datanode's error shows only when its COPY ends. */
#define MAX_COPY_BYTES (32 * 1024 * 1024)

typedef struct LoadColumn
{
	int index;		  /* in the slot */
	FmgrInfo convert; /* the type's send or output function */
} LoadColumn;

struct LoadTarget
{
	Load *load;
	CopyIn copy;
	TupleDesc desc;
	int ncolumns;
	LoadColumn *columns;
	List *tuples; /* rows yet to be turned into text */
	Size buffered;
};

struct Load
{
	MemoryContext context;
	MemoryContext row_context;
	MemoryContext tuple_context;
	int options;
	HeldRows held;
	List *targets;
	Size buffered;
};

static void flush_for_others(void *load);

/* With LOAD_OVERLAP, the datanodes store rows while the caller produces more. */
Load *
begin_load(int options, CommandId command_id)
{
	Load *load = palloc0(sizeof(Load));

	load->context = CurrentMemoryContext;
	load->row_context = AllocSetContextCreate(
		load->context, "dist_join load row", ALLOCSET_DEFAULT_SIZES);
	load->tuple_context = AllocSetContextCreate(
		load->context, "dist_join load tuples", ALLOCSET_DEFAULT_SIZES);
	load->options = options;
	load->held = make_held_rows(flush_for_others, load, command_id);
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

/*
 * The table on the datanode has the columns of "desc", by name.  The Command says
 * where that is, and gives the role and the settings.
 */
LoadTarget *
add_load_target(Load *load, Command command, const char *table, TupleDesc desc)
{
	MemoryContext caller = MemoryContextSwitchTo(load->context);
	LoadTarget *target = palloc0(sizeof(LoadTarget));
	StringInfoData names;

	target->load = load;
	command.level = load->held.level;
	command.header.command_id = load->held.command_id;
	command.header.settings = add_input_settings(command.header.settings);
	target->copy.command = command;
	target->desc = CreateTupleDescCopy(desc);
	target->columns = palloc(desc->natts * sizeof(LoadColumn));
	target->copy.binary = true;
	initStringInfo(&target->copy.rows);

	initStringInfo(&names);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->attisdropped || column->attgenerated)
			continue;
		appendStringInfo(&names, "%s%s", names.len ? ", " : "(",
						 quote_identifier(NameStr(column->attname)));
		target->columns[target->ncolumns++].index = i;
		target->copy.binary &= has_portable_binary_form(column->atttypid);
	}
	target->copy.sql =
		psprintf("COPY %s %s%s FROM STDIN (FORMAT %s%s%s)", table, names.data,
				 names.len ? ")" : "", target->copy.binary ? "binary" : "text",
				 load->options & LOAD_FREEZE ? ", FREEZE" : "",
				 load->options & LOAD_AS_OWNER ? ", " AS_OWNER_OPTION : "");

	for (int i = 0; i < target->ncolumns; i++)
	{
		Oid type = TupleDescAttr(desc, target->columns[i].index)->atttypid;
		Oid function;
		bool varlena;

		if (target->copy.binary)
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
add_load_targets(Load *load, List *nodes, Oid userid, Relation rel)
{
	char *name = qualified_name(RelationGetRelid(rel));
	List *targets = NIL;

	foreach_ptr (Datanode, node, nodes)
	{
		Command command = {
			.serverid = node->serverid,
			.userid = mapped_user_for(node, userid),
			.header = {.writes = true, .settings = script_settings()}};

		targets = lappend(targets, add_load_target(load, command, name,
												   RelationGetDescr(rel)));
	}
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
	pq_sendint16(&target->copy.rows, target->ncolumns);
	for (int i = 0; i < target->ncolumns; i++)
	{
		LoadColumn *column = &target->columns[i];

		if (slot->tts_isnull[column->index])
			pq_sendint32(&target->copy.rows, -1);
		else
			append_binary_value(&target->copy.rows, &column->convert,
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
	int settings = push_portable_settings();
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
				appendStringInfoChar(&target->copy.rows, '\t');
			if (isnull)
				appendStringInfoString(&target->copy.rows, "\\N");
			else
				append_text_value(&target->copy.rows,
								  OutputFunctionCall(&column->convert, value));
		}
		appendStringInfoChar(&target->copy.rows, '\n');
		MemoryContextReset(target->load->row_context);
	}
	target->tuples = NIL;

	MemoryContextSwitchTo(caller);
	pop_settings(settings);
}

/* As many targets with rows as can be sent to at once. */
static List *
next_round(Load *load)
{
	List *round = NIL;
	List *servers = NIL;

	foreach_ptr (LoadTarget, target, load->targets)
	{
		Oid serverid = target->copy.command.serverid;

		if (target->copy.rows.len > 0 && !list_member_oid(servers, serverid))
		{
			servers = lappend_oid(servers, serverid);
			round = lappend(round, &target->copy);
		}
	}
	list_free(servers);
	return round;
}

static void
send_buffers(Load *load)
{
	List *round;

	foreach_ptr (LoadTarget, target, load->targets)
	{
		if (copy_in_is_running(&target->copy) &&
			target->copy.sent > MAX_COPY_BYTES)
			end_copy_ins();
	}

	feed_copy_ins();
	while ((round = next_round(load)) != NIL)
	{
		start_copy_ins(round);
		feed_copy_ins();
	}
}

static void
flush_load(Load *load, bool wait)
{
	MemoryContext caller = MemoryContextSwitchTo(load->context);

	stop_holding(&load->held);
	foreach_ptr (LoadTarget, target, load->targets)
	{
		if (target->copy.failure)
			ReThrowError(target->copy.failure);
		if (target->tuples != NIL)
			append_text_rows(target);
		target->buffered = 0;
	}
	load->buffered = 0;
	MemoryContextReset(load->tuple_context);

	send_buffers(load);
	if (wait)
		end_copy_ins();
	MemoryContextSwitchTo(caller);
}

static void
flush_for_others(void *load)
{
	flush_load(load, false);
}

/* After a subtransaction of this level has failed. */
void
forget_loads(int level)
{
	forget_held_rows(level);
	forget_copy_ins(level);
}

void
load_row(LoadTarget *target, TupleTableSlot *slot)
{
	Load *load = target->load;
	MemoryContext caller = MemoryContextSwitchTo(load->row_context);
	bool overlap = load->options & LOAD_OVERLAP;
	Size size;

	hold_rows(&load->held);
	slot_getallattrs(slot);
	if (target->copy.binary)
	{
		append_binary_row(target, slot);
		size = target->copy.rows.len - target->buffered;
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
	if (target->buffered >= (overlap ? OVERLAP_CHUNK_BYTES : CHUNK_BYTES) ||
		load->buffered >= MAX_BUFFERED_BYTES)
		flush_load(load, !overlap);
}

/* Store every row so far.  More may be loaded afterwards. */
void
finish_load(Load *load)
{
	flush_load(load, true);
}
