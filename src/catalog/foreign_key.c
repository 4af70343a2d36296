/*
 * foreign_key.c
 *		Foreign keys, and the triggers that core has made for them.
 *
 * A distributed table has the constraints and triggers that it would have as a plain
 * one.  Its foreign partitions have none, so core never fires those triggers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/cluster.h"
#include "catalog/foreign_key.h"
#include "common/compat.h"

static void
describe_columns(ForeignKey *key)
{
	for (int i = 0; i < key->ncolumns; i++)
	{
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(key->referenced.relid, key->referenced.attnums[i],
							  &type, &typmod, &collation);
		key->referenced.types[i] = getBaseType(type);
		key->referencing.types[i] = getBaseType(
			get_atttype(key->referencing.relid, key->referencing.attnums[i]));
		if (OidIsValid(collation) && !get_collation_isdeterministic(collation))
			key->collations[i] = collation;
	}
}

ForeignKey *
get_foreign_key(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	ForeignKey *key = palloc0(sizeof(ForeignKey));
	Form_pg_constraint form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", constraint);
	form = (Form_pg_constraint) GETSTRUCT(tuple);

	key->name = form->conname;
	key->referencing.relid = form->conrelid;
	key->referenced.relid = form->confrelid;
	key->matches_full = form->confmatchtype == FKCONSTR_MATCH_FULL;
	key->is_valid = form->convalidated;
	key->has_period = constraint_has_period(form);
	key->on_update = form->confupdtype;
	key->on_delete = form->confdeltype;
	DeconstructFkConstraintRow(tuple, &key->ncolumns, key->referencing.attnums,
							   key->referenced.attnums, key->equals,
							   key->referenced.equals, key->referencing.equals,
							   &key->ncleared, key->cleared);
	ReleaseSysCache(tuple);

	if (key->ncleared == 0)
	{
		key->ncleared = key->ncolumns;
		memcpy(key->cleared, key->referencing.attnums, sizeof(key->cleared));
	}
	describe_columns(key);
	return key;
}

const Trigger *
get_trigger(Relation rel, Oid trigger)
{
	for (int i = 0; i < rel->trigdesc->numtriggers; i++)
	{
		if (rel->trigdesc->triggers[i].tgoid == trigger)
			return &rel->trigdesc->triggers[i];
	}
	elog(ERROR, "could not find trigger %u", trigger);
	return NULL;
}

/* Is it one of those by which core enforces a foreign key? */
static bool
is_key_trigger(const Trigger *trigger)
{
	return OidIsValid(trigger->tgconstraint) && trigger->tgisinternal &&
		   RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE;
}

bool
is_on_referenced_table(const Trigger *trigger)
{
	return RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK;
}

const KeyEnd *
end_of_trigger(const ForeignKey *key, const Trigger *trigger)
{
	return is_on_referenced_table(trigger) ? &key->referenced
										   : &key->referencing;
}

/* A key trigger fires for only one. */
CmdType
trigger_command(const Trigger *trigger)
{
	if (TRIGGER_FOR_INSERT(trigger->tgtype))
		return CMD_INSERT;
	return TRIGGER_FOR_UPDATE(trigger->tgtype) ? CMD_UPDATE : CMD_DELETE;
}

static List *
after_row_triggers(Relation rel, CmdType command)
{
	int16 event = command == CMD_INSERT	  ? TRIGGER_TYPE_INSERT
				  : command == CMD_UPDATE ? TRIGGER_TYPE_UPDATE
										  : TRIGGER_TYPE_DELETE;
	List *triggers = NIL;

	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		Trigger *trigger = &rel->trigdesc->triggers[i];

		if (TRIGGER_TYPE_MATCHES(trigger->tgtype, TRIGGER_TYPE_ROW,
								 TRIGGER_TYPE_AFTER, event))
			triggers = lappend(triggers, trigger);
	}
	return triggers;
}

/* Copies of them, in the order in which they fire. */
List *
key_triggers(Relation rel, CmdType command)
{
	List *copies = NIL;

	foreach_ptr (Trigger, trigger, after_row_triggers(rel, command))
	{
		Trigger *copy;

		if (!is_key_trigger(trigger))
			continue;
		copy = palloc(sizeof(Trigger));
		*copy = *trigger;
		copy->tgname = pstrdup(trigger->tgname);
		copy->tgqual = trigger->tgqual ? pstrdup(trigger->tgqual) : NULL;
		copies = lappend(copies, copy);
	}
	return copies;
}

/* The AFTER ROW triggers that users have made, in the order in which they fire. */
List *
own_triggers(Relation rel, CmdType command)
{
	List *own = NIL;

	foreach_ptr (Trigger, trigger, after_row_triggers(rel, command))
	{
		if (!trigger->tgisinternal)
			own = lappend(own, trigger);
	}
	return own;
}

static bool
may_change(Relation leaf, const Trigger *trigger, Oid table, List *assigned)
{
	const ForeignKey *key = get_foreign_key(trigger->tgconstraint);
	const KeyEnd *end = end_of_trigger(key, trigger);

	/* A row that violates MATCH FULL cannot be updated at all. */
	if (end == &key->referencing && key->matches_full && !key->is_valid)
		return true;

	for (int i = 0; i < key->ncolumns; i++)
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(RelationGetDescr(leaf), end->attnums[i] - 1);

		if (column->attgenerated ||
			list_member_int(assigned,
							get_attnum(table, NameStr(column->attname))))
			return true;
	}
	return false;
}

/*
 * Can a write to a leaf's rows break a foreign key?  An UPDATE's columns are numbered as
 * in "table", and no BEFORE trigger may change others.
 */
bool
concerns_foreign_keys(Oid leaf, CmdType command, Oid table, List *assigned)
{
	Relation rel = table_open(leaf, RowExclusiveLock);
	bool concerns = false;

	foreach_ptr (Trigger, trigger, key_triggers(rel, command))
		concerns = concerns || command != CMD_UPDATE ||
				   may_change(rel, trigger, table, assigned);
	table_close(rel, NoLock);
	return concerns;
}

/*
 * Is a table distributed?  While pg_upgrade or a restore adds the foreign keys, our catalog
 * may still be empty, or with parallel jobs half filled.
 */
bool
is_in_shards(Oid relid)
{
	Oid schema;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return false;
	if (is_distributed_table(relid))
		return true;
	if (has_datanodes() && datanodes_are_claimed())
		return false;

	schema = get_namespace_oid("dist_join_shards", true);
	foreach_oid (member, find_all_inheritors(relid, NoLock, NULL))
	{
		if (get_rel_namespace(member) == schema)
			return true;
	}
	return false;
}
