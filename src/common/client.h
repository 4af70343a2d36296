/*
 * client.h
 *		The server's own functions for talking to its client.
 *
 * libpq.h would want Kerberos headers, for a part of it that we do not use.
 */
#ifndef DIST_JOIN_CLIENT_H
#define DIST_JOIN_CLIENT_H

#ifdef ENABLE_GSS
#define SERVER_HAS_GSS
#undef ENABLE_GSS
#endif

#include "libpq/libpq.h"

#endif /* DIST_JOIN_CLIENT_H */
