/*
 * tracking.c
 *		Letting pg_stat_statements take a task for the client's own statement.
 *
 * By default it counts only statements at the top level, and here that is always the
 * same call of dist_join.serve().  It tells the level by how often its ExecutorRun hook
 * has been entered, and offers no way to change that.  So this is a hack: the call goes
 * around the hooks of other modules, and a fragment goes through them.
 */
#include "postgres.h"

#include "common/compat.h"
#include "common/protocol.h"
#include "executor/fragment/tracking.h"

/* What to do when core asks a plan for its first row. */
static struct
{
	void (*run)(void *arg);
	void *arg;
	ExecProcNodeMtd first_row;
} diversion;

/*
 * Is this the call, to be run without the other hooks?  Then it also loses its ID, or
 * it would be counted with the figures of all tasks once more.
 */
bool
conceal_command(QueryDesc *query)
{
	if (query->sourceText == NULL || strcmp(query->sourceText, SERVE_SQL) != 0)
		return false;
	query->plannedstmt->queryId = 0;
	return true;
}

static TupleTableSlot *
divert(PlanState *top)
{
	top->ExecProcNode = diversion.first_row;
	diversion.run(diversion.arg);
	return NULL;
}

/* ExecutorRun(), with a function that reads the plan's rows in place of core's loop. */
void
run_executor_with(QueryDesc *query, void (*run)(void *arg), void *arg)
{
	diversion.run = run;
	diversion.arg = arg;
	diversion.first_row = query->planstate->ExecProcNode;
	query->planstate->ExecProcNode = divert;
	run_executor_to_end(query);
}
