/*
 * gather_path.c
 *		Letting candidates compete with core's paths.
 */
#include "postgres.h"

#include <math.h>

#include "foreign/foreign.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"

#include "catalog/cluster.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "common/config.h"
#include "planner/paths/ship.h"
#include "planner/paths/gather_path.h"

/*
 * In fractions of a Foreign Scan's startup cost: a fragment takes fewer round
 * trips than a cursor, and all nodes take them at once.
 */
#define STARTUP_FRACTION 0.5
#define STARTUP_FRACTION_PER_NODE 0.02

/* A close call goes to the datanodes, where an underestimate hurts less. */
#define JOIN_MARGIN 1.05

/* Read the options by which a Foreign Scan is priced, to price ours alike. */
static void
look_up_fdw_costs(void)
{
	const Datanode *first = linitial(planning->datanodes);
	List *options = GetForeignServer(first->serverid)->options;

	planning->has_fdw_costs = true;
	planning->fdw_startup_cost =
		real_option(options, "fdw_startup_cost", DEFAULT_FDW_STARTUP_COST);
	planning->fdw_tuple_cost =
		real_option(options, "fdw_tuple_cost", DEFAULT_FDW_TUPLE_COST);
}

/* The values that confine a whole fragment to one node at run time, or NIL. */
List *
pinning_values(const Candidate *candidate)
{
	List *values = NIL;

	if (candidate->needs.has_streams)
		return NIL;

	foreach_ptr (HashKey, key, candidate->dist.keys)
	{
		if (key_value(key) == NULL)
			return NIL;
		values =
			lappend(values, routing_expr(&key->hasher, key_value(key), NIL));
	}
	return values;
}

static void
cost_streaming(Path *path, const Candidate *candidate)
{
	int nnodes =
		pinning_values(candidate) != NIL ? 1 : count_nodes(&candidate->needs);
	Cost startup = planning->fdw_startup_cost *
				   (STARTUP_FRACTION + STARTUP_FRACTION_PER_NODE * nnodes);
	Cost per_row = planning->fdw_tuple_cost + cpu_tuple_cost;
	double rows = candidate->rows;

	/* Without statistics every join looks as if it multiplied its rows. */
	if (candidate->is_guess)
		rows = Min(rows, candidate->scanned);
	if (candidate->kind == CANDIDATE_ORDER &&
		candidate->order.sort.exprs != NIL)
		per_row += cpu_operator_cost * log2(nnodes);

	path->rows = clamp_row_est(candidate->rows);
	path->startup_cost = candidate->startup_cost + startup;
	path->total_cost = candidate->total_cost + startup + rows * per_row;
}

/*
 * Fetch just the columns, aggregates and so on that an expression is made of.
 */
static bool
lacks_ingredient(Node *node, StreamingPath *path)
{
	if (node == NULL)
		return false;
	if (!is_expression(node) ||
		!is_indivisible(strip_nulling(node), path->candidate->grouped) ||
		is_fixed_value((Expr *) node))
		return expression_tree_walker(node, lacks_ingredient, path);

	path->outputs = list_append_unique(path->outputs, node);
	return !can_ship_column((Expr *) node);
}

/*
 * Have the datanodes compute an expression, or else what it takes.  What is the
 * same for every row is left out, or core would take our parameters for it.
 */
static bool
add_output(StreamingPath *path, Expr *expr)
{
	Candidate *candidate = path->candidate;
	/* With no row to return, core would run none of its initplans. */
	Shipment shipment = {.root = candidate->root, .conditions = 1};

	if (is_fixed_value(expr))
		return true;

	/* The common case, which each join offered to core has many of. */
	if (IsA(expr, Var))
	{
		path->outputs = list_append_unique(path->outputs, expr);
		return can_ship_column(expr);
	}
	if (is_indivisible(strip_nulling((Node *) expr), candidate->grouped) ||
		!can_ship_column(expr) || !can_ship((Node *) expr, &shipment) ||
		(shipment.needs.penalty > 0 && !dist_join_force) ||
		!take_shipment(candidate, &shipment, candidate->rows))
	{
		QualCost cost;

		cost_qual_eval_node(&cost, (Node *) expr, candidate->root);
		candidate->total_cost +=
			cost.startup + cost.per_tuple * candidate->rows;
		return !lacks_ingredient((Node *) expr, path);
	}

	path->outputs = list_append_unique(path->outputs, expr);
	return true;
}

