/*
 * upsert.c
 *		INSERT ... ON CONFLICT (key) on a distributed table.
 *
 * Every unique key holds the distribution column, so a conflict can only be on
 * the row's own shard.  The shard finds and locks the other row.  What becomes
 * of it is computed here, with the expressions that core has prepared, so SET
 * and WHERE may use any parameter, function or subquery.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "transaction/command.h"
#include "ddl/commands.h"
#include "write/load.h"
#include "write/move.h"
#include "common/compat.h"
#include "common/settings.h"

/* Our ri_FdwState. */
typedef struct Upsert
{
	ModifyTableState *state;
	Datanode *node;
	Oid userid;
	char *table;
	char *conflict; /* the ON CONFLICT clause for the shard */
	char *columns;
	List *inserted; /* attnums in the foreign partition */
	List *updated;
	AttInMetadata *input;

	/* The executor's is reset by any write that SET or WHERE sets off. */
	MemoryContext row_context;
} Upsert;

static const char *
column_name(const Upsert *upsert, AttrNumber attnum)
{
	return quote_identifier(
		NameStr(TupleDescAttr(upsert->input->tupdesc, attnum - 1)->attname));
}

/* "(names) between (values)" for some columns of a row. */
static char *
assignment(const Upsert *upsert, List *attnums, const char *between,
		   TupleTableSlot *slot)
{
	int settings = push_portable_settings();
	StringInfoData names, values;

	initStringInfo(&names);
	initStringInfo(&values);
	foreach_int (attnum, attnums)
	{
		Form_pg_attribute column =
			TupleDescAttr(upsert->input->tupdesc, attnum - 1);
		const char *comma = names.len > 0 ? ", " : "";
		bool isnull, varlena;
		Datum value = slot_getattr(slot, attnum, &isnull);
		Oid output;

		getTypeOutputInfo(column->atttypid, &output, &varlena);
		appendStringInfo(&names, "%s%s", comma, column_name(upsert, attnum));
		appendStringInfo(&values, "%s%s", comma,
						 column->attgenerated ? "DEFAULT"
						 : isnull			  ? "NULL"
											  : quote_literal_cstr(
													OidOutputFunctionCall(output, value)));
	}
	pop_settings(settings);
	return psprintf("(%s) %s (%s)", names.data, between, values.data);
}

static void
store_row(const Upsert *upsert, List *row, TupleTableSlot *slot)
{
	int settings = push_portable_settings();

	ExecForceStoreHeapTuple(tuple_from_row(upsert->input, row), slot, false);
	ExecMaterializeSlot(slot);
	pop_settings(settings);
}

/* Returns false if the row is left as it is. */
static bool
update_row(const Upsert *upsert, OnConflictSetState *action, const char *ctid,
		   TupleTableSlot *slot)
{
	ExprContext *context = upsert->state->ps.ps_ExprContext;
	CommandId command = GetCurrentCommandId(false);
	List *rows;

	context->ecxt_scantuple = action->oc_Existing;
	context->ecxt_innertuple = slot;
	if (!ExecQual(action->oc_WhereClause, context))
		return false;

	rows = run_command(upsert->node, upsert->userid,
					   psprintf("UPDATE %s SET %s WHERE ctid = %s RETURNING %s",
								upsert->table,
								assignment(upsert, upsert->updated, "= ROW",
										   ExecProject(action->oc_ProjInfo)),
								quote_literal_cstr(ctid), upsert->columns));

	/*
	 * We hold its lock, so only SET or WHERE can have changed it.  As in core, a
	 * WITH query of this statement has the last word, and a function must not.
	 */
	if (rows == NIL && GetCurrentCommandId(false) != command)
		ereport(
			ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg(
				"tuple to be updated was already modified by an operation triggered by the current command"));
	if (rows != NIL)
		store_row(upsert, linitial(rows), slot);
	return rows != NIL;
}

static bool
upsert_row(ResultRelInfo *shard, TupleTableSlot *slot)
{
	const Upsert *upsert = shard->ri_FdwState;
	List *rows = run_command(
		upsert->node, upsert->userid,
		psprintf("INSERT INTO %s AS existing %s %s", upsert->table,
				 assignment(upsert, upsert->inserted, "VALUES", slot),
				 upsert->conflict));
	List *row = rows ? linitial(rows) : NIL;

	if (upsert->updated == NIL)
		return row != NIL;

	/* A row that was just inserted has not been locked. */
	if (strcmp(linitial(row), "0") == 0)
		return true;
	store_row(upsert, list_copy_tail(row, 2),
			  shard->ri_onConflict->oc_Existing);
	return update_row(upsert, shard->ri_onConflict, lsecond(row), slot);
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *shard, TupleTableSlot *slot,
		   TupleTableSlot *plan_slot)
{
	MemoryContext row_context = ((Upsert *) shard->ri_FdwState)->row_context;
	MemoryContext caller = MemoryContextSwitchTo(row_context);
	bool written = upsert_row(shard, slot);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(row_context);
	return written ? slot : NULL;
}

/* What a table, which may be a partition, calls its share of a key. */
static char *
key_name(Oid relid, Oid indexid)
{
	Relation rel = table_open(relid, AccessShareLock);
	List *indexes = RelationGetIndexList(rel);

	table_close(rel, NoLock);
	foreach_oid (own, indexes)
	{
		if (own == indexid ||
			(get_rel_relispartition(own) &&
			 list_member_oid(get_partition_ancestors(own), indexid)))
			return get_rel_name(own);
	}
	elog(ERROR, "table %u has no part of index %u", relid, indexid);
}

