/*
 * spool.h
 *		A queue of batches that spills to disk past work_mem.
 */
#ifndef DIST_JOIN_SPOOL_H
#define DIST_JOIN_SPOOL_H

#include "transport/batch.h"

typedef struct Spool Spool;
typedef struct SpoolReader SpoolReader;

extern Spool *spool_create(bool retain);
extern void spool_append(Spool *spool, const char *batch, Size size);
extern int64 spool_spilled_bytes(const Spool *spool);
extern void spool_destroy(Spool *spool);

extern SpoolReader *spool_reader(Spool *spool);
extern bool spool_read(SpoolReader *reader, BatchCursor *batch);
extern void spool_rewind(SpoolReader *reader);

#endif /* DIST_JOIN_SPOOL_H */
