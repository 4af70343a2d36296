/*
 * batch.c
 *		Rows packed into batches, the unit that travels between nodes.
 *
 * A batch begins with its counts of rows and of columns, and one OID per
 * column: its type if it holds raw datums, else zero.  The reader insists on
 * its own columns, so raw bytes are never taken for another type's.
 *
 * Each row is a byte that says whether it has nulls, then if so a byte per
 * column, then the values that are not null.  Values passed by reference are
 * aligned as in a heap tuple, so that they can be used where they lie.
 *
 * On a stream, a batch whose columns are all raw may have chunks in place of rows;
 * see columns/chunk.c.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/transam.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "common/partial_state.h"
#include "common/typewalk.h"
#include "transport/batch.h"

#define HEADER_SIZE(ncolumns) ((2 + (ncolumns)) * sizeof(uint32))

/* In a header, for the one type that travels raw although its OID differs between nodes. */
#define PARTIAL_STATE_MARK FirstNormalObjectId

/* In a header, added to the count of columns. */
#define HAS_CHUNKS 0x10000

typedef enum Encoding
{
	ENCODE_WORD32, /* raw, the commonest widths passed by value */
	ENCODE_WORD64,
	ENCODE_BYVAL,	/* raw, any other width passed by value */
	ENCODE_FIXED,	/* raw, passed by reference */
	ENCODE_VARLENA, /* raw, never toasted */
	ENCODE_BINARY,	/* a length, then what the send function gives */
	ENCODE_TEXT		/* a length, then what the output function gives */
} Encoding;

typedef struct Column
{
	Encoding encoding;
	int16 typlen;
	char typalign;
	Oid ioparam;
	int32 typmod;	/* to enforce on what is read, or -1 */
	FmgrInfo write; /* for ENCODE_BINARY and ENCODE_TEXT */
	FmgrInfo read;
} Column;

struct RowCodec
{
	int ncolumns;
	int reserve;	/* room for all of a row except its variable-length data */
	uint32 *header; /* of an empty batch */
	Shape *shapes;
	MemoryContext scratch; /* holds one row's converted values, if any */
	Column columns[FLEXIBLE_ARRAY_MEMBER];
};

/* Could the in-memory form hold an OID that differs between nodes? */
static bool
is_node_specific(Oid type)
{
	return type >= FirstGenbkiObjectId || type_names_local_object(type) ||
		   get_typtype(type) == TYPTYPE_PSEUDO ||
		   get_typtype(type) == TYPTYPE_COMPOSITE;
}

static bool
lacks_binary_io(Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	Form_pg_type form;
	bool lacks;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	form = (Form_pg_type) GETSTRUCT(tuple);
	lacks = !OidIsValid(form->typsend) || !OidIsValid(form->typreceive);
	ReleaseSysCache(tuple);

	return lacks || type_names_local_object(type);
}

static void
choose_encoding(Column *column, Oid type, bool as_text)
{
	bool byval;
	bool isvarlena;
	Oid write;
	Oid read;

	get_typlenbyvalalign(type, &column->typlen, &byval, &column->typalign);

	if (!as_text &&
		(is_partial_state(type) || !type_contains(type, is_node_specific)))
	{
		if (!byval)
			column->encoding =
				column->typlen > 0 ? ENCODE_FIXED : ENCODE_VARLENA;
		else if (column->typlen == sizeof(int32))
			column->encoding = ENCODE_WORD32;
		else if (column->typlen == sizeof(int64))
			column->encoding = ENCODE_WORD64;
		else
			column->encoding = ENCODE_BYVAL;
		return;
	}

	if (as_text || type_contains(type, lacks_binary_io))
	{
		column->encoding = ENCODE_TEXT;
		getTypeOutputInfo(type, &write, &isvarlena);
		getTypeInputInfo(type, &read, &column->ioparam);
	}
	else
	{
		column->encoding = ENCODE_BINARY;
		getTypeBinaryOutputInfo(type, &write, &isvarlena);
		getTypeBinaryInputInfo(type, &read, &column->ioparam);
	}
	fmgr_info(write, &column->write);
	fmgr_info(read, &column->read);
}

static RowCodec *
make_codec(TupleDesc desc, int ncolumns, bool as_text)
{
	RowCodec *codec =
		palloc0(offsetof(RowCodec, columns) + ncolumns * sizeof(Column));

	codec->ncolumns = ncolumns;
	codec->reserve = 1 + ncolumns;
	codec->header = palloc0(HEADER_SIZE(ncolumns));
	codec->header[1] = ncolumns;
	codec->shapes = palloc(ncolumns * sizeof(Shape));

	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute given = TupleDescAttr(desc, i);
		Column *column = &codec->columns[i];

		/* Outer joins put nulls in any domain, so skip its constraints. */
		Oid type = as_text ? given->atttypid : getBaseType(given->atttypid);

		choose_encoding(column, type, as_text);
		codec->shapes[i] = shape_of(type);
		column->typmod = as_text ? given->atttypmod : -1;
		codec->reserve += Max(column->typlen, 0) + MAXIMUM_ALIGNOF;
		if (column->encoding < ENCODE_BINARY)
			codec->header[2 + i] =
				is_partial_state(type) ? PARTIAL_STATE_MARK : type;
		else if (codec->scratch == NULL)
			codec->scratch = AllocSetContextCreate(
				CurrentMemoryContext, "dist_join row", ALLOCSET_DEFAULT_SIZES);
	}
	return codec;
}

