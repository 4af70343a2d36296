/*
 * copy_in.h
 *		COPY FROM STDIN on postgres_fdw's sessions.
 */
#ifndef DIST_JOIN_COPY_IN_H
#define DIST_JOIN_COPY_IN_H

#include "lib/stringinfo.h"
#include "libpq-fe.h"
#include "nodes/pg_list.h"

typedef struct CopyIn
{
	const char *node_name;
	const char *command;
	bool binary;
	PGconn *conn;		 /* borrowed by the caller */
	StringInfoData rows; /* not yet sent */
	Size sent;			 /* since the command began */
	ErrorData *failure;	 /* raised while ending it for someone else */
} CopyIn;

extern void start_copies(List *copies);
extern bool copy_is_running(const CopyIn *copy);
extern void feed_copies(void);
extern void end_copies(void);
extern void abandon_copies(void);

#endif /* DIST_JOIN_COPY_IN_H */
