/*
 * fdw.c
 *		Standing in for the parts of postgres_fdw that fall short.
 *
 * Core gets a wrapper's callbacks by calling its handler, and the function
 * manager lets us step into that call.  Our callbacks take the shards of
 * distributed tables, and pass every other foreign table on.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "cluster/command.h"
#include "commands/commands.h"
#include "compat.h"

static needs_fmgr_hook_type next_needs_fmgr_hook;
static fmgr_hook_type next_fmgr_hook;

static PGFunction stock_handler;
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

static Datum
handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = (FdwRoutine *) DatumGetPointer(stock_handler(fcinfo));

	stock = *routine;
	routine->BeginForeignInsert = begin_insert;
	routine->AnalyzeForeignTable = analyze_table;
	PG_RETURN_POINTER(routine);
}

static bool
is_postgres_fdw_handler(Oid function)
{
	return get_func_rettype(function) == FDW_HANDLEROID &&
		   strcmp(get_func_name(function), "postgres_fdw_handler") == 0;
}

static bool
needs_hook(Oid function)
{
	return (next_needs_fmgr_hook && next_needs_fmgr_hook(function)) ||
		   is_postgres_fdw_handler(function);
}

static void
step_into_call(FmgrHookEventType event, FmgrInfo *function, Datum *arg)
{
	if (next_fmgr_hook)
		next_fmgr_hook(event, function, arg);

	/* Handlers take no arguments, which spares most calls the lookup. */
	if (event == FHET_START && function->fn_nargs == 0 &&
		function->fn_addr != handler &&
		is_postgres_fdw_handler(function->fn_oid))
	{
		stock_handler = function->fn_addr;
		function->fn_addr = handler;
	}
}

void
init_fdw(void)
{
	next_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_hook;
	next_fmgr_hook = fmgr_hook;
	fmgr_hook = step_into_call;
}
