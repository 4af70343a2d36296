/*
 * commands.h
 *		DDL, loading and maintenance on distributed and replicated tables.
 */
#ifndef DIST_JOIN_COMMANDS_H
#define DIST_JOIN_COMMANDS_H

#include "tcop/utility.h"

#include "cluster/catalog.h"

/* The arguments of ProcessUtility(). */
typedef struct UtilityCall
{
	PlannedStmt *pstmt;
	const char *query;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *dest;
	QueryCompletion *completion;
} UtilityCall;

/* How a statement uses a table's shards, in order of what it excludes. */
typedef enum TableUse
{
	USE_READ,
	USE_WRITE,
	USE_EXCLUSIVE,
} TableUse;

/* What a DDL statement needs beyond what the catalogs show afterwards. */
typedef struct DdlPlan
{
	List *tables;		/* the distributed and replicated ones it names */
	bool remake_shards; /* core can only run it without foreign partitions */
	List *columns;		/* names of the columns that it fills or converts */
	List *expressions;	/* for each, SQL; or NULL if only we can compute it */
} DdlPlan;

/* hooks.c */
extern bool dist_join_propagate_ddl;
extern bool dist_join_analyze_after_load;

extern void init_commands(void);
extern void run_utility(const UtilityCall *call);

/* access.c */
extern void init_access(void);
extern Oid distributed_table_of(Oid relid);
extern Oid partition_root(Oid relid);
extern void use_table(Oid relid, Oid userid, TableUse use);
extern void use_planned_tables(const PlannedStmt *stmt);
extern Oid owner_session_user(Oid relid);

/* call.c */
extern char *call_as_superuser(const char *query, List *arguments);
extern char *query_latest(const char *query, List *arguments);
extern char *array_literal(List *strings);
extern char *oid_literal(Oid oid);

/* ddl.c */
extern void init_ddl(void);
extern void process_ddl(const UtilityCall *call);

/* ddl_plan.c */
extern DdlPlan plan_ddl(Node *stmt, const char *query);

/* replicate.c */
extern void send_changes_to_copies(void);

#endif /* DIST_JOIN_COMMANDS_H */
