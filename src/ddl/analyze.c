/*
 * analyze.c
 *		Statistics for foreign tables, from samples taken on the datanodes.
 *
 * Core computes the statistics; we supply the samples.  Of a distributed table's
 * shards we read only some pages.  Any other foreign table may stand for a view, so
 * its datanode reads all of it.
 *
 * The sample of a plain table has only pointers to its wide values.  Ours has the
 * first of them, up to a limit, and then pointers to those over again.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "common/pg_prng.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "postmaster/autovacuum.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/columns.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/config.h"
#include "common/settings.h"
#include "common/typewalk.h"
#include "common/write.h"
#include "ddl/analyze.h"
#include "transaction/command.h"
#include "write/access.h"
#include "write/move.h"
#include "write/read_as_owner.h"

/* Ask for more than needed, so that chance seldom leaves the sample short. */
#define OVERSAMPLING 1.05

/* How many bytes of wide values a sample may hold for each of its rows. */
#define WIDE_BYTES_PER_ROW 512

/* A load pays for a sample of this share of its rows, within limits. */
#define LOAD_SAMPLE_SHARE 0.005
#define LOAD_MIN_TARGET 10
#define LOAD_ROWS_PER_PAGE 8
#define ROWS_PER_TARGET 300 /* as in std_typanalyze() */

/* As whom the shards are sampled, during lock_and_analyze(). */
static Oid sampling_user = InvalidOid;

/* A table's shards are alike, so together they need only one table's sample. */
static int sample_divisor = 1;

static int rows_per_page = 1;

typedef struct ShardSize
{
	double pages;
	double rows;
} ShardSize;

/* Those of one column that have been sent, which last as long as the sample. */
typedef struct WideValues
{
	MemoryContext context;
	List *values;
	int repeats;
} WideValues;

static bool
is_sampled_shard(Relation rel)
{
	return OidIsValid(sampling_user) &&
		   OidIsValid(distributed_table_of(RelationGetRelid(rel)));
}

static List *
ask_shard(Relation shard, const char *sql)
{
	return run_script(
		datanode_of(RelationGetRelid(shard)),
		is_sampled_shard(shard) ? sampling_user : shard->rd_rel->relowner, sql);
}

static char *
shard_name(Relation shard)
{
	return remote_table_name(RelationGetRelid(shard));
}

static ShardSize
shard_size(Relation shard)
{
	char *name = quote_literal_cstr(shard_name(shard));
	List *row = linitial(ask_shard(
		shard,
		is_sampled_shard(shard)
			? psprintf(
				  "SELECT pages, rows FROM dist_join_internal.estimate_size(%s)",
				  name)
			: psprintf("SELECT pg_relation_size(%s) / %d, -1", name, BLCKSZ)));

	return (ShardSize){atof(linitial(row)), atof(lsecond(row))};
}

/* For any foreign table.  The rows are as read_as_owner() would give them. */
static List *
fetch_plain_sample(Relation rel, ShardSize *size, int wanted)
{
	List *attnums = add_stored_columns(NIL, rel);
	List *rows = NIL;

	size->rows = atof(linitial(linitial(
		ask_shard(rel, psprintf("SELECT count(*) FROM %s", shard_name(rel))))));
	foreach_ptr (
		List, values,
		ask_shard(rel, psprintf("SELECT %s FROM %s WHERE random() < %g",
								remote_column_list(rel, attnums, ""),
								shard_name(rel),
								wanted * OVERSAMPLING / Max(size->rows, 1.0))))
	{
		List *row = NIL;

		while (list_length(row) < RelationGetNumberOfAttributes(rel))
			row = lappend(row, NULL);
		foreach_ptr (char, text, values)
		{
			if (text)
				lfirst(list_nth_cell(
					row, list_nth_int(attnums, foreach_current_index(text)) -
							 1)) = psprintf("%c%s", NARROW_PREFIX, text);
		}
		rows = lappend(rows, row);
	}
	return rows;
}

