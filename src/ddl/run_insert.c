/*
 * run_insert.c
 *		Running an INSERT that has been through parse analysis.
 */
#include "postgres.h"

#include "access/xact.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "ddl/run_insert.h"

/*
 * Under the active snapshot, with all that this transaction has done since.
 * Returns the number of rows.
 */
uint64
run_insert(Query *insert, const char *sql, ParamListInfo params,
		   QueryEnvironment *environment)
{
	List *rewritten;
	QueryDesc *query;
	uint64 rows;

	CommandCounterIncrement();
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();

	/* The target is new, so only an event trigger can have given it a rule. */
	rewritten = QueryRewrite(insert);
	if (list_length(rewritten) != 1)
		elog(ERROR, "unexpected rewrite result for INSERT into a new table");

	query = CreateQueryDesc(pg_plan_query(linitial_node(Query, rewritten), sql,
										  CURSOR_OPT_PARALLEL_OK, params),
							sql, GetActiveSnapshot(), InvalidSnapshot,
							None_Receiver, params, environment, 0);
	ExecutorStart(query, 0);
	run_executor_to_end(query);
	ExecutorFinish(query);
	rows = query->estate->es_processed;
	ExecutorEnd(query);
	FreeQueryDesc(query);

	PopActiveSnapshot();
	return rows;
}
