/*
 * gather_copy.c
 *		What a GATHER does about the copies that its fragment reads.
 *
 * The planner takes it that a replicated table's copies have the rows which the
 * statement will see.  If that turns out to be wrong, the coordinator broadcasts
 * its own rows, and the same fragment reads that stream instead.
 *
 * Asking a datanode for its copy's version costs a round trip, so we remember what
 * each connection has said.  A datanode that fails over breaks its connections.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "catalog/copies.h"
#include "catalog/copy_version.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "executor/gather/dispatch.h"
#include "executor/gather/gather_copy.h"
#include "transaction/snapshot.h"

#define VERSION_QUERY \
	"SELECT WHERE dist_join_internal.copy_version(" \
	"dist_join_internal.find_table($1, true)) = $2"

/* The version that a session's connection has last confirmed for a copy. */
typedef struct KnownVersion
{
	struct
	{
		Oid serverid;
		Oid login;
		Oid relid;
	} key;
	uint32 generation; /* of the session, when it did */
	int64 version;
} KnownVersion;

static HTAB *known_versions = NULL;

static KnownVersion *
known_version(const Session *session, Oid relid)
{
	KnownVersion wanted = {.key = {session->serverid, session->login, relid}};
	KnownVersion *known;
	bool found;

	if (known_versions == NULL)
	{
		HASHCTL sizes = {.keysize = sizeof(wanted.key),
						 .entrysize = sizeof(KnownVersion)};

		known_versions = hash_create("dist_join copy versions", 64, &sizes,
									 HASH_ELEM | HASH_BLOBS);
	}

	known = hash_search(known_versions, &wanted.key, HASH_ENTER, &found);
	if (!found || known->generation != session->generation)
		known->version = NO_COPY_VERSION;
	known->generation = session->generation;
	return known;
}

void
forget_copy_versions(void)
{
	hash_destroy(known_versions);
	known_versions = NULL;
}

/* Send these Commands, which are prepared, all at once. */
static bool
confirm_version(List *commands, Oid relid, int64 version)
{
	bytea *task = statement_pack(&(Statement){.sql = VERSION_QUERY});
	bytea *arguments = arguments_pack(&(StatementArguments){
		.runs = list_make1(
			list_make2(text_param(qualified_name(relid)),
					   text_param(psprintf(INT64_FORMAT, version))))});
	bool all_have_it = true;

	foreach_ptr (Command, command, commands)
		send_command(command, task, arguments);
	foreach_ptr (Command, command, commands)
	{
		bool has_it = await_command(command).processed > 0;

		known_version(command->participant->session, relid)->version =
			has_it ? version : NO_COPY_VERSION;
		all_have_it &= has_it;
	}
	return all_have_it;
}

/* Do these Datanodes have the version, and is that what the statement is to see? */
static bool
copies_have_version(Oid relid, int64 version, List *nodes,
					const Command *pattern)
{
	Relation rel = table_open(relid, AccessShareLock);
	bool changed = may_have_changed(rel);
	List *questions = NIL;
	bool is_latest;

	table_close(rel, NoLock);
	if (changed || version == NO_COPY_VERSION)
		return false;

	/* Who has seen the latest version cannot have moved on to another. */
	is_latest = get_copy_version(relid, SnapshotSelf) == version;
	foreach_ptr (Datanode, node, nodes)
	{
		Command *command = palloc(sizeof(Command));

		*command = *pattern;
		command->serverid = node->serverid;
		command->header.kind = TASK_STATEMENT;
		command->may_cancel = false;
		prepare_command(command);
		if (!is_latest ||
			known_version(command->participant->session, relid)->version !=
				version)
			questions = lappend(questions, command);
	}
	return questions == NIL || confirm_version(questions, relid, version);
}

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
copies_will_do(const Fragment *fragment, const Request *request,
			   const Command *pattern)
{
	List *nodes = fragment->copies != NIL && request->alone
					  ? list_make1(list_nth(fragment->datanodes, request->node))
					  : fragment->datanodes;

	foreach_ptr (CopyScan, copy, fragment->copies)
	{
		if (!copies_have_version(
				copy->relid,
				request->copy_versions[foreach_current_index(copy)], nodes,
				pattern))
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
