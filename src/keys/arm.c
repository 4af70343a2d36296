/*
 * arm.c
 *		Taking over from core's triggers, where either table of a foreign key is distributed.
 *
 * Each of them stays, so that core's DDL finds what it expects, and gets a proxy: an internal
 * trigger of ours on the same table, for no event.  One on a local table also gets a WHEN
 * condition, which captures the row's key.  Neither is dumped; both go with the constraint.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "catalog/columns.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/literal.h"
#include "keys/arm.h"
#include "keys/keys.h"

#define PROXY_NAME "dist_join_foreign_key"

static Oid
own_function(char *name)
{
	return LookupFuncName(
		list_make2(makeString("dist_join_internal"), makeString(name)), -1,
		NULL, false);
}

/* Core appends the OID to the name of an internal trigger. */
static bool
is_proxy(const Trigger *trigger)
{
	return trigger->tgisinternal &&
		   strncmp(trigger->tgname, PROXY_NAME, strlen(PROXY_NAME)) == 0;
}

/* NULL if one of core's triggers has none. */
const Trigger *
find_proxy(Relation rel, Oid trigger)
{
	for (int i = 0; i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *other = &rel->trigdesc->triggers[i];

		if (is_proxy(other) && atooid(other->tgargs[0]) == trigger)
			return other;
	}
	return NULL;
}

/* SET CONSTRAINTS passes over a trigger that is not deferrable.  Each event says if it is. */
static void
create_proxy(Oid relid, const Trigger *trigger)
{
	CreateTrigStmt *stmt = makeNode(CreateTrigStmt);

	stmt->trigname = PROXY_NAME;
	stmt->args = list_make1(makeString(oid_literal(trigger->tgoid)));
	stmt->timing = TRIGGER_TYPE_AFTER;
	stmt->deferrable = true;
	CreateTrigger(stmt, NULL, relid, InvalidOid, trigger->tgconstraint,
				  InvalidOid, own_function("take_key"), InvalidOid, NULL, true,
				  false);
	CommandCounterIncrement();
}

static Const *
oid_constant(Oid oid)
{
	return makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(oid),
					 false, true);
}

static char *
capturing_condition(Relation rel, const Trigger *trigger)
{
	const ForeignKey *key = get_foreign_key(trigger->tgconstraint);
	const AttrNumber *attnums = end_of_trigger(key, trigger)->attnums;
	CmdType command = trigger_command(trigger);
	List *arguments = list_make3(makeNullConst(INTERNALOID, -1, InvalidOid),
								 oid_constant(RelationGetRelid(rel)),
								 oid_constant(trigger->tgoid));

	for (int i = 0; command != CMD_INSERT && i < key->ncolumns; i++)
		arguments =
			lappend(arguments, column_var(rel, PRS2_OLD_VARNO, attnums[i]));
	for (int i = 0; command != CMD_DELETE && i < key->ncolumns; i++)
		arguments =
			lappend(arguments, column_var(rel, PRS2_NEW_VARNO, attnums[i]));

	return nodeToString(makeFuncExpr(own_function("capture_key"), BOOLOID,
									 arguments, InvalidOid, InvalidOid,
									 COERCE_EXPLICIT_CALL));
}

/* No command changes the condition of an internal trigger. */
static void
set_condition(Oid relid, Oid trigger, const char *condition)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	Datum value = condition ? CStringGetTextDatum(condition) : 0;
	HeapTuple tuple;

	LockRelationOid(relid, ShareRowExclusiveLock);
	tuple = heap_modify_tuple_by_cols(
		get_catalog_object_by_oid(catalog, Anum_pg_trigger_oid, trigger),
		RelationGetDescr(catalog), 1, &(int){Anum_pg_trigger_tgqual}, &value,
		&(bool){condition == NULL});
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CacheInvalidateRelcacheByRelid(relid);
	CommandCounterIncrement();
}

static List *
all_key_triggers(Relation rel)
{
	return list_concat(list_concat(key_triggers(rel, CMD_INSERT),
								   key_triggers(rel, CMD_UPDATE)),
					   key_triggers(rel, CMD_DELETE));
}

static void
drop_other_proxies(Relation rel, List *armed)
{
	List *stale = NIL;

	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (is_proxy(trigger) &&
			!list_member_oid(armed, atooid(trigger->tgargs[0])))
			stale = lappend_oid(stale, trigger->tgoid);
	}

	foreach_oid (proxy, stale)
	{
		CheckTableNotInUse(rel, "undistribute");
		deleteDependencyRecordsFor(TriggerRelationId, proxy, false);
		CommandCounterIncrement();
		performDeletion(&(ObjectAddress){TriggerRelationId, proxy},
						DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		CommandCounterIncrement();
	}
}

static void
arm_trigger(Relation rel, const Trigger *trigger)
{
	Oid relid = RelationGetRelid(rel);
	const ForeignKey *key = get_foreign_key(trigger->tgconstraint);

	if (key->has_period)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"foreign key constraint \"%s\" cannot have a PERIOD, because one of its tables is distributed",
				NameStr(key->name)),
			errhint(
				"Replicate that table instead, or check the periods in a trigger."));
	create_proxy(relid, trigger);

	/* A plan that writes the table may name only one of these. */
	foreach_oid (other,
				 list_concat(get_partition_ancestors(relid), shards_of(relid)))
		CacheInvalidateRelcacheByRelid(other);
}

/* Make a table's triggers agree with where it is, and where the other tables of its keys are. */
void
arm_table(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	bool is_plain = rel->rd_rel->relkind == RELKIND_RELATION;
	bool is_distributed = is_in_shards(relid);
	List *armed = NIL;

	foreach_ptr (Trigger, trigger, all_key_triggers(rel))
	{
		bool arms = is_distributed ||
					(is_plain && is_in_shards(trigger->tgconstrrelid));
		bool captures = arms && is_plain;

		if (arms)
			armed = lappend_oid(armed, trigger->tgoid);
		if (arms && find_proxy(rel, trigger->tgoid) == NULL)
			arm_trigger(rel, trigger);
		if (captures != (trigger->tgqual != NULL))
			set_condition(relid, trigger->tgoid,
						  captures ? capturing_condition(rel, trigger) : NULL);
	}
	drop_other_proxies(rel, armed);
	table_close(rel, NoLock);
}

/* arm_foreign_keys(table), when it has been distributed or undistributed with its partitions. */
PG_FUNCTION_INFO_V1(dist_join_arm_foreign_keys);
Datum
dist_join_arm_foreign_keys(PG_FUNCTION_ARGS)
{
	List *tree = find_all_inheritors(PG_GETARG_OID(0), AccessShareLock, NULL);
	List *others = NIL;

	foreach_oid (relid, tree)
	{
		Relation rel = table_open(relid, NoLock);

		foreach_ptr (Trigger, trigger, all_key_triggers(rel))
			others = list_append_unique_oid(others, trigger->tgconstrrelid);
		table_close(rel, NoLock);
		arm_table(relid);
	}

	foreach_oid (other, others)
	{
		if (is_in_shards(other))
			continue;
		foreach_oid (relid, find_all_inheritors(other, AccessShareLock, NULL))
			arm_table(relid);
	}
	PG_RETURN_VOID();
}
