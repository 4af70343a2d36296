/*
 * aggregate.c
 *		Running any aggregate through its own functions.
 *
 * This is a hack in one respect.  Those functions ask core whether an Agg node is calling
 * them, and for its memory, and core offers no way to be such a caller.  So they are shown
 * an AggState that has just the fields which AggCheckCallContext() and its kin read.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "executor/execExpr.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/tlist.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "executor/kernels/aggregate.h"
#include "executor/kernels/kinds.h"

typedef struct CoreAggregate
{
	AggState *caller;
	AggStatePerTrans transition; /* has the state's type and initial value */
	FunctionCallInfo advance;
	FunctionCallInfo finish; /* final or serialization function; NULL if none */
	Shape *shapes;			 /* of the arguments */
	NumericSpace *numerics;
} CoreAggregate;

typedef struct CoreState
{
	NullableDatum current;
	bool has_begun;
	bool lacks_value; /* it is null only for lack of an initial value */
} CoreState;

static Form_pg_aggregate
aggregate_form(const Aggref *aggref, HeapTuple *tuple)
{
	*tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));
	if (!HeapTupleIsValid(*tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
	return (Form_pg_aggregate) GETSTRUCT(*tuple);
}

/*
 * Those that sort their input, and those that combine parallel workers' states, are core's.  A
 * FILTER may be compiled twice, and two copies of a subquery would not both notice a rescan.
 */
bool
can_aggregate(const Aggref *aggref)
{
	return !contain_subplans((Node *) aggref->aggfilter) &&
		   aggref->aggkind == AGGKIND_NORMAL && aggref->aggorder == NIL &&
		   aggref->aggdistinct == NIL &&
		   !DO_AGGSPLIT_COMBINE(aggref->aggsplit) &&
		   type_fits_vectors(aggref->aggtype) && aggref->aggtype != INTERNALOID;
}

/* The aggregate's owner must be allowed to call its functions. */
static FunctionCallInfo
prepare_call(const Aggregate *aggregate, Oid function, Expr *expr, int nargs)
{
	FunctionCallInfo fcinfo = palloc(SizeForFunctionCallInfo(nargs));
	FmgrInfo *info = palloc(sizeof(FmgrInfo));
	HeapTuple tuple =
		SearchSysCache1(PROCOID, ObjectIdGetDatum(aggregate->aggref->aggfnoid));
	Oid owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;

	ReleaseSysCache(tuple);
	check_may_call(function, owner, OBJECT_FUNCTION);
	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) expr, info);
	InitFunctionCallInfoData(*fcinfo, info, nargs,
							 aggregate->aggref->inputcollid,
							 (Node *) aggregate->core->caller, NULL);
	for (int i = 0; i < nargs; i++)
		fcinfo->args[i] = (NullableDatum){.isnull = true};
	return fcinfo;
}

static void
look_up_functions(Aggregate *aggregate, const FormData_pg_aggregate *form)
{
	Aggref *aggref = aggregate->aggref;
	CoreAggregate *core = aggregate->core;
	Oid types[FUNC_MAX_ARGS];
	int nargs = get_aggregate_argtypes(aggref, types);
	int nfinal = form->aggfinalextra ? nargs + 1 : 1;
	Expr *expr;

	build_aggregate_transfn_expr(types, nargs, 0, aggref->aggvariadic,
								 aggref->aggtranstype, aggref->inputcollid,
								 form->aggtransfn, InvalidOid, &expr, NULL);
	core->advance = prepare_call(aggregate, form->aggtransfn, expr, nargs + 1);

	if (!DO_AGGSPLIT_SKIPFINAL(aggref->aggsplit) &&
		OidIsValid(form->aggfinalfn))
	{
		build_aggregate_finalfn_expr(types, nfinal, aggref->aggtranstype,
									 aggref->aggtype, aggref->inputcollid,
									 form->aggfinalfn, &expr);
		core->finish = prepare_call(aggregate, form->aggfinalfn, expr, nfinal);
	}
	else if (DO_AGGSPLIT_SERIALIZE(aggref->aggsplit) &&
			 aggref->aggtranstype == INTERNALOID)
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &expr);
		core->finish = prepare_call(aggregate, form->aggserialfn, expr, 1);
	}
}

static void
set_up_core(Aggregate *aggregate)
{
	Aggref *aggref = aggregate->aggref;
	CoreAggregate *core = aggregate->core = palloc0(sizeof(CoreAggregate));
	AggStatePerTrans transition = core->transition =
		palloc0(sizeof(AggStatePerTransData));
	HeapTuple tuple;
	Form_pg_aggregate form = aggregate_form(aggref, &tuple);
	Datum initial =
		SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval,
						&transition->initValueIsNull);

	transition->aggref = aggref;
	get_typlenbyval(aggref->aggtranstype, &transition->transtypeLen,
					&transition->transtypeByVal);
	if (!transition->initValueIsNull)
	{
		Oid input;
		Oid ioparam;

		getTypeInputInfo(aggref->aggtranstype, &input, &ioparam);
		transition->initValue = OidInputFunctionCall(
			input, TextDatumGetCString(initial), ioparam, -1);
	}

	core->caller = makeNode(AggState);
	core->caller->curaggcontext = aggregate->states;
	core->caller->tmpcontext = aggregate->scratch;
	core->caller->curpertrans = transition;
	core->shapes = shapes_of_exprs(get_tlist_exprs(aggref->args, true));
	core->numerics = palloc(list_length(aggref->args) * sizeof(NumericSpace));
	look_up_functions(aggregate, form);
	ReleaseSysCache(tuple);
}

