/*
 * analyze.c
 *		Statistics for distributed tables, from samples taken on the datanodes.
 *
 * Core computes the statistics; we supply the samples.  postgres_fdw reads
 * whole shards for them on 15, and on later versions those not yet analyzed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "common/pg_prng.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "postmaster/autovacuum.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "cluster/command.h"
#include "commands/commands.h"
#include "commands/load.h"
#include "commands/move.h"
#include "compat.h"
#include "settings.h"

/* Ask for more than needed, so that chance seldom leaves the sample short. */
#define OVERSAMPLING 1.05

/* A table's shards are alike, so together they need only one table's sample. */
static int sample_divisor = 1;

typedef struct ShardSize
{
	double pages;
	double rows;
} ShardSize;

static List *
ask_shard(Relation shard, const char *sql)
{
	Datanode *node = datanode_of(RelationGetRelid(shard));

	return run_command(node, command_user(node), sql);
}

static char *
shard_name(Relation shard)
{
	return qualified_name(distributed_table_of(RelationGetRelid(shard)));
}

static ShardSize
shard_size(Relation shard)
{
	List *row = linitial(ask_shard(
		shard,
		psprintf("SELECT pages, rows FROM dist_join_internal.estimate_size(%s)",
				 quote_literal_cstr(shard_name(shard)))));

	return (ShardSize){atof(linitial(row)), atof(lsecond(row))};
}

/* Like core, take rows from at most as many pages as rows are wanted. */
static List *
fetch_sample(Relation shard, ShardSize size, int wanted)
{
	double page_share = Min(1.0, wanted / Max(size.pages, 1.0));
	double row_share = wanted * OVERSAMPLING / Max(size.rows * page_share, 1.0);

	return ask_shard(
		shard,
		psprintf("SELECT %s FROM %s TABLESAMPLE %s",
				 column_list(RelationGetDescr(shard)), shard_name(shard),
				 page_share < 1.0
					 ? psprintf("SYSTEM (%g) WHERE random() < %g",
								100 * page_share, row_share)
					 : psprintf("BERNOULLI (%g)", 100 * Min(row_share, 1.0))));
}

static int
acquire_sample(Relation shard, int elevel, HeapTuple *sample, int wanted,
			   double *live_rows, double *dead_rows)
{
	AttInMetadata *input = TupleDescGetAttInMetadata(RelationGetDescr(shard));
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "dist_join sample",
												  ALLOCSET_DEFAULT_SIZES);
	int settings = push_portable_settings();
	ShardSize size = shard_size(shard);
	List *rows;
	int taken = 0;

	wanted = Max(wanted / sample_divisor, 1);
	MemoryContextSwitchTo(scratch);
	rows = fetch_sample(shard, size, wanted);

	/* Knuth's algorithm S keeps the order, from which correlation comes. */
	foreach_ptr (List, row, rows)
	{
		int left = list_length(rows) - foreach_current_index(row);
		HeapTuple tuple;

		if (pg_prng_double(&pg_global_prng_state) * left >= wanted - taken)
			continue;
		tuple = tuple_from_row(input, row);
		MemoryContextSwitchTo(caller);
		sample[taken++] = heap_copytuple(tuple);
		MemoryContextSwitchTo(scratch);
	}
	*live_rows = Max(size.rows, taken);
	*dead_rows = 0;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	pop_settings(settings);

	ereport(elevel,
			errmsg("\"%s\": %d rows in sample, %.0f estimated total rows",
				   RelationGetRelationName(shard), taken, *live_rows));
	return taken;
}

/* Returns false unless analyze_distributed_table() has led here. */
bool
begin_sampling(Relation shard, AcquireSampleRowsFunc *acquire,
			   BlockNumber *pages)
{
	if (!OidIsValid(acting_user) ||
		!OidIsValid(distributed_table_of(RelationGetRelid(shard))))
		return false;

	*acquire = acquire_sample;
	*pages = shard_size(shard).pages;
	return true;
}

/* Core's ANALYZE of exactly these relations, without their partitions. */
static void
analyze_locally(List *relids, List *columns, List *options)
{
	VacuumStmt *stmt = makeNode(VacuumStmt);

	stmt->options = options;
	foreach_oid (relid, relids)
		stmt->rels =
			lappend(stmt->rels, makeVacuumRelation(NULL, relid, columns));
	if (relids != NIL)
		ExecVacuum(make_parsestate(NULL), stmt, false);
}

static void
analyze_tree(List *tree, List *columns, List *options)
{
	foreach_oid (table, tree)
		run_everywhere(datanodes_of_shards(shards_of(table)),
					   psprintf("ANALYZE %s", qualified_name(table)));

	analyze_locally(tree, columns, options);
	foreach_oid (table, tree)
	{
		List *shards = shards_of(table);

		sample_divisor = list_length(shards);
		analyze_locally(shards, columns, options);
	}
}

/*
 * Analyze a distributed table, its partitions and their shards.  The locks
 * come first: two transactions could deadlock across datanodes unnoticed.
 */
void
analyze_distributed_table(Oid relid, List *columns, List *options,
						  bool skip_locked)
{
	Oid outer_acting_user = acting_user;
	List *tree = distributed_tree(relid);

	require_current_schema();
	foreach_oid (table, tree)
	{
		if (!skip_locked)
			LockRelationOid(table, ShareUpdateExclusiveLock);
		else if (!ConditionalLockRelationOid(table, ShareUpdateExclusiveLock))
			return;
	}
	if (!is_distributed_table(relid))
		return;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	PG_TRY();
	{
		acting_user = owner_session_user(relid);
		sample_divisor = 1;
		analyze_tree(distributed_tree(relid), columns, options);
	}
	PG_FINALLY();
	{
		acting_user = outer_acting_user;
	}
	PG_END_TRY();
	PopActiveSnapshot();
}

/*
 * Autovacuum never analyzes a partitioned or foreign table, so a load that
 * would have woken it does so itself.  It must be the owner's, whose session
 * alone sees the new rows.
 */
void
analyze_after_load(Oid relid, uint64 rows)
{
	Relation rel;
	double known_rows;
	bool owned;

	if (!dist_join_analyze_after_load || rows <= autovacuum_anl_thresh)
		return;

	rel = table_open(relid, NoLock);
	known_rows = Max(rel->rd_rel->reltuples, 0);
	owned = has_privs_of_role(GetUserId(), rel->rd_rel->relowner);
	table_close(rel, NoLock);

	if (owned &&
		rows > autovacuum_anl_thresh + autovacuum_anl_scale * known_rows)
		analyze_distributed_table(relid, NIL, NIL, true);
}