static bool
compare_alike(Relation a, Relation b)
{
	Size size = IndexRelationGetNumberOfKeyAttributes(a) * sizeof(Oid);

	return IndexRelationGetNumberOfKeyAttributes(a) ==
			   IndexRelationGetNumberOfKeyAttributes(b) &&
		   memcmp(a->rd_indcollation, b->rd_indcollation, size) == 0 &&
		   memcmp(a->rd_opfamily, b->rd_opfamily, size) == 0;
}

/* An index's columns, perhaps with the collations and operator classes. */
static char *
key_columns(Relation index, bool in_full)
{
	Oid indexid = RelationGetRelid(index);
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		appendStringInfo(&sql, "%s%s", i > 0 ? ", " : "",
						 TextDatumGetCString(DirectFunctionCall3(
							 pg_get_indexdef_ext, ObjectIdGetDatum(indexid),
							 Int32GetDatum(i + 1), BoolGetDatum(false))));
		if (in_full && OidIsValid(index->rd_indcollation[i]))
			appendStringInfo(
				&sql, " COLLATE %s",
				generate_collation_name(index->rd_indcollation[i]));
		if (in_full)
			appendStringInfo(&sql, " %s",
							 generate_opclass_name(
								 get_index_column_opclass(indexid, i + 1)));
	}
	return sql.data;
}

/* A conflict target from which a shard infers all of these indexes, and no more. */
static char *
inference_target(List *arbiters)
{
	int settings = push_portable_settings();
	Relation first = index_open(linitial_oid(arbiters), AccessShareLock);
	List *predicates = NIL;
	bool all_alike = true;
	char *target;

	foreach_oid (indexid, arbiters)
	{
		Relation index = index_open(indexid, AccessShareLock);

		predicates = list_concat(predicates, RelationGetIndexPredicate(index));
		all_alike &= compare_alike(first, index);
		index_close(index, AccessShareLock);
	}

	target = psprintf("(%s)", key_columns(first, all_alike));
	if (predicates != NIL)
		target = psprintf(
			"%s WHERE %s", target,
			deparse_expression(
				(Node *) make_ands_explicit(predicates),
				deparse_context_for("existing", first->rd_index->indrelid),
				false, false));
	index_close(first, AccessShareLock);
	pop_settings(settings);
	return target;
}

/* Another key may have the same columns, and one WITHOUT OVERLAPS is not inferred. */
static char *
conflict_target(Oid relid, List *arbiters)
{
	if (list_length(arbiters) == 1 &&
		OidIsValid(get_index_constraint(linitial_oid(arbiters))))
		return psprintf(
			"ON CONSTRAINT %s",
			quote_identifier(key_name(relid, linitial_oid(arbiters))));
	return inference_target(arbiters);
}

/* To core an updated row looks like an inserted one. */
static void
check_update(const ModifyTable *plan, const ResultRelInfo *shard)
{
	const TriggerDesc *triggers = shard->ri_TrigDesc;
	const char *reason = NULL;

	if (triggers &&
		(triggers->trig_update_before_row || triggers->trig_update_after_row ||
		 triggers->trig_insert_after_row))
		reason = "The table has row triggers on UPDATE or after INSERT.";
	else if (plan->withCheckOptionLists != NIL)
		reason = "Row-level security or a view's CHECK OPTION applies.";
	else if (returns_old_row(shard->ri_RootResultRelInfo))
		reason = "RETURNING refers to the old row.";

	if (reason)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot use ON CONFLICT DO UPDATE here on distributed table \"%s\"",
				RelationGetRelationName(
					shard->ri_RootResultRelInfo->ri_RelationDesc)),
			errdetail_internal("%s", reason),
			errhint(
				"UPDATE the row, and then INSERT it with ON CONFLICT DO NOTHING."));
}

/* Returns false unless the statement has a conflict target. */
bool
begin_upsert(ModifyTableState *state, ResultRelInfo *shard)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;
	ResultRelInfo *root = shard->ri_RootResultRelInfo;
	Oid relid = RelationGetRelid(shard->ri_RelationDesc);
	TupleDesc desc = RelationGetDescr(shard->ri_RelationDesc);
	Upsert *upsert;
	char *action = "NOTHING RETURNING true";

	if (plan == NULL || plan->arbiterIndexes == NIL)
		return false;

	upsert = palloc0(sizeof(Upsert));
	upsert->state = state;
	upsert->row_context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join upsert", ALLOCSET_DEFAULT_SIZES);
	upsert->node = datanode_of(relid);
	upsert->userid = result_relation_user(shard, state->ps.state);
	upsert->table = qualified_name(distributed_table_of(relid));
	upsert->columns = column_list(desc);
	upsert->input = TupleDescGetAttInMetadata(desc);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			upsert->inserted = lappend_int(upsert->inserted, i + 1);
	}
	foreach_int (attnum, plan->onConflictCols)
		upsert->updated = lappend_int(
			upsert->updated,
			get_attnum(relid,
					   get_attname(RelationGetRelid(root->ri_RelationDesc),
								   attnum, false)));

	/* Only an update, even one that changes nothing, returns the other row. */
	if (upsert->updated != NIL)
	{
		const char *name = column_name(upsert, linitial_int(upsert->updated));

		check_update(plan, shard);
		action =
			psprintf("UPDATE SET %s = existing.%s RETURNING xmax, ctid, %s",
					 name, name, upsert->columns);
	}
	upsert->conflict = psprintf(
		"ON CONFLICT %s DO %s",
		conflict_target(distributed_table_of(relid), plan->arbiterIndexes),
		action);

	/* Core is about to look for these among the foreign table's indexes. */
	root->ri_onConflictArbiterIndexes = NIL;

	take_over_insert(shard, upsert, insert_row, NULL);
	return true;
}
