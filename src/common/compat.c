/*
 * compat.c
 *		The differences between versions that take more than a macro.
 */
#include "postgres.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "common/base64.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "common/client.h"
#include "common/compat.h"

/*
 * Asking a server to cancel, without waiting for it: cancel_request_start()
 * returns NULL if it cannot, and else is followed by cancel_request_end().
 */
#ifdef LIBPQ_HAS_ASYNC_CANCEL

struct CancelRequest
{
	PGcancelConn *conn;
	PostgresPollingStatusType status;
};

CancelRequest *
cancel_request_start(PGconn *conn, int timeout_s)
{
	CancelRequest *request = palloc(sizeof(CancelRequest));

	request->conn = PQcancelCreate(conn);
	request->status = PQcancelStart(request->conn) ? PGRES_POLLING_WRITING
												   : PGRES_POLLING_FAILED;
	return request;
}

bool
cancel_request_is_done(CancelRequest *request)
{
	while (request->status != PGRES_POLLING_OK &&
		   request->status != PGRES_POLLING_FAILED)
	{
		struct pollfd socket = {
			.fd = PQcancelSocket(request->conn),
			.events =
				request->status == PGRES_POLLING_READING ? POLLIN : POLLOUT};

		if (poll(&socket, 1, 0) <= 0)
			return false;
		request->status = PQcancelPoll(request->conn);
	}
	return true;
}

void
cancel_request_end(CancelRequest *request)
{
	PQcancelFinish(request->conn);
	pfree(request);
}

#else

/*
 * Before 17 libpq has only PQcancel(), which blocks for as long as the server is
 * silent.  So a child process makes the call.
 */
struct CancelRequest
{
	pid_t child; /* 0 once it has been reaped */
};

CancelRequest *
cancel_request_start(PGconn *conn, int timeout_s)
{
	CancelRequest *request = palloc(sizeof(CancelRequest));
	PGcancel *cancel = PQgetCancel(conn);
	sigset_t blocked;
	sigset_t saved;

	/* None of our handlers may run in the child. */
	sigfillset(&blocked);
	sigprocmask(SIG_SETMASK, &blocked, &saved);
	if ((request->child = fork()) == 0)
	{
		char ignored[256];

		/* It must end even if we crash. */
		signal(SIGALRM, SIG_DFL);
		sigdelset(&blocked, SIGALRM);
		sigprocmask(SIG_SETMASK, &blocked, NULL);
		alarm(timeout_s + 1);

		PQcancel(cancel, ignored, sizeof(ignored));
		_exit(0);
	}
	sigprocmask(SIG_SETMASK, &saved, NULL);
	PQfreeCancel(cancel);
	return request->child > 0 ? request : NULL;
}

bool
cancel_request_is_done(CancelRequest *request)
{
	if (request->child != 0 && waitpid(request->child, NULL, WNOHANG) != 0)
		request->child = 0;
	return request->child == 0;
}

void
cancel_request_end(CancelRequest *request)
{
	if (request->child != 0)
	{
		kill(request->child, SIGKILL);
		waitpid(request->child, NULL, 0);
	}
	pfree(request);
}

#endif /* LIBPQ_HAS_ASYNC_CANCEL */

#if HAS_SCRAM_PASSTHROUGH
static DefElem *
key_option(char *name, const uint8 *key, int size)
{
	char *encoded = palloc0(pg_b64_enc_len(size) + 1);

	if (pg_b64_encode(key, size, encoded, pg_b64_enc_len(size)) < 0)
		elog(ERROR, "could not encode a SCRAM key");
	return makeDefElem(name, (Node *) makeString(encoded), -1);
}
#endif

/* Options of libpq that log in with our own client's SCRAM keys; or NIL. */
List *
client_scram_options(void)
{
#if HAS_SCRAM_PASSTHROUGH
	if (MyProcPort != NULL && MyProcPort->has_scram_keys)
		return list_make3(
			key_option("scram_client_key", MyProcPort->scram_ClientKey,
					   sizeof(MyProcPort->scram_ClientKey)),
			key_option("scram_server_key", MyProcPort->scram_ServerKey,
					   sizeof(MyProcPort->scram_ServerKey)),
			makeDefElem("require_auth", (Node *) makeString("scram-sha-256"),
						-1));
#endif
	return NIL;
}

/*
 * Has our client delegated its Kerberos credentials, as it can since 16?  Given
 * a connection, that must also have used them.
 */
bool
client_delegates_gssapi(PGconn *conn)
{
#if PG_VERSION_NUM >= 160000 && defined(SERVER_HAS_GSS)
	extern bool be_gssapi_get_delegation(Port * port);

	return be_gssapi_get_delegation(MyProcPort) &&
		   (conn == NULL || PQconnectionUsedGSSAPI(conn));
#else
	return false;
#endif
}

typedef struct Spelling
{
	Index target;
	Index action;
	int depth;
} Spelling;

static Node *
spell_out_node(Node *node, Spelling *spelling)
{
	if (node && IsA(node, Query))
	{
		spelling->depth++;
		node = (Node *) query_tree_mutator((Query *) node, spell_out_node,
										   spelling, 0);
		spelling->depth--;
		return node;
	}
#if PG_VERSION_NUM >= 170000
	if (node && IsA(node, MergeSupportFunc))
		return (Node *) makeVar(spelling->action, 1, TEXTOID, -1,
								exprCollation(node), spelling->depth);
#endif
#if PG_VERSION_NUM >= 180000
	/* An expression of a view's, which is null unless the row exists. */
	if (node && IsA(node, ReturningExpr))
	{
		const ReturningExpr *given = (ReturningExpr *) node;
		Var *row = makeVar(spelling->target, MinTransactionIdAttributeNumber,
						   XIDOID, -1, InvalidOid, given->retlevelsup);
		NullTest *exists = makeNode(NullTest);
		CaseWhen *when = makeNode(CaseWhen);
		CaseExpr *choice = makeNode(CaseExpr);

		row->varreturningtype =
			given->retold ? VAR_RETURNING_OLD : VAR_RETURNING_NEW;
		exists->arg = (Expr *) row;
		exists->nulltesttype = IS_NOT_NULL;
		when->expr = (Expr *) exists;
		when->result =
			(Expr *) spell_out_node((Node *) given->retexpr, spelling);
		choice->casetype = exprType(node);
		choice->casecollid = exprCollation(node);
		choice->args = list_make1(when);
		choice->defresult =
			(Expr *) makeNullConst(exprType(node), -1, exprCollation(node));
		return (Node *) choice;
	}
#endif
	return expression_tree_mutator(node, spell_out_node, spelling);
}

/*
 * Replace what only core's ModifyTable can compute in a RETURNING list.  For
 * merge_action() that is the first column of range table entry "action".
 */
Node *
spell_out_returning(Node *expr, Index target, Index action)
{
	return spell_out_node(expr, &(Spelling){target, action});
}

bool
checks_conflict_before_where(void)
{
	static const int first_releases[] = {150020, 160016, 170012, 180007};

	return atoi(GetConfigOption("server_version_num", false, false)) >=
		   first_releases[PG_MAJORVERSION_NUM - 15];
}
