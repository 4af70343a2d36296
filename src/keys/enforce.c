/*
 * enforce.c
 *		Doing for many rows at once what core's foreign key triggers do for one.
 *
 * When a row's turn comes, it is screened together with those after it.  That finds the
 * few that may be in violation, and each of these is looked at again in its own turn.  So
 * the error is that of the first row to violate any constraint, and a trigger that has fired
 * in between can still put a row right.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "utils/lsyscache.h"

#include "catalog/cluster.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "keys/keys.h"

/*
 * Core tells a referenced row that changes its partition from one that is deleted only for
 * its own triggers.  So those of a local partition stay at work.
 */
static DutyKind
kind_of_duty(Relation rel, const Trigger *trigger)
{
	if (!is_on_referenced_table(trigger))
		return DUTY_CHECK;
	return rel->rd_rel->relkind == RELKIND_RELATION &&
				   rel->rd_rel->relispartition
			   ? DUTY_ISOLATE
			   : DUTY_ACTION;
}

static bool
deletes_rows(const ForeignKey *key, CmdType command)
{
	return command == CMD_DELETE && key->on_delete == FKCONSTR_ACTION_CASCADE;
}

/* May another key of the referenced table look at the same referencing rows in between? */
static bool
has_rival(Relation rel, const Trigger *trigger, const Duty *duty)
{
	foreach_ptr (Trigger, other, key_triggers(rel, duty->command))
	{
		if (other->tgoid != trigger->tgoid && is_on_referenced_table(other) &&
			partition_root(other->tgconstrrelid) ==
				partition_root(trigger->tgconstrrelid) &&
			!(deletes_rows(duty->key, duty->command) &&
			  deletes_rows(get_foreign_key(other->tgconstraint),
						   duty->command)))
			return true;
	}
	return false;
}

Duty *
make_duty(Relation rel, const Trigger *trigger)
{
	Duty *duty = palloc0(sizeof(Duty));
	ForeignKey *key = get_foreign_key(trigger->tgconstraint);
	const KeyEnd *end = end_of_trigger(key, trigger);

	duty->kind = kind_of_duty(rel, trigger);
	duty->key = key;
	duty->command = trigger_command(trigger);
	duty->action =
		duty->command == CMD_UPDATE ? key->on_update : key->on_delete;
	duty->nvalues = key->ncolumns;
	if (duty->kind == DUTY_ACTION && duty->command == CMD_UPDATE &&
		duty->action == FKCONSTR_ACTION_CASCADE)
		duty->nvalues *= 2;
	for (int i = 0; i < duty->nvalues; i++)
		get_typlenbyval(end->types[i % key->ncolumns], &duty->lengths[i],
						&duty->by_value[i]);

	duty->is_observed =
		duty->kind == DUTY_ACTION && has_rival(rel, trigger, duty);
	foreach_ptr (Trigger, own, own_triggers(rel, duty->command))
		duty->is_observed |= strcmp(own->tgname, "dist_join_replicate") != 0;
	return duty;
}

Key *
make_key(int nvalues)
{
	Key *key = palloc(sizeof(Key) + nvalues * (sizeof(Datum) + sizeof(bool)));

	key->values = (Datum *) (key + 1);
	key->isnull = (bool *) (key->values + nvalues);
	key->is_unchanged = false;
	return key;
}

int
count_nulls(const ForeignKey *key, const Key *values)
{
	int nulls = 0;

	for (int i = 0; i < key->ncolumns; i++)
		nulls += values->isnull[i];
	return nulls;
}

/* Do a referencing key's nulls mean that it refers to nothing? */
bool
is_exempt(const ForeignKey *key, const Key *values)
{
	return count_nulls(key, values) >= (key->matches_full ? key->ncolumns : 1);
}

/* Those of some of the keys, named by their places, that a search finds or does not find. */
static Bitmapset *
keep_keys(Search search, List *keys, const Bitmapset *places, bool if_found)
{
	Bitmapset *kept = NULL;
	List *chosen = NIL;
	Found found;
	int index = 0;

	for (int place = -1; (place = bms_next_member(places, place)) >= 0;)
		chosen = lappend(chosen, list_nth(keys, place));
	found = search_keys(&search, chosen);

	for (int place = -1; (place = bms_next_member(places, place)) >= 0;)
	{
		if (found.keys[index++] == if_found)
			kept = bms_add_member(kept, place);
	}
	return kept;
}

static Bitmapset *
all_places(List *keys)
{
	return bms_add_range(NULL, 0, list_length(keys) - 1);
}

/*
 * The places of those referencing keys that lack a referenced row; the flags are for the
 * search of that.  A key counts only if a row still has it.
 */
