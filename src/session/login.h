/*
 * login.h
 *		Logging in to a datanode with a user mapping.
 */
#ifndef DIST_JOIN_LOGIN_H
#define DIST_JOIN_LOGIN_H

#include "session/connection.h"

extern bool needs_clients_keys(Oid userid, Oid serverid);
extern bool log_in(Connection *connection, Oid userid, Oid serverid,
				   TimestampTz deadline);
extern char *mapped_role(Oid userid, Oid serverid);

#endif /* DIST_JOIN_LOGIN_H */
