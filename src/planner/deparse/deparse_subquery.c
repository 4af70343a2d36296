/*
 * deparse_subquery.c
 *		Writing a subquery that runs for each outer row, or that every node needs whole.
 *
 * It is written with the PARAM_EXECs that core has planned it with.  Afterwards the outer
 * query's columns are put in their place.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"

#include "common/compat.h"
#include "planner/deparse/deparse.h"
#include "planner/paths/expr.h"
#include "planner/paths/ship.h"

typedef struct Substitution
{
	List *paramids;
	List *values;
	int depth;
} Substitution;

/* Replace PARAM_EXECs by values, which belong to the query above. */
static Node *
substitute(Node *node, Substitution *substitution)
{
	if (node == NULL)
		return NULL;

	if (IsA(node, Query))
	{
		substitution->depth++;
		node = (Node *) query_tree_mutator((Query *) node, substitute,
										   substitution, 0);
		substitution->depth--;
		return node;
	}

	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
	{
		foreach_int (paramid, substitution->paramids)
		{
			if (paramid == ((Param *) node)->paramid)
			{
				node = copyObject(list_nth(substitution->values,
										   foreach_current_index(paramid)));
				IncrementVarSublevelsUp(node, substitution->depth, 0);
				return node;
			}
		}
	}
	return expression_tree_mutator(node, substitute, substitution);
}

Node *
substitute_params(Node *node, List *paramids, List *values)
{
	return substitute(node, &(Substitution){paramids, values});
}

static Node *
resolve_column(Scope *scope, Node *expr)
{
	return IsA(expr, Var) ? ask(&scope->sources[0], expr) : NULL;
}

static Node *
resolve_whole(Scope *scope, Node *expr)
{
	return ask(&scope->sources[0], expr);
}

/*
 * SELECT wanted FROM (all of a candidate's rows) WHERE quals.
 */
static Query *
build_over_broadcast(Scope *scope, List *wanted, List *quals)
{
	Deparser *deparser = scope->deparser;
	Source *source = &scope->sources[0];
	Query *query = make_select(deparser, translate_list(scope, wanted));
	Nesting nesting = deparser->nesting;

	quals = translate_list(scope, quals);
	source->candidate =
		move_to(source->candidate, (Distribution){DIST_REPLICATED},
				bms_num_members(deparser->nodes));

	deparser->nesting = (Nesting){0};
	select_from_input(scope, query, quals);
	deparser->nesting = nesting;
	return query;
}

/*
 * Filter a table before it is broadcast, as far as that needs no outer row, and
 * cannot fail for rows that no outer row would have matched.
 */
static Query *
build_correlated_scan(Deparser *deparser, Candidate *scan, List *wanted)
{
	Candidate *table = palloc(sizeof(Candidate));
	Scope scope = scope_over(deparser, scan, table, resolve_column);
	List *correlated = NIL;

	*table = *scan;
	table->quals = NIL;
	foreach_ptr (Node, qual, scan->quals)
	{
		Shipment shipment = {.root = scan->root};

		list_needs(qual, &shipment);
		if (bms_overlap(shipment.needs.params, deparser->nesting.correlated) ||
			may_fail(qual))
			correlated = lappend(correlated, qual);
		else
			table->quals = lappend(table->quals, qual);
	}
	table->rows =
		Max(scan->rows,
			scan->rel->tuples * clauselist_selectivity(scan->root, table->quals,
													   0, JOIN_INNER, NULL));
	return build_over_broadcast(&scope, wanted, correlated);
}

static bool
reads_own_shard(const Deparser *deparser, const Candidate *scan)
{
	foreach_ptr (Dependence, dependence, deparser->nesting.homes)
	{
		if (finds_rows_at_home(scan, dependence))
			return true;
	}
	return false;
}

/*
 * A SELECT that returns the wanted expressions for a candidate's rows.
 *
 * Within a subquery it must return all of the rows on every node.  What does not depend on the
 * outer row is then computed as planned, and broadcast.  The rest runs for each outer row, and
 * needs no more streams.
 */
