/*
 * open_scan.c
 *		The SELECTs that a coordinator reads in parts.
 *
 * Each is a portal, so core sees to savepoints.  Anyone who knows a portal's name
 * can fetch from it, and several roles share this session, so the names are secret.
 */
#include "postgres.h"

#include "tcop/pquery.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "executor/fragment/open_scan.h"
#include "executor/fragment/plan_cache.h"

static List *open_numbers = NIL;

static char *
portal_name(int number)
{
	static uint64 secret = 0;

	if (secret == 0 && !pg_strong_random(&secret, sizeof(secret)))
		elog(ERROR, "could not generate a random number");
	return psprintf("dist_join scan %d " UINT64_FORMAT, number, secret);
}

/* Under the active snapshot.  The caller sees that the parameters last. */
Portal
open_scan(int number, CachedPlanSource *source, ParamListInfo params)
{
	Portal portal = CreatePortal(portal_name(number), false, false);
	const char *sql =
		MemoryContextStrdup(portal->portalContext, source->query_string);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	CachedPlan *plan;

	open_numbers = lappend_int(open_numbers, number);
	MemoryContextSwitchTo(caller);

	plan = get_plan(source, params, NULL);
	PortalDefineQuery(portal, NULL, sql, source->commandTag, plan->stmt_list,
					  plan);
	portal->visible = false;
	require_valid(ChoosePortalStrategy(portal->stmts) == PORTAL_ONE_SELECT);
	PortalStart(portal, params, 0, GetActiveSnapshot());
	return portal;
}

Portal
find_scan(int number)
{
	Portal portal = GetPortalByName(portal_name(number));

	if (portal == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
				errmsg("the scan has been closed on the datanode"));
	return portal;
}

void
close_other_scans(List *numbers)
{
	ListCell *cell;

	foreach (cell, open_numbers)
	{
		Portal portal;

		if (list_member_int(numbers, lfirst_int(cell)))
			continue;

		/* A rollback to a savepoint may have dropped it. */
		if ((portal = GetPortalByName(portal_name(lfirst_int(cell)))) != NULL)
			PortalDrop(portal, false);
		open_numbers = foreach_delete_current(open_numbers, cell);
	}
}

/* At the end of a transaction, where core drops the portals. */
void
forget_scans(void)
{
	open_numbers = NIL;
}
