/*
 * gather_explain.h
 *		EXPLAIN for a GATHER.
 */
#ifndef DIST_JOIN_GATHER_EXPLAIN_H
#define DIST_JOIN_GATHER_EXPLAIN_H

#include "common/compat.h"
#include "common/fragment.h"

extern ExplainRequest explain_analyze_request(List *options);
extern ExplainRequest auto_explain_request(void);
extern void explain_gather(CustomScanState *node, const Fragment *fragment,
						   int pinned_node, List *ancestors, ExplainState *es);
extern PlanState *explain_stand_in(const char *plan_text);
extern char *on_one_line(const char *sql);

#endif /* DIST_JOIN_GATHER_EXPLAIN_H */
