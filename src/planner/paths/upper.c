/*
 * upper.c
 *		Candidates for windows, DISTINCT, ORDER BY and LIMIT.
 *
 * Each of core's stages turns its input's candidates into its own, and offers a
 * GATHER of the best.  So a query runs on the datanodes as far as it can and as
 * far as that pays, and core's own paths do the rest.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#include "common/compat.h"
#include "common/config.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

static void
add_sort_work(Candidate *candidate, double rows, double rows_kept)
{
	add_work(candidate, 2 * cpu_operator_cost * rows *
							log2(Max(Min(rows, 2 * rows_kept), 2)));
	candidate->startup_cost = candidate->total_cost;
}

/* Compute one window's functions; NULL if the datanodes cannot. */
static Candidate *
add_window(PlannerInfo *root, Candidate *input, WindowClause *clause,
		   List *functions)
{
	Keys partition = keys_for_clauses(root, clause->partitionClause);
	Keys order = keys_for_clauses(root, clause->orderClause);
	List *conditions = window_run_conditions(clause, functions);

	/* Copies could number equal rows differently. */
	Shipment shipment = {.root = root, .may_vary = true};
	Candidate *window;

	foreach_ptr (Expr, function, functions)
	{
		if (!can_ship_column(function))
			return NULL;
	}
	if (!can_ship_keys(partition, &shipment) ||
		!can_ship_keys(order, &shipment) ||
		!can_ship((Node *) list_make4(functions, conditions,
									  clause->startOffset, clause->endOffset),
				  &shipment))
		return NULL;

	window = make_candidate(CANDIDATE_WINDOW, bring_together(input, partition));
	window->window.clause = clause;
	window->window.partition = partition;
	window->window.order = order;
	if (!take_shipment(window, &shipment, window->rows))
		return NULL;
	if (partition.exprs != NIL || order.exprs != NIL)
		add_sort_work(window, window->rows, window->rows);
	return window;
}

static Candidate *
add_windows(PlannerInfo *root, Candidate *candidate)
{
	List *clauses = root->parse->windowClause;
	const WindowFuncLists *functions = find_window_functions(
		(Node *) root->processed_tlist, list_length(clauses));
	List *conditions = NIL;

	foreach_node (WindowClause, clause, clauses)
	{
		List *own = functions->windowFuncs[clause->winref];

		if (own == NIL)
			continue;
		if ((candidate = add_window(root, candidate, clause, own)) == NULL)
			return NULL;

		/* The outer query may have dropped a filter in favor of these. */
		conditions =
			list_concat(conditions, window_run_conditions(clause, own));
	}
	return make_filter(candidate, conditions);
}

/* An ORDER candidate that sorts as the query does; NULL if it cannot. */
static Candidate *
add_order(PlannerInfo *root, Candidate *input, double rows_kept)
{
	Candidate *order = make_candidate(CANDIDATE_ORDER, input);
	Shipment shipment = {.root = root, .computed = input->grouped};

	order->order.sort = keys_for_clauses(root, root->parse->sortClause);
	if (!can_ship_keys(order->order.sort, &shipment) ||
		!take_shipment(order, &shipment, input->rows))
		return NULL;
	if (root->parse->sortClause != NIL)
		add_sort_work(order, input->rows, rows_kept);
	return order;
}

static Candidate *
add_distinct_on(PlannerInfo *root, Candidate *input, double rows)
{
	Keys keys = keys_for_clauses(root, root->parse->distinctClause);
	Shipment shipment = {.root = root, .may_vary = true};
	Candidate *order;

	if (!can_ship_keys(keys, &shipment))
		return NULL;

	order = add_order(root, bring_together(input, keys), input->rows);
	if (order == NULL || !take_shipment(order, &shipment, input->rows))
		return NULL;
	order->order.distinct = keys;
	order->rows = rows;
	return order;
}

