/*
 * read_as_owner.c
 *		Reading a shard with the rights of its owner; see catalog/as_owner.c.
 *
 * For a sample, the datanode can also be told to send only so many bytes of wide
 * values.  Each value then begins with NARROW_PREFIX or WIDE_PREFIX, and one that is left out is
 * an empty string.  The first wide value of each column is always sent.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/as_owner.h"
#include "common/compat.h"
#include "write/read_as_owner.h"

#define FETCH_ROWS 100

/* ANALYZE does not compare values that are wider than this. */
#define WIDE_VALUE_BYTES 1024

typedef struct Reader
{
	ReturnSetInfo *result;
	bool is_sample;
	int64 wide_bytes;	 /* that may still be sent */
	bool *has_sent_wide; /* for each column */
} Reader;

/* A command that runs some SQL as a table's owner, under the latest snapshot. */
char *
as_owner_command(const char *table, const char *sql)
{
	return psprintf("SELECT dist_join_internal.as_owner("
					"dist_join_internal.find_table(%s), %s)",
					quote_literal_cstr(table), quote_literal_cstr(sql));
}

/* A command that returns the rows of a query with as many columns as "desc". */
char *
read_as_owner_command(const char *table, const char *query, TupleDesc desc,
					  int64 wide_bytes)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "SELECT * FROM dist_join_internal.read_as_owner("
					 "dist_join_internal.find_table(%s), %s, %lld) AS (c1 text",
					 quote_literal_cstr(table), quote_literal_cstr(query),
					 (long long) wide_bytes);
	for (int i = 2; i <= desc->natts; i++)
		appendStringInfo(&sql, ", c%d text", i);
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

static char *
sample_text(Reader *reader, HeapTuple row, TupleDesc desc, int column,
			Datum value)
{
	int64 size = TupleDescAttr(desc, column)->attlen == -1
					 ? toast_raw_datum_size(value)
					 : 0;
	bool is_wide = size > WIDE_VALUE_BYTES;

	if (is_wide && reader->has_sent_wide[column] && reader->wide_bytes < size)
		return "";
	if (is_wide)
	{
		reader->has_sent_wide[column] = true;
		reader->wide_bytes -= size;
	}
	return psprintf("%c%s", is_wide ? WIDE_PREFIX : NARROW_PREFIX,
					SPI_getvalue(row, desc, column + 1));
}

static void
return_row(Reader *reader, HeapTuple row, TupleDesc desc)
{
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));

	if (desc->natts != reader->result->setDesc->natts)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("query does not return the expected number of columns"));

	heap_deform_tuple(row, desc, values, isnull);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!isnull[i])
			values[i] = CStringGetTextDatum(
				reader->is_sample ? sample_text(reader, row, desc, i, values[i])
								  : SPI_getvalue(row, desc, i + 1));
	}
	tuplestore_putvalues(reader->result->setResult, reader->result->setDesc,
						 values, isnull);
}

static void
return_rows(Reader *reader, const char *query)
{
	MemoryContext row_context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join row", ALLOCSET_DEFAULT_SIZES);
	Portal portal = SPI_cursor_open_with_args(NULL, query, 0, NULL, NULL, NULL,
											  false, CURSOR_OPT_NO_SCROLL);

	while (SPI_cursor_fetch(portal, true, FETCH_ROWS), SPI_processed > 0)
	{
		for (uint64 i = 0; i < SPI_processed; i++)
		{
			MemoryContext caller = MemoryContextSwitchTo(row_context);

			return_row(reader, SPI_tuptable->vals[i], SPI_tuptable->tupdesc);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(row_context);
		}
		SPI_freetuptable(SPI_tuptable);
	}
	SPI_cursor_close(portal);
}

/* read_as_owner(table, query, wide_bytes) returns columns of type text. */
PG_FUNCTION_INFO_V1(dist_join_read_as_owner);
Datum
dist_join_read_as_owner(PG_FUNCTION_ARGS)
{
	Reader reader = {.result = (ReturnSetInfo *) fcinfo->resultinfo,
					 .is_sample = PG_GETARG_INT64(2) != WHOLE_VALUES,
					 .wide_bytes = PG_GETARG_INT64(2)};
	FormerRole former;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < reader.result->setDesc->natts; i++)
	{
		if (TupleDescAttr(reader.result->setDesc, i)->atttypid != TEXTOID)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("every column must be declared as text"));
	}
	reader.has_sent_wide =
		palloc0(reader.result->setDesc->natts * sizeof(bool));

	former = become_owner(PG_GETARG_OID(0));
	SPI_connect();
	return_rows(&reader, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	SPI_finish();
	restore_role(former);
	PG_RETURN_VOID();
}
