/*
 * group.c
 *		Candidates for GROUP BY, aggregates and DISTINCT.
 *
 * There are three ways.  If each group's rows are on one node, or are first
 * moved there, it is aggregated whole.  Otherwise each node aggregates its own
 * rows, and the second phase runs either on the datanodes or on the
 * coordinator.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_oper.h"
#include "utils/builtins.h"
#include "utils/selfuncs.h"

#include "common/compat.h"
#include "common/config.h"
#include "planner/paths/expr.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

typedef struct Grouping
{
	PlannerInfo *root;
	Keys keys;
	List *sets;
	Keys common_keys; /* those that are in every grouping set */
	List *aggregates;
	List *having;
	List *unused; /* see Candidate */
	double groups;
	double rows; /* after HAVING */
	int width;
	bool is_last; /* do its groups go straight to ORDER BY and LIMIT? */
} Grouping;

/* Group by one more expression; false if its type has no equality. */
static bool
add_key(Grouping *grouping, Node *expr)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	get_sort_group_operators(exprType(expr), false, false, false,
							 &clause->sortop, &clause->eqop, NULL,
							 &clause->hashable);
	foreach_node (SortGroupClause, other, grouping->keys.clauses)
		clause->tleSortGroupRef =
			Max(clause->tleSortGroupRef, other->tleSortGroupRef);
	clause->tleSortGroupRef++;

	grouping->keys.exprs = lappend(grouping->keys.exprs, expr);
	grouping->keys.clauses = lappend(list_copy(grouping->keys.clauses), clause);
	return OidIsValid(clause->eqop);
}

/*
 * Core lets a query use any column of a table whose primary key it groups by.
 * A datanode sees only a subquery, so there such columns must be keys too.
 */
static bool
add_dependent_keys(Node *node, Grouping *grouping)
{
	if (node == NULL || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
		list_member(grouping->keys.exprs, node))
		return false;
	if (!IsA(node, Var) && !IsA(node, PlaceHolderVar))
		return expression_tree_walker(node, add_dependent_keys, grouping);

	if (grouping->sets == NIL && grouping->keys.exprs != NIL &&
		add_key(grouping, node))
		return false;
	return !refuse("Add it to GROUP BY, or put it in an aggregate.",
				   "a column of type %s is not grouped",
				   format_type_be(exprType(node)));
}

static Keys
find_common_keys(const Grouping *grouping)
{
	Keys common = {NIL};

	foreach_node (SortGroupClause, clause, grouping->keys.clauses)
	{
		bool everywhere = true;

		foreach_ptr (List, set, grouping->sets)
			everywhere &= list_member_int(set, clause->tleSortGroupRef);
		if (everywhere)
		{
			common.exprs =
				lappend(common.exprs, list_nth(grouping->keys.exprs,
											   foreach_current_index(clause)));
			common.clauses = lappend(common.clauses, clause);
		}
	}
	return common;
}

/*
 * Could a datanode group by all keys at once?  Some types can only be sorted and
 * others only hashed, and no aggregate that sorts its input can be hashed.
 */
static bool
can_group_by_all_keys(const Grouping *grouping)
{
	bool can_hash = grouping_is_hashable(grouping->keys.clauses);

	foreach_node (Aggref, aggregate, grouping->aggregates)
		can_hash &= aggregate->aggorder == NIL && aggregate->aggdistinct == NIL;
	return can_hash || grouping_is_sortable(grouping->keys.clauses);
}

