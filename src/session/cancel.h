/*
 * cancel.h
 *		Stopping the commands that run on datanodes, in bounded time.
 */
#ifndef DIST_JOIN_CANCEL_H
#define DIST_JOIN_CANCEL_H

#include "nodes/pg_list.h"

extern void cancel_commands(List *conns);

#endif /* DIST_JOIN_CANCEL_H */
