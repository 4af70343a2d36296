/*
 * partial_agg.c
 *		The two phases of any aggregate that core could run in parallel.
 *
 * SQL cannot ask for an aggregate's state.  So partial_agg(name, arguments...) runs the named
 * aggregate's transition function and returns the state, and combine_agg() runs its combine
 * and final functions on those.  A state is a batch of one row, whose reader checks its types.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "common/partial_state.h"
#include "transport/batch.h"

/* Which aggregate, for what arguments.  Parallel workers pass this on with a state. */
typedef struct Call
{
	Oid aggregate;
	Oid collation;
	int nargs;
	Oid types[FUNC_MAX_ARGS];
} Call;

#define CALL_SIZE(nargs) (offsetof(Call, types) + (nargs) * sizeof(Oid))

typedef struct Wrapped
{
	Call call;
	FormData_pg_aggregate form;
	Oid result_type;
	Oid state_type;
	int16 length;
	bool by_value;
	NullableDatum initial;
	FmgrInfo transition;
	FmgrInfo combine;
	FmgrInfo final;

	/* Of a state of type internal, a batch has the serialized form and this. */
	int64 signature;
	RowCodec *codec;
} Wrapped;

typedef struct State
{
	Wrapped *wrapped;
	NullableDatum current;
	bool is_unset; /* it is null only for lack of an initial value */
} State;

/* Anyone may call our aggregates, so do what the parser would.  Returns the result's type. */
static Oid
check_call(const Call *call, List *types)
{
	AclResult access = function_aclcheck(call->aggregate, GetUserId());
	Oid *declared;
	int nargs;
	Oid result = get_func_signature(call->aggregate, &declared, &nargs);
	bool fits;

	if (access != ACLCHECK_OK)
		aclcheck_error(access, OBJECT_AGGREGATE,
					   get_func_name(call->aggregate));

	fits = nargs == call->nargs &&
		   check_generic_type_consistency(call->types, declared, nargs) &&
		   has_portable_state(call->aggregate, types);
	if (fits)
		result = enforce_generic_type_consistency(call->types, declared, nargs,
												  result, false);
	for (int i = 0; fits && i < nargs; i++)
		fits = declared[i] == ANYOID ||
			   IsBinaryCoercible(call->types[i], declared[i]);
	if (!fits)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("aggregate %s cannot run in two phases with these arguments",
				   format_procedure(call->aggregate)));
	return result;
}

static void
look_up_functions(Wrapped *wrapped)
{
	Call *call = &wrapped->call;
	const FormData_pg_aggregate *form = &wrapped->form;
	Oid state = wrapped->state_type;
	Expr *expr;

	build_aggregate_transfn_expr(call->types, call->nargs, 0, false, state,
								 call->collation, form->aggtransfn, InvalidOid,
								 &expr, NULL);
	fmgr_info(form->aggtransfn, &wrapped->transition);
	fmgr_info_set_expr((Node *) expr, &wrapped->transition);

	build_aggregate_transfn_expr(&state, 1, 0, false, state, call->collation,
								 form->aggcombinefn, InvalidOid, &expr, NULL);
	fmgr_info(form->aggcombinefn, &wrapped->combine);
	fmgr_info_set_expr((Node *) expr, &wrapped->combine);

	if (!OidIsValid(form->aggfinalfn))
		return;
	build_aggregate_finalfn_expr(
		call->types, form->aggfinalextra ? call->nargs + 1 : 1, state,
		wrapped->result_type, call->collation, form->aggfinalfn, &expr);
	fmgr_info(form->aggfinalfn, &wrapped->final);
	fmgr_info_set_expr((Node *) expr, &wrapped->final);
}

/* The same on every node.  Only a superuser can make an aggregate that needs one. */
static int64
signature_of(const Call *call)
{
	char *name = format_procedure_qualified(call->aggregate);

	for (int i = 0; i < call->nargs; i++)
	{
		if (call->types[i] < FirstGenbkiObjectId)
			name = psprintf("%s %u", name, call->types[i]);
	}
	return hash_bytes_extended((unsigned char *) name, strlen(name), 0);
}

