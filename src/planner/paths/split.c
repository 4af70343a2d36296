/*
 * split.c
 *		Splitting aggregates into two phases.
 *
 * SQL has no way to ask for an aggregate's partial state, so both phases are
 * ordinary aggregates.  The second is written as an expression around the
 * first: count(*) becomes sum(count(*)).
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
#include "planner/paths/paths.h"

typedef enum Split
{
	SPLIT_NONE,
	SPLIT_REPEAT, /* the aggregate of the aggregates, as for max */
	SPLIT_SUM,
	SPLIT_COUNT,
	SPLIT_AVG
} Split;

static Split
split_of(const Aggref *aggregate)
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
	Split split = split_of(aggregate);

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
	Node *summand =
		average->aggtype == FLOAT8OID ? cast_to(arg, FLOAT8OID) : arg;
	Node *sum = sum_of(call_aggregate(first_phase(average), "sum",
									  exprType(summand), summand));
	Node *count =
		sum_of(call_aggregate(first_phase(average), "count", ANYOID, arg));
	Oid divide = average->aggtype == NUMERICOID	 ? F_NUMERIC_DIV
				 : average->aggtype == FLOAT8OID ? F_FLOAT8DIV
												 : F_INTERVAL_DIV;

	/* With no rows the sum is null, so nothing is divided by zero. */
	return (Node *) makeFuncExpr(
		divide, average->aggtype,
		list_make2(sum,
				   divide == F_NUMERIC_DIV ? count : cast_to(count, FLOAT8OID)),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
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
