/*
 * deferred.c
 *		Telling the shards when to check their deferrable keys.
 *
 * Core does not say which constraints are deferred, so we keep the transaction's
 * SET CONSTRAINTS commands.  Each goes to the datanodes at once, unless:
 *
 * - the transaction has no snapshot yet, and may still choose its isolation level;
 * - it says ALL, and no distributed table has a deferrable key so far.
 *
 * Then it is held back until a statement that may write finds that this has changed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/settings.h"
#include "transaction/command.h"
#include "write/deferred.h"

/* One SET CONSTRAINTS.  Keys are the constraints of tables that have shards. */
typedef struct KeyMode
{
	List *keys; /* NIL for ALL */
	bool deferred;
	bool is_postponement; /* by postpone_keys(), not by the user */
	int level;			  /* of the subtransaction that it belongs to */
	int sent_level;		  /* and of the one that has sent it; 0 if none */
} KeyMode;

static List *modes = NIL;

/* So that an ALL which is held back does not cost each statement a search. */
static uint64 invalidations = 1;
static uint64 no_keys_as_of = 0;

/* NULL if it has been dropped. */
static Form_pg_constraint
get_constraint(Oid key)
{
	HeapTuple tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(key));

	return HeapTupleIsValid(tuple) ? (Form_pg_constraint) GETSTRUCT(tuple)
								   : NULL;
}

static bool
has_shards(Oid relid)
{
	return is_distributed_table(relid) && shards_of(relid) != NIL;
}

static void
count_invalidation(Datum arg, Oid relid)
{
	invalidations++;
}

/* This locks no table, as SET CONSTRAINTS does not. */
static List *
all_keys(void)
{
	static bool is_watching = false;
	uint64 seen = invalidations;
	List *keys = NIL;
	Relation catalog;
	ScanKeyData condition;
	SysScanDesc scan;
	HeapTuple tuple;

	if (no_keys_as_of == invalidations)
		return NIL;
	if (!is_watching)
		CacheRegisterRelcacheCallback(count_invalidation, 0);
	is_watching = true;

	ScanKeyInit(&condition, Anum_pg_constraint_condeferrable,
				BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(true));
	catalog = table_open(ConstraintRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &condition);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_constraint form = (Form_pg_constraint) GETSTRUCT(tuple);

		if ((form->contype == CONSTRAINT_PRIMARY ||
			 form->contype == CONSTRAINT_UNIQUE) &&
			has_shards(form->conrelid))
			keys = lappend_oid(keys, form->oid);
	}
	systable_endscan(scan);
	if (keys == NIL)
		no_keys_as_of = seen;
	table_close(catalog, AccessShareLock);
	return keys;
}

