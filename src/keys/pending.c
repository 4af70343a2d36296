/*
 * pending.c
 *		The keys of written rows, until their turn comes.
 *
 * Core's queue of AFTER triggers decides when that is, so the order among triggers, deferral,
 * SET CONSTRAINTS and savepoints need no code here.  But core cannot defer an event for a
 * row that is not stored locally.  So we queue an event without a row, for the proxy of
 * core's trigger (see arm.c), and keep the key ourselves.  Each time that the proxy fires, it
 * takes the next key.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "keys/keys.h"
#include "keys/pending.h"

/* What precedes a key's serialized values. */
typedef struct KeyHeader
{
	uint32 size : 31; /* of the values */
	uint32 is_unchanged : 1;
} KeyHeader;

/* Keys that one statement has added. */
typedef struct KeyBatch
{
	SubTransactionId subxact;
	SubTransactionId used_in; /* the last one that has taken a key */
	int level;				  /* of its statement */
	char *data;
	Size size;
	Size allocated;
	int count;
	int early_events; /* see open_key_queue() */

	int next;	 /* the first key that has not had its turn */
	Size offset; /* and where that is */
	bool is_screened;
	Bitmapset *suspects;
} KeyBatch;

/* The transaction's KeyBatches for one of core's triggers. */
typedef struct Pending
{
	Oid trigger;
	List *running;	/* of statements that have not ended */
	List *deferred; /* of the others; a rollback may need them again */
	int finished;	/* so many of those have no keys left */
} Pending;

struct KeyQueue
{
	Pending *pending;
	Duty *duty;
	Oid relid;
	Trigger proxy;
	bool waits;
};

static MemoryContext pending_context = NULL;
static List *all_pending = NIL;

/* How many statements are running that fire their own AFTER triggers. */
static int current_level = 0;

static Pending *
get_pending(Oid trigger)
{
	MemoryContext caller;

	foreach_ptr (Pending, pending, all_pending)
	{
		if (pending->trigger == trigger)
			return pending;
	}

	if (pending_context == NULL)
		pending_context = AllocSetContextCreate(TopTransactionContext,
												"dist_join pending keys",
												ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(pending_context);
	all_pending = lappend(all_pending, palloc0(sizeof(Pending)));
	((Pending *) llast(all_pending))->trigger = trigger;
	MemoryContextSwitchTo(caller);
	return llast(all_pending);
}

/*
 * For one statement's keys.  If it "waits", each has its turn only after the triggers of all
 * rows.  That is for one who cannot queue our events behind those that are to fire first.
 */
KeyQueue *
open_key_queue(Relation rel, const Trigger *trigger, bool waits)
{
	const Trigger *proxy = find_proxy(rel, trigger->tgoid);
	KeyQueue *queue = palloc(sizeof(KeyQueue));

	if (proxy == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"foreign key constraint \"%s\" of table \"%s\" cannot be enforced",
				get_constraint_name(trigger->tgconstraint),
				RelationGetRelationName(rel)),
			errhint("Drop the constraint and add it again."));

	*queue = (KeyQueue){get_pending(trigger->tgoid), make_duty(rel, trigger),
						RelationGetRelid(rel), .waits = waits};
	queue->proxy = (Trigger){.tgoid = proxy->tgoid,
							 .tgdeferrable = trigger->tgdeferrable,
							 .tginitdeferred = trigger->tginitdeferred};
	return queue;
}

const Duty *
queue_duty(const KeyQueue *queue)
{
	return queue->duty;
}

/* Of the events that need no row, only that of TRUNCATE is not merged with earlier ones. */
static void
queue_event(Relation rel, Trigger proxy)
{
	TriggerDesc desc = {.triggers = &proxy,
						.numtriggers = 1,
						.trig_truncate_after_statement = true};
	ResultRelInfo info = {.ri_RelationDesc = rel, .ri_TrigDesc = &desc};

	proxy.tgtype = TRIGGER_TYPE_AFTER | TRIGGER_TYPE_TRUNCATE;
	proxy.tgenabled = TRIGGER_FIRES_ALWAYS;
	ExecASTruncateTriggers(NULL, &info);
}

static KeyBatch *
batch_with_room(Pending *pending, Size room)
{
	KeyBatch *batch = pending->running ? llast(pending->running) : NULL;
	MemoryContext caller = MemoryContextSwitchTo(pending_context);

	if (batch == NULL || batch->level != current_level || batch->is_screened ||
		batch->count >= KEYS_PER_QUERY || batch->size >= KEY_BYTES_PER_QUERY)
	{
		batch = palloc(sizeof(KeyBatch));
		*batch = (KeyBatch){.subxact = GetCurrentSubTransactionId(),
							.level = current_level,
							.data = palloc(room),
							.allocated = room};
		pending->running = lappend(pending->running, batch);
	}
	MemoryContextSwitchTo(caller);

	if (batch->size + room > batch->allocated)
	{
		batch->allocated += Max(batch->allocated, room);
		batch->data = repalloc(batch->data, batch->allocated);
	}
	return batch;
}