Query *
build_query(Deparser *deparser, Candidate *candidate, List *wanted)
{
	const Nesting *nesting = &deparser->nesting;
	Scope scope;

	check_stack_depth();
	if (!nesting->sees_all_rows)
		return build_in_place(deparser, candidate, wanted);
	if (nesting->requests && candidate == nesting->requests->reply)
		return build_reply(deparser, candidate, wanted);
	if (candidate->kind == CANDIDATE_STREAM)
		return build_query(deparser, candidate->input, wanted);

	if (!bms_overlap(candidate->needs.params, nesting->correlated))
	{
		scope = scope_over(deparser, candidate, candidate, resolve_from_input);
		if (candidate->kind == CANDIDATE_INPUT)
			scope.resolve = resolve_whole;
		return build_over_broadcast(&scope, wanted, NIL);
	}
	if (candidate->kind == CANDIDATE_SHARED)
		return build_query(deparser, candidate->shared.producer, wanted);
	if (candidate->kind == CANDIDATE_SCAN &&
		candidate->dist.kind != DIST_REPLICATED &&
		!reads_own_shard(deparser, candidate))
		return build_correlated_scan(deparser, candidate, wanted);
	return build_in_place(deparser, candidate, wanted);
}

/* Within a subquery, are a candidate's rows where it says, and not fetched from all over? */
static bool
is_as_planned(const Deparser *deparser, const Candidate *candidate)
{
	if (candidate->kind == CANDIDATE_SCAN)
		return candidate->dist.kind == DIST_REPLICATED ||
			   (reads_own_shard(deparser, candidate) &&
				bms_overlap(candidate->needs.params,
							deparser->nesting.correlated));
	if (candidate->kind == CANDIDATE_STREAM ||
		candidate->kind == CANDIDATE_SHARED)
		return false;

	foreach_ptr (Candidate, input, candidate_inputs(candidate))
	{
		if (!is_as_planned(deparser, input))
			return false;
	}
	return true;
}

/* Within another subquery, the way that was planned may not be open. */
static Reach
possible_reach(const Deparser *deparser, const Dependence *dependence,
			   const Candidate *outer)
{
	const Nesting *nesting = &deparser->nesting;

	if (dependence->reach == REACH_BY_REQUEST &&
		!bms_is_empty(nesting->correlated))
		return REACH_BY_BROADCAST;
	if (dependence->reach == REACH_IN_PLACE && nesting->sees_all_rows &&
		!is_as_planned(deparser, outer))
		return REACH_BY_BROADCAST;
	return dependence->reach;
}

static Query *
build_nested(Deparser *deparser, const Dependence *dependence, Reach reach,
			 const Requests *requests, const Source *inner)
{
	Nesting outside = deparser->nesting;
	Query *query;

	deparser->nesting = (Nesting){
		true, bms_union(outside.correlated, dependence_params(dependence)),
		outside.homes, requests};
	if (reach == REACH_IN_PLACE)
		deparser->nesting.homes = lappend(list_copy(outside.homes),
										  unconstify(Dependence *, dependence));
	query = without_needless_select(
		build_query(deparser, inner->candidate, inner->columns));
	deparser->nesting = outside;
	return query;
}

/*
 * Write a subquery, and the outer rows that it runs for.  All must have been asked of both, the
 * subquery's arguments included.
 */
Query *
build_dependent(Deparser *deparser, const Dependence *dependence, List *args,
				Source *outer, const Source *inner, RangeTblEntry **outer_entry)
{
	Reach reach = possible_reach(deparser, dependence, outer->candidate);
	List *paramids = dependence->paramids;
	Requests *requests = NULL;

	if (reach == REACH_BY_REQUEST)
	{
		Param *number = generate_new_exec_param(outer->candidate->root, INT8OID,
												-1, InvalidOid);

		requests = palloc0(sizeof(Requests));
		paramids = lcons_int(number->paramid, list_copy(paramids));
		requests->number = number;
		requests->paramids = paramids;
		requests->reply = find_reply(inner->candidate, dependence);
		requests->rows_wanted =
			requests->reply == inner->candidate ? dependence->rows_wanted : 0;
		*outer_entry = send_requests(deparser, outer, args, requests);
		args = lcons(makeVar(outer->rtindex, list_length(outer->columns) + 1,
							 INT8OID, -1, InvalidOid, outer->levelsup),
					 list_copy(args));
	}
	else
		*outer_entry = source_entry(deparser, outer);

	return (Query *) substitute_params(
		(Node *) build_nested(deparser, dependence, reach, requests, inner),
		paramids, args);
}

