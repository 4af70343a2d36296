/*
 * dispatch.h
 *		Running a fragment on the datanodes, from the coordinator.
 */
#ifndef DIST_JOIN_DISPATCH_H
#define DIST_JOIN_DISPATCH_H

#include "utils/tuplestore.h"

#include "common/fragment.h"
#include "transaction/command.h"
#include "transport/batch.h"

#define ANY_NODE (-1)

/* One run of a fragment. */
typedef struct Dispatch Dispatch;

/* The rows of a stream that the coordinator produces. */
typedef struct StreamFeed
{
	int stream;
	TupleDesc desc;
	Tuplestorestate *rows;
} StreamFeed;

extern Dispatch *dispatch_start(const Fragment *fragment, const bytea *packed,
								const Request *request, const Command *pattern);
extern StreamFeed *make_stream_feed(int stream, TupleDesc desc,
									Tuplestorestate *rows);
extern void dispatch_feed(Dispatch *dispatch, StreamFeed *feed);
extern int dispatch_await_fallback(Dispatch *dispatch);
extern bool dispatch_read_row(Dispatch *dispatch, int node, RowCodec *codec,
							  BatchCursor *cursor, Datum *values, bool *isnull);
extern void dispatch_complete(Dispatch *dispatch);
extern uint64 dispatch_processed(const Dispatch *dispatch);
extern char *dispatch_end(Dispatch *dispatch);

/* These act on the run that occupies the sessions, if there is one. */
extern void dispatch_stop_active(void);
extern void dispatch_abandon_active(void);

#endif /* DIST_JOIN_DISPATCH_H */
