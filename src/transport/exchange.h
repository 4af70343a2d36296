/*
 * exchange.h
 *		A datanode's streams of batches to and from its peers.
 */
#ifndef DIST_JOIN_EXCHANGE_H
#define DIST_JOIN_EXCHANGE_H

#include "transport/inbox.h"
#include "transport/link.h"
#include "transport/spool.h"

/* What arrives on one stream. */
typedef struct Inflow
{
	Spool *spool;	   /* NULL to discard it */
	int senders;	   /* who have not yet finished */
	Traffic *received; /* valid while the exchange is open */
} Inflow;

/* Takes a message that carries no rows. */
typedef void (*ControlHandler)(void *arg, const MessageHeader *header,
							   const char *data, Size size);

typedef struct Exchange Exchange;

extern Exchange *exchange_open(const Token *token, List *datanodes, int self,
							   Inflow *inflows, int nstreams,
							   ControlHandler handler, void *arg);
extern void exchange_send(Exchange *exchange, int node, int stream,
						  uint32 flags, const char *batch, Size size);
extern void exchange_hold(Exchange *exchange, bool hold);
extern bool exchange_receive(Exchange *exchange);
extern void exchange_wait(Exchange *exchange, long timeout_ms);
extern int64 exchange_time_waited(const Exchange *exchange);
extern void exchange_flush(Exchange *exchange);
extern void exchange_close(Exchange *exchange);

#endif /* DIST_JOIN_EXCHANGE_H */