Bitmapset *
find_orphans(const ForeignKey *key, List *keys, int flags)
{
	Search for_referenced = {key, &key->referenced, &key->referencing, flags};
	Search for_own = {key, &key->referencing, &key->referencing,
					  flags & SEARCH_LATEST};
	Bitmapset *orphans = all_places(keys);
	Bitmapset *partial = NULL;

	foreach_ptr (Key, values, keys)
	{
		if (count_nulls(key, values) == 0)
			continue;
		orphans = bms_del_member(orphans, foreach_current_index(values));
		if (search_keys(&for_own, list_make1(values)).keys[0])
			partial = bms_add_member(partial, foreach_current_index(values));
	}

	orphans = keep_keys(for_referenced, keys, orphans, false);
	foreach_ptr (Key, values, keys)
	{
		if (values->is_unchanged)
			orphans = bms_del_member(orphans, foreach_current_index(values));
	}
	return bms_join(keep_keys(for_own, keys, orphans, true), partial);
}

/* Core looks past the transaction's snapshot only for a partitioned table. */
static Bitmapset *
check_references(const ForeignKey *key, List *keys)
{
	Oid referenced = key->referenced.relid;
	bool is_partitioned =
		get_rel_relkind(referenced) == RELKIND_PARTITIONED_TABLE &&
		!(is_distributed_table(referenced) && is_leaf_table(referenced));

	return find_orphans(key, keys,
						SEARCH_LOCKS | (is_partitioned ? SEARCH_LATEST : 0));
}

/* The places of the old keys that are referred to.  For NO ACTION, another row may have one now. */
static Bitmapset *
find_referenced(const Duty *duty, List *keys)
{
	const ForeignKey *key = duty->key;
	Search for_referencing = {key, &key->referencing, &key->referenced,
							  SEARCH_LATEST};
	Search for_own = {key, &key->referenced, &key->referenced,
					  SEARCH_LATEST | SEARCH_LOCKS};
	Bitmapset *places =
		keep_keys(for_referencing, keys, all_places(keys), true);

	if (duty->action != FKCONSTR_ACTION_RESTRICT)
		places = keep_keys(for_own, keys, places, false);
	return places;
}

/* With a lock, so as to wait for whoever is deleting the referencing row. */
static void
require_unreferenced(const Duty *duty, Key *values)
{
	const ForeignKey *key = duty->key;
	Search search = {key, &key->referencing, &key->referenced,
					 SEARCH_LATEST | SEARCH_LOCKS};
	List *keys = list_make1(values);

	if (!bms_is_empty(find_referenced(duty, keys)) &&
		search_keys(&search, keys).keys[0])
		report_reference(duty, values);
}

static bool
changes_rows(const Duty *duty)
{
	return duty->action != FKCONSTR_ACTION_NOACTION &&
		   duty->action != FKCONSTR_ACTION_RESTRICT;
}

/* The default may be the very key that is gone, and then no row's value changes. */
static void
take_action(const Duty *duty, List *keys)
{
	const Bitmapset *suspects;

	run_action(duty, keys);
	if (duty->action != FKCONSTR_ACTION_SETDEFAULT)
		return;

	suspects = find_referenced(duty, keys);
	for (int place = -1; (place = bms_next_member(suspects, place)) >= 0;)
		require_unreferenced(duty, list_nth(keys, place));
}

/*
 * Has a row taken the key that another has given up, as when rows are renumbered?  Then only
 * in their own order are the referencing rows sure to stay unique.
 */
static bool
reuses_keys(const Duty *duty, List *keys)
{
	const ForeignKey *key = duty->key;
	Search for_own = {key, &key->referenced, &key->referenced};

	return duty->command == CMD_UPDATE && list_length(keys) > 1 &&
		   search_keys(&for_own, keys).rows > 0;
}

/* Does what can be done for all, and returns the places of those left for enforce_key(). */
Bitmapset *
screen_keys(const Duty *duty, List *keys)
{
	if (duty->kind == DUTY_CHECK)
		return check_references(duty->key, keys);

	if (duty->kind == DUTY_ISOLATE)
		require_no_new_references(duty->key, keys);
	else if (!changes_rows(duty))
		return find_referenced(duty, keys);
	else if (duty->is_observed || reuses_keys(duty, keys))
		return all_places(keys);
	else
		take_action(duty, keys);
	return NULL;
}

void
enforce_key(const Duty *duty, Key *key)
{
	if (duty->kind == DUTY_CHECK)
	{
		if (!bms_is_empty(check_references(duty->key, list_make1(key))))
			report_orphan(duty->key, key);
	}
	else if (changes_rows(duty))
		take_action(duty, list_make1(key));
	else
		require_unreferenced(duty, key);
}
