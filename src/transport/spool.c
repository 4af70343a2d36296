/*
 * spool.c
 *		A queue of batches that spills to disk past work_mem.
 *
 * It is a tuplestore whose tuples are batches.  A spool either retains them for
 * any number of readers, or has one reader and forgets what that has read.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "common/compat.h"
#include "transport/spool.h"

/* Where a batch starts in the tuple that wraps it. */
#define BATCH_OFFSET MAXALIGN(SizeofMinimalTupleHeader)

struct Spool
{
	Tuplestorestate *store;
	TupleTableSlot *incoming;
	bool retain;
	int64 nbatches; /* ever appended */
	int64 spilled_bytes;
	List *readers;
};

struct SpoolReader
{
	Spool *spool;
	int pointer;		  /* the tuplestore's read pointer */
	int64 nbatches;		  /* read so far */
	TupleTableSlot *slot; /* owns the batch being read */
};

/* The tuples have no columns, so nothing ever looks inside them. */
static TupleTableSlot *
make_batch_slot(void)
{
	return MakeSingleTupleTableSlot(CreateTemplateTupleDesc(0),
									&TTSOpsMinimalTuple);
}

Spool *
spool_create(bool retain)
{
	Spool *spool = palloc0(sizeof(Spool));

	spool->store = tuplestore_begin_heap(false, false, work_mem);
	tuplestore_set_eflags(spool->store, retain ? EXEC_FLAG_REWIND : 0);
	spool->incoming = make_batch_slot();
	spool->retain = retain;
	return spool;
}

void
spool_append(Spool *spool, const char *batch, Size size)
{
	MinimalTuple tuple = palloc(BATCH_OFFSET + size);

	memset(tuple, 0, BATCH_OFFSET);
	tuple->t_len = BATCH_OFFSET + size;
	tuple->t_hoff = BATCH_OFFSET + MINIMAL_TUPLE_OFFSET;
	memcpy((char *) tuple + BATCH_OFFSET, batch, size);

	ExecStoreMinimalTuple(tuple, spool->incoming, true);
	tuplestore_puttupleslot(spool->store, spool->incoming);
	ExecClearTuple(spool->incoming);

	spool->nbatches++;
	if (!tuplestore_in_memory(spool->store))
		spool->spilled_bytes += size;
}

/* How much arrived while the spool was on disk. */
int64
spool_spilled_bytes(const Spool *spool)
{
	return spool->spilled_bytes;
}

/* Release the spool's batches and files, and those of its readers. */
void
spool_destroy(Spool *spool)
{
	foreach_ptr (SpoolReader, reader, spool->readers)
		ExecDropSingleTupleTableSlot(reader->slot);
	ExecDropSingleTupleTableSlot(spool->incoming);
	tuplestore_end(spool->store);
}

/* It starts at the first batch.  Only a spool that retains them can have several. */
SpoolReader *
spool_reader(Spool *spool)
{
	SpoolReader *reader = palloc0(sizeof(SpoolReader));

	Assert(spool->retain || spool->readers == NIL);

	reader->spool = spool;
	reader->slot = make_batch_slot();
	if (spool->readers != NIL)
	{
		reader->pointer =
			tuplestore_alloc_read_pointer(spool->store, EXEC_FLAG_REWIND);
		tuplestore_select_read_pointer(spool->store, reader->pointer);
		tuplestore_rescan(spool->store);
	}
	spool->readers = lappend(spool->readers, reader);
	return reader;
}

/* Fetch the next batch, if there is one yet.  It lasts until the one after. */
bool
spool_read(SpoolReader *reader, BatchCursor *batch)
{
	Spool *spool = reader->spool;
	MemoryContext caller;
	MinimalTuple tuple;

	/* A read pointer that has once hit the end would skip later batches. */
	if (reader->nbatches == spool->nbatches)
		return false;

	/* Take a copy: appending may push the original out to disk. */
	caller = MemoryContextSwitchTo(reader->slot->tts_mcxt);
	tuplestore_select_read_pointer(spool->store, reader->pointer);
	if (!tuplestore_gettupleslot(spool->store, true, true, reader->slot))
		elog(ERROR, "unexpected end of spool");
	MemoryContextSwitchTo(caller);
	reader->nbatches++;

	/* Clearing also brings a spool that has spilled back into memory. */
	if (!spool->retain && reader->nbatches == spool->nbatches)
		tuplestore_clear(spool->store);
	else if (!spool->retain)
		tuplestore_trim(spool->store);

	tuple = ExecFetchSlotMinimalTuple(reader->slot, NULL);
	batch->next = (char *) tuple + BATCH_OFFSET;
	batch->end = (char *) tuple + tuple->t_len;
	return true;
}

void
spool_rewind(SpoolReader *reader)
{
	if (reader->nbatches == 0)
		return;
	if (!reader->spool->retain)
		elog(ERROR, "cannot rewind a spool that keeps nothing");

	tuplestore_select_read_pointer(reader->spool->store, reader->pointer);
	tuplestore_rescan(reader->spool->store);
	reader->nbatches = 0;
}
