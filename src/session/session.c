/*
 * session.c
 *		Opening, keeping and closing a backend's sessions with the datanodes.
 */
#include "postgres.h"

#include <poll.h>

#include "foreign/foreign.h"
#include "storage/ipc.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/config.h"
#include "session/login.h"
#include "session/session.h"

/* What session_role() has found out. */
typedef struct MappedRole
{
	Oid userid;
	char *role;
	uint64 as_of; /* catalog_changes, before it did */
} MappedRole;

/* Never freed, so that pointers to them stay good. */
List *all_sessions = NIL;

static uint64 catalog_changes = 0;

/* Such changes are rare enough that it does not matter whose they are. */
static void
note_catalog_change(Datum arg, int cache, uint32 hash)
{
	catalog_changes++;
	foreach_ptr (Session, session, all_sessions)
		session->is_outdated |= cache != AUTHOID;
}

/* Else each datanode would log a lost connection. */
static void
close_at_exit(int code, Datum arg)
{
	foreach_ptr (Session, session, all_sessions)
		connection_close(&session->connection);
}

/* It may not be connected yet. */
Session *
get_session(Oid serverid, Oid login)
{
	MemoryContext caller;
	Session *session;

	foreach_ptr (Session, known, all_sessions)
	{
		if (known->serverid == serverid && known->login == login)
			return known;
	}

	if (all_sessions == NIL)
	{
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, note_catalog_change, 0);
		CacheRegisterSyscacheCallback(USERMAPPINGOID, note_catalog_change, 0);
		CacheRegisterSyscacheCallback(AUTHOID, note_catalog_change, 0);
		on_proc_exit(close_at_exit, 0);
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	session = palloc0(sizeof(Session));
	session->serverid = serverid;
	session->login = login;
	session->context = AllocSetContextCreate(
		TopMemoryContext, "dist_join session", ALLOCSET_SMALL_SIZES);
	session->error_context = AllocSetContextCreate(
		TopMemoryContext, "dist_join session error", ALLOCSET_SMALL_SIZES);
	all_sessions = lappend(all_sessions, session);
	MemoryContextSwitchTo(caller);
	return session;
}

void
session_close(Session *session)
{
	if (!session_is_open(session))
		return;

	connection_close(&session->connection);
	sockets_have_changed();
	session->generation++;

	MemoryContextReset(session->context);
	session->knows_serve = session->is_copying = false;
	session->pending = session->roles = NIL;
	session->doubts = 0;
}

/*
 * Make a session ready for a new transaction.  See log_in() for the deadline and
 * the result.
 */
bool
session_connect(Session *session, TimestampTz deadline)
{
	const char *is_superuser;

	/* Notice a datanode that has hung up meanwhile, say by restarting. */
	while (session_is_open(session) &&
		   connection_is_ready(&session->connection, POLLIN))
		session_receive(session);
	if (session->is_outdated)
		session_close(session);
	session_disown(session);
	if (session_is_open(session))
		return true;

	session->is_outdated = false;
	session->is_kept = bool_option(GetForeignServer(session->serverid)->options,
								   "keep_connections", true);
	if (!log_in(&session->connection, session->login, session->serverid,
				deadline))
		return false;

	sockets_have_changed();
	PQsetNoticeReceiver(session->connection.conn, session_relay_notice,
						session);
	is_superuser = PQparameterStatus(session->connection.conn, "is_superuser");
	session->is_superuser = is_superuser && strcmp(is_superuser, "on") == 0;
	return true;
}

/* At the end of a transaction. */
void
close_unwanted_sessions(void)
{
	foreach_ptr (Session, session, all_sessions)
	{
		if (session->is_outdated || !session->is_kept)
			session_close(session);
	}
}

/* The role that a user is on the datanode; NULL if the one that logged in. */
const char *
session_role(Session *session, Oid userid)
{
	uint64 as_of = catalog_changes;
	MappedRole *mapped = NULL;
	MemoryContext caller;
	const char *role;

	if (userid == session->login)
		return NULL;
	foreach_ptr (MappedRole, known, session->roles)
	{
		if (known->userid == userid)
			mapped = known;
	}
	if (mapped && mapped->as_of == as_of)
		return mapped->role;

	role = mapped_role(userid, session->serverid);

	caller = MemoryContextSwitchTo(session->context);
	if (mapped == NULL)
	{
		mapped = palloc0(sizeof(MappedRole));
		session->roles = lappend(session->roles, mapped);
	}
	if (mapped->role)
		pfree(mapped->role);
	*mapped = (MappedRole){userid,
						   strcmp(role, PQuser(session->connection.conn)) == 0
							   ? NULL
							   : pstrdup(role),
						   as_of};
	MemoryContextSwitchTo(caller);
	return mapped->role;
}

bool
has_same_library(const Session *session)
{
	const char *version =
		PQparameterStatus(session->connection.conn, LIBRARY_VERSION_SETTING);

	return version != NULL && strcmp(version, DIST_JOIN_VERSION) == 0;
}

void
require_same_library(const Session *session)
{
	if (!has_same_library(session))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("datanode \"%s\" is not running release %s of dist_join",
				   session_name(session), DIST_JOIN_VERSION),
			errhint(
				"Install that release there, see that it is in \"shared_preload_libraries\", and restart that server."));
}
