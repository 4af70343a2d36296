/*
 * explain.h
 *		EXPLAIN for a fragment and its streams, on a datanode.
 */
#ifndef DIST_JOIN_EXPLAIN_H
#define DIST_JOIN_EXPLAIN_H

#include "executor/execdesc.h"

#include "common/compat.h"
#include "executor/fragment/stream.h"

extern int explain_instrument_options(const ExplainRequest *request);
extern void explain_stream(CustomScanState *node, const Stream *stream,
						   List *ancestors, ExplainState *es);
extern void explain_stream_reports(const Stream *stream, ExplainState *es);
extern char *explain_fragment(QueryDesc *query, const ExplainRequest *request);

#endif /* DIST_JOIN_EXPLAIN_H */