/* This may leave garbage in the current memory context. */
void
add_pending_key(KeyQueue *queue, const Key *key)
{
	const Duty *duty = queue->duty;
	Relation rel = table_open(queue->relid, NoLock);
	KeyHeader header = {.is_unchanged = key->is_unchanged};
	KeyBatch *batch;
	char *end;

	for (int i = 0; i < duty->nvalues; i++)
	{
		/* What a toast pointer leads to may be gone by the key's turn. */
		if (duty->lengths[i] == -1 && !key->isnull[i])
			key->values[i] =
				PointerGetDatum(PG_DETOAST_DATUM_PACKED(key->values[i]));
		header.size += datumEstimateSpace(key->values[i], key->isnull[i],
										  duty->by_value[i], duty->lengths[i]);
	}
	batch = batch_with_room(queue->pending, sizeof(header) + header.size);

	memcpy(batch->data + batch->size, &header, sizeof(header));
	end = batch->data + batch->size + sizeof(header);
	for (int i = 0; i < duty->nvalues; i++)
		datumSerialize(key->values[i], key->isnull[i], duty->by_value[i],
					   duty->lengths[i], &end);
	batch->size = end - batch->data;
	batch->count++;
	batch->early_events += queue->waits;

	queue_event(rel, queue->proxy);
	table_close(rel, NoLock);
}

static KeyHeader
header_at(const KeyBatch *batch, Size offset)
{
	KeyHeader header;

	memcpy(&header, batch->data + offset, sizeof(header));
	return header;
}

/* This moves *offset on to the next. */
static Key *
read_key(const Duty *duty, const KeyBatch *batch, Size *offset)
{
	Key *key = make_key(duty->nvalues);
	char *next = batch->data + *offset + sizeof(KeyHeader);

	key->is_unchanged = header_at(batch, *offset).is_unchanged;
	for (int i = 0; i < duty->nvalues; i++)
		key->values[i] = datumRestore(&next, &key->isnull[i]);
	*offset = next - batch->data;
	return key;
}

/* Screen the keys that some batches have left. */
static void
screen_batches(const Duty *duty, List *batches)
{
	List *keys = NIL;
	Bitmapset *suspects;
	MemoryContext caller;
	int place = 0;

	foreach_ptr (KeyBatch, batch, batches)
	{
		batch->is_screened = true;
		batch->used_in = GetCurrentSubTransactionId();
		for (Size offset = batch->offset; offset < batch->size;)
			keys = lappend(keys, read_key(duty, batch, &offset));
	}
	suspects = screen_keys(duty, keys);

	caller = MemoryContextSwitchTo(pending_context);
	foreach_ptr (KeyBatch, batch, suspects ? batches : NIL)
	{
		for (int i = batch->next; i < batch->count; i++)
		{
			if (bms_is_member(place++, suspects))
				batch->suspects = bms_add_member(batch->suspects, i);
		}
	}
	MemoryContextSwitchTo(caller);
}

/* Many small statements' deferred keys make one query. */
static List *
next_deferred_batches(const Pending *pending)
{
	List *batches = NIL;
	int count = 0;
	Size size = 0;

	for (int i = pending->finished;
		 i < list_length(pending->deferred) && count < KEYS_PER_QUERY &&
		 size < KEY_BYTES_PER_QUERY;
		 i++)
	{
		KeyBatch *batch = list_nth(pending->deferred, i);

		batches = lappend(batches, batch);
		count += batch->count;
		size += batch->size;
	}
	return batches;
}

/* The current statement's batch that an event is for.  NULL if the event was deferred. */
static KeyBatch *
next_running_batch(const Pending *pending)
{
	KeyBatch *first = NULL;

	foreach_ptr (KeyBatch, batch, pending->running)
	{
		if (batch->level == current_level && batch->early_events > 0)
			return batch;
		if (batch->level == current_level && first == NULL)
			first = batch;
	}
	return first;
}

static void
free_batch(KeyBatch *batch)
{
	bms_free(batch->suspects);
	pfree(batch->data);
	pfree(batch);
}

static void
take_key(Relation rel, Pending *pending, KeyBatch *batch, bool is_running)
{
	Duty *duty = NULL;
	Key *suspect = NULL;

	if (!batch->is_screened || bms_is_member(batch->next, batch->suspects))
		duty = make_duty(rel, get_trigger(rel, pending->trigger));
	if (!batch->is_screened)
		screen_batches(duty, is_running ? list_make1(batch)
										: next_deferred_batches(pending));

	if (bms_is_member(batch->next, batch->suspects))
		suspect = read_key(duty, batch, &batch->offset);
	else
		batch->offset +=
			sizeof(KeyHeader) + header_at(batch, batch->offset).size;
	batch->used_in = GetCurrentSubTransactionId();

	if (++batch->next == batch->count && is_running)
	{
		pending->running = list_delete_ptr(pending->running, batch);
		free_batch(batch);
	}
	else if (batch->next == batch->count)
		pending->finished++;

	if (suspect)
		enforce_key(duty, suspect);
}

