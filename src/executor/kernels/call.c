/*
 * call.c
 *		Calling a built-in function for a batch, by a kernel or through fmgr.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "executor/kernels/call.h"
#include "executor/kernels/kinds.h"

/* As core does before it runs a function, or here a kernel in its place. */
void
check_may_call(Oid function, Oid role, ObjectType kind)
{
	AclResult access = function_aclcheck(function, role);

	if (access != ACLCHECK_OK)
		aclcheck_error(access, kind, get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

static inline void
set_argument(CallExpr *call, int place, Datum value, bool isnull)
{
	const VectorExpr *arg = list_nth(call->args, place);

	call->fcinfo->args[place] = (NullableDatum){
		value_to_datum(arg->shape, value, &call->numerics[place]), isnull};
}

static inline NullableDatum
invoke(CallExpr *call)
{
	MemoryContext caller = MemoryContextSwitchTo(
		call->base.scope->econtext->ecxt_per_tuple_memory);
	Datum value;

	call->fcinfo->isnull = false;
	value = FunctionCallInvoke(call->fcinfo);
	MemoryContextSwitchTo(caller);
	return (NullableDatum){value, call->fcinfo->isnull};
}

/* With the first and the last argument.  Any between them are constants. */
Datum
call_core(CallExpr *call, Datum a, Datum b)
{
	Scope *scope = call->base.scope;
	int last = call->fcinfo->nargs - 1;
	NullableDatum result;

	if (scope->is_full)
		return 0;
	set_argument(call, 0, a, false);
	for (int i = 1; i < last; i++)
		set_argument(call, i, call->inputs[i].values[0], false);
	if (last > 0)
		set_argument(call, last, b, false);
	result = invoke(call);
	if (result.isnull)
		elog(ERROR, "function %u returned NULL", call->fcinfo->flinfo->fn_oid);

	return scope_keep(scope, call->base.shape, result.value);
}

static void
evaluate_args(CallExpr *call, Selection rows)
{
	foreach_ptr (VectorExpr, arg, call->args)
		call->inputs[foreach_current_index(arg)] = evaluate(arg, rows);
}

static Vector
evaluate_through_fmgr(VectorExpr *base, Selection rows)
{
	CallExpr *call = (CallExpr *) base;
	bool is_strict = call->fcinfo->flinfo->fn_strict;
	bool has_nulls = false;

	evaluate_args(call, rows);
	for (int row = 0; row < rows.count && !base->scope->is_full; row++)
	{
		NullableDatum result = {.isnull = true};
		bool has_null_arg = false;

		for (int i = 0; i < call->fcinfo->nargs; i++)
		{
			set_argument(call, i, call->inputs[i].values[row],
						 vector_is_null(call->inputs[i], row));
			has_null_arg |= call->fcinfo->args[i].isnull;
		}
		if (!(is_strict && has_null_arg))
			result = invoke(call);
		has_nulls |= result.isnull;
		scope_keep_result(base, row, result);
	}
	return vector_in(base->space, has_nulls);
}

/* Run the kernel on just some of the places, and spread out its results. */
static void
run_around_nulls(CallExpr *call, Selection known, int count)
{
	VectorSpace *result = call->base.space;
	Vector a;
	Vector b;

	if (call->compact == NULL)
		call->compact = MemoryContextAlloc(GetMemoryChunkContext(call),
										   3 * sizeof(VectorSpace));
	a = vector_gather((Vector){call->inputs[0].values}, known,
					  &call->compact[0]);
	b = call->fcinfo->nargs == 1
			? a
			: vector_gather(
				  (Vector){call->inputs[call->fcinfo->nargs - 1].values}, known,
				  &call->compact[1]);
	call->kernel.loop(call, a.values, b.values, call->compact[2].values,
					  known.count);

	memset(result->values, 0, count * sizeof(Datum));
	memset(result->isnull, true, count);
	for (int i = 0; i < known.count; i++)
	{
		result->values[known.rows[i]] = call->compact[2].values[i];
		result->isnull[known.rows[i]] = false;
	}
}

static VECTORIZED void
add_nulls(VectorSpace *restrict result, const bool *a, const bool *b, int count)
{
	for (int i = 0; i < count; i++)
	{
		uint8 isnull = ((const uint8 *) a)[i] | ((const uint8 *) b)[i];

		((uint8 *) result->isnull)[i] = isnull;
		result->values[i] &= (Datum) isnull - 1;
	}
}

static Vector
evaluate_kernel(VectorExpr *base, Selection rows)
{
	CallExpr *call = (CallExpr *) base;
	const Vector *a = &call->inputs[0];
	const Vector *b = &call->inputs[call->fcinfo->nargs - 1];
	RowNumber space[VECTOR_ROWS];
	Selection known = first_rows(rows.count);
	bool adds_nulls;

	evaluate_args(call, rows);
	adds_nulls = call->kernel.takes_nulls && (a->isnull || b->isnull);
	if (!adds_nulls)
		known =
			select_not_null(call->inputs, call->fcinfo->nargs, known, space);
	if (known.count < rows.count)
	{
		run_around_nulls(call, known, rows.count);
		return vector_in(base->space, true);
	}

	call->kernel.loop(call, a->values, b->values, base->space->values,
					  rows.count);
	if (adds_nulls)
		add_nulls(base->space, a->isnull ? a->isnull : b->isnull,
				  b->isnull ? b->isnull : a->isnull, rows.count);
	return vector_in(base->space, adds_nulls);
}

static Kernel
find_kernel(Oid function, List *args, Oid collation)
{
	Kernel kernel = arithmetic_kernel(function, args);

	if (kernel.loop == NULL)
		kernel = comparison_kernel(function, collation);
	return kernel.loop ? kernel : text_kernel(function, args, collation);
}

/* Users' functions are left to core, which counts their calls. */
VectorExpr *
compile_call(Scope *scope, Expr *expr, Oid function, List *args, Oid collation)
{
	int nargs = list_length(args);
	FmgrInfo *info;
	CallExpr *call;
	Kernel kernel;

	if (function >= FirstGenbkiObjectId)
		return NULL;
	foreach_ptr (Node, arg, args)
	{
		if (!type_fits_vectors(exprType(arg)))
			return NULL;
	}

	check_may_call(function, GetUserId(), OBJECT_FUNCTION);
	info = palloc(sizeof(FmgrInfo));
	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) expr, info);

	kernel = find_kernel(function, args, collation);
	call =
		new_vector_expr(sizeof(CallExpr), scope, expr,
						kernel.loop ? evaluate_kernel : evaluate_through_fmgr);
	call->kernel = kernel;
	call->args = compile_exprs(scope, args);
	call->inputs = palloc(nargs * sizeof(Vector));
	call->numerics = palloc(nargs * sizeof(NumericSpace));
	call->fcinfo = palloc(SizeForFunctionCallInfo(nargs));
	InitFunctionCallInfoData(*call->fcinfo, info, nargs, collation, NULL, NULL);
	return &call->base;
}
