/*
 * inbox.c
 *		Passing messages from link backends to the backend that runs a fragment.
 *
 * Every backend has an inbox in shared memory.  The ring of messages behind it
 * is a dynamic segment, made on first use and kept, so that sessions which run
 * no fragments cost nothing and later queries set nothing up.
 */
#include "postgres.h"

#include "funcapi.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "storage/condition_variable.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/shmem.h"

#include "common/compat.h"
#include "common/waits.h"
#include "transport/inbox.h"

#define RING_SLOTS 16
#define TRANCHE_NAME "dist_join inbox"

typedef struct Inbox
{
	LWLock *lock;	 /* protects the rest, and writing to the ring */
	Address address; /* stays after closing, to turn stragglers away */
	bool is_open;
	dsm_handle ring;
	uint64 written; /* messages ever put in the ring */
	uint64 read;	/* and taken out */
	ConditionVariable has_room;
	int nshown;
	Traffic traffic[SHOWN_STREAMS]; /* the owner counts without the lock */
} Inbox;

typedef struct InboxDirectory
{
	ConditionVariable opened;
	Inbox inboxes[FLEXIBLE_ARRAY_MEMBER]; /* in the order of the PGPROCs */
} InboxDirectory;

static InboxDirectory *directory;

static Inbox *my_inbox;
static dsm_segment *my_ring;

/* A link backend mostly delivers to the same inbox as last time. */
static int last_recipient;
static dsm_segment *recipient_ring;

PG_FUNCTION_INFO_V1(dist_join_deliver);
PG_FUNCTION_INFO_V1(dist_join_local_streams);

static Size
directory_size(void)
{
	return add_size(offsetof(InboxDirectory, inboxes),
					mul_size(MaxBackends, sizeof(Inbox)));
}

void
request_inboxes(void)
{
	RequestAddinShmemSpace(directory_size());
	RequestNamedLWLockTranche(TRANCHE_NAME, MaxBackends);
}

void
attach_inboxes(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	directory = ShmemInitStruct("dist_join inboxes", directory_size(), &found);
	if (!found)
	{
		LWLockPadded *locks = GetNamedLWLockTranche(TRANCHE_NAME);

		memset(directory, 0, directory_size());
		ConditionVariableInit(&directory->opened);
		for (int i = 0; i < MaxBackends; i++)
		{
			directory->inboxes[i].lock = &locks[i].lock;
			ConditionVariableInit(&directory->inboxes[i].has_room);
		}
	}
	LWLockRelease(AddinShmemInitLock);
}

static Message *
ring_slot(dsm_segment *ring, uint64 position)
{
	return (Message *) dsm_segment_address(ring) + position % RING_SLOTS;
}

static void
close_at_exit(int code, Datum arg)
{
	inbox_close();
}

/*
 * Start to accept messages for an address.  Returns where to count the first
 * SHOWN_STREAMS streams, for others to see.
 */
Traffic *
inbox_open(const Address *address, int nstreams)
{
	if (my_ring == NULL)
	{
		my_ring = dsm_create(RING_SLOTS * sizeof(Message), 0);
		dsm_pin_mapping(my_ring);
		my_inbox = &directory->inboxes[MyProc - ProcGlobal->allProcs];
		before_shmem_exit(close_at_exit, 0);
	}

	LWLockAcquire(my_inbox->lock, LW_EXCLUSIVE);
	my_inbox->address = *address;
	my_inbox->is_open = true;
	my_inbox->ring = dsm_segment_handle(my_ring);
	my_inbox->written = my_inbox->read = 0;
	my_inbox->nshown = Min(nstreams, SHOWN_STREAMS);
	memset(my_inbox->traffic, 0, my_inbox->nshown * sizeof(Traffic));
	LWLockRelease(my_inbox->lock);

	ConditionVariableBroadcast(&directory->opened);
	return my_inbox->traffic;
}

/*
 * Hand over the messages that have arrived, and say if there were any.  Our
 * latch is set whenever one arrives.
 */
bool
inbox_drain(InboxHandler handler, void *arg)
{
	uint64 written;

	LWLockAcquire(my_inbox->lock, LW_SHARED);
	written = my_inbox->written;
	LWLockRelease(my_inbox->lock);

	if (written == my_inbox->read)
		return false;

	for (uint64 position = my_inbox->read; position < written; position++)
		handler(arg, ring_slot(my_ring, position));

	LWLockAcquire(my_inbox->lock, LW_EXCLUSIVE);
	my_inbox->read = written;
	LWLockRelease(my_inbox->lock);

	ConditionVariableBroadcast(&my_inbox->has_room);
	return true;
}

