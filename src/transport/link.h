/*
 * link.h
 *		Sending batches to datanodes.
 */
#ifndef DIST_JOIN_LINK_H
#define DIST_JOIN_LINK_H

#include "catalog/cluster.h"
#include "transport/message.h"

/*
 * Waits until a socket is ready or anything else happens.  To avoid deadlock it
 * must take in whatever is being sent to this process.
 */
typedef void (*WaitCallback)(void *arg, pgsocket socket, int events);

/* One sender's use of the links during one run of a fragment. */
typedef struct Outbox Outbox;

extern Outbox *outbox_open(const Token *token, List *datanodes, int sender,
						   WaitCallback wait, void *arg);
extern void outbox_send(Outbox *outbox, int node, int stream, uint32 flags,
						const char *batch, Size size);
extern void outbox_hold(Outbox *outbox, bool hold);
extern void outbox_check(Outbox *outbox);
extern void outbox_flush(Outbox *outbox);
extern void outbox_close(Outbox *outbox);

#endif /* DIST_JOIN_LINK_H */
