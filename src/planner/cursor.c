/*
 * cursor.c
 *		Letting WHERE CURRENT OF find the row of a cursor that locks nothing.
 *
 * Core looks for it in the cursor's scan.  Ours may be well ahead of the cursor, as
 * after FETCH BACKWARD, so each row carries its identity to the top of the plan.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "catalog/tree.h"
#include "common/compat.h"
#include "common/plan_tree.h"
#include "executor/gather/current_of.h"
#include "planner/planner.h"

/* The range table index of the distributed table that a query only scans, or 0. */
static Index
scanned_table(const Query *query)
{
	const RangeTblRef *from;
	const RangeTblEntry *table;

	if (query->commandType != CMD_SELECT || query->rowMarks != NIL ||
		query->hasAggs || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->groupClause || query->groupingSets || query->havingQual ||
		query->distinctClause || list_length(query->jointree->fromlist) != 1)
		return 0;

	from = linitial(query->jointree->fromlist);
	if (!IsA(from, RangeTblRef))
		return 0;
	table = rt_fetch(from->rtindex, query->rtable);
	return table->rtekind == RTE_RELATION && table->tablesample == NULL &&
				   OidIsValid(distributed_table_of(table->relid))
			   ? from->rtindex
			   : 0;
}

static void
add_junk(Query *query, Index rtindex, AttrNumber attnum, Oid type,
		 const char *name)
{
	TargetEntry *entry = makeTargetEntry(
		(Expr *) makeVar(rtindex, attnum, type, -1, InvalidOid, 0),
		list_length(query->targetList) + 1, pstrdup(name), true);

	/* The plan keeps this, so it tells which table the cursor scans. */
	entry->resorigtbl = rt_fetch(rtindex, query->rtable)->relid;
	entry->resorigcol = attnum;
	query->targetList = lappend(query->targetList, entry);
}

/* Before planning.  If this returns true, the plan needs keep_current_row(). */
bool
add_cursor_columns(Query *query, int options)
{
	Index rtindex = (options & CURSOR_OPT_FAST_PLAN) ? scanned_table(query) : 0;

	if (rtindex == 0 ||
		list_length(query->targetList) > MaxTupleAttributeNumber - 2)
		return false;
	add_junk(query, rtindex, TableOidAttributeNumber, OIDOID, CURSOR_TABLEOID);
	add_junk(query, rtindex, SelfItemPointerAttributeNumber, TIDOID,
			 CURSOR_CTID);
	return true;
}

/* A Material has its last row in a slot of its own.  Only for scrolling does it keep more. */
void
keep_current_row(PlannedStmt *statement)
{
	Plan *keeper;

	if (IsA(statement->planTree, Material))
		return;
	keeper = &makeNode(Material)->plan;
	put_above(keeper, statement->planTree);
	statement->planTree = keeper;
}
