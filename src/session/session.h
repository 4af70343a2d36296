/*
 * session.h
 *		Borrowing postgres_fdw's session with a datanode.
 */
#ifndef DIST_JOIN_SESSION_H
#define DIST_JOIN_SESSION_H

#include "libpq-fe.h"

/*
 * Whoever leaves a command running on borrowed sessions while other code runs
 * sets this to a function that makes them idle again and resets it.
 */
extern void (*session_release_hook)(void);

extern void release_sessions(void);
extern PGconn *borrow_session(Oid foreign_table, Oid userid);
extern PGconn *borrow_session_to_read(Oid foreign_table, Oid userid);
extern PGconn *open_session(Oid foreign_table, Oid userid);
extern bool sessions_can_be_borrowed(void);

#endif /* DIST_JOIN_SESSION_H */