static bool
can_ship_grouping(const Grouping *grouping, Shipment *shipment)
{
	if (!can_ship_columns(list_length(grouping->keys.exprs) +
						  list_length(grouping->aggregates)))
		return false;
	if (grouping->sets == NIL && !can_group_by_all_keys(grouping))
		return refuse(
			"Put the columns that are not in GROUP BY in aggregates.",
			"some columns can only be sorted, and others only hashed");

	/* Two keys that are one expression could not be nulled separately. */
	if (grouping->sets != NIL &&
		list_length(list_concat_unique(NIL, grouping->keys.exprs)) <
			list_length(grouping->keys.exprs))
		return refuse("Name each expression once in the grouping sets.",
					  "two keys of grouping sets are the same expression");

	foreach_ptr (Expr, key, grouping->keys.exprs)
	{
		/* We could not tell it from the same constant, never nulled. */
		if (grouping->sets != NIL && is_fixed_value(key))
			return false;
	}
	foreach_node (Aggref, aggregate, grouping->aggregates)
	{
		if (!can_ship_column((Expr *) aggregate))
			return false;
		shipment->may_vary |= !aggregate_ignores_order(aggregate);
	}
	return can_ship_keys(grouping->keys, shipment) &&
		   can_ship((Node *) grouping->aggregates, shipment);
}

static Candidate *
make_group(const Grouping *grouping, Candidate *input, List *sets, double rows)
{
	Candidate *group = make_candidate(CANDIDATE_GROUP, input);
	List *kept =
		sets != NIL ? grouping->common_keys.exprs : grouping->keys.exprs;

	group->group.keys = grouping->keys;
	group->group.sets = sets;
	group->group.unused = grouping->unused;
	group->grouped = list_concat_copy(grouping->keys.exprs, grouping->unused);
	group->dist = map_distribution(&input->dist, kept, kept);
	group->scale = input->scale * rows / input->rows;
	group->rows = rows;
	group->width = grouping->width;
	group->is_guess &= grouping->keys.exprs != NIL;

	add_work(group, input->rows * cpu_operator_cost *
						(list_length(grouping->keys.exprs) +
						 list_length(grouping->aggregates)));
	add_work(group, rows * cpu_tuple_cost);
	group->startup_cost = group->total_cost;
	return group;
}

/* Move rows so that each group is on one node, and group them there. */
static Candidate *
finish_groups(const Grouping *grouping, Candidate *input, bool is_second_phase)
{
	bool groups_nothing = grouping->keys.exprs == NIL;
	Candidate *result;

	foreach_ptr (List, set, grouping->sets)
		groups_nothing |= set == NIL;

	if (!groups_nothing)
		input = bring_together(input, grouping->common_keys);
	else if (input->dist.kind != DIST_REPLICATED)
		input = on_one_node(input, &input->needs);

	result = make_group(grouping, input, grouping->sets, grouping->groups);
	if (grouping->is_last && !is_second_phase && !input->needs.has_streams)
		result =
			cheapest_candidate(list_make2(result, keep_first_groups(result)));

	/*
	 * The other nodes would each make a row out of no input.  This is apart
	 * from HAVING, which in a correlated subquery runs after a broadcast.
	 */
	if (groups_nothing && input->dist.kind == DIST_SINGLE)
	{
		result = make_filter(result, NIL);
		result->filter.node = linitial_int(input->dist.route);
	}

	result = make_filter(result, grouping->having);
	result->filter.combine = is_second_phase && grouping->aggregates != NIL;
	result->rows = grouping->rows;
	return evaluate_in(result, (Node *) grouping->having, grouping->groups)
			   ? result
			   : NULL;
}

/*
 * The first phase, after redistributing for count(DISTINCT) if need be; or
 * NULL.
 */
static Candidate *
begin_groups(const Grouping *grouping, Candidate *input)
{
	Candidate *partial;

	if (input->dist.kind == DIST_SINGLE ||
		input->dist.kind == DIST_REPLICATED ||
		(grouping->keys.exprs == NIL && grouping->aggregates == NIL) ||
		!can_group_by_all_keys(grouping))
		return NULL;

	foreach_node (Aggref, aggregate, grouping->aggregates)
	{
		/*
		 * A coarser grouping set would count a value once for each finer group.
		 */
		if (aggregate->aggdistinct != NIL && grouping->sets != NIL)
			return NULL;

		if (aggregate->aggdistinct != NIL &&
			!can_split_aggregates(list_make1(aggregate), &input->dist))
		{
			Keys arg = {
				list_make1(linitial_node(TargetEntry, aggregate->args)->expr),
				aggregate->aggdistinct};

			/* Anything else would be computed for rows that FILTER rejects. */
			if (IsA(linitial(arg.exprs), Var))
				input = bring_together(input, arg);
			break;
		}
	}

	/* An average is two columns, a sum and a count. */
	if (!can_split_aggregates(grouping->aggregates, &input->dist) ||
		!can_ship_columns(list_length(grouping->keys.exprs) +
						  2 * list_length(grouping->aggregates)))
		return NULL;
	partial = make_group(
		grouping, input, NIL,
		Min(input->rows, grouping->groups * count_nodes(&input->needs)));
	partial->group.anywhere = can_split_aggregates(
		grouping->aggregates, &(Distribution){DIST_SCATTERED});
	return partial;
}

