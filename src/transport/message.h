/*
 * message.h
 *		What travels over a link: a header, then a batch or a piece of one.
 *
 * A parcel is one or more messages, end to end, no larger than one full message.
 * All nodes have the same architecture, so headers are sent as they are.
 */
#ifndef DIST_JOIN_MESSAGE_H
#define DIST_JOIN_MESSAGE_H

#include "common/fragment.h"

#define MESSAGE_PAYLOAD_SIZE (64 * 1024)

/* Names an inbox.  One server may hold several datanodes. */
typedef struct Address
{
	Token token;
	int32 node;
} Address;

#define MESSAGE_CONTINUED 0x01 /* the batch goes on in the next message */
#define MESSAGE_LAST 0x02	   /* the sender has no more for this stream */

/* These carry no rows. */
#define MESSAGE_FILTER 0x04 /* the keys that the sender wants */
#define MESSAGE_REPORT 0x08 /* the sender's figures for EXPLAIN ANALYZE */

typedef struct MessageHeader
{
	Address to;
	int32 sender; /* a node; the coordinator comes after the last one */
	int32 stream;
	uint32 flags;
	uint64 origin;	 /* random; tells apart two that claim to be one sender */
	uint64 sequence; /* counts from 0 between one sender and one inbox */
	uint64 size;	 /* of the payload */
} MessageHeader;

typedef struct Message
{
	MessageHeader header;
	char payload[MESSAGE_PAYLOAD_SIZE];
} Message;

#endif /* DIST_JOIN_MESSAGE_H */
