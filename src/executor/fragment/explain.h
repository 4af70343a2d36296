/*
 * explain.h
 *		EXPLAIN for Streaming nodes.
 */
#ifndef DIST_JOIN_EXPLAIN_H
#define DIST_JOIN_EXPLAIN_H

#include "executor/execdesc.h"

#include "executor/fragment/stream.h"

/* On the coordinator. */
extern ExplainRequest explain_analyze_request(List *options);
extern ExplainRequest auto_explain_request(void);
extern void explain_gather(CustomScanState *node, const Fragment *fragment,
						   int pinned_node, List *ancestors, ExplainState *es);
extern PlanState *explain_stand_in(const char *plan_text);

/* On a datanode. */
extern int explain_instrument_options(const ExplainRequest *request);
extern void explain_stream(CustomScanState *node, const Stream *stream,
						   List *ancestors, ExplainState *es);
extern void explain_stream_reports(const Stream *stream, ExplainState *es);
extern char *explain_fragment(QueryDesc *query, const ExplainRequest *request);

#endif /* DIST_JOIN_EXPLAIN_H */