static Node *
call_int8(Oid function, Node *a, Node *b)
{
	return (Node *) makeFuncExpr(function, INT8OID, list_make2(a, b),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/* LIMIT plus OFFSET, without overflow; a null OFFSET is 0. */
Node *
rows_needed(const Query *query)
{
	Node *half = int8_constant(PG_INT64_MAX / 2);

	if (query->limitOffset == NULL)
		return query->limitCount;

	return eval_const_expressions(
		NULL,
		call_int8(
			F_INT8PL, call_int8(F_INT8SMALLER, query->limitCount, half),
			call_int8(F_INT8SMALLER, zero_if_null(query->limitOffset), half)));
}

/* Keep about so many rows in all, of the ORDER candidate's. */
static void
keep_rows(Candidate *order, double rows)
{
	if (rows >= order->rows)
		return;
	order->total_cost =
		order->startup_cost +
		(order->total_cost - order->startup_cost) * rows / order->rows;
	order->rows = rows;
	order->is_guess = false;
}

/* Each node's share of the result: sorted, and cut off where that is safe. */
static Candidate *
add_local_limit(PlannerInfo *root, Candidate *input,
				const FinalPathExtraData *limits)
{
	const Query *query = root->parse;
	double needed =
		limits->limit_tuples > 0 ? limits->limit_tuples : input->rows;
	Node *keys = (Node *) keys_for_clauses(root, query->sortClause).exprs;
	Candidate *order =
		add_order(root, apply_subqueries(input, keys, true), needed);

	if (order == NULL || query->limitCount == NULL)
		return order;

	order->order.count = rows_needed(query);
	order->order.option = query->limitOption;
	if (!evaluate_in(order, order->order.count, 0))
		return NULL;

	/* Core does not know the count after grouping, but LIMIT itself does. */
	if (limits->count_est > 0)
		needed = (double) limits->count_est + Max(limits->offset_est, 0);
	keep_rows(order, needed * (input->dist.kind == DIST_SINGLE
								   ? 1
								   : count_nodes(&input->needs)));
	return order;
}

/*
 * The whole result of a subquery with a LIMIT, which needs all rows on one
 * node.
 */
static Candidate *
add_global_limit(PlannerInfo *root, Candidate *local, double rows)
{
	const Query *query = root->parse;
	Candidate *input = local->dist.kind == DIST_SINGLE
						   ? local->input
						   : on_one_node(local, &local->needs);
	Candidate *order = add_order(root, input, rows);

	order->order.count = query->limitCount;
	order->order.offset = query->limitOffset;
	order->order.option = query->limitOption;
	keep_rows(order, rows);
	return evaluate_in(
			   order,
			   (Node *) list_make2(query->limitCount, query->limitOffset), 0)
			   ? order
			   : NULL;
}

/* What an outer query may build on: a candidate that computes every column. */
static Candidate *
add_outputs(PlannerInfo *root, Candidate *input)
{
	List *outputs = get_tlist_exprs(root->processed_tlist, false);
	Candidate *result;

	if (input == NULL)
		return NULL;
	foreach_ptr (Expr, output, outputs)
	{
		if (!can_ship_column(output))
			return NULL;
	}

	/* Requests keep the order of their rows, but a move would not. */
	result = apply_subqueries(input, (Node *) outputs, true);
	result = make_filter(
		keeps_order(input) && !keeps_order(result) ? input : result, NIL);
	return evaluate_in(result, (Node *) outputs, input->rows) ? result : NULL;
}

static Path *
first_path(const RelOptInfo *rel)
{
	return linitial(rel->pathlist);
}

static List *
distinct_on_candidates(PlannerInfo *root, List *inputs,
					   const RelOptInfo *output)
{
	List *candidates = NIL;

	foreach_ptr (Candidate, input, inputs)
		candidates = keep_candidate(
			candidates,
			add_distinct_on(root, input,
							Min(first_path(output)->rows, input->rows)));
	return candidates;
}

/* What an outer query may build on; or NULL.  "local" is from add_local_limit(). */
static Candidate *
add_whole_result(PlannerInfo *root, Candidate *input, Candidate *local,
				 double rows, bool is_limited)
{
	/* A correlated subquery has few rows, and may be there just to sort them. */
	bool sorts =
		root->parse->sortClause != NIL && !bms_is_empty(input->needs.params);

	if (!is_limited && !sorts)
		return add_outputs(root, input);

	/* Copies might each keep different rows. */
	if (local == NULL || input->dist.kind == DIST_REPLICATED)
		return NULL;
	return add_outputs(root, add_global_limit(root, local, rows));
}

/* The cheaper GATHER of a candidate, with and without an APPLY for its outputs; or NULL. */
static Path *
gather_result(PlannerInfo *root, RelOptInfo *output, Candidate *local)
{
	PathTarget *target = first_path(output)->pathtarget;
	Path *plain = create_streaming_path(output, local, target);
	Candidate *applied = apply_subqueries(local, (Node *) target->exprs, true);
	Path *path;

	if (applied == local ||
		(root->parse->sortClause != NIL &&
		 (applied = add_order(root, applied, applied->rows)) == NULL))
		return plain;
	path = create_streaming_path(output, applied, target);
	return path && (plain == NULL || dist_join_force ||
					path->total_cost < plain->total_cost)
			   ? path
			   : plain;
}

/* Returns the path; the candidates are for an outer query. */
static Path *
plan_final_stage(PlannerInfo *root, List *inputs, RelOptInfo *input_rel,
				 RelOptInfo *output, const FinalPathExtraData *limits)
{
	const Query *query = root->parse;
	Candidate *page = cheapest_candidate(rel_state(input_rel)->first_page);
	List *ordered = NIL;
	Path *path;

	foreach_ptr (Candidate, input, inputs)
	{
		Candidate *local = input;

		if (query->sortClause != NIL || limits->limit_needed)
			local = add_local_limit(root, input, limits);
		ordered = keep_candidate(ordered, local);
		if (root->parent_root)
			rel_state(output)->candidates = keep_candidate(
				rel_candidates(output),
				add_whole_result(root, input, local, first_path(output)->rows,
								 limits->limit_needed));
	}

	path = ordered != NIL
			   ? gather_result(root, output, cheapest_candidate(ordered))
			   : NULL;
	if (path == NULL)
		return NULL;
	if (page && !contain_subplans((Node *) root->processed_tlist) &&
		(page = add_local_limit(root, page, limits)) != NULL)
		add_first_page_attempt(path, cheapest_candidate(inputs)->rows, page);

	path->pathkeys = root->sort_pathkeys;
	if (!limits->limit_needed)
		return path;
	return (Path *) create_limit_path(root, output, path, query->limitOffset,
									  query->limitCount, query->limitOption,
									  limits->offset_est, limits->count_est);
}

/*
 * The candidates that a stage can start from.  A correlated subquery runs on only one node for
 * each outer row, so it may do with copies what each would do differently.
 */
static List *
stage_inputs(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input)
{
	List *inputs = NIL;

	if (root->parse->setOperations && stage == UPPERREL_FINAL)
		return set_operation_candidates(root);

	foreach_ptr (Candidate, candidate, rel_candidates(input))
	{
		if (candidate->needs.deferred != NIL)
			return NIL;
		inputs = lappend(inputs, candidate);
		if (candidate->dist.kind == DIST_REPLICATED && root->parent_root &&
			!bms_is_empty(candidate->needs.params) && !IS_UPPER_REL(input))
			inputs = lappend(inputs, keep_one_copy(candidate, 0));
	}
	return inputs;
}

void
plan_upper_stage(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				 RelOptInfo *output, void *extra)
{
	RelState *state;
	List *inputs;
	List *pages;
	Path *path = NULL;

	if (input == NULL || IS_OTHER_REL(output) || output->pathlist == NIL ||
		root->parse->commandType != CMD_SELECT)
		return;
	if ((inputs = stage_inputs(root, stage, input)) == NIL)
		return;
	if (root->parse->hasTargetSRFs)
	{
		refuse("Move it to FROM.",
			   "a set-returning function is in a select list");
		return;
	}

	/* EXPLAIN cannot print one whose aggregate comes from a GATHER. */
	if ((stage == UPPERREL_GROUP_AGG || stage == UPPERREL_WINDOW) &&
		has_json_aggregate(
			(Node *) list_make2(root->processed_tlist, root->parse->havingQual),
			NULL))
	{
		refuse("Use json_agg() or json_object_agg().",
			   "JSON_ARRAYAGG or JSON_OBJECTAGG is used");
		return;
	}

	pages = rel_state(input)->first_page;
	state = rel_state(output);
	state->prefers_coordinator = rel_state(input)->prefers_coordinator;

	switch (stage)
	{
		case UPPERREL_GROUP_AGG:
			plan_grouping(root, inputs, pages, output,
						  (List *) ((GroupPathExtraData *) extra)->havingQual);
			return;

		case UPPERREL_WINDOW:
			foreach_ptr (Candidate, candidate, inputs)
				state->candidates = keep_candidate(
					state->candidates, add_windows(root, candidate));
			foreach_ptr (Candidate, page, pages)
				state->first_page =
					keep_candidate(state->first_page, add_windows(root, page));
			break;

		case UPPERREL_DISTINCT:
			if (root->parse->hasDistinctOn)
			{
				state->candidates =
					distinct_on_candidates(root, inputs, output);
				state->first_page = distinct_on_candidates(root, pages, output);
			}
			else
				plan_distinct(root, inputs, pages, output);
			break;

		case UPPERREL_ORDERED:
			/* Sorting is planned along with LIMIT. */
			state->candidates = inputs;
			state->first_page = pages;
			return;

		case UPPERREL_FINAL:
			path = plan_final_stage(root, inputs, input, output, extra);
			break;

		default:
			return;
	}

	if (stage != UPPERREL_FINAL)
		path = cheapest_streaming_path(output, state->candidates,
									   first_path(output)->pathtarget);
	offer_path(output, path,
			   !state->prefers_coordinator &&
				   (dist_join_force ||
					belongs_on_datanodes(cheapest_candidate(inputs))));
}
