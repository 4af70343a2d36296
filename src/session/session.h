/*
 * session.h
 *		A backend's sessions with the datanodes.  See the README here.
 */
#ifndef DIST_JOIN_SESSION_H
#define DIST_JOIN_SESSION_H

#include "common/protocol.h"
#include "session/connection.h"

/* Takes one reply to a command.  It must not use any session. */
typedef void (*ReplyHandler)(void *arg, char kind, const char *data, int size);

typedef struct Receiver
{
	ReplyHandler handler;
	void *arg;
	bool at_once; /* each reply as it comes, and not when the command ends */
} Receiver;

typedef struct Session
{
	Oid serverid;
	Oid login; /* the user whose mapping it logs in with */
	Connection connection;
	uint32 generation; /* counts the connections that have ended */

	/* These go with the connection. */
	MemoryContext context;
	bool is_superuser;
	bool is_kept;	  /* between transactions */
	bool is_outdated; /* have options changed since it was opened? */
	bool knows_serve; /* has SERVE_SQL been prepared? */
	bool is_copying;  /* does the datanode wait for COPY data? */
	List *pending;	  /* what has been sent and not answered, oldest first */
	List *roles;	  /* see session_role() */
	uint64 doubts;	  /* SharedState.doubts, when last found to have none */

	/* What has come back. */
	bool hides_details; /* of errors, which may quote forbidden rows */
	ErrorData *error;	/* the first, until it is raised */
	MemoryContext error_context;
	CommandStatus status; /* of the last command */
	PGresult *rows;		  /* of the last plain SQL */
	PGresult *current;	  /* being handled; kept here, lest an error leak it */
} Session;

/* session.c */
extern List *all_sessions;

extern Session *get_session(Oid serverid, Oid login);
extern bool session_connect(Session *session, TimestampTz deadline);
extern void session_close(Session *session);
extern void close_unwanted_sessions(void);
extern const char *session_role(Session *session, Oid userid);
extern bool has_same_library(const Session *session);
extern void require_same_library(const Session *session);

/* pipeline.c */
extern void session_queue_sql(Session *session, const char *sql);
extern void session_queue_command(Session *session, const bytea *header,
								  const bytea *task, const bytea *arguments,
								  Receiver receiver);
extern void session_send(Session *session);
extern void session_send_script(Session *session, const char *sql);
extern void session_put_copy_data(Session *session, const char *data, int size);
extern void session_end_copy(Session *session, const char *failure);
extern void session_receive(Session *session);
extern void session_relay_notice(void *arg, const PGresult *result);
extern bool session_awaits_sql(const Session *session);
extern void session_disown(Session *session);
extern void session_check(Session *session);
extern List *session_rows(Session *session);

/* wait.c */
extern ErrorData *(*session_interrupt_hook)(void);

extern void sockets_have_changed(void);
extern void sessions_poll(List *sessions, pgsocket socket, int events,
						  long timeout_ms, uint32 wait_event);
extern void sessions_wait(List *sessions, pgsocket socket, int events,
						  long timeout_ms, uint32 wait_event);
extern bool sessions_are_busy(List *sessions);
extern void sessions_await(List *sessions);
extern void session_await(Session *session);
extern bool sessions_settle(List *sessions, TimestampTz deadline,
							uint32 wait_event);
extern void sessions_flush(List *sessions);
extern void sessions_await_commit(List *sessions);

/* cancel.c */
extern void sessions_cancel(List *sessions);
extern void sessions_abandon(List *sessions);
extern void sessions_give_up(List *sessions);

static inline bool
session_is_open(const Session *session)
{
	return session->connection.conn != NULL;
}

/* Is it the datanode's turn to speak? */
static inline bool
session_is_busy(const Session *session)
{
	return session->pending != NIL && !session->is_copying;
}

/* As of the last answer. */
static inline PGTransactionStatusType
session_state(const Session *session)
{
	return PQtransactionStatus(session->connection.conn);
}

static inline int
session_pid(const Session *session)
{
	return PQbackendPID(session->connection.conn);
}

static inline const char *
session_name(const Session *session)
{
	return NameStr(session->connection.node_name);
}

#endif /* DIST_JOIN_SESSION_H */
