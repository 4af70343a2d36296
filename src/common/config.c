/*
 * config.c
 *		The settings of dist_join.
 */
#include "postgres.h"

#include <float.h>
#include <limits.h>

#include "utils/guc.h"

#include "common/config.h"

/* A ping has half of the timeout, and takes two seconds; see connection.c. */
#define MIN_NODE_TIMEOUT_S 4

bool dist_join_enabled = true;
bool dist_join_enable_broadcast = true;
bool dist_join_enable_redistribute = true;
bool dist_join_force = false;
bool dist_join_enable_vector = true;
bool dist_join_force_vector = false;
double dist_join_vector_above_cost = 600;
bool dist_join_explain_refusals = false;
bool dist_join_propagate_ddl = true;
bool dist_join_analyze_after_load = true;
bool dist_join_dump_without_shards = false;
bool dist_join_dump_as_one_server = false;
bool dist_join_forbid_tables = false;
int node_timeout = 20;

static char *library_version;

static void
define_planner_switch(const char *name, const char *description, bool *variable)
{
	DefineCustomBoolVariable(name, description, NULL, variable, *variable,
							 PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
}

void
define_settings(void)
{
	/* Reported, so that a coordinator can tell if its options have arrived. */
	DefineCustomBoolVariable("dist_join.enabled",
							 "Enables the planner's use of distributed plans.",
							 NULL, &dist_join_enabled, true, PGC_USERSET,
							 GUC_EXPLAIN | GUC_REPORT, NULL, NULL, NULL);
	define_planner_switch("dist_join.enable_broadcast",
						  "Enables the planner's use of BROADCAST streams.",
						  &dist_join_enable_broadcast);
	define_planner_switch("dist_join.enable_redistribute",
						  "Enables the planner's use of REDISTRIBUTE streams.",
						  &dist_join_enable_redistribute);
	define_planner_switch(
		"dist_join.force",
		"Takes any legal distributed plan, whatever it costs.",
		&dist_join_force);
	define_planner_switch("dist_join.enable_vector",
						  "Enables the datanodes' use of vector nodes.",
						  &dist_join_enable_vector);
	define_planner_switch(
		"dist_join.force_vector",
		"Uses vector nodes wherever they can run, whatever they cost.",
		&dist_join_force_vector);
	DefineCustomRealVariable(
		"dist_join.vector_above_cost",
		"Uses vector nodes for a datanode's plan that costs more.", NULL,
		&dist_join_vector_above_cost, dist_join_vector_above_cost, 0, DBL_MAX,
		PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	define_planner_switch(
		"dist_join.explain_refusals",
		"Reports why a query's work stays on the coordinator.",
		&dist_join_explain_refusals);

	DefineCustomBoolVariable(
		"dist_join.propagate_ddl",
		"Carries DDL to the shards and copies, and refuses what would break them.",
		NULL, &dist_join_propagate_ddl, true, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"dist_join.analyze_after_load",
		"Analyzes a distributed table after a COPY or INSERT that grew it noticeably.",
		NULL, &dist_join_analyze_after_load, true, PGC_USERSET, 0, NULL, NULL,
		NULL);
	DefineCustomBoolVariable(
		"dist_join.dump_without_shards",
		"Lets pg_dump dump a coordinator, although rows are on the datanodes.",
		NULL, &dist_join_dump_without_shards, false, PGC_USERSET, 0, NULL, NULL,
		NULL);
	DefineCustomBoolVariable(
		"dist_join.dump_as_one_server",
		"Shows pg_dump the cluster as one server with ordinary tables.",
		"dist_join_dump sets it.", &dist_join_dump_as_one_server, false,
		PGC_SUSET, GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		FORBID_TABLES_SETTING, "Keeps a function from reading tables.",
		"Functions that are sent to a datanode have it set.",
		&dist_join_forbid_tables, false, PGC_USERSET,
		GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL,
		NULL);
	DefineCustomIntVariable(
		"dist_join.node_timeout",
		"Sets how long a datanode may be silent before it counts as lost.",
		"A datanode that is merely busy answers pings.", &node_timeout,
		node_timeout, MIN_NODE_TIMEOUT_S, INT_MAX / 1000, PGC_USERSET,
		GUC_UNIT_S, NULL, NULL, NULL);

	/* Reported to each client, so a coordinator knows it without asking. */
	DefineCustomStringVariable(
		LIBRARY_VERSION_SETTING,
		"Shows the release of dist_join that is loaded.", NULL,
		&library_version, DIST_JOIN_VERSION, PGC_INTERNAL,
		GUC_REPORT | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL,
		NULL);

	MarkGUCPrefixReserved("dist_join");
}
