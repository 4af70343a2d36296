/*
 * statement.c
 *		Which snapshots a statement needs on the datanodes.
 *
 * While a statement starts, its scans name their datanodes, and core names the
 * functions that it will call.  Then:
 *
 * - One scan that runs once needs nothing.  Its command takes a snapshot.
 * - More than that, or a cursor, takes a cluster snapshot of its own nodes.
 * - A STABLE function shares its caller's snapshot, and nobody can tell which
 *   nodes it will read.  So the caller takes the others too, as optional ones.
 * - Above READ COMMITTED, the first statement does that for the transaction.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "transaction/command.h"
#include "transaction/readers.h"
#include "transaction/snapshot.h"
#include "transaction/statement.h"

/* What we learn of a statement during ExecutorStart(). */
typedef struct Starting
{
	List *reads;
	bool comes_back;   /* to rows that it has read, to lock or change them */
	bool calls_reader; /* a function that may read under its snapshot */
} Starting;

static Starting *starting = NULL;

/*
 * Such a function has been called outside ExecutorStart(), as by an assignment in
 * PL/pgSQL.  Any nested SELECT of this transaction may then be one of its own.
 */
static bool has_unseen_reader = false;

static const EState *simple_statement = NULL;

List *
add_read(List *reads, Oid serverid, Oid userid)
{
	Read *read = palloc(sizeof(Read));

	*read = (Read){serverid, userid};
	return lappend(reads, read);
}

/* Called as a scan of a datanode is initialized. */
void
will_read(Oid serverid, Oid userid, bool comes_back)
{
	if (starting == NULL)
		return;
	starting->reads = add_read(starting->reads, serverid, userid);
	starting->comes_back |= comes_back;
}

/* Called as a plan node is initialized that will change rows which have been read. */
void
will_come_back(void)
{
	if (starting)
		starting->comes_back = true;
}

/* Called as core prepares to call a function. */
void
will_call(Oid function)
{
	if (!is_reader_in_c(function) &&
		(!may_run_queries(function) ||
		 func_volatile(function) != PROVOLATILE_STABLE))
		return;
	if (starting)
		starting->calls_reader = true;
	else
		has_unseen_reader = true;
}

static void
note_triggers(const EState *estate)
{
	foreach_ptr (ResultRelInfo, target, estate->es_opened_result_relations)
	{
		for (int i = 0;
			 target->ri_TrigDesc && i < target->ri_TrigDesc->numtriggers; i++)
			will_call(target->ri_TrigDesc->triggers[i].tgfoid);
	}
}

/* Could a statement read both datanodes and tables that others write here? */
bool
mixes_nodes(const PlannedStmt *statement)
{
	bool has_local = false;
	bool has_remote = false;

	foreach_node (RangeTblEntry, entry, statement->rtable)
	{
		if (entry->rtekind != RTE_RELATION ||
			entry->relid < FirstNormalObjectId)
			continue;
		has_remote |= entry->relkind == RELKIND_FOREIGN_TABLE ||
					  entry->relkind == RELKIND_PARTITIONED_TABLE;
		has_local |= RELKIND_HAS_TABLE_AM(entry->relkind) &&
					 get_rel_persistence(entry->relid) != RELPERSISTENCE_TEMP;
	}
	return has_local && has_remote;
}

static List *
enlist_for(List *reads)
{
	List *enlisted = NIL;

	foreach_ptr (Read, read, reads)
		enlisted = list_append_unique_ptr(
			enlisted,
			enlist(read->serverid,
				   OidIsValid(read->userid) ? read->userid : GetUserId()));
	return enlisted;
}

static List *
optional_nodes(void)
{
	return coordinates() && schema_is_current() ? get_datanodes() : NIL;
}

/*
 * A statement that also reads the coordinator's tables needs a snapshot of them
 * from inside the gate.  Core has taken one before, so we put a new one in its
 * place, which must be done before any plan node has seen it.  It is left pushed.
 */
