/*
 * analyze.h
 *		Statistics for foreign tables, from samples taken on the datanodes.
 */
#ifndef DIST_JOIN_ANALYZE_H
#define DIST_JOIN_ANALYZE_H

#include "foreign/fdwapi.h"

extern bool begin_sampling(Relation shard, AcquireSampleRowsFunc *acquire,
						   BlockNumber *pages);
extern void analyze_distributed_table(Oid relid, bool with_partitions,
									  List *columns, List *options,
									  bool skip_locked);
extern void analyze_after_load(Oid relid, uint64 rows);

extern Oid inserted_table(const PlannedStmt *stmt);

#endif /* DIST_JOIN_ANALYZE_H */