/* Like core, take rows from at most as many pages as rows are wanted, or fewer. */
static List *
fetch_sample(Relation shard, ShardSize size, int wanted)
{
	double page_share = Min(1.0, wanted / Max(size.pages, 1.0) / rows_per_page);
	double row_share = wanted * OVERSAMPLING / Max(size.rows * page_share, 1.0);

	char *query =
		psprintf("SELECT %s FROM %s TABLESAMPLE %s",
				 column_list(RelationGetDescr(shard)), shard_name(shard),
				 page_share < 1.0
					 ? psprintf("SYSTEM (%g) WHERE random() < %g",
								100 * page_share, row_share)
					 : psprintf("BERNOULLI (%g)", 100 * Min(row_share, 1.0)));

	return ask_shard(
		shard,
		read_as_owner_command(shard_name(shard), query, RelationGetDescr(shard),
							  (int64) wanted * WIDE_BYTES_PER_ROW));
}

static Datum
pointer_to(struct varlena *value)
{
	struct varatt_indirect target = {value};
	struct varlena *pointer = palloc(INDIRECT_POINTER_SIZE);

	SET_VARTAG_EXTERNAL(pointer, VARTAG_INDIRECT);
	memcpy(VARDATA_EXTERNAL(pointer), &target, sizeof(target));
	return PointerGetDatum(pointer);
}

/* A value that is not null, from the text that read_as_owner() made of it. */
static Datum
read_value(AttInMetadata *input, int column, char *text, WideValues *wide)
{
	Datum value;

	if (text[0] == '\0' && wide->values == NIL)
		elog(ERROR, "sample lacks a wide value to repeat");
	if (text[0] == '\0')
		return pointer_to(list_nth(
			wide->values, wide->repeats++ % list_length(wide->values)));

	value = InputFunctionCall(&input->attinfuncs[column], text + 1,
							  input->attioparams[column],
							  input->atttypmods[column]);

	if (text[0] == WIDE_PREFIX &&
		TupleDescAttr(input->tupdesc, column)->attlen == -1)
	{
		MemoryContext caller = MemoryContextSwitchTo(wide->context);

		wide->values = lappend(wide->values, PG_DETOAST_DATUM_COPY(value));
		MemoryContextSwitchTo(caller);
	}
	return value;
}

static HeapTuple
read_row(AttInMetadata *input, List *row, WideValues *wide)
{
	Datum *values = palloc0(list_length(row) * sizeof(Datum));
	bool *isnull = palloc(list_length(row) * sizeof(bool));

	foreach_ptr (char, text, row)
	{
		int i = foreach_current_index(text);

		isnull[i] = text == NULL;
		if (text)
			values[i] = read_value(input, i, text, &wide[i]);
	}
	return heap_form_tuple(input->tupdesc, values, isnull);
}

static bool
has_wide_value(List *row)
{
	foreach_ptr (char, text, row)
	{
		if (text && text[0] == WIDE_PREFIX)
			return true;
	}
	return false;
}

