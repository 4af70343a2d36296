/*
 * cached_pages.h
 *		Scanning a table that is in shared buffers, without looking its pages up.
 */
#ifndef DIST_JOIN_CACHED_PAGES_H
#define DIST_JOIN_CACHED_PAGES_H

#include "access/heapam.h"

extern void request_buffer_hints(void);
extern void attach_buffer_hints(void);
extern void remember_buffer(const HeapScanDescData *scan);
extern bool is_mostly_cached(const HeapScanDescData *scan);
extern bool next_cached_page(HeapScanDesc scan, bool is_first);

#endif /* DIST_JOIN_CACHED_PAGES_H */
