/*
 * copies.h
 *		When the copies of a replicated table may be read in its place.
 */
#ifndef DIST_JOIN_COPIES_H
#define DIST_JOIN_COPIES_H

#include "utils/relcache.h"

extern void init_copies(void);
extern void distrust_copies(Relation rel);

#endif /* DIST_JOIN_COPIES_H */