static List *
input_paths(const Candidate *candidate)
{
	List *paths = NIL;

	if (candidate->kind == CANDIDATE_INPUT)
		return list_make1(candidate->source.path);
	if (!candidate->needs.has_inputs)
		return NIL;

	foreach_ptr (Candidate, input, candidate_inputs(candidate))
		paths = list_concat(paths, input_paths(input));
	return paths;
}

/* A path that returns a candidate's rows; NULL if it would be none to take. */
Path *
create_streaming_path(RelOptInfo *rel, Candidate *candidate, PathTarget *target)
{
	StreamingPath *path;

	/* Replicated tables alone are best read right here. */
	if (bms_is_empty(candidate->needs.nodes) ||
		(candidate->needs.penalty > 0 && !dist_join_force))
		return NULL;
	if (candidate->dist.kind == DIST_REPLICATED)
	{
		/* The order must come last, to survive. */
		if (candidate->kind == CANDIDATE_ORDER)
			return NULL;
		candidate = on_one_node(candidate, &candidate->needs);
	}

	path = (StreamingPath *) newNode(sizeof(StreamingPath), T_CustomPath);
	path->candidate = palloc(sizeof(Candidate));
	*path->candidate = *candidate;
	foreach_ptr (Expr, expr, target->exprs)
	{
		if (!add_output(path, expr))
			return NULL;
	}
	if (!can_ship_columns(list_length(path->outputs)))
		return NULL;

	path->custom.path.pathtype = T_CustomScan;
	path->custom.path.parent = rel;
	path->custom.path.pathtarget = target;
	path->custom.flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom.custom_paths = input_paths(candidate);
	path->custom.methods = planning->gather_methods;
	if (!planning->has_fdw_costs)
		look_up_fdw_costs();
	cost_streaming(&path->custom.path, path->candidate);
	return &path->custom.path;
}

Path *
cheapest_streaming_path(RelOptInfo *rel, List *candidates, PathTarget *target)
{
	Candidate *cheapest = cheapest_candidate(candidates);

	return cheapest ? create_streaming_path(rel, cheapest, target) : NULL;
}

static bool
is_as_good(const RelOptInfo *rel, const Path *a, const Path *b, double margin)
{
	return a->param_info == NULL && b->param_info == NULL &&
		   path_disabled_nodes(a) <= path_disabled_nodes(b) &&
		   a->total_cost <= b->total_cost * margin &&
		   (a->startup_cost <= b->startup_cost * margin ||
			!rel->consider_startup) &&
		   pathkeys_contained_in(b->pathkeys, a->pathkeys);
}

/*
 * Like add_path(), but exact.  A last join or sort is often within its 1% of
 * the whole, and would stay on the coordinator by chance.  Returns whether the
 * path, which may be NULL, is now the cheapest.
 */
bool
offer_path(RelOptInfo *rel, Path *path, bool force)
{
	int position = 0;
	bool cheapest = true;
	ListCell *cell;

	if (path == NULL)
		return false;
	if (force)
		rel->pathlist = rel->partial_pathlist = NIL;

	foreach (cell, rel->pathlist)
	{
		const Path *old = lfirst(cell);

		if (is_as_good(rel, path, old, IS_JOIN_REL(rel) ? JOIN_MARGIN : 1))
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
		else if (is_as_good(rel, old, path, 1))
			return false;
		else if (path_disabled_nodes(old) <= path_disabled_nodes(path) &&
				 old->total_cost < path->total_cost)
		{
			position = foreach_current_index(cell) + 1;
			cheapest &= old->param_info != NULL;
		}
	}

	rel->pathlist = list_insert_nth(rel->pathlist, position, path);
	return cheapest;
}
