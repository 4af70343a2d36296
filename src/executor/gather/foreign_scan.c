/*
 * foreign_scan.c
 *		Reading one foreign table, where no GATHER does.
 *
 * A scan of a partition locks nothing.  For FOR UPDATE, core comes back to each row
 * that has passed every condition, in the order of the result.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "catalog/columns.h"
#include "catalog/in_use.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "executor/gather/current_of.h"
#include "executor/gather/foreign_scan.h"
#include "executor/gather/gather_explain.h"
#include "transaction/statement.h"

#define FETCH_GROWTH 4

typedef struct RemoteScan
{
	ForeignScanState *node;
	RemoteQuery *query;
	GatherParams params;
	List *tables; /* core holds a shard open, but not its table */
	Oid userid;	  /* as of the start: another role may fetch from a cursor */
	SubTransactionId subxact; /* that the statement started in */
	RemoteQuery *lock;		  /* made when it is first needed */

	/* The current run. */
	bool has_started;
	Participant *participant;
	int number;		/* of the scan on the datanode, while it has more rows */
	int fetch_rows; /* in the last fetch */
} RemoteScan;

static void *
private_item(const ForeignScanState *node, ForeignPrivate item)
{
	return list_nth(((ForeignScan *) node->ss.ps.plan)->fdw_private, item);
}

static Oid
scan_user(const ForeignScanState *node)
{
	Oid userid = planned_scan_user((ForeignScan *) node->ss.ps.plan,
								   node->ss.ps.state->es_plannedstmt);

	return OidIsValid(userid) ? userid : GetUserId();
}

/* The SQL in a node's plan, which may also be an UPDATE or a DELETE. */
RemoteQuery *
prepare_planned_query(ForeignScanState *node, AclMode needs,
					  GatherParams *params)
{
	Relation rel = node->ss.ss_currentRelation;
	RemoteAccess access = remote_access(rel, scan_user(node), needs);
	Statement statement = {.sql = strVal(private_item(node, FOREIGN_SQL))};
	RemoteQuery *query;

	check_functions(private_item(node, FOREIGN_FUNCTIONS));
	*params = (GatherParams){
		.exprs = ExecInitExprList(((ForeignScan *) node->ss.ps.plan)->fdw_exprs,
								  &node->ss.ps),
		.fallible = private_item(node, FOREIGN_FALLIBLE_PARAMS),
		.econtext = node->ss.ps.ps_ExprContext};

	access.uses_locale |= boolVal(private_item(node, FOREIGN_USES_LOCALE));
	foreach_node (String, type, private_item(node, FOREIGN_PARAM_TYPES))
		statement.param_types = lappend(statement.param_types, strVal(type));
	query = remote_query_create(rel, access, statement,
								private_item(node, FOREIGN_COLUMNS));
	query->is_by_ctid = private_item(node, FOREIGN_CURSOR) != NULL;
	return query;
}

/* The one run of such a query; none if it is for a cursor's row in another shard. */
List *
planned_runs(ForeignScanState *node, const RemoteQuery *query,
			 GatherParams *params)
{
	CurrentOfExpr *cursor = private_item(node, FOREIGN_CURSOR);
	ItemPointerData tid;

	if (cursor == NULL)
		return list_make1(evaluate_params(params, false));
	if (!find_current_row(cursor, params->econtext,
						  RelationGetRelid(query->rel), &tid))
		return NIL;
	return list_make1(
		list_concat(list_make1(ctid_param(query, PointerGetDatum(&tid))),
					evaluate_params(params, false)));
}

void
begin_foreign_scan(ForeignScanState *node, int eflags)
{
	EState *estate = node->ss.ps.state;
	Index rtindex = ((ForeignScan *) node->ss.ps.plan)->scan.scanrelid;
	ExecRowMark *mark = ExecFindRowMark(estate, rtindex, true);
	bool locks_late = mark && RowMarkRequiresRowShareLock(mark->markType);
	RemoteScan *scan;

	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	node->fdw_state = scan = palloc0(sizeof(RemoteScan));
	scan->node = node;
	scan->query = prepare_planned_query(node, ACL_SELECT, &scan->params);
	scan->query->keeps_rows = (eflags & EXEC_FLAG_REWIND) != 0;
	scan->tables =
		hold_tables(list_make1_oid(RelationGetRelid(scan->query->rel)));
	scan->userid = scan_user(node);
	scan->subxact = GetCurrentSubTransactionId();

	/* The copy of the plan that rechecks a row shares the mark. */
	if (locks_late && estate->es_epq_active == NULL)
		mark->ermExtra = scan;
	will_read(scan->query->access.serverid, scan->query->access.userid,
			  locks_late || ExecRelationIsTargetRelation(estate, rtindex));
}

static void
close_scan(RemoteScan *scan)
{
	if (scan->number != 0)
		close_scan_number(scan->participant, scan->number);
	scan->number = 0;
}

