/*
 * copy_in.h
 *		COPY FROM STDIN on datanodes.
 */
#ifndef DIST_JOIN_COPY_IN_H
#define DIST_JOIN_COPY_IN_H

#include "transaction/command.h"

typedef struct CopyIn
{
	Command command; /* that comes before it, with its role and settings */
	const char *sql;
	bool binary;
	StringInfoData rows; /* not yet sent */
	Size sent;			 /* since the COPY began */
	ErrorData *failure;	 /* raised while ending it for someone else */
} CopyIn;

extern void start_copy_ins(List *copy_ins);
extern bool copy_in_is_running(const CopyIn *copy_in);
extern void feed_copy_ins(void);
extern void end_copy_ins(void);
extern void forget_copy_ins(int level);

#endif /* DIST_JOIN_COPY_IN_H */
