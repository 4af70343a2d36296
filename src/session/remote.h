/*
 * remote.h
 *		Results and errors from a datanode.
 */
#ifndef DIST_JOIN_REMOTE_H
#define DIST_JOIN_REMOTE_H

#include "libpq-fe.h"

extern ErrorData *remote_error(const char *node_name, PGconn *conn,
							   const PGresult *result);
extern void require_same_library(const char *node_name, const PGconn *conn);
extern PGresult *remote_last_result(const char *node_name, PGconn *conn);

#endif /* DIST_JOIN_REMOTE_H */