/* With the first phase below a join; or NULL. */
static Candidate *
group_eagerly(const Grouping *grouping, Candidate *input,
			  const Shipment *shipment)
{
	Candidate *join;

	if (grouping->aggregates == NIL || !can_group_by_all_keys(grouping))
		return NULL;
	join =
		group_before_joins(input, grouping->aggregates, grouping->keys.exprs);
	if (join == NULL)
		return NULL;
	join = make_filter(join, NIL);
	return take_shipment(join, shipment, input->rows)
			   ? finish_groups(grouping, join, true)
			   : NULL;
}

/*
 * Returns the candidates; *partials gets first phases that may be finished
 * elsewhere.
 */
static List *
grouping_candidates(const Grouping *grouping, List *inputs, List **partials)
{
	List *candidates = NIL;

	foreach_ptr (Candidate, given, inputs)
	{
		Candidate *input = make_filter(
			apply_subqueries(given, (Node *) grouping->aggregates, false), NIL);
		Shipment shipment = {.root = grouping->root,
							 .computed = input->grouped};
		Candidate *partial;

		if (!can_ship_grouping(grouping, &shipment) ||
			!take_shipment(input, &shipment, input->rows))
			continue;
		candidates = keep_candidate(candidates,
									group_eagerly(grouping, given, &shipment));
		candidates =
			keep_candidate(candidates, finish_groups(grouping, input, false));

		if (grouping->common_keys.exprs != NIL &&
			keeps_together(&input->dist, grouping->common_keys.exprs,
						   grouping->common_keys.clauses))
			continue;
		if ((partial = begin_groups(grouping, input)) != NULL)
		{
			if (grouping->is_last)
				partial = keep_first_groups(partial);
			candidates = keep_candidate(candidates,
										finish_groups(grouping, partial, true));
			*partials = lappend(*partials, partial);
		}
	}
	return candidates;
}

/* The same for the joins of a first page, which have few groups. */
static List *
page_candidates(Grouping grouping, List *pages)
{
	List *partials = NIL;

	if (pages == NIL)
		return NIL;
	grouping.groups = Min(grouping.groups, cheapest_candidate(pages)->rows);
	grouping.rows = Min(grouping.rows, grouping.groups);
	grouping.is_last = false;
	return grouping_candidates(&grouping, pages, &partials);
}

/* Core's estimate of the groups, and of those that pass HAVING. */
static void
estimate_groups(Grouping *grouping, const RelOptInfo *output)
{
	grouping->rows = ((Path *) linitial(output->pathlist))->rows;
	grouping->groups = clamp_row_est(
		grouping->rows /
		Max(clauselist_selectivity(grouping->root, grouping->having, 0,
								   JOIN_INNER, NULL),
			1e-10));
	if (grouping->keys.exprs == NIL)
		grouping->groups = Max(list_length(grouping->sets), 1);
}

