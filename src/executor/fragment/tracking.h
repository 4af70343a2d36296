/*
 * tracking.h
 *		Letting pg_stat_statements take a task for the client's own statement.
 */
#ifndef DIST_JOIN_TRACKING_H
#define DIST_JOIN_TRACKING_H

#include "executor/executor.h"

extern bool conceal_command(QueryDesc *query);
extern void run_executor_with(QueryDesc *query, void (*run)(void *arg),
							  void *arg);

#endif /* DIST_JOIN_TRACKING_H */
