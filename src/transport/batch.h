/*
 * batch.h
 *		Rows packed into batches, the unit that travels between nodes.
 */
#ifndef DIST_JOIN_BATCH_H
#define DIST_JOIN_BATCH_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"

#include "columns/chunk.h"

/* A batch is sent once it is this large; its last row may run over. */
#define BATCH_SIZE (60 * 1024)

/* How rows of one shape are written and read. */
typedef struct RowCodec RowCodec;

extern RowCodec *codec_create(TupleDesc desc, int ncolumns);
extern RowCodec *codec_create_for_text(TupleDesc desc);
extern bool codec_reads_in_place(const RowCodec *codec);

extern void batch_append(RowCodec *codec, StringInfo batch, const Datum *values,
						 const bool *isnull);
extern uint32 batch_row_count(const char *batch, Size size);
extern void batch_open(const RowCodec *codec, BatchCursor *cursor);
extern void batch_read(RowCodec *codec, BatchCursor *cursor, Datum *values,
					   bool *isnull);

/* For a codec that reads in place: batches whose rows are in chunks. */
extern int batch_append_columns(const RowCodec *codec, StringInfo batch,
								const Vector *columns, Selection rows);
extern bool batch_open_any(const RowCodec *codec, BatchCursor *cursor);

#endif /* DIST_JOIN_BATCH_H */