static Datum
copy_for_state(const Aggregate *aggregate, Datum value)
{
	const AggStatePerTransData *transition = aggregate->core->transition;
	MemoryContext caller =
		MemoryContextSwitchTo(aggregate->states->ecxt_per_tuple_memory);

	value =
		datumCopy(value, transition->transtypeByVal, transition->transtypeLen);
	MemoryContextSwitchTo(caller);
	return value;
}

static void
begin_state(const Aggregate *aggregate, CoreState *state)
{
	const AggStatePerTransData *transition = aggregate->core->transition;

	state->has_begun = true;
	state->current.isnull = state->lacks_value = transition->initValueIsNull;
	if (!state->lacks_value)
		state->current.value = copy_for_state(aggregate, transition->initValue);
}

/* With the arguments in place, by the rules of CREATE AGGREGATE. */
static void
advance_state(const Aggregate *aggregate, CoreState *state)
{
	const CoreAggregate *core = aggregate->core;
	FunctionCallInfo fcinfo = core->advance;
	Datum next;

	if (!state->has_begun)
		begin_state(aggregate, state);
	if (fcinfo->flinfo->fn_strict && state->current.isnull)
	{
		if (state->lacks_value)
			state->current = (NullableDatum){
				copy_for_state(aggregate, fcinfo->args[1].value)};
		state->lacks_value = false;
		return;
	}

	fcinfo->args[0] = state->current;
	fcinfo->isnull = false;
	next = FunctionCallInvoke(fcinfo);
	if (!core->transition->transtypeByVal && next != state->current.value)
		next = ExecAggCopyTransValue(core->caller, core->transition, next,
									 fcinfo->isnull, state->current.value,
									 state->current.isnull);
	state->current = (NullableDatum){next, fcinfo->isnull};
}

static void
advance_by_core(Aggregate *aggregate, const Vector *args, Selection rows,
				char *const *groups)
{
	const CoreAggregate *core = aggregate->core;
	ExprContext *scratch = aggregate->scratch;
	MemoryContext caller = CurrentMemoryContext;

	for (int i = 0; i < rows.count; i++)
	{
		RowNumber row = rows.rows[i];

		/* Core leaves us in the states' memory when it has copied one. */
		MemoryContextSwitchTo(scratch->ecxt_per_tuple_memory);
		for (int arg = 0; arg < core->advance->nargs - 1; arg++)
			core->advance->args[arg + 1] = (NullableDatum){
				value_to_datum(core->shapes[arg], args[arg].values[row],
							   &core->numerics[arg]),
				vector_is_null(args[arg], row)};
		advance_state(aggregate,
					  (CoreState *) (groups[row] + aggregate->offset));
		ResetExprContext(scratch);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
}

static NullableDatum
final_datum(const Aggregate *aggregate, CoreState *state)
{
	FunctionCallInfo fcinfo = aggregate->core->finish;
	NullableDatum result;

	if (!state->has_begun)
		begin_state(aggregate, state);
	result = state->current;
	result.value = MakeExpandedObjectReadOnly(
		result.value, result.isnull, aggregate->core->transition->transtypeLen);
	if (fcinfo == NULL)
		return result;
	if (fcinfo->flinfo->fn_strict && (result.isnull || fcinfo->nargs > 1))
		return (NullableDatum){.isnull = true};

	fcinfo->args[0] = result;
	fcinfo->isnull = false;
	result.value = FunctionCallInvoke(fcinfo);
	result.isnull = fcinfo->isnull;
	return result;
}

static NullableDatum
finish_by_core(Aggregate *aggregate, void *state)
{
	NullableDatum result = final_datum(aggregate, state);

	if (!result.isnull)
		result.value = value_from_datum(aggregate->shape, result.value);
	return result;
}

/* What core's partial aggregate would pass on, had it seen just this value. */
Datum
core_partial_state(Aggregate *aggregate, Datum only_value)
{
	AggState *caller = aggregate->core->caller;
	CoreState state = {0};
	Datum result;

	/* The state is needed only for the moment. */
	caller->curaggcontext = caller->tmpcontext;
	aggregate->core->advance->args[1] = (NullableDatum){only_value};
	advance_state(aggregate, &state);
	result = final_datum(aggregate, &state).value;
	caller->curaggcontext = aggregate->states;
	return result;
}

/* The caller sets the offset. */
Aggregate *
aggregate_create(Aggref *aggref, ExprContext *states, ExprContext *scratch)
{
	Aggregate *aggregate = palloc0(sizeof(Aggregate));

	check_may_call(aggref->aggfnoid, GetUserId(), OBJECT_AGGREGATE);
	aggregate->aggref = aggref;
	aggregate->shape = shape_of(aggref->aggtype);
	aggregate->states = states;
	aggregate->scratch = scratch;
	set_up_core(aggregate);

	aggregate->methods = aggregate_kernel(aggref, &aggregate->option);
	aggregate->may_be_large = aggregate->methods.advance == NULL &&
							  (aggref->aggtranstype == INTERNALOID ||
							   get_typlen(aggref->aggtranstype) < 0 ||
							   aggregate->shape.form == FORM_VARLENA);
	if (aggregate->methods.advance == NULL)
		aggregate->methods = (AggregateMethods){
			advance_by_core, finish_by_core, sizeof(CoreState),
			aggregate->core->advance->flinfo->fn_strict};
	return aggregate;
}
