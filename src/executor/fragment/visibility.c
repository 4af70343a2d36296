/*
 * visibility.c
 *		Showing a command the rows that its statement would see on one server.
 *
 * What it sees of other transactions is up to a snapshot, which we keep under the
 * coordinator's number for it.
 *
 * What it sees of its own transaction is up to a command ID.  All commands of one
 * statement get the same ID here, so they do not see each other's writes.  We leave
 * an ID free for each of the coordinator's, because a statement may first write
 * here after the triggers that it has fired did.  Our IDs run ahead of theirs
 * whenever something else uses some, such as a COPY or a trigger on this node.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "executor/fragment/visibility.h"

typedef struct KeptSnapshot
{
	int number;
	Snapshot snapshot;
} KeptSnapshot;

/* From one of the coordinator's IDs on, ours are so far ahead. */
typedef struct Lead
{
	CommandId first;
	CommandId lead;
} Lead;

static List *kept_snapshots = NIL;
static List *leads = NIL;

/* The first of the coordinator's IDs that comes after all of its writes here. */
static CommandId first_unmapped = FirstCommandId;

static Snapshot
find_snapshot(int number)
{
	foreach_ptr (KeptSnapshot, kept, kept_snapshots)
	{
		if (kept->number == number)
			return kept->snapshot;
	}
	return NULL;
}

static void
release_other_snapshots(List *numbers)
{
	ListCell *cell;

	foreach (cell, kept_snapshots)
	{
		KeptSnapshot *kept = lfirst(cell);

		if (list_member_int(numbers, kept->number))
			continue;
		UnregisterSnapshotFromOwner(kept->snapshot,
									TopTransactionResourceOwner);
		kept_snapshots = foreach_delete_current(kept_snapshots, cell);
		pfree(kept);
	}
}

/* The active snapshot was taken when the command arrived. */
void
update_snapshots(const Header *header)
{
	MemoryContext caller;
	KeptSnapshot *kept;

	release_other_snapshots(header->snapshots);
	if (header->snapshot == NEW_SNAPSHOT || find_snapshot(header->snapshot))
		return;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	kept = palloc(sizeof(KeptSnapshot));
	kept->number = header->snapshot;
	kept->snapshot = RegisterSnapshotOnOwner(GetActiveSnapshot(),
											 TopTransactionResourceOwner);
	kept_snapshots = lappend(kept_snapshots, kept);
	MemoryContextSwitchTo(caller);
}

/* One that sees all that this transaction has done here. */
static CommandId
unused_command_id(void)
{
	CommandCounterIncrement();
	return GetCurrentCommandId(false);
}

static CommandId
own_command_id(CommandId theirs)
{
	int i = list_length(leads) - 1;

	if (theirs >= first_unmapped)
		return unused_command_id();

	while (((Lead *) list_nth(leads, i))->first > theirs)
		i--;
	return theirs + ((Lead *) list_nth(leads, i))->lead;
}

/* Set aside an ID for one of the coordinator's, and for all before it. */
void
note_writing_command(CommandId theirs)
{
	CommandId lead;

	if (theirs < first_unmapped)
		return;

	Assert(unused_command_id() >= first_unmapped);
	lead = unused_command_id() - first_unmapped;
	if (leads == NIL || ((Lead *) llast(leads))->lead != lead)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		leads = lappend(leads, palloc(sizeof(Lead)));
		*(Lead *) llast(leads) = (Lead){first_unmapped, lead};
		MemoryContextSwitchTo(caller);
	}

	while (GetCurrentCommandId(true) - lead < theirs)
	{
		CHECK_FOR_INTERRUPTS();
		CommandCounterIncrement();
	}
	first_unmapped = theirs + 1;
}

/* If the command writes, it is to do so with this snapshot's command ID. */
void
push_command_snapshot(const Header *header)
{
	CommandId command_id = own_command_id(header->command_id);

	PushCopiedSnapshot(header->snapshot == NEW_SNAPSHOT
						   ? GetActiveSnapshot()
						   : find_snapshot(header->snapshot));
	GetActiveSnapshot()->curcid = command_id;
}

/* Put a snapshot of now in the place of that one, whatever the isolation level. */
void
see_latest_commits(void)
{
	CommandId command_id = GetActiveSnapshot()->curcid;

	PopActiveSnapshot();
	PushCopiedSnapshot(GetLatestSnapshot());
	GetActiveSnapshot()->curcid = command_id;
}

/* Before a commit.  After an abort, their resource owner sees to it. */
void
release_snapshots(void)
{
	release_other_snapshots(NIL);
}

void
forget_visibility(void)
{
	kept_snapshots = leads = NIL;
	first_unmapped = FirstCommandId;
}