static Wrapped *
wrap(const Call *call)
{
	Wrapped *wrapped = palloc0(sizeof(Wrapped));
	List *types = NIL;
	HeapTuple tuple;
	TupleDesc desc;
	Datum initial;

	for (int i = 0; i < call->nargs; i++)
		types = lappend_oid(types, call->types[i]);
	wrapped->call = *call;
	wrapped->result_type = check_call(call, types);
	wrapped->state_type = state_type_of(call->aggregate, types);
	get_typlenbyval(wrapped->state_type, &wrapped->length, &wrapped->by_value);

	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggregate));
	memcpy(&wrapped->form, GETSTRUCT(tuple),
		   offsetof(FormData_pg_aggregate, aggmtransspace));
	initial = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval,
							  &wrapped->initial.isnull);
	if (!wrapped->initial.isnull)
	{
		Oid input;
		Oid ioparam;

		getTypeInputInfo(wrapped->state_type, &input, &ioparam);
		wrapped->initial.value = OidInputFunctionCall(
			input, TextDatumGetCString(initial), ioparam, -1);
	}
	ReleaseSysCache(tuple);
	look_up_functions(wrapped);

	if (wrapped->state_type == INTERNALOID)
	{
		desc = CreateTemplateTupleDesc(2);
		TupleDescInitEntry(desc, 1, NULL, BYTEAOID, -1, 0);
		TupleDescInitEntry(desc, 2, NULL, INT8OID, -1, 0);
		wrapped->signature = signature_of(call);
	}
	else
	{
		desc = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(desc, 1, NULL, wrapped->state_type, -1, 0);
	}
	wrapped->codec = codec_create(desc, desc->natts);
	return wrapped;
}

/* This lasts for the query. */
static Wrapped *
keep_wrapped(FunctionCallInfo fcinfo, const Call *call)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

	fcinfo->flinfo->fn_extra = wrap(call);
	MemoryContextSwitchTo(caller);
	return fcinfo->flinfo->fn_extra;
}

/* The aggregate that is named among our own aggregate's arguments, and followed by its own. */
static Wrapped *
named_aggregate(FunctionCallInfo fcinfo, int place)
{
	const Aggref *own;
	const Const *name;
	Call call = {0};

	if (fcinfo->flinfo->fn_extra)
		return fcinfo->flinfo->fn_extra;

	own = AggGetAggref(fcinfo);
	name = own && !own->aggvariadic
			   ? (Const *) list_nth_node(TargetEntry, own->args, place)->expr
			   : NULL;
	if (name == NULL || !IsA(name, Const) ||
		name->consttype != REGPROCEDUREOID || name->constisnull)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"the aggregate must be named by a constant of type regprocedure"));

	call.aggregate = DatumGetObjectId(name->constvalue);
	call.collation = own->inputcollid;
	for (int i = place + 1; i < list_length(own->args); i++)
		call.types[call.nargs++] =
			exprType((Node *) list_nth_node(TargetEntry, own->args, i)->expr);
	return keep_wrapped(fcinfo, &call);
}

static MemoryContext
state_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR,
			 "aggregate support function called in non-aggregate context");
	return context;
}

static Datum
copy_for_state(FunctionCallInfo fcinfo, const Wrapped *wrapped, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(state_context(fcinfo));

	value = datumCopy(value, wrapped->by_value, wrapped->length);
	MemoryContextSwitchTo(caller);
	return value;
}

static State *
begin_state(FunctionCallInfo fcinfo, Wrapped *wrapped)
{
	State *state = MemoryContextAlloc(state_context(fcinfo), sizeof(State));

	*state = (State){wrapped, wrapped->initial, wrapped->initial.isnull};
	if (!state->is_unset)
		state->current.value =
			copy_for_state(fcinfo, wrapped, state->current.value);
	return state;
}