static List *
constraints_in(Oid schema, const char *name)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	List *found = NIL;
	ScanKeyData conditions[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&conditions[0], Anum_pg_constraint_conname,
				BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum(name));
	ScanKeyInit(&conditions[1], Anum_pg_constraint_connamespace,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(schema));
	scan = systable_beginscan(catalog, ConstraintNameNspIndexId, true, NULL, 2,
							  conditions);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		found =
			lappend_oid(found, ((Form_pg_constraint) GETSTRUCT(tuple))->oid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* A name stands for all its bearers in the first schema that has any. */
static List *
constraints_named(const RangeVar *name)
{
	List *schemas =
		name->schemaname
			? list_make1_oid(LookupExplicitNamespace(name->schemaname, false))
			: fetch_search_path(true);

	foreach_oid (schema, schemas)
	{
		List *found = constraints_in(schema, name->relname);

		if (found != NIL)
			return found;
	}
	return NIL;
}

/* Is it one of these constraints, or a partition's part of one? */
static bool
descends_from(Oid key, List *constraints)
{
	const FormData_pg_constraint *form;

	while (!list_member_oid(constraints, key))
	{
		if ((form = get_constraint(key)) == NULL)
			return false;
		key = form->conparentid;
	}
	return true;
}

static bool
is_deferred(Oid key)
{
	const FormData_pg_constraint *form;

	for (int i = list_length(modes) - 1; i >= 0; i--)
	{
		const KeyMode *mode = list_nth(modes, i);

		if (mode->keys == NIL || list_member_oid(mode->keys, key))
			return mode->deferred;
	}
	form = get_constraint(key);
	return form != NULL && form->condeferred;
}

/* The constraints, of those keys that a datanode enforces. */
static List *
enforced_by(const Datanode *node, List *keys)
{
	List *forms = NIL;

	foreach_oid (key, keys)
	{
		Form_pg_constraint form = get_constraint(key);

		foreach_oid (shard, form ? shards_of(form->conrelid) : NIL)
		{
			if (GetForeignServerIdByRelId(shard) == node->serverid)
				forms = list_append_unique_ptr(forms, form);
		}
	}
	return forms;
}

/*
 * The user may have no rights on a datanode, or none on a partition's schema.  Then
 * the table's owner stands in.
 */
static Oid
user_for_keys(const Datanode *node, List *forms)
{
	foreach_ptr (FormData_pg_constraint, form, forms)
	{
		Oid owner = mapped_user_for(node, relation_owner(form->conrelid));

		if (!superuser() && has_user_mapping(owner, node->serverid) &&
			!(has_user_mapping(GetUserId(), node->serverid) &&
			  DatumGetBool(DirectFunctionCall2(
				  has_schema_privilege_id, ObjectIdGetDatum(form->connamespace),
				  CStringGetTextDatum("USAGE")))))
			return owner;
	}
	return mapped_user_for(node, GetUserId());
}

/* ALL also fires triggers that an ordinary role has left, as a commit does. */
static Oid
user_for_all(const Datanode *node, List *forms)
{
	if (!superuser() && has_user_mapping(GetUserId(), node->serverid))
		return GetUserId();
	foreach_ptr (Participant, participant, participants)
	{
		if (participant->session->serverid == node->serverid &&
			OidIsValid(participant->unprivileged) &&
			has_user_mapping(participant->unprivileged, node->serverid))
			return participant->unprivileged;
	}
	return user_for_keys(node, forms);
}

static bool
has_row_security(List *forms)
{
	foreach_ptr (FormData_pg_constraint, form, forms)
	{
		if (check_enable_rls(form->conrelid, InvalidOid, true) == RLS_ENABLED ||
			check_enable_rls(partition_root(form->conrelid), InvalidOid,
							 true) == RLS_ENABLED)
			return true;
	}
	return false;
}

static char *
name_list(List *forms)
{
	StringInfoData names;

	initStringInfo(&names);
	foreach_ptr (FormData_pg_constraint, form, forms)
		appendStringInfo(
			&names, "%s%s", names.len > 0 ? ", " : "",
			quote_qualified_identifier(get_namespace_name(form->connamespace),
									   NameStr(form->conname)));
	return names.data;
}

/* ALL goes to every datanode, since any may get such a key later on. */
static void
set_on_datanodes(List *keys, bool is_all, bool deferred)
{
	List *commands = NIL;
	List *scripts = NIL;

	foreach_ptr (Datanode, node, get_datanodes())
	{
		List *forms = enforced_by(node, keys);
		Command *command;

		if (forms == NIL && !is_all)
			continue;
		command = palloc0(sizeof(Command));
		command->serverid = node->serverid;
		command->userid =
			is_all ? user_for_all(node, forms) : user_for_keys(node, forms);
		command->header.command_id = GetCurrentCommandId(false);
		command->hides_details =
			has_row_security(forms) ||
			(command->userid != GetUserId() && !superuser());

		/* A check waits for whoever has written the same key. */
		if (!deferred)
			command->header.settings =
				add_setting(NIL, "lock_timeout", psprintf("%d", LockTimeout));
		prepare_command(command);
		commands = lappend(commands, command);
		scripts =
			lappend(scripts, psprintf("SET CONSTRAINTS %s %s",
									  is_all ? "ALL" : name_list(forms),
									  deferred ? "DEFERRED" : "IMMEDIATE"));
	}

	foreach_ptr (Command, command, commands)
		send_script(command, list_nth(scripts, foreach_current_index(command)));
	foreach_ptr (Command, command, commands)
		session_await(command->participant->session);
}

/* Before a statement that may write: send what has been held back. */
void
send_key_modes(void)
{
	if (modes == NIL || ((KeyMode *) llast(modes))->sent_level > 0 ||
		!FirstSnapshotSet || !coordinates())
		return;

	foreach_ptr (KeyMode, mode, modes)
	{
		List *keys;

		if (mode->sent_level > 0)
			continue;
		keys = mode->keys != NIL ? mode->keys : all_keys();
		if (keys == NIL)
			continue;
		mode->sent_level = GetCurrentTransactionNestLevel();
		set_on_datanodes(keys, mode->keys == NIL, mode->deferred);
	}
}

static void
add_mode(List *keys, bool deferred, bool is_postponement)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	KeyMode *mode = palloc(sizeof(KeyMode));

	*mode = (KeyMode){list_copy(keys), deferred, is_postponement,
					  GetCurrentTransactionNestLevel()};
	modes = lappend(modes, mode);
	MemoryContextSwitchTo(caller);
	send_key_modes();
}

