/*
 * run_insert.h
 *		Running an INSERT that has been through parse analysis.
 */
#ifndef DIST_JOIN_RUN_INSERT_H
#define DIST_JOIN_RUN_INSERT_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

extern uint64 run_insert(Query *insert, const char *sql, ParamListInfo params,
						 QueryEnvironment *environment);

#endif /* DIST_JOIN_RUN_INSERT_H */