/* Discard what has arrived and what is still to come. */
void
inbox_close(void)
{
	if (my_inbox == NULL || !my_inbox->is_open)
		return;

	LWLockAcquire(my_inbox->lock, LW_EXCLUSIVE);
	my_inbox->is_open = false;
	LWLockRelease(my_inbox->lock);

	ConditionVariableBroadcast(&my_inbox->has_room);
}

/* Find and lock the inbox with an address, open or not. */
static Inbox *
lock_inbox(const Address *address)
{
	for (int n = 0; n < MaxBackends; n++)
	{
		int i = (last_recipient + n) % MaxBackends;
		Inbox *inbox = &directory->inboxes[i];

		/* Missing one that is being opened is fine: that wakes us. */
		if (memcmp(&inbox->address, address, sizeof(Address)) != 0)
			continue;

		LWLockAcquire(inbox->lock, LW_EXCLUSIVE);
		if (memcmp(&inbox->address, address, sizeof(Address)) == 0)
		{
			last_recipient = i;
			return inbox;
		}
		LWLockRelease(inbox->lock);
	}
	return NULL;
}

/* Map another backend's ring; false if that backend has gone. */
static bool
attach_ring(dsm_handle handle)
{
	if (recipient_ring && dsm_segment_handle(recipient_ring) == handle)
		return true;

	if (recipient_ring)
		dsm_detach(recipient_ring);
	recipient_ring = NULL;

	recipient_ring = dsm_attach(handle);
	if (recipient_ring)
		dsm_pin_mapping(recipient_ring);
	return recipient_ring != NULL;
}

/* Deliver or discard a message, or else return what to wait for. */
static ConditionVariable *
try_to_deliver(const MessageHeader *header, const char *payload)
{
	Inbox *inbox = lock_inbox(&header->to);
	Message *slot;

	/*
	 * A sender's first message may be ahead of the fragment.  Later ones come
	 * only once that is delivered, so for them the fragment has ended.
	 */
	if (inbox == NULL)
		return header->sequence == 0 ? &directory->opened : NULL;

	if (!inbox->is_open || !attach_ring(inbox->ring))
	{
		LWLockRelease(inbox->lock);
		return NULL;
	}
	if (inbox->written - inbox->read == RING_SLOTS)
	{
		LWLockRelease(inbox->lock);
		return &inbox->has_room;
	}

	slot = ring_slot(recipient_ring, inbox->written++);
	slot->header = *header;
	memcpy(slot->payload, payload, header->size);
	LWLockRelease(inbox->lock);

	SetLatch(&ProcGlobal->allProcs[inbox - directory->inboxes].procLatch);
	return NULL;
}

static void
deliver(const MessageHeader *header, const char *payload)
{
	ConditionVariable *awaited;

	while ((awaited = try_to_deliver(header, payload)) != NULL)
		ConditionVariableSleep(awaited, wait_event(awaited == &directory->opened
													   ? WAIT_INBOX_OPEN
													   : WAIT_INBOX_ROOM));
	ConditionVariableCancelSleep();
}

/* dist_join.deliver(parcel bytea): the far end of a link. */
Datum
dist_join_deliver(PG_FUNCTION_ARGS)
{
	const bytea *packed = PG_GETARG_BYTEA_PP(0);
	StringInfoData parcel = {.data = VARDATA_ANY(packed),
							 .len = VARSIZE_ANY_EXHDR(packed)};

	while (parcel.cursor < parcel.len)
	{
		MessageHeader header;

		pq_copymsgbytes(&parcel, (char *) &header, sizeof(header));
		if (header.size > MESSAGE_PAYLOAD_SIZE)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("invalid message length %llu",
						   (unsigned long long) header.size));
		deliver(&header, pq_getmsgbytes(&parcel, header.size));
	}
	PG_RETURN_VOID();
}

/* dist_join_internal.local_streams(): the open inboxes in this database. */
Datum
dist_join_local_streams(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < MaxBackends; i++)
	{
		const PGPROC *owner = &ProcGlobal->allProcs[i];
		Inbox inbox;
		int pid;

		LWLockAcquire(directory->inboxes[i].lock, LW_SHARED);
		inbox = directory->inboxes[i];
		pid = owner->pid;
		if (!inbox.is_open || owner->databaseId != MyDatabaseId)
			inbox.nshown = 0;
		LWLockRelease(inbox.lock);

		for (int stream = 0; stream < inbox.nshown; stream++)
		{
			Datum values[] = {Int32GetDatum(pid), Int32GetDatum(stream + 1),
							  Int64GetDatum(inbox.traffic[stream].rows),
							  Int64GetDatum(inbox.traffic[stream].bytes)};
			bool nulls[lengthof(values)] = {0};

			tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
		}
	}
	PG_RETURN_VOID();
}
