/*
 * upsert.c
 *		INSERT ... ON CONFLICT (key) on a distributed table.
 *
 * Every unique key holds the distribution column, so a conflict can only be on
 * the row's own shard.  The shard finds the other row, locks it and sends it back.
 * What becomes of it is computed here, with the expressions that core has prepared,
 * so SET and WHERE may use any parameter, function or subquery.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/columns.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/settings.h"
#include "write/target.h"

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

/*
 * What goes between ON CONFLICT and DO.  Another key may have the same columns, and
 * one WITHOUT OVERLAPS is not inferred, so a constraint is named where there is one.
 */
char *
conflict_target(const Target *target)
{
	List *arbiters = ((ModifyTable *) target->state->ps.plan)->arbiterIndexes;

	if (arbiters == NIL)
		return "";
	if (list_length(arbiters) == 1 &&
		OidIsValid(get_index_constraint(linitial_oid(arbiters))))
		return psprintf("ON CONSTRAINT %s ",
						quote_identifier(key_name(
							distributed_table_of(RelationGetRelid(target->rel)),
							linitial_oid(arbiters))));
	return psprintf("%s ", inference_target(arbiters));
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

/* When a row is first routed to a shard, in a statement with a conflict target. */
void
begin_upsert(Target *target)
{
	const ModifyTable *plan = (ModifyTable *) target->state->ps.plan;

	if (plan->onConflictAction == ONCONFLICT_UPDATE)
		check_update(plan, target->info);

	/* Core is about to look for these among the foreign table's indexes. */
	target->info->ri_RootResultRelInfo->ri_onConflictArbiterIndexes = NIL;
}

/* Those of SET, as the shard's foreign table numbers them. */
static List *
updated_columns(const Target *target)
{
	Oid root =
		RelationGetRelid(target->info->ri_RootResultRelInfo->ri_RelationDesc);
	List *attnums = NIL;

	foreach_int (attnum,
				 ((ModifyTable *) target->state->ps.plan)->onConflictCols)
		attnums =
			lappend_int(attnums, get_attnum(RelationGetRelid(target->rel),
											get_attname(root, attnum, false)));
	return attnums;
}

/* The SET is never carried out, but decides how strong the lock is. */
static void
prepare_upsert(Target *target)
{
	MemoryContext caller =
		MemoryContextSwitchTo(target->state->ps.state->es_query_cxt);
	List *updated = updated_columns(target);
	List *whole = add_whole_version(NIL, target->rel);
	List *sent = NIL;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s ON CONFLICT %sDO UPDATE",
					 insert_sql(target, &sent), conflict_target(target));
	foreach_int (attnum, updated)
		appendStringInfo(
			&sql, "%s %s = DEFAULT",
			foreach_current_index(attnum) == 0 ? " SET" : ",",
			remote_column_list(target->rel, list_make1_int(attnum), ""));
	appendStringInfo(&sql, " WHERE dist_join_internal.send_conflict(ROW(%s))",
					 remote_column_list(target->rel, whole, "existing."));

	target->insert =
		make_row_write(target, ACL_INSERT | ACL_UPDATE, sql.data, sent, whole);
	target->change =
		make_update(target, updated, returned_columns(target, false));
	MemoryContextSwitchTo(caller);
}

/* Returns NULL if the row that is in the way is left as it is. */
static TupleTableSlot *
update_existing(Target *target, TupleTableSlot *existing,
				TupleTableSlot *excluded)
{
	OnConflictSetState *action = target->info->ri_onConflict;
	ExprContext *context = target->state->ps.ps_ExprContext;
	const RowWrite *update = target->change;
	TupleTableSlot *updated;
	List *params;

	ExecCopySlot(action->oc_Existing, existing);
	context->ecxt_scantuple = action->oc_Existing;
	context->ecxt_innertuple = excluded;
	if (!ExecQual(action->oc_WhereClause, context))
		return NULL;

	updated = ExecProject(action->oc_ProjInfo);
	params =
		lappend(row_params(update, updated),
				ctid_param(update->query, PointerGetDatum(&existing->tts_tid)));
	if (run_row_write(target, update, list_make1(params), false) == 0)
		return NULL;
	return written_row(target, update, updated);
}

/* ON CONFLICT DO UPDATE, for one row. */
TupleTableSlot *
upsert_row(Target *target, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(target->row_context);
	bool is_new;
	TupleTableSlot *row;

	if (target->insert == NULL)
		prepare_upsert(target);
	is_new =
		run_row_write(target, target->insert,
					  list_make1(row_params(target->insert, slot)), false) > 0;
	row = written_row(target, target->insert, NULL);
	if (row && !is_new)
		row = update_existing(target, row, slot);

	MemoryContextSwitchTo(caller);
	return row;
}
