/*
 * session.c
 *		Borrowing postgres_fdw's session with a datanode.
 *
 * Any other connection would miss the transaction's own writes and could wait
 * on its locks.  postgres_fdw exports no accessor, but beginning a scan opens
 * or reuses the session, brings its transaction and savepoints up to date, and
 * leaves the connection in the scan's state.  All knowledge of postgres_fdw's
 * private structures is in this file.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "session/session.h"
#include "common/compat.h"
#include "transaction/transaction.h"

/* How postgres_fdw's PgFdwScanState begins. */
typedef struct FdwScanState
{
	Relation rel;
	TupleDesc tupdesc;
	void *attinmeta;
	char *query;
	List *retrieved_attrs;
	PGconn *conn;
} FdwScanState;

void (*session_release_hook)(void) = NULL;

static bool layout_differs = false;

/* Make every session idle, because postgres_fdw may be about to use it. */
void
release_sessions(void)
{
	if (session_release_hook)
		session_release_hook();
}

/* A scan that postgres_fdw can begin, and that is never run. */
static ForeignScanState *
make_stand_in_scan(EState *estate, Oid foreign_table, Oid userid, char *query,
				   List *attrs)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	ForeignScan *plan = makeNode(ForeignScan);
	ForeignScanState *scan = makeNode(ForeignScanState);

	rte->rtekind = RTE_RELATION;
	rte->relid = foreign_table;
	estate->es_range_table = list_make1(rte);
	estate->es_range_table_size = 1;

	/* With no scanrelid it passes for a join, which opens no relation. */
	plan->operation = CMD_SELECT;
	plan->fdw_private = list_make3(makeString(query), attrs, makeInteger(1));
	set_foreign_scan_user(plan, rte, userid);

	scan->ss.ps.plan = &plan->scan.plan;
	scan->ss.ps.state = estate;
	scan->ss.ss_ScanTupleSlot =
		MakeTupleTableSlot(CreateTemplateTupleDesc(0), &TTSOpsVirtual);
	return scan;
}

/* Only for enlist(), through which the commit learns of the session. */
PGconn *
open_session(Oid foreign_table, Oid userid)
{
	EState *estate;
	MemoryContext caller;
	char query[] = "";
	List *attrs;
	ForeignScanState *scan;
	const FdwScanState *state;
	PGconn *conn;

	release_sessions();

	estate = CreateExecutorState();
	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	attrs = list_make1_int(0);
	scan = make_stand_in_scan(estate, foreign_table, userid, query, attrs);
	GetFdwRoutineByRelId(foreign_table)->BeginForeignScan(scan, 0);

	state = scan->fdw_state;
	if (state == NULL || state->query != query ||
		state->retrieved_attrs != attrs)
	{
		layout_differs = true;
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("dist_join cannot use this version of postgres_fdw"),
				errhint("Install a release of dist_join that supports it."));
	}
	conn = state->conn;

	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);
	return conn;
}

/*
 * The idle session of a user (InvalidOid for the current one) with the server
 * of a foreign table, inside the current transaction and savepoint.  Borrow
 * again before every command: postgres_fdw may have used or replaced it.
 */
PGconn *
borrow_session(Oid foreign_table, Oid userid)
{
	return enlist_writer(foreign_table, userid)->connection->conn;
}

/* The same for a command that writes nothing, which keeps the commit cheap. */
PGconn *
borrow_session_to_read(Oid foreign_table, Oid userid)
{
	return enlist(foreign_table, userid)->connection->conn;
}

/* False once postgres_fdw has turned out not to be as this file expects. */
bool
sessions_can_be_borrowed(void)
{
	return !layout_differs;
}