/* A cursor outlives a savepoint that is set after it, and a scan opened there would not. */
static bool
must_fetch_all(const RemoteScan *scan)
{
	return boolVal(private_item(scan->node, FOREIGN_IS_SMALL)) ||
		   (IsSubTransaction() &&
			GetCurrentSubTransactionId() != scan->subxact);
}

static int
next_fetch_rows(const RemoteScan *scan)
{
	double limit =
		real_option(table_options(RelationGetRelid(scan->query->rel)),
					"fetch_size", FIRST_FETCH_ROWS);

	return Min(Max((double) scan->fetch_rows * FETCH_GROWTH, FIRST_FETCH_ROWS),
			   limit);
}

static void
fetch_rows(RemoteScan *scan)
{
	Snapshot snapshot = scan->node->ss.ps.state->es_snapshot;
	const RemoteAccess *access = &scan->query->access;
	bool locks = boolVal(private_item(scan->node, FOREIGN_LOCKS_ROWS));
	Command command =
		remote_command(access, TASK_STATEMENT, snapshot->curcid, locks);
	StatementArguments arguments = {NIL};

	if (!scan->has_started)
	{
		arguments.runs = planned_runs(scan->node, scan->query, &scan->params);
		if (arguments.runs == NIL)
		{
			scan->has_started = true;
			return;
		}
		command.snapshot = snapshot;
		if (!must_fetch_all(scan))
		{
			release_sessions();
			scan->participant = enlist(access->serverid, access->userid);
			scan->number = open_scan_number(scan->participant);
		}
		scan->has_started = true;
	}

	arguments.scan = scan->number;
	if (scan->number != 0)
		arguments.rows = scan->fetch_rows = next_fetch_rows(scan);
	command.stands_alone = scan->number == 0 && !locks;
	if (remote_query_run(scan->query, &command, &arguments).processed <
		arguments.rows)
		close_scan(scan);
}

TupleTableSlot *
iterate_foreign_scan(ForeignScanState *node)
{
	RemoteScan *scan = node->fdw_state;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	while (!remote_query_next(scan->query, slot) &&
		   (!scan->has_started || scan->number != 0))
		fetch_rows(scan);
	return slot;
}

void
rescan_foreign_scan(ForeignScanState *node)
{
	RemoteScan *scan = node->fdw_state;

	if (node->ss.ps.chgParam == NULL && scan->query->keeps_rows)
	{
		remote_query_rewind(scan->query);
		return;
	}
	close_scan(scan);
	remote_query_clear(scan->query);
	scan->has_started = false;
	scan->fetch_rows = 0;
}

void
end_foreign_scan(ForeignScanState *node)
{
	RemoteScan *scan = node->fdw_state;

	if (scan == NULL)
		return;
	close_scan(scan);
	remote_query_clear(scan->query);
	remote_query_clear(scan->lock);
	release_tables(scan->tables);
}

void
explain_foreign_scan(ForeignScanState *node, ExplainState *es)
{
	if (es->verbose)
		ExplainPropertyText(
			"Remote SQL", on_one_line(strVal(private_item(node, FOREIGN_SQL))),
			es);
}

static LockTupleMode
lock_mode(RowMarkType type)
{
	switch (type)
	{
		case ROW_MARK_EXCLUSIVE:
			return LockTupleExclusive;
		case ROW_MARK_NOKEYEXCLUSIVE:
			return LockTupleNoKeyExclusive;
		case ROW_MARK_SHARE:
			return LockTupleShare;
		default:
			Assert(type == ROW_MARK_KEYSHARE);
			return LockTupleKeyShare;
	}
}

/* A row that has changed must pass the datanode's conditions too, now here. */
static RemoteQuery *
prepare_lock(const RemoteScan *scan, const ExecRowMark *mark)
{
	const ForeignScan *plan = (ForeignScan *) scan->node->ss.ps.plan;
	MemoryContext caller =
		MemoryContextSwitchTo(scan->node->ss.ps.state->es_query_cxt);
	RemoteQuery *lock = row_lock_create(
		mark->relation,
		remote_access(mark->relation, scan->userid, ACL_SELECT | ACL_UPDATE),
		(Statement){.lock_mode = lock_mode(mark->markType),
					.lock_wait = mark->waitPolicy},
		add_used_columns(list_copy(scan->query->attnums), mark->relation,
						 (Node *) plan->fdw_recheck_quals, ANY_TABLE));

	MemoryContextSwitchTo(caller);
	return lock;
}

/* Lock a row that a scan has returned.  The slot stays empty if it is skipped. */
void
refetch_foreign_row(EState *estate, ExecRowMark *mark, Datum ctid,
					TupleTableSlot *slot, bool *updated)
{
	RemoteScan *scan = mark->ermExtra;
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join row lock", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	if (scan->lock == NULL)
		scan->lock = prepare_lock(scan, mark);
	*updated = row_lock_run(scan->lock, estate, ctid).has_newer_version;

	/* Core notes this only for a plain table. */
	if (remote_query_next(scan->lock, slot))
		mark->curCtid = slot->tts_tid;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
