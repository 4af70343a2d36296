/*
 * dump.h
 *		What pg_dump gets to see of a coordinator.
 */
#ifndef DIST_JOIN_DUMP_H
#define DIST_JOIN_DUMP_H

#include "ddl/utility.h"

extern bool is_dump_statement(const Node *stmt);
extern void process_dump_statement(const UtilityCall *call);
extern void adjust_dump_query(Query *query);

#endif /* DIST_JOIN_DUMP_H */