/* Call a function of the wrapped aggregate as core would, with a first argument and the rest. */
static NullableDatum
invoke(FunctionCallInfo outer, const Wrapped *wrapped, FmgrInfo *function,
	   NullableDatum first, const NullableDatum *rest, int nrest)
{
	LOCAL_FCINFO(fcinfo, FUNC_MAX_ARGS);
	NullableDatum result;

	InitFunctionCallInfoData(*fcinfo, function, 1 + nrest,
							 wrapped->call.collation, outer->context, NULL);
	fcinfo->args[0] = first;
	for (int i = 0; i < nrest; i++)
		fcinfo->args[1 + i] = rest ? rest[i] : (NullableDatum){.isnull = true};
	for (int i = 0; function->fn_strict && i <= nrest; i++)
	{
		if (fcinfo->args[i].isnull)
			return (NullableDatum){.isnull = true};
	}
	result.value = FunctionCallInvoke(fcinfo);
	result.isnull = fcinfo->isnull;
	return result;
}

/* Apply the transition or the combine function, by the rules of CREATE AGGREGATE. */
static void
advance(FunctionCallInfo fcinfo, State *state, FmgrInfo *function,
		const NullableDatum *args, int nargs)
{
	const Wrapped *wrapped = state->wrapped;
	NullableDatum old = state->current;
	NullableDatum next;

	for (int i = 0; function->fn_strict && i < nargs; i++)
	{
		if (args[i].isnull)
			return;
	}
	next = function->fn_strict && state->is_unset && nargs > 0
			   ? args[0]
			   : invoke(fcinfo, wrapped, function, old, args, nargs);

	if (!wrapped->by_value &&
		(next.isnull || old.isnull || next.value != old.value))
	{
		if (!next.isnull)
			next.value = copy_for_state(fcinfo, wrapped, next.value);
		if (!old.isnull)
			pfree(DatumGetPointer(old.value));
	}
	state->current = next;
	state->is_unset = false;
}

static void
append_state(FunctionCallInfo fcinfo, StringInfo buffer, const State *state)
{
	const Wrapped *wrapped = state->wrapped;
	NullableDatum value = state->current;
	StringInfoData batch;

	if (wrapped->state_type == INTERNALOID)
	{
		FmgrInfo serialize;

		fmgr_info(wrapped->form.aggserialfn, &serialize);
		value = invoke(fcinfo, wrapped, &serialize, value, NULL, 0);
	}
	initStringInfo(&batch);
	batch_append(wrapped->codec, &batch,
				 (Datum[]){value.value, Int64GetDatum(wrapped->signature)},
				 (bool[]){value.isnull, false});
	appendBinaryStringInfo(buffer, batch.data, batch.len);
}

static NullableDatum
read_state(FunctionCallInfo fcinfo, const Wrapped *wrapped, const char *bytes,
		   Size size)
{
	char *aligned = memcpy(palloc(size), bytes, size);
	BatchCursor batch = {.next = aligned, .end = aligned + size};
	Datum values[2];
	bool isnull[2];
	FmgrInfo deserialize;

	batch_open(wrapped->codec, &batch);
	batch_read(wrapped->codec, &batch, values, isnull);
	if (wrapped->state_type != INTERNALOID)
		return (NullableDatum){values[0], isnull[0]};

	if (isnull[1] || DatumGetInt64(values[1]) != wrapped->signature)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("state does not belong to aggregate %s",
					   format_procedure(wrapped->call.aggregate)));
	fmgr_info(wrapped->form.aggdeserialfn, &deserialize);
	return invoke(fcinfo, wrapped, &deserialize,
				  (NullableDatum){values[0], isnull[0]}, &(NullableDatum){0},
				  1);
}

static State *
given_state(FunctionCallInfo fcinfo, int place)
{
	return PG_ARGISNULL(0) ? begin_state(fcinfo, named_aggregate(fcinfo, place))
						   : (State *) PG_GETARG_POINTER(0);
}

PG_FUNCTION_INFO_V1(dist_join_partial_step);
Datum
dist_join_partial_step(PG_FUNCTION_ARGS)
{
	State *state = given_state(fcinfo, 0);

	advance(fcinfo, state, &state->wrapped->transition, &fcinfo->args[2],
			PG_NARGS() - 2);
	PG_RETURN_POINTER(state);
}

