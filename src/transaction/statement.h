/*
 * statement.h
 *		Which snapshots a statement needs on the datanodes.
 */
#ifndef DIST_JOIN_STATEMENT_H
#define DIST_JOIN_STATEMENT_H

#include "executor/executor.h"

/* A scan of one datanode. */
typedef struct Read
{
	Oid serverid;
	Oid userid; /* InvalidOid for the current user */
} Read;

extern List *add_read(List *reads, Oid serverid, Oid userid);
extern bool mixes_nodes(const PlannedStmt *statement);
extern void start_with_snapshots(QueryDesc *query, int eflags,
								 ExecutorStart_hook_type start,
								 List *planned_reads);
extern void will_read(Oid serverid, Oid userid, bool comes_back);
extern void will_come_back(void);
extern void will_call(Oid function);
extern bool is_simple_statement(const EState *estate);
extern void forget_statements(void);

/* top_level.c */
extern void enter_statement(bool is_execute);
extern void leave_statement(bool is_execute);
extern bool is_nested_statement(void);
extern bool ends_transaction(const PlannedStmt *statement);

#endif /* DIST_JOIN_STATEMENT_H */
