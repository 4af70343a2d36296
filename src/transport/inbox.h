/*
 * inbox.h
 *		Passing messages from link backends to the backend that runs a fragment.
 */
#ifndef DIST_JOIN_INBOX_H
#define DIST_JOIN_INBOX_H

#include "transport/message.h"

typedef void (*InboxHandler)(void *arg, const Message *message, Size size);

extern void inbox_init(void);
extern void inbox_open(const Address *address);
extern bool inbox_drain(InboxHandler handler, void *arg);
extern void inbox_close(void);

#endif /* DIST_JOIN_INBOX_H */
