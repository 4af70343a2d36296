/*
 * split.c
 *		Splitting aggregates into two phases.
 *
 * SQL has no way to ask for an aggregate's partial state, so both phases are
 * ordinary aggregates.  The second is written as an expression around the
 * first: count(*) becomes sum(count(*)).  For any but the commonest, they are a pair of
 * our own, which pass on the state; see executor/fragment/partial_agg.c.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "common/partial_state.h"
#include "planner/paths/paths.h"

typedef enum Split
{
	SPLIT_NONE,
	SPLIT_REPEAT, /* the aggregate of the aggregates, as for max */
	SPLIT_SUM,
	SPLIT_COUNT,
	SPLIT_AVG,
	SPLIT_STATE
} Split;

static Split
split_by_name(const Aggref *aggregate)
{
	static const struct
	{
		const char *name;
		Split split;
	} splits[] = {
		{"count", SPLIT_COUNT},	   {"sum", SPLIT_SUM},
		{"avg", SPLIT_AVG},		   {"min", SPLIT_REPEAT},
		{"max", SPLIT_REPEAT},	   {"bool_and", SPLIT_REPEAT},
		{"bool_or", SPLIT_REPEAT}, {"every", SPLIT_REPEAT},
		{"bit_and", SPLIT_REPEAT}, {"bit_or", SPLIT_REPEAT},
	};
	const char *name;

	if (aggregate->aggfnoid >= FirstGenbkiObjectId)
		return SPLIT_NONE;

	name = get_func_name(aggregate->aggfnoid);
	for (int i = 0; i < lengthof(splits); i++)
	{
		if (strcmp(name, splits[i].name) == 0)
			return splits[i].split;
	}
	return SPLIT_NONE;
}

/* Its state must mean the same on another node, and its arguments' types have a spelling. */
static bool
can_pass_state(const Aggref *aggregate)
{
	List *types = list_make1_oid(aggregate->aggtype);

	foreach_node (TargetEntry, arg, aggregate->args)
		types = lappend_oid(types, exprType((Node *) arg->expr));
	foreach_oid (type, types)
	{
		if (get_typtype(type) == TYPTYPE_PSEUDO ||
			get_typtype(type) == TYPTYPE_DOMAIN)
			return false;
	}
	return aggregate->aggkind == AGGKIND_NORMAL && aggregate->aggorder == NIL &&
		   has_portable_state(aggregate->aggfnoid, list_delete_first(types));
}

static Split
split_of(const Aggref *aggregate)
{
	Split split = split_by_name(aggregate);

	/* A sum and a count would not quite give core's average of floats, as for -0. */
	if (split == SPLIT_NONE ||
		(split == SPLIT_AVG && aggregate->aggtype == FLOAT8OID))
		return can_pass_state(aggregate) ? SPLIT_STATE : SPLIT_NONE;
	return split;
}

static bool
collect_aggregates(Node *node, List **found)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, collect_aggregates, found);

	*found = list_append_unique(*found, node);
	return false;
}

/* The outermost Aggrefs in some expressions, each once. */
List *
find_aggregates(Node *exprs)
{
	List *found = NIL;

	collect_aggregates(exprs, &found);
	return found;
}

/* Does it give the same result whatever the order of its input? */
bool
aggregate_ignores_order(const Aggref *aggregate)
{
	Split split = split_by_name(aggregate);

	if (split == SPLIT_SUM || split == SPLIT_AVG)
		return aggregate->aggtype != FLOAT4OID &&
			   aggregate->aggtype != FLOAT8OID;
	return split != SPLIT_NONE;
}

/* Can each node aggregate its own rows first? */
bool
can_split_aggregates(List *aggregates, const Distribution *dist)
{
	foreach_node (Aggref, aggregate, aggregates)
	{
		Split split = split_of(aggregate);

		if (split == SPLIT_NONE || aggregate->aggorder != NIL)
			return false;

		/* No value may be counted on two nodes. */
		if (aggregate->aggdistinct != NIL && split != SPLIT_REPEAT &&
			!keeps_together(
				dist,
				list_make1(linitial_node(TargetEntry, aggregate->args)->expr),
				aggregate->aggdistinct))
			return false;
	}
	return true;
}