/* A codec for the first ncolumns of a tuple descriptor. */
RowCodec *
codec_create(TupleDesc desc, int ncolumns)
{
	return make_codec(desc, ncolumns, false);
}

/* One whose reader need not have the writer's types. */
RowCodec *
codec_create_for_text(TupleDesc desc)
{
	return make_codec(desc, desc->natts, true);
}

/*
 * Send and receive functions convert text to and from the client's encoding.
 * Our peer is another server, so hide that encoding from them.
 */
static Datum
call_without_client_encoding(Column *column, FmgrInfo *function, Datum input)
{
	int client_encoding = pg_get_client_encoding();
	Datum result;

	SetClientEncoding(GetDatabaseEncoding());
	PG_TRY();
	{
		if (function == &column->write)
			result = PointerGetDatum(SendFunctionCall(function, input));
		else
			result = ReceiveFunctionCall(function,
										 (StringInfo) DatumGetPointer(input),
										 column->ioparam, -1);
	}
	PG_FINALLY();
	{
		SetClientEncoding(client_encoding);
	}
	PG_END_TRY();

	return result;
}

/* Make room behind "end", the unrecorded end of the batch, which may move. */
static inline char *
make_room(StringInfo batch, char *end, Size needed)
{
	batch->len = end - batch->data;
	if (unlikely(needed >= (Size) (batch->maxlen - batch->len)))
		enlargeStringInfo(batch, Min(needed, MaxAllocSize));
	return batch->data + batch->len;
}

static char *
write_varlena(const RowCodec *codec, const Column *column, StringInfo batch,
			  char *end, Datum value)
{
	struct varlena *given = (struct varlena *) DatumGetPointer(value);
	struct varlena *plain = given;
	Size size;

	if (unlikely(VARATT_IS_EXTERNAL(given) || VARATT_IS_COMPRESSED(given)))
		plain = detoast_attr(given);

	size = VARSIZE_ANY(plain);
	end = make_room(batch, end, size + codec->reserve);
	if (!VARATT_IS_SHORT(plain))
		end = write_padding(end, column->typalign);
	memcpy(end, plain, size);

	if (plain != given)
		pfree(plain);
	return end + size;
}

static char *
write_converted(RowCodec *codec, Column *column, StringInfo batch, char *end,
				Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(codec->scratch);
	const char *data;
	uint32 size;

	if (column->encoding == ENCODE_TEXT)
	{
		data = OutputFunctionCall(&column->write, value);
		size = strlen(data);
	}
	else
	{
		const bytea *sent = (bytea *) DatumGetPointer(
			call_without_client_encoding(column, &column->write, value));

		data = VARDATA(sent);
		size = VARSIZE(sent) - VARHDRSZ;
	}

	end = make_room(batch, end, (Size) size + codec->reserve);
	memcpy(end, &size, sizeof(size));
	memcpy(end + sizeof(size), data, size);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(codec->scratch);
	return end + sizeof(size) + size;
}

/* Add a row to a batch.  An empty string is an empty batch. */
void
batch_append(RowCodec *codec, StringInfo batch, const Datum *values,
			 const bool *isnull)
{
	int ncolumns = codec->ncolumns;
	bool has_nulls = false;
	char *end;

	if (unlikely(batch->len == 0))
		appendBinaryStringInfo(batch, (char *) codec->header,
							   HEADER_SIZE(ncolumns));
	(*(uint32 *) batch->data)++;
	end = make_room(batch, batch->data + batch->len, codec->reserve);

	for (int i = 0; i < ncolumns; i++)
		has_nulls |= isnull[i];
	*end++ = has_nulls;
	if (has_nulls)
	{
		memcpy(end, isnull, ncolumns);
		end += ncolumns;
	}

	for (int i = 0; i < ncolumns; i++)
	{
		Column *column = &codec->columns[i];

		if (isnull[i])
			continue;

		if (column->encoding == ENCODE_WORD32)
		{
			int32 word = DatumGetInt32(values[i]);

			memcpy(end, &word, sizeof(word));
			end += sizeof(word);
		}
		else if (column->encoding == ENCODE_WORD64)
		{
			memcpy(end, &values[i], sizeof(Datum));
			end += sizeof(Datum);
		}
		else if (column->encoding == ENCODE_VARLENA)
			end = write_varlena(codec, column, batch, end, values[i]);
		else if (column->encoding >= ENCODE_BINARY)
			end = write_converted(codec, column, batch, end, values[i]);
		else
		{
			end = write_padding(end, column->typalign);
			if (column->encoding == ENCODE_BYVAL)
				store_att_byval(end, values[i], column->typlen);
			else
				memcpy(end, DatumGetPointer(values[i]), column->typlen);
			end += column->typlen;
		}
	}
	batch->len = end - batch->data;
}