/* This is strict, so with no rows the result is null. */
PG_FUNCTION_INFO_V1(dist_join_partial_final);
Datum
dist_join_partial_final(PG_FUNCTION_ARGS)
{
	StringInfoData buffer;

	pq_begintypsend(&buffer);
	append_state(fcinfo, &buffer, (State *) PG_GETARG_POINTER(0));
	PG_RETURN_BYTEA_P(pq_endtypsend(&buffer));
}

/* The next three let partial_agg() itself run in a datanode's parallel workers. */
PG_FUNCTION_INFO_V1(dist_join_partial_serialize);
Datum
dist_join_partial_serialize(PG_FUNCTION_ARGS)
{
	const State *state = (State *) PG_GETARG_POINTER(0);
	const Call *call = &state->wrapped->call;
	StringInfoData buffer;

	pq_begintypsend(&buffer);
	appendBinaryStringInfo(&buffer, (const char *) call,
						   CALL_SIZE(call->nargs));
	append_state(fcinfo, &buffer, state);
	PG_RETURN_BYTEA_P(pq_endtypsend(&buffer));
}

PG_FUNCTION_INFO_V1(dist_join_partial_deserialize);
Datum
dist_join_partial_deserialize(PG_FUNCTION_ARGS)
{
	const bytea *packed = PG_GETARG_BYTEA_PP(0);
	State *state = palloc0(sizeof(State));
	Call call;

	memcpy(&call, VARDATA_ANY(packed), CALL_SIZE(0));
	memcpy(&call, VARDATA_ANY(packed), CALL_SIZE(call.nargs));
	state->wrapped = fcinfo->flinfo->fn_extra ? fcinfo->flinfo->fn_extra
											  : keep_wrapped(fcinfo, &call);
	state->current = read_state(
		fcinfo, state->wrapped, VARDATA_ANY(packed) + CALL_SIZE(call.nargs),
		VARSIZE_ANY_EXHDR(packed) - CALL_SIZE(call.nargs));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(dist_join_partial_combine);
Datum
dist_join_partial_combine(PG_FUNCTION_ARGS)
{
	const State *other =
		PG_ARGISNULL(1) ? NULL : (State *) PG_GETARG_POINTER(1);
	State *state = PG_ARGISNULL(0) ? NULL : (State *) PG_GETARG_POINTER(0);

	if (other && state == NULL)
		state = begin_state(fcinfo, other->wrapped);
	if (other)
		advance(fcinfo, state, &state->wrapped->combine, &other->current, 1);
	if (state == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(dist_join_combine_step);
Datum
dist_join_combine_step(PG_FUNCTION_ARGS)
{
	State *state = given_state(fcinfo, 2);

	if (!PG_ARGISNULL(1))
	{
		const bytea *packed = PG_GETARG_BYTEA_PP(1);
		NullableDatum other =
			read_state(fcinfo, state->wrapped, VARDATA_ANY(packed),
					   VARSIZE_ANY_EXHDR(packed));

		advance(fcinfo, state, &state->wrapped->combine, &other, 1);
	}
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(dist_join_combine_final);
Datum
dist_join_combine_final(PG_FUNCTION_ARGS)
{
	const State *state = given_state(fcinfo, 2);
	Wrapped *wrapped = state->wrapped;
	NullableDatum result = state->current;

	if (wrapped->result_type != get_fn_expr_rettype(fcinfo->flinfo))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("aggregate %s does not return that type",
					   format_procedure(wrapped->call.aggregate)));
	if (OidIsValid(wrapped->form.aggfinalfn))
		result = invoke(fcinfo, wrapped, &wrapped->final, result, NULL,
						wrapped->form.aggfinalextra ? wrapped->call.nargs : 0);
	fcinfo->isnull = result.isnull;
	return result.value;
}

PG_FUNCTION_INFO_V1(dist_join_partial_state_in);
Datum
dist_join_partial_state_in(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot accept a value of type %s", "partial_state"));
	PG_RETURN_VOID(); /* keep compiler quiet */
}
