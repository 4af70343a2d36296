/*
 * targets.c
 *		libFuzzer targets for what a node reads from the network.
 *
 * The decoders need the catalogs and ereport(), so the fuzzer runs inside a
 * single-user backend.  See test/fuzz/run.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/datum.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "common/fragment.h"
#include "common/protocol.h"
#include "transport/batch.h"

PG_MODULE_MAGIC;

extern int LLVMFuzzerRunDriver(int *argc, char ***argv,
							   int (*callback)(const uint8 *data, size_t size));
extern void *__wrap_palloc(Size size);
extern void *__wrap_palloc0(Size size);

static void (*target)(const char *data, Size size);
static List *shapes;	  /* TupleDescs */
static List *allocations; /* made for the current input */

/* The sanitizer cannot see the ends of a memory context's chunks. */
void *
__wrap_palloc(Size size)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	allocations = lappend(allocations, malloc(size));
	MemoryContextSwitchTo(caller);
	return llast(allocations);
}

void *
__wrap_palloc0(Size size)
{
	return memset(__wrap_palloc(size), 0, size);
}

static void
check(bool condition)
{
	if (!condition)
		abort();
}

static bytea *
as_bytea(const char *data, Size size)
{
	bytea *value = palloc(VARHDRSZ + size);

	SET_VARSIZE(value, VARHDRSZ + size);
	memcpy(VARDATA(value), data, size);
	return value;
}

/* Writing them again reads every byte. */
static void
read_chunks(TupleDesc desc, const RowCodec *codec, BatchCursor *cursor)
{
	BatchBuilder *builder =
		builder_create(shapes_of_columns(desc), desc->natts, NULL);
	const VectorBatch *batch = &builder->batch;
	NumericSpace space;
	StringInfoData copy;

	initStringInfo(&copy);
	while (batch_has_rows(cursor))
	{
		chunks_read(cursor, builder);
		check(cursor->next <= cursor->end && batch->count > 0);
		for (int done = 0; done < batch->count;)
			done += batch_append_columns(
				codec, &copy, batch->columns,
				part_of(first_rows(batch->count), done, VECTOR_ROWS));

		for (int i = 0; i < desc->natts; i++)
		{
			for (int row = 0;
				 builder->shapes[i].form == FORM_DECIMAL && row < batch->count;
				 row++)
			{
				Datum value = batch->columns[i].values[row];

				if (decimal_is_small(value))
					check(decimal_from_numeric(
							  decimal_to_numeric(value, &space)) == value);
				else if (value != 0)
					decimal_from_numeric(value);
			}
		}
	}
}

/* A byte that chooses the columns, then a batch. */
static void
read_batch(const char *data, Size size)
{
	TupleDesc desc = list_nth(shapes, (uint8) data[0] % list_length(shapes));
	RowCodec *codec = codec_create(desc, desc->natts);
	char *batch = memcpy(palloc(size - 1), data + 1, size - 1);
	BatchCursor cursor = {batch, batch + size - 1};
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));
	StringInfoData copy;

	initStringInfo(&copy);
	batch_row_count(batch, size - 1);
	if (batch_open_any(codec, &cursor))
		read_chunks(desc, codec, &cursor);
	while (batch_has_rows(&cursor))
	{
		batch_read(codec, &cursor, values, isnull);
		check(cursor.next <= cursor.end);

		/* Writing the row reads every byte of it. */
		for (int i = 0; i < desc->natts; i++)
		{
			const FormData_pg_attribute *column = TupleDescAttr(desc, i);

			if (!isnull[i])
				values[i] =
					datumCopy(values[i], column->attbyval, column->attlen);
		}
		batch_append(codec, &copy, values, isnull);
	}
}

/* The length of the request in a byte, the request, then the description. */
static void
read_fragment(const char *data, Size size)
{
	Size split = Min(1 + (uint8) data[0], size);
	Fragment *fragment = fragment_unpack(as_bytea(data + split, size - split));
	Request *request = request_unpack(as_bytea(data + 1, split - 1), fragment);
	int nnodes = list_length(fragment->datanodes);

	/* The executor indexes arrays with these. */
	check(request->node >= 0 && request->node < nnodes);
	check(request->explain.node >= 0 && request->explain.node < nnodes);
	check(list_length(request->params) == list_length(fragment->param_types));
	foreach_ptr (StreamSpec, stream, fragment->streams)
	{
		foreach_int (node, stream->route)
			check(node >= 0 && node < nnodes);
		foreach_int (column, stream->keys)
			check(column >= 0 && column < stream->ncolumns);
		check(stream_receivers(stream, nnodes) != NIL);
	}

	fragment_sql(fragment, request->node);
	fragment_pack(fragment);
	request_pack(request, fragment);
}

/* A byte that chooses the part of a command, then that part. */
static void
read_command(const char *data, Size size)
{
	const bytea *packed = as_bytea(data + 1, size - 1);

	if (data[0] == 'H')
		header_pack(header_unpack(packed));
	else if (data[0] == 'S')
		statement_pack(statement_unpack(packed));
	else
		arguments_pack(arguments_unpack(packed));
}

/* An error is a fine answer to any input. */
static int
run_input(const uint8 *data, size_t size)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	if (size == 0)
		return 0;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		target((const char *) data, size);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;

	foreach_ptr (char, allocation, allocations)
		free(allocation);
	list_free(allocations);
	allocations = NIL;
	return 0;
}