static void
replace_snapshot(QueryDesc *query, List *planned_reads)
{
	Snapshot old = query->snapshot;
	List *required = NIL;
	List *optional = NIL;

	/* Parameters may rule out some of the nodes, and functions may add any. */
	if (query->params == NULL || query->params->numParams == 0)
		required = enlist_for(planned_reads);
	foreach_ptr (Datanode, node, optional_nodes())
	{
		bool may_be_read = query->plannedstmt->invalItems != NIL;

		foreach_ptr (Read, read, planned_reads)
			may_be_read |= read->serverid == node->serverid;
		if (may_be_read)
			optional = lappend(optional, node);
	}

	query->snapshot =
		RegisterSnapshot(take_cluster_snapshot(old, required, optional, true));
	UnregisterSnapshot(old);
}

static bool
has_join(PlanState *node, void *context)
{
	return innerPlanState(node) != NULL ||
		   planstate_tree_walker(node, has_join, context);
}

static bool
is_cursor(void)
{
	return ActivePortal && ActivePortal->status == PORTAL_DEFINED &&
		   ActivePortal->visible && ActivePortal->name[0] != '\0';
}

/* Has it at most one scan of a datanode, which runs once and right away? */
static bool
is_simple(QueryDesc *query, List *reads)
{
	return list_length(reads) <= 1 && query->plannedstmt->subplans == NIL &&
		   !is_cursor() && (reads == NIL || !has_join(query->planstate, NULL));
}

static void
check_replicated_tables(const EState *estate)
{
	for (int i = 0; i < estate->es_range_table_size; i++)
	{
		Relation rel = estate->es_relations[i];

		if (rel && get_table_kind(RelationGetRelid(rel)) == TABLE_REPLICATED)
			require_agreement(RelationGetRelid(rel));
	}
}

static void
take_snapshots(QueryDesc *query, const Starting *learned, bool may_be_shared)
{
	Snapshot snapshot = query->snapshot;
	List *reads = learned->reads;

	simple_statement = NULL;
	if (has_cluster_snapshot(snapshot))
		return;

	if (learned->calls_reader || IsolationUsesXactSnapshot() ||
		(may_be_shared && reads != NIL))
	{
		List *optional = optional_nodes();

		if (reads != NIL || optional != NIL)
			take_cluster_snapshot(snapshot, enlist_for(reads), optional, false);
	}
	else if (!is_simple(query, reads))
	{
		if (reads != NIL)
			take_cluster_snapshot(snapshot, enlist_for(reads), NIL, false);
	}

	/* Only a snapshot keeps a row's place from being given to another row. */
	else if (learned->comes_back && reads != NIL)
		defer_cluster_snapshot(snapshot, linitial(enlist_for(reads)));
	else
		simple_statement = query->estate;
}

/*
 * In place of ExecutorStart().  If mixes_nodes(), planned_reads has a Read for
 * each scan in the plan.
 */
void
start_with_snapshots(QueryDesc *query, int eflags,
					 ExecutorStart_hook_type start, List *planned_reads)
{
	Starting *outer = starting;
	Starting own = {NIL};
	bool may_be_shared = query->operation == CMD_SELECT &&
						 ((outer && outer->calls_reader) ||
						  (has_unseen_reader && is_nested_statement()));
	bool replaces = planned_reads != NIL && !may_be_shared &&
					!IsolationUsesXactSnapshot() && !IsInParallelMode() &&
					!has_cluster_snapshot(query->snapshot);
	MemoryContext caller;

	if (replaces)
		replace_snapshot(query, planned_reads);

	PG_TRY();
	{
		starting = &own;
		start(query, eflags);
		note_triggers(query->estate);
	}
	PG_FINALLY();
	{
		starting = outer;
	}
	PG_END_TRY();

	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	take_snapshots(query, &own, may_be_shared);
	if (own.reads != NIL && IsolationUsesXactSnapshot())
		check_replicated_tables(query->estate);
	MemoryContextSwitchTo(caller);

	if (replaces)
		PopActiveSnapshot();
}

/* Was the statement found to need no snapshot but that of its one command? */
bool
is_simple_statement(const EState *estate)
{
	return estate == simple_statement;
}

/* At the end of a transaction. */
void
forget_statements(void)
{
	has_unseen_reader = false;
	simple_statement = NULL;
}
