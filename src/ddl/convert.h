/*
 * convert.h
 *		Turning a plain table into a partitioned one, and back, in place.
 */
#ifndef DIST_JOIN_CONVERT_H
#define DIST_JOIN_CONVERT_H

#include "nodes/pg_list.h"

extern List *disguise_as_plain(Oid root);
extern void end_disguises(List *disguises);
extern void make_index_partitioned(Oid indexid);

#endif /* DIST_JOIN_CONVERT_H */
