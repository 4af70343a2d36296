/*
 * explain_text.h
 *		Editing what core's EXPLAIN has written, for both kinds of Streaming node.
 */
#ifndef DIST_JOIN_EXPLAIN_TEXT_H
#define DIST_JOIN_EXPLAIN_TEXT_H

#include "common/compat.h"
#include "common/fragment.h"

extern const char *const first_property[];

extern int last_offset_of(const StringInfoData *str, const char *wanted);
extern int column_at(const StringInfoData *str, int offset);
extern void truncate_at(StringInfo str, int offset);
extern void append_shifted(StringInfo str, const char *text, int shift,
						   ExplainFormat format);
extern void rewrite_header(const CustomScanState *node, ExplainState *es);
extern char *join_names(const Fragment *fragment, List *nodes);
extern char *column_text(const CustomScanState *node, int column,
						 List *ancestors, const ExplainState *es);

#endif /* DIST_JOIN_EXPLAIN_TEXT_H */
