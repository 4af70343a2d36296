/*
 * fdw_hook.c
 *		Replacing some of postgres_fdw's callbacks.
 *
 * Core gets a wrapper's callbacks by calling its handler, and the function
 * manager lets us step into that call.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "utils/syscache.h"

#include "session/fdw_hook.h"

#define MAX_AMENDMENTS 4

static needs_fmgr_hook_type next_needs_fmgr_hook;
static fmgr_hook_type next_fmgr_hook;

static PGFunction stock_handler;
static FdwAmendment amendments[MAX_AMENDMENTS];
static int namendments = 0;

static Datum
handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = (FdwRoutine *) DatumGetPointer(stock_handler(fcinfo));

	for (int i = 0; i < namendments; i++)
		amendments[i](routine);
	PG_RETURN_POINTER(routine);
}

static bool
is_stock_handler(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;
	bool found;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	found = form->prolang == ClanguageId &&
			strcmp(NameStr(form->proname), "postgres_fdw_handler") == 0;
	ReleaseSysCache(tuple);
	return found;
}

static bool
wants_function(Oid function)
{
	return (next_needs_fmgr_hook && next_needs_fmgr_hook(function)) ||
		   is_stock_handler(function);
}

static void
step_into_call(FmgrHookEventType event, FmgrInfo *function, Datum *arg)
{
	if (next_fmgr_hook)
		next_fmgr_hook(event, function, arg);

	/* Handlers take no arguments, which spares most calls the lookup. */
	if (event == FHET_START && function->fn_nargs == 0 &&
		function->fn_addr != handler && is_stock_handler(function->fn_oid))
	{
		stock_handler = function->fn_addr;
		function->fn_addr = handler;
	}
}

/*
 * At load time.  Each amendment sees the callbacks that earlier ones have left.
 */
void
amend_postgres_fdw(FdwAmendment amendment)
{
	if (namendments == MAX_AMENDMENTS)
		elog(ERROR, "too many amendments to postgres_fdw");

	if (namendments == 0)
	{
		next_needs_fmgr_hook = needs_fmgr_hook;
		needs_fmgr_hook = wants_function;
		next_fmgr_hook = fmgr_hook;
		fmgr_hook = step_into_call;
	}
	amendments[namendments++] = amendment;
}
