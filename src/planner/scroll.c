/*
 * scroll.c
 *		Letting a cursor move backward where it could over plain tables.
 *
 * A cursor that says neither SCROLL nor NO SCROLL can do so if its plan can.  A scan
 * of a datanode cannot, so there the coordinator keeps the rows.
 */
#include "postgres.h"

#include "common/compat.h"
#include "common/plan_tree.h"
#include "executor/gather/gather.h"
#include "planner/planner.h"

/* Is it a cursor's query, which over plain tables might end in a sort or a scan? */
bool
might_scroll(const Query *query, int options)
{
	List *from = query->jointree ? query->jointree->fromlist : NIL;

	if ((options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL |
					CURSOR_OPT_NO_SCROLL)) != CURSOR_OPT_FAST_PLAN ||
		query->commandType != CMD_SELECT || query->rowMarks != NIL)
		return false;

	return query->sortClause != NIL ||
		   !(query->hasAggs || query->hasWindowFuncs || query->hasTargetSRFs ||
			 query->groupClause || query->distinctClause ||
			 list_length(from) > 1 ||
			 (from != NIL && IsA(linitial(from), JoinExpr)));
}

void
allow_scrolling(PlannedStmt *statement)
{
	Plan *keeper;

	if (ExecSupportsBackwardScan(statement->planTree) ||
		planned_reads(statement) == NIL)
		return;

	keeper = &makeNode(Material)->plan;
	put_above(keeper, statement->planTree);
	statement->planTree = keeper;
}