/* Make its next key the first. */
static void
trim_batch(KeyBatch *batch)
{
	memmove(batch->data, batch->data + batch->offset,
			batch->size - batch->offset);
	batch->size -= batch->offset;
	batch->count -= batch->next;
}

static void
rewind_batch(KeyBatch *batch)
{
	batch->next = 0;
	batch->offset = 0;
	batch->is_screened = false;
	batch->suspects = NULL;
	batch->used_in = InvalidSubTransactionId;
}

/* Keep a batch's remaining keys, in the order of the subtransactions that have added them. */
static void
defer_batch(Pending *pending, KeyBatch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(pending_context);
	int place = list_length(pending->deferred);

	while (place > pending->finished &&
		   ((KeyBatch *) list_nth(pending->deferred, place - 1))->subxact >
			   batch->subxact)
		place--;
	trim_batch(batch);
	rewind_batch(batch);
	pending->deferred = list_insert_nth(pending->deferred, place, batch);
	MemoryContextSwitchTo(caller);
}

/* The function of a proxy. */
PG_FUNCTION_INFO_V1(dist_join_take_key);
Datum
dist_join_take_key(PG_FUNCTION_ARGS)
{
	const TriggerData *call = (TriggerData *) fcinfo->context;
	Pending *pending;
	KeyBatch *batch;

	if (!CALLED_AS_TRIGGER(fcinfo) || !call->tg_trigger->tgisinternal)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function can only be called for a foreign key"));

	pending = get_pending(atooid(call->tg_trigger->tgargs[0]));
	batch = next_running_batch(pending);

	/* A trigger has run SET CONSTRAINTS, before its own statement has ended. */
	if (batch ? batch->subxact != GetCurrentSubTransactionId()
			  : pending->finished == list_length(pending->deferred))
	{
		foreach_ptr (KeyBatch, running, pending->running)
			defer_batch(pending, running);
		pending->running = NIL;
		batch = NULL;
	}

	if (batch && batch->early_events > 0)
	{
		batch->early_events--;
		queue_event(call->tg_relation,
					(Trigger){.tgoid = call->tg_trigger->tgoid});
	}
	else if (batch)
		take_key(call->tg_relation, pending, batch, true);
	else if (pending->finished < list_length(pending->deferred))
		take_key(call->tg_relation, pending,
				 list_nth(pending->deferred, pending->finished), false);
	else
		elog(ERROR, "no key is pending for trigger %u", pending->trigger);
	return PointerGetDatum(NULL);
}

/* Around each part of a statement that fires its own AFTER triggers. */
void
enter_trigger_level(void)
{
	current_level++;
}

/* After an error, too. */
void
leave_trigger_level(void)
{
	current_level--;
}

/* Once a statement has fired its AFTER triggers, the keys that it has left are deferred. */
void
defer_pending_keys(void)
{
	foreach_ptr (Pending, pending, all_pending)
	{
		int kept = 0;

		foreach_ptr (KeyBatch, batch, pending->running)
		{
			if (batch->level < current_level)
				kept++;
			else
				defer_batch(pending, batch);
		}
		pending->running = list_truncate(pending->running, kept);
	}
}

static List *
drop_batches_since(List *batches, SubTransactionId subxact)
{
	while (batches != NIL && ((KeyBatch *) llast(batches))->subxact >= subxact)
	{
		free_batch(llast(batches));
		batches = list_delete_last(batches);
	}
	return batches;
}

static bool
used_since(const Pending *pending, int index, SubTransactionId subxact)
{
	return index < list_length(pending->deferred) &&
		   ((KeyBatch *) list_nth(pending->deferred, index))->used_in >=
			   subxact;
}

/* Core drops the events that a subtransaction has queued, and revives those that it has fired. */
void
roll_back_pending_keys(SubTransactionId subxact)
{
	foreach_ptr (Pending, pending, all_pending)
	{
		pending->running = drop_batches_since(pending->running, subxact);
		pending->deferred = drop_batches_since(pending->deferred, subxact);
		pending->finished =
			Min(pending->finished, list_length(pending->deferred));

		while (pending->finished > 0 &&
			   used_since(pending, pending->finished - 1, subxact))
			pending->finished--;
		for (int i = pending->finished; used_since(pending, i, subxact); i++)
			rewind_batch(list_nth(pending->deferred, i));
	}
}

/* At the end of a transaction. */
void
forget_pending_keys(void)
{
	pending_context = NULL;
	all_pending = NIL;
}
