/*
 * inbox.h
 *		Passing messages from link backends to the backend that runs a fragment.
 */
#ifndef DIST_JOIN_INBOX_H
#define DIST_JOIN_INBOX_H

#include "transport/message.h"

/* dist_join.streams shows this many of a fragment's streams. */
#define SHOWN_STREAMS 64

/* What has arrived on one stream. */
typedef struct Traffic
{
	int64 rows;
	int64 bytes;
} Traffic;

typedef void (*InboxHandler)(void *arg, const Message *message);

extern void request_inboxes(void);
extern void attach_inboxes(void);
extern Traffic *inbox_open(const Address *address, int nstreams);
extern bool inbox_drain(InboxHandler handler, void *arg);
extern void inbox_close(void);

#endif /* DIST_JOIN_INBOX_H */
