/*
 * waits.h
 *		Wait events, for pg_stat_activity.
 */
#ifndef DIST_JOIN_WAITS_H
#define DIST_JOIN_WAITS_H

typedef enum Wait
{
	WAIT_CANCEL,
	WAIT_COMMAND,
	WAIT_CONNECT,
	WAIT_GATE,
	WAIT_GATHER,
	WAIT_INBOX_OPEN,
	WAIT_INBOX_ROOM,
	WAIT_LINK_CONNECT,
	WAIT_MONITOR_MAIN,
	WAIT_PROVIDER,
	WAIT_RESOLUTION,
	WAIT_STREAM_RECEIVE,
	WAIT_STREAM_SEND,
	WAIT_TURN,
} Wait;

extern uint32 wait_event(Wait wait);

#endif /* DIST_JOIN_WAITS_H */
