/*
 * partial_state.c
 *		Which aggregates can pass their state from one node to another.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "parser/parse_agg.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "common/partial_state.h"
#include "common/typewalk.h"

/* The type has no input function, because core's aggregates trust the states they are given. */
Oid
partial_state_type(void)
{
	return GetSysCacheOid2(
		TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("partial_state"),
		ObjectIdGetDatum(get_namespace_oid("dist_join_internal", true)));
}

bool
is_partial_state(Oid type)
{
	return type >= FirstNormalObjectId && type == partial_state_type();
}

static FormData_pg_aggregate
get_aggregate(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	FormData_pg_aggregate form;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is not an aggregate function",
					   format_procedure(aggregate)));
	memcpy(&form, GETSTRUCT(tuple),
		   offsetof(FormData_pg_aggregate, aggmtransspace));
	ReleaseSysCache(tuple);
	return form;
}

Oid
state_type_of(Oid aggregate, List *arg_types)
{
	Oid types[FUNC_MAX_ARGS];

	foreach_oid (type, arg_types)
		types[foreach_current_index(type)] = type;
	return resolve_aggregate_transtype(aggregate,
									   get_aggregate(aggregate).aggtranstype,
									   types, list_length(arg_types));
}

/* The serialized state of an aggregate that takes any type may have that type's OID. */
static bool
may_hold_local_oids(Oid aggregate, List *arg_types)
{
	Oid *declared;
	int nargs;

	get_func_signature(aggregate, &declared, &nargs);
	foreach_oid (type, arg_types)
	{
		if (type_contains(type, type_names_local_object) ||
			(get_typtype(declared[foreach_current_index(type)]) ==
				 TYPTYPE_PSEUDO &&
			 type >= FirstGenbkiObjectId))
			return true;
	}
	return false;
}

/* It must be fit for parallel workers, and its state mean the same on every node. */
bool
has_portable_state(Oid aggregate, List *arg_types)
{
	FormData_pg_aggregate form = get_aggregate(aggregate);
	Oid state;

	if (form.aggkind != AGGKIND_NORMAL || !OidIsValid(form.aggcombinefn) ||
		func_parallel(aggregate) != PROPARALLEL_SAFE ||
		get_func_nargs(aggregate) != list_length(arg_types) ||
		list_length(arg_types) > FUNC_MAX_ARGS - 4)
		return false;

	state = state_type_of(aggregate, arg_types);
	if (state == INTERNALOID)
		return OidIsValid(form.aggserialfn) && OidIsValid(form.aggdeserialfn) &&
			   !may_hold_local_oids(aggregate, arg_types);
	return get_typtype(state) != TYPTYPE_PSEUDO &&
		   !type_contains(state, type_names_local_object);
}
