/*
 * serve.h
 *		Running a coordinator's commands on a datanode.
 */
#ifndef DIST_JOIN_SERVE_H
#define DIST_JOIN_SERVE_H

#include "access/xact.h"
#include "nodes/execnodes.h"

#include "common/protocol.h"

/* serve.c */
extern bool may_defer_work(const EState *estate);
extern void reply(char kind, const char *data, int size);
extern void end_serving(XactEvent event);

/* run_fragment.c */
extern void run_fragment(const Header *header, const bytea *task,
						 const bytea *arguments, CommandStatus *status);

/* run_statement.c */
extern void run_statement(const Header *header, const bytea *task,
						  const bytea *arguments, CommandStatus *status);

#endif /* DIST_JOIN_SERVE_H */
