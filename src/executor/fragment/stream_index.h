/*
 * stream_index.h
 *		Looking up a stream's rows by key, for a correlated subquery.
 */
#ifndef DIST_JOIN_STREAM_INDEX_H
#define DIST_JOIN_STREAM_INDEX_H

#include "executor/executor.h"

typedef struct StreamIndex StreamIndex;

extern StreamIndex *stream_index_create(ScanState *scan, bool has_seen_end);
extern void stream_index_fill(StreamIndex *index, ExecScanAccessMtd next_row);
extern void stream_index_seek(StreamIndex *index);
extern TupleTableSlot *stream_index_next(StreamIndex *index);
extern void stream_index_end(StreamIndex *index);

#endif /* DIST_JOIN_STREAM_INDEX_H */
