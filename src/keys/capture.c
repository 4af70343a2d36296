/*
 * capture.c
 *		Taking note of the keys of rows that are written.
 *
 * For a distributed table, whoever writes a row calls us.  For a local one, core does: as
 * the WHEN condition of its own trigger, which then does not fire.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "keys/capture.h"
#include "keys/keys.h"

/* One of core's triggers, during one statement. */
typedef struct Capture
{
	KeyQueue *queue;
	AttrNumber attnums[INDEX_MAX_KEYS]; /* in the rows that it is given */
	Key *versions; /* the old values if there are any, and then the new */
} Capture;

static Capture *
make_capture(Relation rel, const Trigger *trigger, bool waits)
{
	Capture *capture = palloc(sizeof(Capture));

	capture->queue = open_key_queue(rel, trigger, waits);
	capture->versions = make_key(2 * queue_duty(capture->queue)->key->ncolumns);
	return capture;
}

static bool
is_changed(const Duty *duty, const Key *versions)
{
	int ncolumns = duty->key->ncolumns;

	for (int i = 0; i < ncolumns; i++)
	{
		if (versions->isnull[i] != versions->isnull[ncolumns + i] ||
			(!versions->isnull[i] &&
			 !datum_image_eq(versions->values[i],
							 versions->values[ncolumns + i], duty->by_value[i],
							 duty->lengths[i])))
			return true;
	}
	return false;
}

/*
 * A row that moves between shards locks the row that it refers to.  Otherwise one who deletes
 * that could look at each shard just when the row is on the other.
 */
static void
note_referencing_row(const Capture *capture, bool has_moved)
{
	const Duty *duty = queue_duty(capture->queue);
	const ForeignKey *key = duty->key;
	int first = duty->command == CMD_UPDATE ? key->ncolumns : 0;
	Key values = {capture->versions->values + first,
				  capture->versions->isnull + first};

	if (is_exempt(key, &values))
		return;
	values.is_unchanged = duty->command == CMD_UPDATE &&
						  count_nulls(key, &values) == 0 &&
						  !is_changed(duty, capture->versions);
	if (has_moved || !values.is_unchanged)
		add_pending_key(capture->queue, &values);
}

static void
note_referenced_row(const Capture *capture)
{
	const Duty *duty = queue_duty(capture->queue);

	if (duty->kind == DUTY_ISOLATE && !IsolationUsesXactSnapshot())
		return;
	if (count_nulls(duty->key, capture->versions) == 0 &&
		(duty->command == CMD_DELETE || is_changed(duty, capture->versions)))
		add_pending_key(capture->queue, capture->versions);
}

static void
note_row(const Capture *capture, bool has_moved)
{
	if (queue_duty(capture->queue)->kind == DUTY_CHECK)
		note_referencing_row(capture, has_moved);
	else
		note_referenced_row(capture);
}

static bool
is_enabled(const Trigger *trigger)
{
	return trigger->tgenabled == TRIGGER_FIRES_ALWAYS ||
		   trigger->tgenabled ==
			   (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA
					? TRIGGER_FIRES_ON_REPLICA
					: TRIGGER_FIRES_ON_ORIGIN);
}

static bool
is_in_scope(const Trigger *trigger, CaptureScope scope)
{
	return scope == CAPTURE_ALL || scope == CAPTURE_EARLY ||
		   (scope == CAPTURE_OWN ? !trigger->tgisclone
								 : is_on_referenced_table(trigger));
}

/* Triggers fire in the order of their names, and core's for foreign keys all begin so. */
bool
fires_before_keys(const Trigger *trigger)
{
	return strcmp(trigger->tgname, "RI_ConstraintTrigger") < 0;
}

/* For the rows that a statement writes to a distributed table, with the columns of "layout". */
List *
begin_captures(Oid relid, CmdType command, CaptureScope scope, Relation layout)
{
	Relation rel = table_open(relid, RowExclusiveLock);
	List *captures = NIL;

	foreach_ptr (Trigger, trigger, key_triggers(rel, command))
	{
		List *own = own_triggers(rel, command);
		const ForeignKey *key;
		Capture *capture;

		if (!is_enabled(trigger) || !is_in_scope(trigger, scope))
			continue;
		capture = make_capture(rel, trigger,
							   scope == CAPTURE_EARLY && own != NIL &&
								   fires_before_keys(linitial(own)));

		key = queue_duty(capture->queue)->key;
		for (int i = 0; i < key->ncolumns; i++)
			capture->attnums[i] = get_attnum(
				RelationGetRelid(layout),
				get_attname(relid, end_of_trigger(key, trigger)->attnums[i],
							false));
		captures = lappend(captures, capture);
	}
	table_close(rel, NoLock);
	return captures;
}

static int
read_version(const Capture *capture, TupleTableSlot *slot, int first)
{
	int ncolumns = slot ? queue_duty(capture->queue)->key->ncolumns : 0;

	for (int i = 0; i < ncolumns; i++)
		capture->versions->values[first + i] = slot_getattr(
			slot, capture->attnums[i], &capture->versions->isnull[first + i]);
	return ncolumns;
}

/* An INSERT has no old version, and a DELETE no new one. */
void
capture_keys(List *captures, TupleTableSlot *old, TupleTableSlot *new,
			 bool has_moved)
{
	foreach_ptr (Capture, capture, captures)
	{
		read_version(capture, new, read_version(capture, old, 0));
		note_row(capture, has_moved);
	}
}

static Capture *
begin_local_capture(Oid relid, Oid trigger, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Relation rel = table_open(relid, NoLock);
	Capture *capture = make_capture(rel, get_trigger(rel, trigger), false);

	table_close(rel, NoLock);
	MemoryContextSwitchTo(caller);
	return capture;
}

/*
 * capture_key(internal, table, trigger, old values..., new values...) is the condition that
 * arm.c gives to a trigger.  Its first argument only keeps SQL from calling it.
 */
PG_FUNCTION_INFO_V1(dist_join_capture_key);
Datum
dist_join_capture_key(PG_FUNCTION_ARGS)
{
	const int first_value = 3;
	const Capture *capture;

	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = begin_local_capture(
			PG_GETARG_OID(1), PG_GETARG_OID(2), fcinfo->flinfo->fn_mcxt);
	capture = fcinfo->flinfo->fn_extra;

	for (int i = first_value; i < PG_NARGS(); i++)
	{
		capture->versions->values[i - first_value] = PG_GETARG_DATUM(i);
		capture->versions->isnull[i - first_value] = PG_ARGISNULL(i);
	}
	note_row(capture, false);
	PG_RETURN_BOOL(queue_duty(capture->queue)->kind == DUTY_ISOLATE);
}