static void
write_seed(const char *name, uint8 first, const StringInfoData *rest)
{
	FILE *file = AllocateFile(psprintf("corpus/%s", name), PG_BINARY_W);

	if (file == NULL || fputc(first, file) == EOF ||
		fwrite(rest->data, rest->len, 1, file) != 1 || FreeFile(file) != 0)
		elog(ERROR, "could not write seed \"%s\": %m", name);
}

/* Each query gives a shape of row, and a batch to start from. */
static void
seed_batches(void)
{
	SPITupleTable *queries;

	SPI_execute("TABLE public.shapes", true, 0);
	queries = SPI_tuptable;
	for (int shape = 0; shape < queries->numvals; shape++)
	{
		Datum values[MaxTupleAttributeNumber];
		bool isnull[MaxTupleAttributeNumber];
		StringInfoData batch;
		BatchBuilder *builder;
		RowCodec *codec;
		TupleDesc desc;

		SPI_execute(SPI_getvalue(queries->vals[shape], queries->tupdesc, 1),
					true, 0);
		desc = SPI_tuptable->tupdesc;
		codec = codec_create(desc, desc->natts);
		builder = builder_create(shapes_of_columns(desc), desc->natts, NULL);
		initStringInfo(&batch);
		for (int row = 0; row < SPI_processed; row++)
		{
			heap_deform_tuple(SPI_tuptable->vals[row], desc, values, isnull);
			batch_append(codec, &batch, values, isnull);
			if (codec_reads_in_place(codec))
				builder_add(builder, values, isnull);
		}
		write_seed(psprintf("shape%d", shape), shape, &batch);

		resetStringInfo(&batch);
		if (builder->batch.count > 0)
		{
			batch_append_columns(codec, &batch, builder->batch.columns,
								 first_rows(builder->batch.count));
			write_seed(psprintf("chunks%d", shape), shape, &batch);
		}
		shapes = lappend(shapes, desc);
	}
}

static void
seed_fragments(void)
{
	Datanode node = {.name = "dn", .node_id = "id"};
	StreamSpec stream = {.kind = STREAM_PART_LOCAL,
						 .route = list_make2_int(0, 1),
						 .keys = list_make1_int(1),
						 .nhot = 1,
						 .hot = (uint64[]){7},
						 .ncolumns = 2,
						 .ndistinct = (double[]){1, 2},
						 .decision = "why"};
	CopyScan copy = {.attnums = list_make1_int(1),
					 .schema = "s",
					 .table = "t",
					 .header = "h",
					 .select = "SELECT",
					 .nulls = "SELECT",
					 .stream = 1};
	Fragment fragment = {.datanodes = list_make2(&node, &node),
						 .copies = list_make1(&copy),
						 .shards = list_make2("a", "b"),
						 .body = "SELECT",
						 .streams = list_make2(&stream, &stream),
						 .param_types = list_make1("integer")};
	ParamValue param = {.is_known = true,
						.text = "1",
						.failure = &(ErrorData){.message = "why"}};
	Request request = {.params = list_make1(&param),
					   .copy_versions = (int64[]){7}};
	const bytea *parts[] = {request_pack(&request, &fragment),
							fragment_pack(&fragment)};
	StringInfoData seed;

	initStringInfo(&seed);
	for (int i = 0; i < lengthof(parts); i++)
		appendBinaryStringInfo(&seed, VARDATA(parts[i]),
							   VARSIZE(parts[i]) - VARHDRSZ);
	write_seed("fragment", VARSIZE(parts[0]) - VARHDRSZ, &seed);
}

static void
write_packed_seed(const char *name, bytea *packed)
{
	write_seed(name, name[0],
			   &(StringInfoData){VARDATA(packed), VARSIZE(packed) - VARHDRSZ});
}

static void
seed_commands(void)
{
	Header header = {.role = "role",
					 .snapshots = list_make1_int(1),
					 .scans = list_make1_int(2),
					 .settings = list_make2("name", "value")};
	Statement statement = {
		.sql = "SELECT", .param_types = list_make1("tid"), .lock_table = "t"};
	StatementArguments arguments = {
		.runs = list_make1(list_make1(text_param("1")))};

	write_packed_seed("Header", header_pack(&header));
	write_packed_seed("Statement", statement_pack(&statement));
	write_packed_seed("Arguments", arguments_pack(&arguments));
}

/* fuzz(target text, seconds integer) ends the process. */
PG_FUNCTION_INFO_V1(fuzz);
Datum
fuzz(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char *arguments[] = {"fuzz", "corpus", "-print_final_stats=1",
						 psprintf("-max_total_time=%d", PG_GETARG_INT32(1))};
	char **argv = arguments;
	int argc = lengthof(arguments);
	const int signals[] = {SIGALRM, SIGINT, SIGTERM, SIGUSR1, SIGFPE};

	SPI_connect();
	if (strcmp(name, "batch") == 0)
	{
		target = read_batch;
		seed_batches();
	}
	else if (strcmp(name, "fragment") == 0)
	{
		target = read_fragment;
		seed_fragments();
	}
	else if (strcmp(name, "command") == 0)
	{
		target = read_command;
		seed_commands();
	}
	else
		elog(ERROR, "there is no target \"%s\"", name);
	allocations = NIL;

	ExitOnAnyError = false;

	/* libFuzzer leaves alone the signals that have a handler. */
	for (int i = 0; i < lengthof(signals); i++)
		signal(signals[i], SIG_DFL);
	exit(LLVMFuzzerRunDriver(&argc, &argv, run_input));
}