static Node *
cast_to(Node *expr, Oid type)
{
	return coerce_to_target_type(NULL, expr, exprType(expr), type, -1,
								 COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

/* Turn an Aggref into a call of a built-in aggregate of one argument. */
static Aggref *
call_aggregate(Aggref *call, const char *name, Oid declared_type, Node *arg)
{
	TargetEntry *entry = makeTargetEntry((Expr *) arg, 1, NULL, false);
	HeapTuple tuple;

	call->aggfnoid = LookupFuncName(
		list_make2(makeString("pg_catalog"), makeString(pstrdup(name))), 1,
		&declared_type, false);
	call->aggtype = get_func_rettype(call->aggfnoid);
	call->aggargtypes = list_make1_oid(exprType(arg));
	if (call->args != NIL)
		entry->ressortgroupref =
			linitial_node(TargetEntry, call->args)->ressortgroupref;
	call->args = list_make1(entry);

	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	call->aggtranstype = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtranstype;
	ReleaseSysCache(tuple);
	return call;
}

/* A copy that equals any other first phase that does the same. */
static Aggref *
first_phase(const Aggref *aggregate)
{
	Aggref *copy = copyObject(unconstify(Aggref *, aggregate));

	copy->aggno = copy->aggtransno = -1;
	return copy;
}

static Aggref *
second_phase(Aggref *first)
{
	Aggref *second = first_phase(first);

	second->args = list_make1(makeTargetEntry((Expr *) first, 1, NULL, false));
	second->aggargtypes = list_make1_oid(first->aggtype);
	second->aggdistinct = NIL;
	second->aggfilter = NULL;
	second->aggstar = false;
	return second;
}

static Node *
sum_of(Aggref *first)
{
	return (Node *) call_aggregate(second_phase(first), "sum", first->aggtype,
								   (Node *) first);
}

/* The sum divided by the count, just as each avg's final function has it. */
static Node *
combine_average(const Aggref *average)
{
	Node *arg = (Node *) linitial_node(TargetEntry, average->args)->expr;
	Node *sum =
		sum_of(call_aggregate(first_phase(average), "sum", exprType(arg), arg));
	Node *count =
		sum_of(call_aggregate(first_phase(average), "count", ANYOID, arg));
	bool is_numeric = average->aggtype == NUMERICOID;

	/* With no rows the sum is null, so nothing is divided by zero. */
	return (Node *) makeFuncExpr(
		is_numeric ? F_NUMERIC_DIV : F_INTERVAL_DIV, average->aggtype,
		list_make2(sum, is_numeric ? count : cast_to(count, FLOAT8OID)),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Aggref *
call_own_aggregate(Aggref *call, char *name, List *args)
{
	call->aggfnoid = LookupFuncName(
		list_make2(makeString("dist_join_internal"), makeString(name)), -1,
		NULL, false);
	call->aggtranstype = INTERNALOID;
	call->aggstar = call->aggvariadic = false;
	call->args = call->aggargtypes = NIL;
	foreach_ptr (Node, arg, args)
	{
		TargetEntry *entry =
			IsA(arg, TargetEntry)
				? (TargetEntry *) arg
				: makeTargetEntry((Expr *) arg, 0, NULL, false);

		entry->resno = foreach_current_index(arg) + 1;
		call->args = lappend(call->args, entry);
		call->aggargtypes =
			lappend_oid(call->aggargtypes, exprType((Node *) entry->expr));
	}
	return call;
}

/* A null that stands for a type, and has the collation that an aggregate works with. */
static Const *
example_of(Oid type, const Aggref *aggregate)
{
	return makeNullConst(type, -1,
						 type_is_collatable(type) ? aggregate->inputcollid
												  : InvalidOid);
}

/* combine_agg(partial_agg(name, arguments...), result type, name, argument types...) */
static Node *
combine_states(const Aggref *aggregate)
{
	Const *name = makeConst(REGPROCEDUREOID, -1, InvalidOid, sizeof(Oid),
							ObjectIdGetDatum(aggregate->aggfnoid), false, true);
	Aggref *first = first_phase(aggregate);
	List *args =
		list_make3(first, example_of(aggregate->aggtype, aggregate), name);
	Aggref *second = second_phase(first);

	foreach_node (TargetEntry, arg, aggregate->args)
		args =
			lappend(args, example_of(exprType((Node *) arg->expr), aggregate));

	first->aggtype = partial_state_type();
	first->aggcollid = InvalidOid;
	call_own_aggregate(first, "partial_agg", lcons(name, first->args));
	return (Node *) call_own_aggregate(second, "combine_agg", args);
}

static Node *
combine_mutator(Node *node, void *context)
{
	const Aggref *aggregate = (Aggref *) node;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, combine_mutator, context);

	switch (split_of(aggregate))
	{
		case SPLIT_REPEAT:
			return (Node *) second_phase(first_phase(aggregate));
		case SPLIT_SUM:
			return cast_to(sum_of(first_phase(aggregate)), aggregate->aggtype);
		case SPLIT_COUNT:
			return zero_if_null(
				cast_to(sum_of(first_phase(aggregate)), INT8OID));
		case SPLIT_AVG:
			return combine_average(aggregate);
		case SPLIT_STATE:
			return combine_states(aggregate);
		case SPLIT_NONE:
			break;
	}
	elog(ERROR, "aggregate %u cannot be split", aggregate->aggfnoid);
	return NULL; /* keep compiler quiet */
}

/* Rewrite every aggregate in some expressions as its two phases. */
Node *
combine_aggregates(Node *exprs)
{
	return combine_mutator(exprs, NULL);
}

/* The first phases of some aggregates. */
List *
partial_aggregates(List *aggregates)
{
	List *partials = NIL;

	foreach_node (Aggref, second,
				  find_aggregates(combine_aggregates((Node *) aggregates)))
		partials = list_append_unique(
			partials, linitial_node(TargetEntry, second->args)->expr);
	return partials;
}