/* Add the first of some rows: at least one, and no more once it is full.  Returns how many. */
int
batch_append_columns(const RowCodec *codec, StringInfo batch,
					 const Vector *columns, Selection rows)
{
	int count;

	Assert(codec_reads_in_place(codec));
	if (batch->len == 0)
	{
		appendBinaryStringInfo(batch, (char *) codec->header,
							   HEADER_SIZE(codec->ncolumns));
		((uint32 *) batch->data)[1] += HAS_CHUNKS;
	}
	count = chunk_append(batch, BATCH_SIZE, codec->shapes, codec->ncolumns,
						 columns, rows);
	*(uint32 *) batch->data += count;
	return count;
}

/* What a batch says of itself, for statistics only. */
uint32
batch_row_count(const char *batch, Size size)
{
	uint32 count = 0;

	memcpy(&count, batch, Min(size, sizeof(count)));
	return count;
}

/*
 * Do values that were read last as long as their batch, whatever is read next?
 */
bool
codec_reads_in_place(const RowCodec *codec)
{
	return codec->scratch == NULL;
}

/*
 * Check the header of the batch that the cursor spans, and step over it.  Returns
 * whether chunks follow.
 */
bool
batch_open_any(const RowCodec *codec, BatchCursor *cursor)
{
	Size size = codec->ncolumns * sizeof(uint32);
	uint32 counts[2];
	bool has_chunks;

	memcpy(counts, take_bytes(cursor, sizeof(counts)), sizeof(counts));
	has_chunks = counts[1] == codec->ncolumns + HAS_CHUNKS &&
				 codec_reads_in_place(codec);
	if ((counts[1] != codec->ncolumns && !has_chunks) ||
		memcmp(take_bytes(cursor, size), codec->header + 2, size) != 0)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("received rows of other types than expected"),
			errhint(
				"Make sure that tables, types and functions are defined alike on every node."));
	return has_chunks;
}

/* The same where only rows are expected. */
void
batch_open(const RowCodec *codec, BatchCursor *cursor)
{
	if (batch_open_any(codec, cursor))
		report_malformed_batch();
}

static Datum
read_converted(RowCodec *codec, Column *column, BatchCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(codec->scratch);
	StringInfoData input;
	uint32 size;
	Datum value;

	memcpy(&size, take_bytes(cursor, sizeof(size)), sizeof(size));
	initStringInfo(&input);
	appendBinaryStringInfo(&input, take_bytes(cursor, size), size);

	if (column->encoding == ENCODE_TEXT)
		value = InputFunctionCall(&column->read, input.data, column->ioparam,
								  column->typmod);
	else
		value = call_without_client_encoding(column, &column->read,
											 PointerGetDatum(&input));

	MemoryContextSwitchTo(caller);
	return value;
}

/*
 * Read the next row.  Its values last as long as the batch does, and until the
 * codec is next used.
 */
void
batch_read(RowCodec *codec, BatchCursor *cursor, Datum *values, bool *isnull)
{
	int ncolumns = codec->ncolumns;
	const char *nulls =
		*take_bytes(cursor, 1) ? take_bytes(cursor, ncolumns) : NULL;

	if (codec->scratch)
		MemoryContextReset(codec->scratch);

	for (int i = 0; i < ncolumns; i++)
	{
		Column *column = &codec->columns[i];

		isnull[i] = nulls && nulls[i];
		if (isnull[i])
			values[i] = (Datum) 0;
		else if (column->encoding == ENCODE_WORD32)
		{
			int32 word;

			memcpy(&word, take_bytes(cursor, sizeof(word)), sizeof(word));
			values[i] = Int32GetDatum(word);
		}
		else if (column->encoding == ENCODE_WORD64)
			memcpy(&values[i], take_bytes(cursor, sizeof(Datum)),
				   sizeof(Datum));
		else if (column->encoding == ENCODE_VARLENA)
			values[i] = take_varlena(cursor, column->typalign);
		else if (column->encoding >= ENCODE_BINARY)
			values[i] = read_converted(codec, column, cursor);
		else
		{
			take_padding(cursor, column->typalign);
			values[i] =
				fetch_att(take_bytes(cursor, column->typlen),
						  column->encoding == ENCODE_BYVAL, column->typlen);
		}
	}
}
