/*
 * waits.c
 *		Wait events, for pg_stat_activity.  docs/faults.md describes them.
 */
#include "postgres.h"

#include "utils/wait_event.h"

#include "common/compat.h"
#include "common/waits.h"

static const char *const names[] = {
	[WAIT_CANCEL] = "DistJoinCancel",
	[WAIT_COMMAND] = "DistJoinCommand",
	[WAIT_CONNECT] = "DistJoinConnect",
	[WAIT_GATE] = "DistJoinGate",
	[WAIT_GATHER] = "DistJoinGather",
	[WAIT_INBOX_OPEN] = "DistJoinInboxOpen",
	[WAIT_INBOX_ROOM] = "DistJoinInboxRoom",
	[WAIT_LINK_CONNECT] = "DistJoinLinkConnect",
	[WAIT_MONITOR_MAIN] = "DistJoinMonitorMain",
	[WAIT_PROVIDER] = "DistJoinProvider",
	[WAIT_RESOLUTION] = "DistJoinResolution",
	[WAIT_STREAM_RECEIVE] = "DistJoinStreamReceive",
	[WAIT_STREAM_SEND] = "DistJoinStreamSend",
	[WAIT_TURN] = "DistJoinTurn",
};

uint32
wait_event(Wait wait)
{
	static uint32 events[lengthof(names)];

	if (events[wait] == 0)
		events[wait] = WaitEventExtensionNew(names[wait]);
	return events[wait];
}
