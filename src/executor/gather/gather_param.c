/*
 * gather_param.c
 *		The values that the coordinator computes for a datanode.
 *
 * They are computed before any row is read.  But in CASE WHEN n > 0 THEN 1 / $1
 * END there may be no row that needs the value, and then it must raise no error.
 * So an error is sent in place of its value, for the datanode to raise.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/settings.h"
#include "executor/gather/gather_param.h"

static bool
contains_param(Node *node, ParamKind *kind)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == *kind;
	return expression_tree_walker(node, contains_param, kind);
}

static bool
uses_params(const ExprState *expr, ParamKind kind)
{
	return contains_param((Node *) expr->expr, &kind);
}

/* EXPLAIN alone runs no subplans, and may have no values for $1 and so on. */
bool
is_known_at_start(const ExprState *expr, const ExprContext *econtext)
{
	return !uses_params(expr, PARAM_EXEC) &&
		   (econtext->ecxt_param_list_info || !uses_params(expr, PARAM_EXTERN));
}

static void
evaluate(ExprState *expr, ExprContext *econtext, ParamValue *result)
{
	bool isnull;
	Datum value = ExecEvalExprSwitchContext(expr, econtext, &isnull);

	if (!isnull)
		result->text = portable_text(exprType((Node *) expr->expr), value);
	result->is_known = true;
}

/* A cancellation or a deadlock is no property of the value. */
static bool
may_wait(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category != ERRCODE_OPERATOR_INTERVENTION &&
		   category != ERRCODE_TRANSACTION_ROLLBACK &&
		   category != ERRCODE_CONNECTION_EXCEPTION;
}

static void
try_evaluating(ExprState *expr, ExprContext *econtext, ParamValue *result)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		evaluate(expr, econtext, result);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		result->failure = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;

	if (result->failure && !may_wait(result->failure))
		ReThrowError(result->failure);
}

static ParamValue *
evaluate_param(const GatherParams *params, int place, bool plan_only)
{
	ExprState *expr = list_nth(params->exprs, place);
	ParamValue *result = palloc0(sizeof(ParamValue));

	/* The seed of a sample must outlast a rescan. */
	if (params->values != NIL &&
		contain_volatile_functions((Node *) expr->expr))
	{
		*result = *(ParamValue *) list_nth(params->values, place);
		result->text = pstrdup(result->text);
		return result;
	}
	if (plan_only && !is_known_at_start(expr, params->econtext))
		return result;

	/* A plan cannot run in another subtransaction than it started in. */
	result->is_constant = !uses_params(expr, PARAM_EXEC);
	if (result->is_constant && list_member_int(params->fallible, place) &&
		!IsInParallelMode())
		try_evaluating(expr, params->econtext, result);
	else
		evaluate(expr, params->econtext, result);
	return result;
}

/* Returns ParamValues, which last until the next call. */
List *
evaluate_params(GatherParams *params, bool plan_only)
{
	MemoryContext context;
	MemoryContext caller;
	List *values = NIL;

	if (params->exprs == NIL)
		return NIL;

	context =
		AllocSetContextCreate(params->econtext->ecxt_per_query_memory,
							  "dist_join parameters", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(context);
	for (int i = 0; i < list_length(params->exprs); i++)
		values = lappend(values, evaluate_param(params, i, plan_only));
	MemoryContextSwitchTo(caller);

	if (params->context)
		MemoryContextDelete(params->context);
	params->context = context;
	params->values = values;
	return values;
}

/* Those of the last run, or unknown ones if there was none. */
List *
last_params(const GatherParams *params)
{
	List *values = list_copy(params->values);

	while (list_length(values) < list_length(params->exprs))
		values = lappend(values, palloc0(sizeof(ParamValue)));
	return values;
}

/* As core does when it prepares the expressions that it evaluates itself. */
void
check_functions(List *functions)
{
	foreach_oid (function, functions)
	{
		AclResult result = function_aclcheck(function, GetUserId());

		if (result != ACLCHECK_OK)
			aclcheck_error(result,
						   get_func_prokind(function) == PROKIND_AGGREGATE
							   ? OBJECT_AGGREGATE
							   : OBJECT_FUNCTION,
						   get_func_name(function));
		InvokeFunctionExecuteHook(function);
	}
}
