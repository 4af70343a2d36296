/*
 * utility.h
 *		Utility statements on distributed and replicated tables.
 */
#ifndef DIST_JOIN_UTILITY_H
#define DIST_JOIN_UTILITY_H

#include "tcop/utility.h"

/* The arguments of ProcessUtility(), and whom to pass them on to. */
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
	ProcessUtility_hook_type next;
} UtilityCall;

/* utility.c */
extern void process_utility(const UtilityCall *call);
extern void run_utility(const UtilityCall *call);
extern const UtilityCall *with_statement(const UtilityCall *call, Node *stmt);

/* only.c */
extern const UtilityCall *with_shards_included(const UtilityCall *call);

/* ddl.c */
extern void process_ddl(const UtilityCall *call);
extern void note_dropped_object(Oid class, Oid object, int column);

/* create.c */
extern bool is_distributed_create(Node *stmt);
extern void process_distributed_create(const UtilityCall *call);
extern void refuse_altered_key(const Node *stmt);

/* maintain.c */
extern bool is_copy_as_owner(const Node *stmt);
extern void process_copy_as_owner(const UtilityCall *call);
extern void process_copy(const UtilityCall *call);
extern void process_truncate(const UtilityCall *call);
extern void process_vacuum(const UtilityCall *call);
extern bool option_is_on(List *options, const char *name);
extern char *options_text(List *options);

/* concurrent_index.c */
extern bool is_concurrent_index(const Node *stmt);
extern void process_concurrent_index(const UtilityCall *call);

/* remote_index.c */
extern bool is_index_as_owner(const UtilityCall *call);
extern void process_index_as_owner(const UtilityCall *call);

/* reindex.c */
extern void process_reindex(const UtilityCall *call);
extern void process_cluster(const UtilityCall *call);

/* storage.c */
extern void forget_parameters(void);

/* update.c */
extern bool is_own_update(const Node *stmt);
extern void process_update(const UtilityCall *call);

/* server.c */
extern void hand_back_servers(const Node *stmt);

/* privileges.c */
extern void follow_privileges(Node *stmt);

#endif /* DIST_JOIN_UTILITY_H */
