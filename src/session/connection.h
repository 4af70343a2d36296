/*
 * connection.h
 *		A libpq connection to a datanode, under a session or a link.
 */
#ifndef DIST_JOIN_CONNECTION_H
#define DIST_JOIN_CONNECTION_H

#include "datatype/timestamp.h"
#include "libpq-fe.h"
#include "nodes/pg_list.h"

/* For one connection that is cut off, from a node that answers pings. */
#define KEEPALIVE_IDLE_S 15
#define KEEPALIVE_INTERVAL_S 5
#define KEEPALIVE_COUNT 3

#define NO_DEADLINE DT_NOEND

/* All zeros is a connection that is closed. */
typedef struct Connection
{
	PGconn *conn; /* never blocks */
	NameData node_name;
	bool timed_out;		  /* have we given it up? */
	bool has_own_timeout; /* was that by connect_timeout? */

	/* While the node owes us an answer; see connection_watch(). */
	int silence; /* in seconds of waiting */
	TimestampTz last_tick;
	bool is_pinging;
	pgsocket ping;
} Connection;

extern List *add_conninfo(List *options, const char *name, const char *value);
extern List *conninfo_options(const char *conninfo, bool only_given);

extern bool connection_open(Connection *connection, const char *node_name,
							List *options, TimestampTz deadline,
							uint32 wait_event);
extern void connection_close(Connection *connection);
extern bool connection_is_ready(const Connection *connection, short events);

extern void connection_watch(Connection *connection);
extern void connection_heard(Connection *connection);
extern void connection_give_up(Connection *connection);

extern char *connection_failure(const Connection *connection);
extern ErrorData *connection_error(const Connection *connection,
								   const PGresult *result);

#endif /* DIST_JOIN_CONNECTION_H */
