/*
 * remote.h
 *		Results and errors from a datanode.
 */
#ifndef DIST_JOIN_REMOTE_H
#define DIST_JOIN_REMOTE_H

#include "libpq-fe.h"

extern ErrorData *remote_error(const char *node_name, PGconn *conn,
							   const PGresult *result);
extern PGresult *remote_last_result(const char *node_name, PGconn *conn);

#endif /* DIST_JOIN_REMOTE_H */
