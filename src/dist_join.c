/*
 * dist_join.c
 *		Module entry point: defines the settings and starts each subsystem.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "session/watch.h"
#include "ddl/commands.h"
#include "common/config.h"
#include "executor/gather/gather.h"
#include "executor/fragment/stream.h"
#include "planner/paths/paths.h"
#include "transaction/transaction.h"
#include "transport/inbox.h"

PG_MODULE_MAGIC;

bool dist_join_enabled = true;
bool dist_join_enable_broadcast = true;
bool dist_join_enable_redistribute = true;
bool dist_join_force = false;
bool dist_join_explain_refusals = false;

static char *library_version;

extern PGDLLEXPORT void _PG_init(void);

static void
define_switch(const char *name, const char *description, bool *variable)
{
	DefineCustomBoolVariable(name, description, NULL, variable, *variable,
							 PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
}

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("dist_join must be loaded via \"shared_preload_libraries\""),
			errhint(
				"Add dist_join to \"shared_preload_libraries\" in postgresql.conf and restart the server."));

	define_switch("dist_join.enabled",
				  "Enables the planner's use of distributed plans.",
				  &dist_join_enabled);
	define_switch("dist_join.enable_broadcast",
				  "Enables the planner's use of BROADCAST streams.",
				  &dist_join_enable_broadcast);
	define_switch("dist_join.enable_redistribute",
				  "Enables the planner's use of REDISTRIBUTE streams.",
				  &dist_join_enable_redistribute);
	define_switch("dist_join.force",
				  "Takes any legal distributed plan, whatever it costs.",
				  &dist_join_force);
	define_switch("dist_join.explain_refusals",
				  "Reports why a query's work stays on the coordinator.",
				  &dist_join_explain_refusals);

	/* Reported to each client, so a coordinator knows it without asking. */
	DefineCustomStringVariable(
		LIBRARY_VERSION_SETTING,
		"Shows the release of dist_join that is loaded.", NULL,
		&library_version, DIST_JOIN_VERSION, PGC_INTERNAL,
		GUC_REPORT | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL,
		NULL);

	init_commands();
	init_transactions();
	init_watch();
	init_inbox();
	init_planner();
	init_stream_plan();
	init_gather();

	/* Last, so that its hooks run before the others. */
	init_guard();

	MarkGUCPrefixReserved("dist_join");
}
