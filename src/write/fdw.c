/*
 * fdw.c
 *		Standing in for the parts of postgres_fdw that fall short.
 *
 * Our callbacks take the shards of distributed tables, and pass every other
 * foreign table on.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "transaction/command.h"
#include "session/fdw_hook.h"
#include "ddl/commands.h"
#include "common/compat.h"

static FdwRoutine stock;

/* Have a statement insert row by row through these callbacks. */
void
take_over_insert(ResultRelInfo *shard, void *state,
				 ExecForeignInsert_function insert,
				 EndForeignInsert_function end)
{
	/* This copy of the routine is the statement's own. */
	shard->ri_FdwState = state;
	shard->ri_FdwRoutine->ExecForeignInsert = insert;
	shard->ri_FdwRoutine->ExecForeignBatchInsert = NULL;
	shard->ri_FdwRoutine->GetForeignModifyBatchSize = NULL;
	shard->ri_FdwRoutine->EndForeignInsert = end;
}

static void
begin_insert(ModifyTableState *state, ResultRelInfo *shard)
{
	bool ours = shard->ri_RootResultRelInfo != NULL &&
				OidIsValid(distributed_table_of(
					RelationGetRelid(shard->ri_RelationDesc)));

	if (!ours ||
		!(begin_upsert(state, shard) || begin_bulk_insert(state, shard)))
		stock.BeginForeignInsert(state, shard);
}

static bool
analyze_table(Relation rel, AcquireSampleRowsFunc *acquire, BlockNumber *pages)
{
	return begin_sampling(rel, acquire, pages) ||
		   stock.AnalyzeForeignTable(rel, acquire, pages);
}

static void
amend(FdwRoutine *routine)
{
	stock = *routine;
	routine->BeginForeignInsert = begin_insert;
	routine->AnalyzeForeignTable = analyze_table;
}

void
init_fdw(void)
{
	amend_postgres_fdw(amend);
}
