/*
 * access.h
 *		Who may use the datanodes, and when.
 */
#ifndef DIST_JOIN_ACCESS_H
#define DIST_JOIN_ACCESS_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/relcache.h"

/* How a statement uses a table's shards. */
typedef enum TableUse
{
	USE_READ,
	USE_WRITE,
	USE_ALTER, /* TRUNCATE too */
} TableUse;

extern void check_table_use(Oid userid, TableUse use);
extern void check_planned_tables(const PlannedStmt *stmt);
extern void check_foreign_write(Relation rel);
extern Oid upkeep_user(Oid relid);

#endif /* DIST_JOIN_ACCESS_H */