static void
remove_mode(int index)
{
	KeyMode *mode = list_nth(modes, index);

	modes = list_delete_nth_cell(modes, index);
	list_free(mode->keys);
	pfree(mode);
}

/* After core has run it, and so has checked the names. */
void
note_set_constraints(const ConstraintsSetStmt *stmt)
{
	List *named = NIL;
	List *keys = NIL;

	foreach_node (RangeVar, name, stmt->constraints)
		named = list_concat(named, constraints_named(name));
	foreach_oid (key, named != NIL ? all_keys() : NIL)
	{
		if (descends_from(key, named))
			keys = lappend_oid(keys, key);
	}
	if (keys != NIL || stmt->constraints == NIL)
		add_mode(keys, stmt->deferred, false);
}

/*
 * For a statement that sends its rows in several commands, at the end of each of
 * which a shard would check them.  Returns the keys that were immediate.
 */
List *
postpone_keys(Oid relid)
{
	List *keys = NIL;

	/* A partition can have a key that its parent lacks. */
	foreach_oid (table, distributed_tree(relid))
	{
		foreach_oid (key, deferrable_keys(table))
		{
			if (!is_deferred(key) && has_shards(table))
				keys = lappend_oid(keys, key);
		}
	}
	if (keys != NIL)
		add_mode(keys, true, true);
	return keys;
}

/* At the end of that statement.  Its triggers may have deferred some for good. */
void
check_postponed_keys(List *keys)
{
	List *immediate = NIL;

	if (keys == NIL)
		return;
	for (int i = list_length(modes) - 1; i >= 0; i--)
	{
		const KeyMode *mode = list_nth(modes, i);

		if (mode->is_postponement && equal(mode->keys, keys))
		{
			remove_mode(i);
			break;
		}
	}

	foreach_oid (key, keys)
	{
		if (!is_deferred(key))
			immediate = lappend_oid(immediate, key);
	}
	set_on_datanodes(immediate, false, false);
}

/* A datanode's own savepoint undoes what was sent within a subtransaction. */
void
end_key_modes(SubXactEvent event)
{
	int level = GetCurrentTransactionNestLevel();
	bool has_failed = event == SUBXACT_EVENT_ABORT_SUB;

	if (!has_failed && event != SUBXACT_EVENT_COMMIT_SUB)
		return;

	for (int i = list_length(modes) - 1; i >= 0; i--)
	{
		KeyMode *mode = list_nth(modes, i);

		if (mode->sent_level >= level)
			mode->sent_level = has_failed ? 0 : level - 1;
		if (mode->level >= level && has_failed)
			remove_mode(i);
		else if (mode->level >= level)
			mode->level = level - 1;
	}
}

/* At the end of a transaction. */
void
forget_key_modes(void)
{
	modes = NIL;
}
