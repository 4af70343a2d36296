/*
 * current_of.c
 *		Finding the row of a shard on which a cursor stands.
 *
 * Core's execCurrentOf() takes each shard for a table, and raises an error for one
 * that the cursor's plan has pruned.  So we call it only for its other errors.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/portal.h"

#include "catalog/tree.h"
#include "common/compat.h"
#include "executor/gather/current_of.h"

/* NULL if a parameter should name the cursor, and does not. */
static char *
cursor_name(const CurrentOfExpr *cursor, ParamListInfo params)
{
	int id = cursor->cursor_param;
	ParamExternData buffer;
	const ParamExternData *param;

	if (cursor->cursor_name)
		return cursor->cursor_name;
	if (params == NULL || id < 1 || id > params->numParams)
		return NULL;

	param = params->paramFetch ? params->paramFetch(params, id, false, &buffer)
							   : &params->params[id - 1];
	return param->ptype == REFCURSOROID && !param->isnull
			   ? TextDatumGetCString(param->value)
			   : NULL;
}

static bool
includes(Oid table, Oid shard)
{
	return table == shard ||
		   list_member_oid(get_partition_ancestors(shard), table);
}

static char *
table_name(Oid shard)
{
	return get_rel_name(distributed_table_of(shard));
}

static void
require_position(Portal portal)
{
	if (portal->atStart || portal->atEnd)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
			errmsg("cursor \"%s\" is not positioned on a row", portal->name));
}

static bool
find_locked_row(Portal portal, Oid shard, ItemPointer tid)
{
	EState *estate = portal->queryDesc->estate;
	const PlannedStmt *statement = estate->es_plannedstmt;
	const ExecRowMark *own = NULL;
	int references = 0;

	foreach_node (PlanRowMark, mark, statement->rowMarks)
	{
		Oid relid = rt_fetch(mark->rti, statement->rtable)->relid;

		if (!RowMarkRequiresRowShareLock(mark->markType))
			continue;
		if (mark->rti == mark->prti && includes(relid, shard))
			references++;
		if (relid == shard)
			own = ExecFindRowMark(estate, mark->rti, true);
	}

	if (references > 1)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
			errmsg(
				"cursor \"%s\" has multiple FOR UPDATE/SHARE references to table \"%s\"",
				portal->name, table_name(shard)));
	if (references == 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
			errmsg(
				"cursor \"%s\" does not have a FOR UPDATE/SHARE reference to table \"%s\"",
				portal->name, table_name(shard)));
	require_position(portal);

	if (own == NULL || !ItemPointerIsValid(&own->curCtid))
		return false;
	*tid = own->curCtid;
	return true;
}

static bool
find_scanned_row(Portal portal, Oid shard, ItemPointer tid)
{
	const PlanState *top = portal->queryDesc->planstate;
	List *columns = top->plan->targetlist;
	AttrNumber tableoid =
		ExecFindJunkAttributeInTlist(columns, CURSOR_TABLEOID);
	AttrNumber ctid = ExecFindJunkAttributeInTlist(columns, CURSOR_CTID);
	TupleTableSlot *row = top->ps_ResultTupleSlot;
	bool isnull;

	if (!IsA(top, MaterialState) || !AttributeNumberIsValid(ctid) ||
		!includes(get_tle_by_resno(columns, ctid)->resorigtbl, shard))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
			errmsg(
				"cursor \"%s\" is not a simply updatable scan of table \"%s\"",
				portal->name, table_name(shard)));
	require_position(portal);

	if (TupIsNull(row) ||
		DatumGetObjectId(slot_getattr(row, tableoid, &isnull)) != shard)
		return false;
	*tid = *(ItemPointer) DatumGetPointer(slot_getattr(row, ctid, &isnull));
	return true;
}

/* Returns false if the row is in another shard.  The ctid is the coordinator's. */
bool
find_current_row(CurrentOfExpr *cursor, ExprContext *econtext, Oid shard,
				 ItemPointer tid)
{
	Portal portal =
		GetPortalByName(cursor_name(cursor, econtext->ecxt_param_list_info));

	if (!PortalIsValid(portal) || portal->strategy != PORTAL_ONE_SELECT ||
		portal->queryDesc == NULL || portal->queryDesc->estate == NULL)
		return execCurrentOf(cursor, econtext, shard, tid);

	return portal->queryDesc->plannedstmt->rowMarks != NIL
			   ? find_locked_row(portal, shard, tid)
			   : find_scanned_row(portal, shard, tid);
}
