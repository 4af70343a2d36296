/*
 * write.h
 *		A write on a distributed table, as the planner hands it to the executor.
 *
 * Such a write is planned as a SELECT of the rows that it starts from, and a list of
 * steps that say what to do with each.  A step is a MergeAction, because core prepares
 * the expressions in those for any statement, and copies them with it.
 */
#ifndef DIST_JOIN_WRITE_H
#define DIST_JOIN_WRITE_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

#define WRITE_NODE_NAME "Write"

/* Up to here, a round trip to one node after the other is quick enough. */
#define FEW_ROWS 100

typedef enum StepKind
{
	STEP_STATEMENT, /* the first, which holds a Write */

	/* Actions.  The one of an UPDATE or a DELETE is for rows that have matched. */
	STEP_MATCHED,
	STEP_NO_TARGET, /* WHEN NOT MATCHED */
	STEP_NO_SOURCE, /* WHEN NOT MATCHED BY SOURCE */
	STEP_CONFLICT,

	STEP_RECHECK, /* does a row that has changed meanwhile still match? */
	STEP_CHECK,	  /* one for each of the query's WithCheckOptions */
	STEP_RETURNING
} StepKind;

/* The versions of a row that steps refer to.  Each has a range table entry. */
typedef enum Version
{
	VERSION_OLD,
	VERSION_NEW,
	VERSION_WRITTEN,  /* the new one, or if there is none the old */
	VERSION_EXCLUDED, /* the one that has met a conflict */
	VERSION_ACTION	  /* no row: its only column is merge_action() */
} Version;

#define VERSIONS (VERSION_ACTION + 1)
#define FROM_INPUT (-1)

typedef struct Write
{
	CmdType command;
	int number; /* among the writes of the statement */
	Index target;
	Index first_version;
	bool sets_tag;
	bool is_streamed;  /* to run on the datanodes, below a GATHER */
	bool calls_reader; /* a volatile function that might read the table */
	bool goes_singly;  /* each row must be written before the next is read */
	bool moves_rows;   /* could it change which shard a row belongs in? */
	bool is_small;	   /* by the estimates, if it is streamed */
	OnConflictAction on_conflict;
	List *arbiters; /* OIDs of indexes */
} Write;

/* The custom_private list of a Write node.  Its custom_exprs are the steps. */
typedef enum WritePrivate
{
	WRITE_VERSIONS, /* integer list: each scan column's Version, or FROM_INPUT */
	WRITE_ATTNUMS,	/* integer list: its number there */
	WRITE_CHECKS,	/* WithCheckOptions, only to raise their errors with */
} WritePrivate;

extern MergeAction *make_step(StepKind kind, CmdType command, Node *condition,
							  List *values);
extern StepKind step_kind(const MergeAction *step);
extern bool is_action(const MergeAction *step);
extern MergeAction *find_step(List *steps, StepKind kind);
extern MergeAction *find_command(List *steps, CmdType command);
extern bool has_command(List *steps, CmdType command);

extern MergeAction *encode_write(const Write *write);
extern Write decode_write(List *steps);
extern int version_of(const Write *write, const Var *var);

extern RangeTblEntry *make_bare_entry(Oid relid, const char *name,
									  List *column_names);
extern bool is_write_query(const Query *query);
extern bool is_write_plan(const Plan *plan);
extern Index write_plan_target(const Plan *plan);

#endif /* DIST_JOIN_WRITE_H */
