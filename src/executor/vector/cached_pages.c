/*
 * cached_pages.c
 *		Scanning a table that is in shared buffers, without looking its pages up.
 *
 * Finding a page's buffer misses the processor's caches several times, one after the other, and
 * so does the first look at the page.  That is a third of a vector scan's time.  So each scan notes
 * in which buffer it has found a page.  The next one tries that buffer first, and can have the
 * processor fetch it ahead of time.
 *
 * The notes are mere hints, read and written without a lock: ReadRecentBuffer() checks them.  We
 * step from page to page ourselves, as a sample scan does.  A table that has to be read from
 * disk is left to core's loop, which reads ahead and keeps in step with other scans.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "executor/vector/cached_pages.h"

/* The hints for so many neighbouring pages share a cache line. */
#define RUN_PAGES 16

/* With more, fewer runs take each other's place. */
#define HINTS_PER_BUFFER 8

/* Tried to tell whether a table is cached. */
#define SAMPLE_PAGES 8

#define PAGES_AHEAD 4

static volatile Buffer *hints;

static uint32
count_runs(void)
{
	return (uint64) NBuffers * HINTS_PER_BUFFER / RUN_PAGES;
}

static Size
hints_size(void)
{
	return mul_size(count_runs(), RUN_PAGES * sizeof(Buffer));
}

void
request_buffer_hints(void)
{
	RequestAddinShmemSpace(hints_size());
}

void
attach_buffer_hints(void)
{
	bool found;
	void *memory;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	hints = memory =
		ShmemInitStruct("dist_join buffer hints", hints_size(), &found);
	if (!found)
		memset(memory, 0, hints_size());
	LWLockRelease(AddinShmemInitLock);
}

static volatile Buffer *
hint_for(const HeapScanDescData *scan, BlockNumber block)
{
	uint64 hash = murmurhash32(
		murmurhash32(RelationGetRelid(scan->rs_base.rs_rd) ^ MyDatabaseId) +
		block / RUN_PAGES);

	return &hints[(hash * count_runs() >> 32) * RUN_PAGES + block % RUN_PAGES];
}

/* Of the page that a scan is on.  A table that cannot fit would only wipe out the others' hints. */
void
remember_buffer(const HeapScanDescData *scan)
{
	if (!BufferIsLocal(scan->rs_cbuf) &&
		scan->rs_nblocks <= (BlockNumber) NBuffers)
		*hint_for(scan, scan->rs_cblock) = scan->rs_cbuf;
}

/*
 * InvalidBuffer if the hint is wrong.  ReadRecentBuffer() does not count as a use, so a buffer
 * that is next to be evicted must be read in the usual way.
 */
static Buffer
pin_by_hint(const HeapScanDescData *scan, BlockNumber block)
{
	Buffer buffer = *hint_for(scan, block);

	return buffer != InvalidBuffer &&
				   BUF_STATE_GET_USAGECOUNT(pg_atomic_read_u32(
					   &GetBufferDescriptor(buffer - 1)->state)) > 0 &&
				   ReadRecentBuffer(relation_file(scan->rs_base.rs_rd),
									MAIN_FORKNUM, block, buffer)
			   ? buffer
			   : InvalidBuffer;
}

/* For a scan that has yet to start. */
bool
is_mostly_cached(const HeapScanDescData *scan)
{
	int found = 0;

	/* Core checks more than visibility for these. */
	if (IsolationIsSerializable() ||
		scan->rs_base.rs_snapshot->takenDuringRecovery ||
		SNAPSHOTS_CAN_BE_TOO_OLD)
		return false;

	for (uint64 i = 0; i < SAMPLE_PAGES; i++)
	{
		BlockNumber block = scan->rs_nblocks * i / SAMPLE_PAGES;
		Buffer buffer = *hint_for(scan, block);
		const BufferTag *tag = buffer != InvalidBuffer
								   ? &GetBufferDescriptor(buffer - 1)->tag
								   : NULL;

		found += tag && tag->blockNum == block &&
				 tag_has_file(tag, &relation_file(scan->rs_base.rs_rd));
	}
	return found > SAMPLE_PAGES / 2;
}

/* Just the ends of a page, to have their addresses translated; scan.c loads the rest faster. */
static void
fetch_ahead(const HeapScanDescData *scan, BlockNumber block)
{
	Buffer buffer = *hint_for(scan, block + PAGES_AHEAD);

	__builtin_prefetch(
		(const void *) hint_for(scan, block + PAGES_AHEAD + RUN_PAGES));
	if (buffer == InvalidBuffer)
		return;
	__builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
	__builtin_prefetch(BufferGetPage(buffer));
	__builtin_prefetch(BufferGetPage(buffer) + BLCKSZ - 1);
}

/* If all of a page's tuples are visible to everyone, list them. */
static bool
list_all_tuples(HeapScanDesc scan, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	bool is_all_visible;
	int count = 0;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	is_all_visible = PageIsAllVisible(page);
	for (int item = FirstOffsetNumber,
			 last = is_all_visible ? PageGetMaxOffsetNumber(page) : 0;
		 item <= last; item++)
	{
		if (ItemIdIsNormal(PageGetItemId(page, item)))
			scan->rs_vistuples[count++] = item;
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	scan->rs_ntuples = count;
	return is_all_visible;
}

static void
read_page(HeapScanDesc scan, BlockNumber block)
{
	Buffer buffer = pin_by_hint(scan, block);

	if (buffer != InvalidBuffer)
	{
		pgstat_count_buffer_read(scan->rs_base.rs_rd);
		pgstat_count_buffer_hit(scan->rs_base.rs_rd);
		if (BufferIsValid(scan->rs_cbuf))
			ReleaseBuffer(scan->rs_cbuf);
		scan->rs_cbuf = buffer;
		scan->rs_cblock = block;
		if (list_all_tuples(scan, buffer))
			return;
	}
	heap_read_page(scan, block);
	remember_buffer(scan);
}

static BlockNumber
next_block(HeapScanDesc scan, bool is_first)
{
	ParallelBlockTableScanDesc shared =
		(ParallelBlockTableScanDesc) scan->rs_base.rs_parallel;
	BlockNumber block = is_first ? 0 : scan->rs_cblock + 1;

	if (shared == NULL)
		return block < scan->rs_nblocks ? block : InvalidBlockNumber;
	if (is_first)
		table_block_parallelscan_startblock_init(
			scan->rs_base.rs_rd, scan->rs_parallelworkerdata, shared);
	return table_block_parallelscan_nextpage(
		scan->rs_base.rs_rd, scan->rs_parallelworkerdata, shared);
}

/* Go on to the next page that has a visible tuple.  The scan then serves for nothing else. */
bool
next_cached_page(HeapScanDesc scan, bool is_first)
{
	for (BlockNumber block;
		 (block = next_block(scan, is_first)) != InvalidBlockNumber;
		 is_first = false)
	{
		CHECK_FOR_INTERRUPTS();
		fetch_ahead(scan, block);
		read_page(scan, block);
		if (scan->rs_ntuples > 0)
			return true;
	}
	return false;
}