/* Add candidates and paths for a query's GROUP BY and aggregates. */
void
plan_grouping(PlannerInfo *root, List *inputs, List *pages, RelOptInfo *output,
			  List *having)
{
	Node *results =
		strip_nulling((Node *) list_make2(output->reltarget->exprs, having));
	Grouping grouping = {
		.root = root,
		.keys = keys_for_clauses(root, root->parse->groupClause),
		.sets = root->parse->groupingSets,
		.aggregates = find_aggregates(results),
		.having = having,
		.width = output->reltarget->width,
		.is_last = having == NIL && !root->parse->groupingSets &&
				   !root->parse->hasWindowFuncs &&
				   !root->parse->distinctClause};
	RelState *state = rel_state(output);
	const Candidate *first = cheapest_candidate(inputs);
	List *partials = NIL;
	Path *best;

	/* Core plans each mention of a subquery apart, so they would not match. */
	if (contain_subplans((Node *) grouping.keys.exprs))
	{
		refuse("Compute it in a subquery in FROM that ends in OFFSET 0.",
			   "rows are grouped by a subquery");
		return;
	}
	if (add_dependent_keys(results, &grouping))
		return;
	grouping.common_keys = find_common_keys(&grouping);
	estimate_groups(&grouping, output);

	state->candidates = grouping_candidates(&grouping, inputs, &partials);
	state->first_page = page_candidates(grouping, pages);
	best =
		cheapest_streaming_path(output, state->candidates, output->reltarget);

	if (partials != NIL && grouping.sets == NIL)
	{
		Candidate *partial = cheapest_candidate(partials);
		const Candidate *whole = cheapest_candidate(state->candidates);
		Path *combine =
			create_combine_path(root, output, partial, &grouping.keys,
								grouping.aggregates, having, grouping.groups);

		if (combine &&
			(best == NULL || partial->needs.penalty < whole->needs.penalty ||
			 combine->total_cost < best->total_cost))
		{
			best = combine;
			state->prefers_coordinator = true;
		}
	}

	/* It never costs much to aggregate in place, and an estimate of few rows may be wrong. */
	offer_path(output, best,
			   dist_join_force || belongs_on_datanodes(first) ||
				   (first->needs.may_be_large && !first->needs.has_inputs));
}

/* Plain DISTINCT is grouping without aggregates. */
void
plan_distinct(PlannerInfo *root, List *inputs, List *pages, RelOptInfo *output)
{
	double rows = ((Path *) linitial(output->pathlist))->rows;
	Keys keys = keys_for_clauses(root, root->parse->distinctClause);
	Grouping grouping = {.root = root,
						 .keys = keys,
						 .common_keys = keys,
						 .groups = rows,
						 .rows = rows,
						 .width = cheapest_candidate(inputs)->width,
						 .is_last = true};
	List *partials = NIL;

	foreach_node (TargetEntry, column, root->processed_tlist)
	{
		if (column->resjunk && !is_fixed_value(column->expr))
			grouping.unused =
				lappend(grouping.unused, strip_nulling((Node *) column->expr));
	}
	rel_state(output)->candidates =
		grouping_candidates(&grouping, inputs, &partials);
	rel_state(output)->first_page = page_candidates(grouping, pages);
}

/* Have each node group its rows by some Vars, if that leaves so many times fewer; or NULL. */
Candidate *
group_locally(Candidate *input, List *columns, List *aggregates, double gain)
{
	Grouping grouping = {
		.root = input->root, .aggregates = aggregates, .width = input->width};
	double rows = 1;
	Candidate *group;

	/* For several columns of one table, core would hope for a tenth of its rows. */
	foreach_ptr (Node, column, columns)
		rows *= estimate_num_groups(input->root, list_make1(column),
									input->rows, NULL, NULL);
	if (rows * gain > input->rows)
		return NULL;
	foreach_ptr (Node, column, columns)
	{
		if (!add_key(&grouping, strip_nulling(column)))
			return NULL;
	}
	if (!keeps_together(&input->dist, grouping.keys.exprs,
						grouping.keys.clauses))
		rows *= count_nodes(&input->needs);
	if (rows * gain > input->rows || !can_group_by_all_keys(&grouping) ||
		!can_ship_columns(list_length(columns) + 2 * list_length(aggregates)))
		return NULL;

	group = make_group(&grouping, input, NIL, rows);
	group->group.anywhere = true;
	return group;
}

/* Have each node drop its duplicates in some Vars, if that halves the rows. */
Candidate *
drop_local_duplicates(Candidate *input, List *columns)
{
	Candidate *group = group_locally(input, columns, NIL, 2);

	return group ? group : input;
}
