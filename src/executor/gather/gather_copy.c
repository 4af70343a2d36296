/*
 * gather_copy.c
 *		What a GATHER does about the copies that its fragment reads.
 *
 * The planner takes it that a replicated table's copies have the rows which the
 * statement will see.  If that turns out to be wrong, the coordinator broadcasts
 * its own rows, and the same fragment reads that stream instead.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"

#include "transaction/copies.h"
#include "catalog/copy_version.h"
#include "common/compat.h"
#include "executor/gather/dispatch.h"
#include "executor/gather/gather_copy.h"
#include "transaction/transaction.h"

/* For Request.copy_versions. */
int64 *
wanted_copy_versions(const Fragment *fragment, Snapshot snapshot)
{
	int64 *versions = palloc(list_length(fragment->copies) * sizeof(int64));

	foreach_ptr (CopyScan, copy, fragment->copies)
		versions[foreach_current_index(copy)] =
			get_copy_version(copy->relid, snapshot);
	return versions;
}

bool
copies_will_do(const Fragment *fragment, Oid userid, const Request *request)
{
	List *nodes = fragment->copies != NIL && request->alone
					  ? list_make1(list_nth(fragment->datanodes, request->node))
					  : fragment->datanodes;

	foreach_ptr (CopyScan, copy, fragment->copies)
	{
		if (!copies_have_version(
				copy->relid,
				request->copy_versions[foreach_current_index(copy)], nodes,
				userid))
			return false;
	}
	return true;
}

/* The fragment has the table's quals and policies, so this takes every row. */
static StreamFeed *
read_table(const CopyScan *copy, Snapshot snapshot)
{
	Relation rel = table_open(copy->relid, AccessShareLock);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TupleDesc desc = CreateTemplateTupleDesc(list_length(copy->attnums));
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);

	foreach_int (attnum, copy->attnums)
		TupleDescCopyEntry(desc, foreach_current_index(attnum) + 1,
						   RelationGetDescr(rel), attnum);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		foreach_int (attnum, copy->attnums)
			values[foreach_current_index(attnum)] = slot_getattr(
				slot, attnum, &isnull[foreach_current_index(attnum)]);
		tuplestore_putvalues(rows, desc, values, isnull);
	}

	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	table_close(rel, NoLock);
	return make_stream_feed(copy->stream - 1, desc, rows);
}

/* Add a stream to a fragment for each of its copies.  Returns their StreamFeeds. */
List *
replace_copies(Fragment *fragment, Snapshot snapshot)
{
	List *feeds = NIL;

	foreach_ptr (CopyScan, copy, fragment->copies)
	{
		StreamSpec *stream = palloc0(sizeof(StreamSpec));
		StreamFeed *feed;

		require_agreement(copy->relid);

		fragment->streams = lappend(fragment->streams, stream);
		copy->stream = list_length(fragment->streams);
		feed = read_table(copy, snapshot);
		feeds = lappend(feeds, feed);

		stream->kind = STREAM_BROADCAST;
		stream->from_coordinator = true;
		stream->rows = tuplestore_tuple_count(feed->rows);
		stream->ncolumns = feed->desc->natts;
		stream->ndistinct = palloc0(stream->ncolumns * sizeof(double));
		stream->decision = "";
	}
	return feeds;
}
