/*
 * config.h
 *		The settings of dist_join.  docs/settings.md describes them.
 */
#ifndef DIST_JOIN_CONFIG_H
#define DIST_JOIN_CONFIG_H

/* The version of the extension's schema that this library goes with. */
#define DIST_JOIN_VERSION "1.1"
#define LIBRARY_VERSION_SETTING "dist_join.library_version"
#define FORBID_TABLES_SETTING "dist_join.forbid_tables"

extern bool dist_join_enabled;
extern bool dist_join_enable_broadcast;
extern bool dist_join_enable_redistribute;
extern bool dist_join_force;
extern bool dist_join_enable_vector;
extern bool dist_join_force_vector;
extern double dist_join_vector_above_cost;
extern bool dist_join_explain_refusals;
extern bool dist_join_propagate_ddl;
extern bool dist_join_analyze_after_load;
extern bool dist_join_dump_without_shards;
extern bool dist_join_dump_as_one_server;
extern bool dist_join_forbid_tables;
extern int node_timeout; /* in seconds */

extern void define_settings(void);

#endif /* DIST_JOIN_CONFIG_H */
