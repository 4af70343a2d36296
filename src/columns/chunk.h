/*
 * chunk.h
 *		Rows of a VectorBatch as bytes, for streams and temporary files.
 */
#ifndef DIST_JOIN_CHUNK_H
#define DIST_JOIN_CHUNK_H

#include "lib/stringinfo.h"

#include "columns/cursor.h"
#include "columns/rows.h"

extern int chunk_append(StringInfo buffer, int full_size, const Shape *shapes,
						int ncolumns, const Vector *columns, Selection rows);
extern void chunks_read(BatchCursor *cursor, BatchBuilder *builder);

#endif /* DIST_JOIN_CHUNK_H */
