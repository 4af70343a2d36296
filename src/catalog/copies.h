/*
 * copies.h
 *		When the copies of a replicated table may be read in its place.
 */
#ifndef DIST_JOIN_COPIES_H
#define DIST_JOIN_COPIES_H

#include "utils/relcache.h"

extern bool may_have_changed(Relation rel);
extern bool may_read_copies(Oid relid);
extern void discard_transient_plans(void);

#endif /* DIST_JOIN_COPIES_H */