/* The comparison of a SubLink, whose Params are the subquery's columns. */
static Node *
translate_test(Scope *scope, const SubPlan *subplan, List *columns)
{
	List *params = NIL;

	foreach_ptr (Node, column, columns)
	{
		Param *param = makeNode(Param);

		param->paramkind = PARAM_SUBLINK;
		param->paramid = foreach_current_index(column) + 1;
		param->paramtype = exprType(column);
		param->paramtypmod = exprTypmod(column);
		param->paramcollid = exprCollation(column);
		params = lappend(params, param);
	}
	return translate_expr(
		scope, substitute_params(subplan->testexpr, subplan->paramIds, params));
}

static Source
rows_of(const Scope *scope, SubPlan *subplan)
{
	Candidate *rows = subplan_candidate(scope->candidate->root, subplan);

	return (Source){rows, get_tlist_exprs(rows->root->processed_tlist, false)};
}

/* The SubLink for one of an expression's alternatives, as yet without its query. */
static SubLink *
begin_sublink(Scope *scope, Node *expr, const SubPlan *subplan,
			  const Source *rows)
{
	SubLink *sublink = makeNode(SubLink);

	foreach_node (SubPlan, unused,
				  IsA(expr, SubPlan) ? list_make1(expr)
									 : ((AlternativeSubPlan *) expr)->subplans)
	{
		if (unused->plan_id != subplan->plan_id ||
			rows->candidate->kind != CANDIDATE_INPUT)
			planning->absorbed =
				bms_add_member(planning->absorbed, unused->plan_id);
	}
	sublink->subLinkType = subplan->subLinkType;
	sublink->testexpr = translate_test(scope, subplan, rows->columns);
	sublink->location = -1;
	return sublink;
}

/* This was EXISTS, perhaps, which is never null. */
static Node *
as_planned(SubLink *sublink, const SubPlan *subplan)
{
	BooleanTest *test;

	if (!subplan->unknownEqFalse || subplan->subLinkType != ANY_SUBLINK)
		return (Node *) sublink;
	test = makeNode(BooleanTest);
	test->arg = (Expr *) sublink;
	test->booltesttype = IS_TRUE;
	test->location = -1;
	return (Node *) test;
}

/* A subquery for which no APPLY has been planned. */
Node *
translate_subplan(Scope *scope, Node *node)
{
	SubPlan *subplan = choose_subplan(node);
	Source rows = rows_of(scope, subplan);
	SubLink *sublink = begin_sublink(scope, node, subplan, &rows);
	List *args = translate_list(scope, subplan->args);

	sublink->subselect = substitute_params(
		(Node *) build_nested(scope->deparser, &(Dependence){subplan->parParam},
							  REACH_BY_BROADCAST, NULL, &rows),
		subplan->parParam, args);
	return as_planned(sublink, subplan);
}

static Node *
resolve_in_apply(Scope *scope, Node *expr)
{
	const Candidate *apply = scope->candidate;
	Source rows;

	if (!equal(expr, apply->apply.expr))
		return resolve_from_input(scope, expr);
	rows = rows_of(scope, apply->apply.subplan);
	if (scope->applied == NULL)
	{
		scope->applied =
			begin_sublink(scope, expr, apply->apply.subplan, &rows);

		/* Until build_apply() has the query, this tells its type and collation. */
		scope->applied->subselect =
			(Node *) make_select(scope->deparser, rows.columns);
	}
	return as_planned(scope->applied, apply->apply.subplan);
}

Query *
build_apply(Deparser *deparser, Candidate *apply, List *wanted)
{
	const Dependence *dependence = apply->apply.dependence;
	Scope scope = scope_over(deparser, apply, apply->input, resolve_in_apply);
	Query *query = make_select(deparser, translate_list(&scope, wanted));
	RangeTblEntry *outer;
	Source rows;

	if (scope.applied == NULL)
		return select_from_input(&scope, query, NIL);

	rows = rows_of(&scope, apply->apply.subplan);
	scope.applied->subselect = (Node *) build_dependent(
		deparser, dependence, ask_all(&scope.sources[0], dependence->args),
		&scope.sources[0], &rows, &outer);
	set_from(query, outer, NIL);
	return query;
}