static int
acquire_sample(Relation shard, int elevel, HeapTuple *sample, int wanted,
			   double *live_rows, double *dead_rows)
{
	AttInMetadata *input =
		TupleDescGetAttInMetadata(without_domains(RelationGetDescr(shard)));
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "dist_join sample",
												  ALLOCSET_DEFAULT_SIZES);
	int settings = push_portable_settings();
	ShardSize size = shard_size(shard);
	WideValues *wide = palloc(input->tupdesc->natts * sizeof(WideValues));
	List *rows;
	int taken = 0;

	for (int i = 0; i < input->tupdesc->natts; i++)
		wide[i] = (WideValues){.context = caller};
	MemoryContextSwitchTo(scratch);
	if (is_sampled_shard(shard))
	{
		wanted = Max(wanted / sample_divisor, 1);
		rows = fetch_sample(shard, size, wanted);
	}
	else
		rows = fetch_plain_sample(shard, &size, wanted);

	/* Knuth's algorithm S keeps the order, from which correlation comes. */
	foreach_ptr (List, row, rows)
	{
		int left = list_length(rows) - foreach_current_index(row);
		HeapTuple tuple;

		if (pg_prng_double(&pg_global_prng_state) * left >= wanted - taken)
		{
			/* A later row may stand on its wide values. */
			if (has_wide_value(row))
				read_row(input, row, wide);
			continue;
		}
		tuple = read_row(input, row, wide);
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

bool
begin_sampling(Relation shard, AcquireSampleRowsFunc *acquire,
			   BlockNumber *pages)
{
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

/* After a load, autovacuum soon does this properly. */
static void
analyze_shards(Oid table, bool after_load)
{
	run_everywhere(
		datanodes_of_shards(shards_of(table)), sampling_user,
		after_load
			? psprintf(
				  "SET LOCAL default_statistics_target = %d; ANALYZE %s; SET LOCAL default_statistics_target = DEFAULT",
				  LOAD_MIN_TARGET, qualified_name(table))
			: psprintf("ANALYZE %s", qualified_name(table)));
}

static void
analyze_tree(List *tree, List *columns, List *options, bool after_load)
{
	foreach_oid (table, tree)
		analyze_shards(table, after_load);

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
static void
lock_and_analyze(Oid relid, bool with_partitions, List *columns, List *options,
				 bool skip_locked, bool after_load)
{
	Oid outer_user = sampling_user;
	List *tree =
		with_partitions ? distributed_tree(relid) : list_make1_oid(relid);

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
		sampling_user = upkeep_user(relid);
		sample_divisor = 1;
		rows_per_page = after_load ? LOAD_ROWS_PER_PAGE : 1;
		analyze_tree(with_partitions ? distributed_tree(relid) : tree, columns,
					 options, after_load);
	}
	PG_FINALLY();
	{
		sampling_user = outer_user;
	}
	PG_END_TRY();
	PopActiveSnapshot();
}

void
analyze_distributed_table(Oid relid, bool with_partitions, List *columns,
						  List *options, bool skip_locked)
{
	lock_and_analyze(relid, with_partitions, columns, options, skip_locked,
					 false);
}

/* The distributed table that a statement inserts into, if any. */
Oid
inserted_table(const PlannedStmt *stmt)
{
	const Plan *plan = stmt->planTree;
	Oid relid;

	if (stmt->commandType != CMD_INSERT)
		return InvalidOid;
	relid = rt_fetch(is_write_plan(plan)
						 ? write_plan_target(plan)
						 : ((const ModifyTable *) plan)->nominalRelation,
					 stmt->rtable)
				->relid;
	return is_distributed_table(relid) ? relid : InvalidOid;
}

/*
 * Autovacuum never analyzes a partitioned or foreign table, so a load that
 * would have woken it does so itself.  Only the owner's does, since
 * nobody else may ANALYZE.
 */
void
analyze_after_load(Oid relid, uint64 rows)
{
	Relation rel;
	double known_rows;
	double target;
	int settings;
	bool owned;

	if (!dist_join_analyze_after_load || rows <= autovacuum_anl_thresh)
		return;

	rel = table_open(relid, NoLock);
	known_rows = Max(rel->rd_rel->reltuples, 0);
	owned = has_privs_of_role(GetUserId(), rel->rd_rel->relowner);
	table_close(rel, NoLock);

	if (!owned ||
		rows <= autovacuum_anl_thresh + autovacuum_anl_scale * known_rows)
		return;

	target = Max(rows * LOAD_SAMPLE_SHARE / ROWS_PER_TARGET, LOAD_MIN_TARGET);
	settings = push_settings(add_setting(
		NIL, "default_statistics_target",
		psprintf("%d", (int) Min(target, default_statistics_target))));
	lock_and_analyze(relid, true, NIL, NIL, true, true);
	pop_settings(settings);
}
