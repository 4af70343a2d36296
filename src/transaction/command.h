/*
 * command.h
 *		Running commands and plain SQL on datanodes, in the current transaction.
 */
#ifndef DIST_JOIN_COMMAND_H
#define DIST_JOIN_COMMAND_H

#include "transaction/transaction.h"

typedef struct Command
{
	Oid serverid;
	Oid userid; /* InvalidOid for the current user */
	Snapshot
		snapshot;  /* the statement's; NULL to see what has committed by now */
	Header header; /* the caller sets kind, command_id, writes and settings */
	Receiver receiver;

	int level; /* of the subtransaction that it is part of; 0 for the current */
	bool hides_details; /* of a violated constraint */
	bool
		may_cancel; /* without failing the transaction; see cancel_commands() */

	/*
	 * It leaves nothing open, and if it writes, nothing else follows in the
	 * transaction.  Then it may need no BEGIN and no COMMIT.
	 */
	bool stands_alone;

	Participant *participant; /* set by prepare_command() */
} Command;

/* command.c */
extern void (*session_release_hook)(void);
extern void (*before_command_hook)(const Header *header);

extern void release_sessions(void);
extern void prepare_command(Command *command);
extern void send_command(Command *command, const bytea *task,
						 const bytea *arguments);
extern CommandStatus await_command(const Command *command);
extern void cancel_commands(List *commands);
extern void send_script(Command *command, const char *sql);
extern int open_scan_number(Participant *participant);
extern void close_scan_number(Participant *participant, int number);

/* script.c */
extern Oid acting_user;

extern Oid mapped_user_for(const Datanode *node, Oid userid);
extern Oid current_actor(void);
extern List *run_script(const Datanode *node, Oid userid, const char *sql);
extern List *run_everywhere(List *nodes, Oid userid, const char *sql);
extern List *run_outside_transaction(List *nodes, const char *sql);

#endif /* DIST_JOIN_COMMAND_H */
