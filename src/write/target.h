/*
 * target.h
 *		A foreign table that a statement writes to.
 */
#ifndef DIST_JOIN_TARGET_H
#define DIST_JOIN_TARGET_H

#include "foreign/fdwapi.h"

#include "executor/gather/remote_query.h"
#include "write/load.h"

/* A statement that writes one row.  A change has the row's ctid as its last value. */
typedef struct RowWrite
{
	char *sql;
	List *sent; /* the attnums of its values */
	RemoteQuery *query;
} RowWrite;

/* Our ri_FdwState.  Its parts are made when they are first needed. */
typedef struct Target
{
	ModifyTableState *state;
	ResultRelInfo *info;
	Relation rel;
	Oid userid;
	CommandId command_id;
	MemoryContext row_context;
	TupleTableSlot *returned;

	RowWrite *insert;
	RowWrite *change; /* an UPDATE or a DELETE */
	RemoteQuery *lock;
	AttrNumber ctid_column; /* in the rows that the plan produces */
	List *captures;			/* of the keys of the rows that core inserts */
	Load *load;
	LoadTarget *load_target;
} Target;

/* target.c */
extern Target *begin_target(ModifyTableState *state, ResultRelInfo *info);
extern void end_target(EState *estate, ResultRelInfo *info);
extern bool is_last_work(const EState *estate, const Plan *plan,
						 List *returning);
extern bool may_commit_at_once(const EState *estate, const ModifyTable *plan);
extern List *returned_columns(const Target *target, bool has_after_trigger);
extern char *row_values(const Target *target, List *attnums, List **sent);
extern RowWrite *make_row_write(const Target *target, AclMode needs, char *sql,
								List *sent, List *returned);
extern List *row_params(const RowWrite *write, TupleTableSlot *slot);
extern uint64 run_row_write(const Target *target, const RowWrite *write,
							List *runs, bool is_last);
extern TupleTableSlot *written_row(const Target *target, const RowWrite *write,
								   TupleTableSlot *given);

/* insert.c */
extern void begin_insert(ModifyTableState *state, ResultRelInfo *info);
extern void begin_capturing(Target *target);
extern char *insert_sql(const Target *target, List **sent);
extern RowWrite *row_insert(Target *target);
extern TupleTableSlot *insert_row(EState *estate, ResultRelInfo *info,
								  TupleTableSlot *slot,
								  TupleTableSlot *plan_slot);
extern int insert_batch_size(ResultRelInfo *info);
extern TupleTableSlot **insert_rows(EState *estate, ResultRelInfo *info,
									TupleTableSlot **slots,
									TupleTableSlot **plan_slots, int *count);

/* change.c */
extern void add_row_identity(PlannerInfo *root, Index rtindex,
							 RangeTblEntry *rte, Relation rel);
extern void begin_modify(ModifyTableState *state, ResultRelInfo *info,
						 List *private, int index, int eflags);
extern List *named_columns(const Target *target);
extern RowWrite *make_update(const Target *target, List *returned);
extern RowWrite *make_delete(const Target *target, List *returned);
extern TupleTableSlot *change_row(EState *estate, ResultRelInfo *info,
								  TupleTableSlot *slot,
								  TupleTableSlot *plan_slot);
extern void explain_modify(ModifyTableState *state, ResultRelInfo *info,
						   List *private, int index, struct ExplainState *es);

#endif /* DIST_JOIN_TARGET_H */
