/*
 * commands.h
 *		DDL, loading and maintenance on distributed and replicated tables.
 */
#ifndef DIST_JOIN_COMMANDS_H
#define DIST_JOIN_COMMANDS_H

#include "executor/execdesc.h"
#include "foreign/fdwapi.h"
#include "tcop/utility.h"

#include "catalog/cluster.h"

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
	List *parents;		/* and those that only gain or lose a partition */
	bool remake_shards; /* core can only run it without foreign partitions */

	/*
	 * Column names, each followed by the SQL for its values in existing rows,
	 * or by NULL if only the coordinator could compute them.
	 */
	List *fills;	   /* of new columns */
	List *conversions; /* to a new type */
} DdlPlan;

/* hooks.c */
extern bool dist_join_propagate_ddl;
extern bool dist_join_analyze_after_load;

extern void init_commands(void);
extern void run_utility(const UtilityCall *call);

/* access.c */
extern void init_access(void);
extern void use_table(Oid relid, Oid userid, TableUse use);
extern void use_planned_tables(const PlannedStmt *stmt);
extern Oid owner_session_user(Oid relid);

/* analyze.c */
extern bool begin_sampling(Relation shard, AcquireSampleRowsFunc *acquire,
						   BlockNumber *pages);
extern void analyze_distributed_table(Oid relid, List *columns, List *options,
									  bool skip_locked);
extern void analyze_after_load(Oid relid, uint64 rows);

/* call.c */
extern char *call_as_superuser(const char *query, List *arguments);
extern char *query_as_superuser(const char *query, List *arguments);
extern char *array_literal(List *strings);
extern char *oid_literal(Oid oid);

/* ddl.c */
extern void init_ddl(void);
extern void process_ddl(const UtilityCall *call);

/* ddl_plan.c */
extern void check_references(Node *stmt);
extern DdlPlan plan_ddl(Node *stmt, const char *query);

/* fdw.c */
extern void init_fdw(void);
extern void take_over_insert(ResultRelInfo *shard, void *state,
							 ExecForeignInsert_function insert,
							 EndForeignInsert_function end);

/* insert.c */
extern bool begin_bulk_insert(ModifyTableState *state, ResultRelInfo *shard);

/* maintain.c */
extern bool is_copy_as_owner(const Node *stmt);
extern void process_copy_as_owner(const UtilityCall *call);
extern void process_copy(const UtilityCall *call);
extern void process_truncate(const UtilityCall *call);
extern void process_vacuum(const UtilityCall *call);
extern void process_reindex(const UtilityCall *call);
extern void process_cluster(const UtilityCall *call);

/* policy.c */
extern void enforce_policies(Query *query);

/* read_as_owner.c */
#define WHOLE_VALUES (-1)
#define NARROW_PREFIX 'n'
#define WIDE_PREFIX 'w'

extern char *as_owner_command(const char *table, const char *sql);
extern char *read_as_owner_command(const char *table, const char *query,
								   TupleDesc desc, int64 wide_bytes);

/* read_first.c */
extern void read_before_writing(QueryDesc *query);

/* replicate.c */
extern void send_changes_to_copies(void);

/* tree.c */
extern Oid distributed_table_of(Oid relid);
extern Oid partition_root(Oid relid);
extern List *distributed_tree(Oid relid);
extern List *shards_of(Oid relid);
extern List *datanodes_of_shards(List *shards);

/* update.c */
extern bool is_own_update(const Node *stmt);
extern void process_update(const UtilityCall *call);

/* upsert.c */
extern bool begin_upsert(ModifyTableState *state, ResultRelInfo *shard);

#endif /* DIST_JOIN_COMMANDS_H */
