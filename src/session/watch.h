/*
 * watch.h
 *		Noticing a datanode that has fallen silent.
 */
#ifndef DIST_JOIN_WATCH_H
#define DIST_JOIN_WATCH_H

#include "libpq-fe.h"

/* For one connection that is cut off, from a node that answers pings. */
#define KEEPALIVE_IDLE_S 15
#define KEEPALIVE_INTERVAL_S 5
#define KEEPALIVE_COUNT 3

extern int node_timeout;

extern void init_watch(void);
extern void watch_connection(PGconn *conn, const char *node_name);
extern void watch_resume(void);
extern PGconn *watch_opening(PGconn *const *known, Oid foreign_table,
							 Oid userid);
extern char *describe_timeout(void);
extern char *connection_failure(const PGconn *conn);
extern void name_lost_datanodes(void *arg);

#endif /* DIST_JOIN_WATCH_H */
