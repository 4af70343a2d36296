/*
 * refusal.c
 *		Telling the user why a query's work stays on the coordinator.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/compat.h"
#include "common/config.h"
#include "common/plan_tree.h"
#include "executor/gather/gather.h"
#include "planner/paths/planning.h"

typedef struct Refusal
{
	char *reason;
	const char *hint;
} Refusal;

/*
 * Record why something cannot be distributed, and what would help.  Returns
 * false.
 */
bool
refuse(const char *hint, const char *format, ...)
{
	MemoryContext caller;
	Refusal *refusal;
	char reason[1024];
	va_list args;

	if (!dist_join_explain_refusals)
		return false;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);

	foreach_ptr (Refusal, earlier, planning->refusals)
	{
		if (strcmp(earlier->reason, reason) == 0)
			return false;
	}

	caller = MemoryContextSwitchTo(planning->context);
	refusal = palloc(sizeof(Refusal));
	*refusal = (Refusal){pstrdup(reason), hint};
	planning->refusals = lappend(planning->refusals, refusal);
	MemoryContextSwitchTo(caller);
	return false;
}

/* Does the plan fetch remote rows?  Sets *joined if it then joins them. */
static bool
fetches_rows(const Plan *plan, bool *joined)
{
	bool fetches;

	if (plan == NULL)
		return false;
	check_stack_depth();

	fetches = IsA(plan, ForeignScan) || is_gather_plan(plan);
	foreach_ptr (Plan, child, plan_children(plan))
		fetches |= fetches_rows(child, joined);

	*joined |= fetches && (IsA(plan, NestLoop) || IsA(plan, MergeJoin) ||
						   IsA(plan, HashJoin));
	return fetches;
}

void
report_refusals(const Planning *finished, const PlannedStmt *statement)
{
	bool joined = false;
	bool fetches;

	if (!dist_join_explain_refusals)
		return;

	fetches = fetches_rows(statement->planTree, &joined);
	foreach_ptr (Plan, subplan, statement->subplans)
	{
		if (!bms_is_member(foreach_current_index(subplan) + 1,
						   finished->absorbed))
			fetches |= fetches_rows(subplan, &joined);
	}
	if (!fetches)
		return;

	foreach_ptr (Refusal, refusal, finished->refusals)
		ereport(
			NOTICE,
			errmsg("work stays on the coordinator because %s", refusal->reason),
			errhint("%s", refusal->hint));

	if (joined && finished->refusals == NIL)
		ereport(
			NOTICE,
			errmsg(
				"a join stays on the coordinator because it is estimated to cost less there"),
			errhint(
				"Run ANALYZE on its tables, or set dist_join.force to compare."));
}
