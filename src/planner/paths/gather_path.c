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
#include "planner/paths/expr.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/ship.h"

/*
 * In fractions of a Foreign Scan's startup cost: a fragment takes fewer round
 * trips than a cursor, and all nodes take them at once.
 */
#define STARTUP_FRACTION 0.5
#define STARTUP_FRACTION_PER_NODE 0.02

/* A close call goes to the datanodes, where an underestimate hurts less. */
#define JOIN_MARGIN 1.05

/* So does one where the coordinator would lose if this share of the scanned rows came up. */
#define DOUBTED_SHARE 0.01

/* A join that multiplies its rows by more may be better off next to the client. */
#define MAX_GROWTH 10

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
	if (candidate->needs.deferred != NIL)
	{
		QualCost filter;

		cost_qual_eval(&filter, candidate->needs.deferred, candidate->root);
		startup += filter.startup;
		per_row += filter.per_tuple;
		path->rows = clamp_row_est(candidate->rows / candidate->scale);
	}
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

/* For rows that are sure to be few, a subquery may run for each rather than be broadcast. */
static bool
is_cheaper_here(const Candidate *candidate, const Shipment *shipment,
				QualCost here)
{
	return shipment->needs.has_streams &&
		   (!candidate->needs.may_be_large ||
			(candidate->kind == CANDIDATE_ORDER && candidate->order.count)) &&
		   here.startup + here.per_tuple * candidate->rows < shipment->once;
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
	Shipment shipment = {.root = candidate->root,
						 .computed = candidate->grouped,
						 .conditions = 1};
	QualCost here;

	if (is_fixed_value(expr))
		return true;

	/* The common case, which each join offered to core has many of. */
	if (IsA(expr, Var))
	{
		path->outputs = list_append_unique(path->outputs, expr);
		return can_ship_column(expr);
	}
	if (is_indivisible(strip_nulling((Node *) expr), candidate->grouped))
		return !lacks_ingredient((Node *) expr, path);

	cost_qual_eval_node(&here, (Node *) expr, candidate->root);
	if (!can_ship_column(expr) ||
		(candidate->needs.deferred != NIL && may_fail((Node *) expr)) ||
		!can_ship((Node *) expr, &shipment) ||
		(!dist_join_force && (shipment.needs.penalty > 0 ||
							  is_cheaper_here(candidate, &shipment, here))) ||
		!take_shipment(candidate, &shipment, candidate->rows))
	{
		candidate->total_cost +=
			here.startup + here.per_tuple * candidate->rows;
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
	if (candidate->kind == CANDIDATE_SHARED)
		return input_paths(candidate->shared.producer);

	foreach_ptr (Candidate, input, candidate_inputs(candidate))
		paths = list_concat_unique_ptr(paths, input_paths(input));
	return paths;
}

/* A path that returns a candidate's rows; NULL if it would be none to take. */
Path *
create_streaming_path(RelOptInfo *rel, Candidate *candidate, PathTarget *target)
{
	StreamingPath *path;

	/* Replicated tables alone are best read right here. */
	if (!candidate->needs.reads_shards && candidate->kind != CANDIDATE_WRITE)
		return NULL;
	if (candidate->needs.penalty > 0 && !dist_join_force)
	{
		if (candidate->needs.penalty >= PENALTY_DISABLED)
			refuse(
				"Turn dist_join.enable_broadcast and dist_join.enable_redistribute on.",
				"it needs a kind of stream that is turned off");
		else
			refuse("Run ANALYZE on its tables.",
				   "it would broadcast a table that has never been analyzed");
		return NULL;
	}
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
	if (lacks_ingredient((Node *) candidate->needs.deferred, path) ||
		!can_ship_columns(list_length(path->outputs)))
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

/*
 * Is a candidate to be taken whatever core's paths are thought to cost?  A join on the
 * coordinator is cheap only if few rows come up, and all that says so is an estimate.
 */
bool
belongs_on_datanodes(const Candidate *candidate)
{
	const Needs *needs = &candidate->needs;

	/* What a function in FROM is thought to return is no more than a default. */
	bool multiplies =
		candidate->rows > MAX_GROWTH * candidate->scanned &&
		!(candidate->kind == CANDIDATE_JOIN && candidate->join.lateral);

	return !bms_is_empty(needs->obeyed) ||
		   (needs->has_joins && !needs->has_inputs && needs->may_be_large &&
			!multiplies);
}

/* What a join's path may cost beyond its rivals, and still win. */
static Cost
allowance(const RelOptInfo *rel, const Path *path, const Path *rival)
{
	const Candidate *candidate = ((const StreamingPath *) path)->candidate;

	if (!IS_JOIN_REL(rel))
		return 0;
	return rival->total_cost * (JOIN_MARGIN - 1) +
		   (candidate->needs.may_be_large
				? DOUBTED_SHARE * candidate->scanned * 2 * cpu_tuple_cost
				: 0);
}

static bool
is_as_good(const RelOptInfo *rel, const Path *a, const Path *b, Cost margin)
{
	return a->param_info == NULL && b->param_info == NULL &&
		   path_disabled_nodes(a) <= path_disabled_nodes(b) &&
		   a->total_cost <= b->total_cost + margin &&
		   (a->startup_cost <= b->startup_cost + margin ||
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

		if (is_as_good(rel, path, old, allowance(rel, path, old)))
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
		else if (is_as_good(rel, old, path, 0))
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
