/*
 * protocol.h
 *		The commands that a coordinator sends to a datanode, and their replies.
 *
 * A command is one call of dist_join.serve(header, task, arguments).  The header
 * says who runs it and what it sees.  The task is what stays the same from one
 * run to the next: a Fragment (fragment.h) or a Statement.
 */
#ifndef DIST_JOIN_PROTOCOL_H
#define DIST_JOIN_PROTOCOL_H

#include "nodes/lockoptions.h"

#include "common/pack.h"

#define SERVE_SQL "SELECT dist_join.serve($1, $2, $3)"
#define SERVE_STATEMENT_NAME "dist_join_serve"

typedef enum TaskKind
{
	TASK_NONE,	   /* the header holds for the plain SQL that comes next */
	TASK_FRAGMENT, /* its arguments are a Request */
	TASK_STATEMENT /* its arguments are StatementArguments */
} TaskKind;

#define TASK_KINDS (TASK_STATEMENT + 1)

/* In place of a snapshot's number: take a new one, and do not keep it. */
#define NEW_SNAPSHOT 0

typedef struct Header
{
	TaskKind kind;
	char *role;			  /* NULL for the one that logged in */
	int snapshot;		  /* taken when its number is first used */
	CommandId command_id; /* the coordinator's */
	bool writes;		  /* or locks rows */
	List *snapshots;	  /* the numbers of those that are still needed */
	List *scans;		  /* likewise */
	List *settings;		  /* names and values in turn */
} Header;

typedef enum LockPurpose
{
	LOCK_TO_READ,
	LOCK_TO_WRITE, /* the row is wanted again only if it has changed */
	LOCK_TO_MOVE   /* the SQL deletes it, and it lives on in another place */
} LockPurpose;

/* SQL that concerns one foreign table. */
typedef struct Statement
{
	char *sql;
	List *param_types; /* names; NIL to infer them from the SQL */
	bool as_text;	   /* the columns may have other types on the coordinator */
	bool sees_latest;  /* commits, also above READ COMMITTED */

	/* To lock the row that $1 points to, and then run with its newest version. */
	char *lock_table; /* or NULL */
	LockTupleMode lock_mode;
	LockWaitPolicy lock_wait;
	LockPurpose lock_purpose;
} Statement;

typedef struct StatementArguments
{
	List *runs; /* a list of ParamValues for each time that it is to run */
	bool wants_outcomes;

	/* To read a SELECT in parts.  Without runs, it goes on where it stopped. */
	int scan; /* a number of the coordinator's choosing, or 0 */
	int rows;
} StatementArguments;

/* Each row that a datanode returns begins with one of these. */
#define REPLY_BATCH 'B'
#define REPLY_PLAN 'P'
#define REPLY_OVERRUN 'O'  /* then the fallback's number, as text */
#define REPLY_OUTCOMES 'R' /* then a byte of RUN_ flags for each run */
#define REPLY_STATUS 'S'   /* then a CommandStatus; always the last */

#define RUN_PROCESSED 0x01 /* it has written or locked a row */
#define RUN_RETURNED 0x02
#define RUN_NEWER 0x04			 /* than the row that it was to lock */
#define RUN_ALREADY_CHANGED 0x08 /* by the same statement */

typedef struct CommandStatus
{
	uint64 processed;		/* rows that a statement has read or written */
	bool has_newer_version; /* than the row that was to be locked */
	bool has_written;		/* in the whole transaction so far */
	bool may_defer_work; /* could the command have queued deferred triggers? */
	bool can_prepare;	 /* is max_prepared_transactions set? */
} CommandStatus;

extern void report_other_release(void);
extern bytea *header_pack(const Header *header);
extern Header *header_unpack(const bytea *packed);
extern bytea *statement_pack(const Statement *statement);
extern Statement *statement_unpack(const bytea *packed);
extern bytea *arguments_pack(const StatementArguments *arguments);
extern StatementArguments *arguments_unpack(const bytea *packed);

#endif /* DIST_JOIN_PROTOCOL_H */
