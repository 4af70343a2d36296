/*
 * combine.c
 *		The second phase of split aggregates, on the coordinator.
 *
 * This is an ordinary Agg node.  But the nodes above it ask for count(*), and
 * it computes sum(count(*)).  So while core connects the plan's references, a
 * CustomScan stands above it and claims to return what they ask for.  That node
 * is never executed: afterwards the Agg takes its place.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"

#include "common/compat.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"

typedef union Combiner
{
	CustomScan disguise;
	Agg agg;
} Combiner;

static Plan *
plan_combiner(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			  List *clauses, List *custom_plans)
{
	static const CustomScanMethods methods = {.CustomName = "Combine"};
	CustomScan *disguise =
		(CustomScan *) newNode(sizeof(Combiner), T_CustomScan);

	disguise->scan.plan.targetlist = tlist;
	disguise->custom_scan_tlist =
		make_tlist_from_pathtarget(path->path.pathtarget);
	disguise->custom_plans = custom_plans;
	disguise->methods = &methods;

	planning->combiners = lappend(planning->combiners, disguise);
	return &disguise->scan.plan;
}

/* The executor wants aggregates numbered, and equal ones numbered alike. */
static bool
number_aggregates(Node *node, List **seen)
{
	Aggref *aggregate = (Aggref *) node;
	int number = 0;

	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, number_aggregates, seen);

	while (number < list_length(*seen) &&
		   !equal(list_nth(*seen, number), aggregate))
		number++;
	if (number == list_length(*seen))
		*seen = lappend(*seen, copyObject(aggregate));
	aggregate->aggno = aggregate->aggtransno = number;
	return false;
}

/* A path that finishes what a grouping candidate has begun; or NULL. */
Path *
create_combine_path(PlannerInfo *root, RelOptInfo *rel, Candidate *partial,
					const Keys *keys, List *aggregates, List *having,
					double groups)
{
	static const CustomPathMethods methods = {.CustomName = "Combine",
											  .PlanCustomPath = plan_combiner};
	PathTarget *gathered = create_empty_pathtarget();
	PathTarget *combined = copy_pathtarget(rel->reltarget);
	List *partials = partial_aggregates(aggregates);
	AggClauseCosts costs = {.transCost.per_tuple =
								cpu_operator_cost * list_length(partials)};
	List *seen = NIL;
	CustomPath *path;
	Path *below;

	if (!grouping_is_hashable(keys->clauses))
		return NULL;

	foreach_node (SortGroupClause, clause, keys->clauses)
		add_column_to_pathtarget(
			gathered, list_nth(keys->exprs, foreach_current_index(clause)),
			clause->tleSortGroupRef);
	add_new_columns_to_pathtarget(gathered, partials);
	gathered->width = partial->width;

	below = create_streaming_path(rel, partial, gathered);
	if (below == NULL)
		return NULL;

	/* Nothing below the Agg knows of outer joins, so it need not either. */
	combined->exprs =
		(List *) combine_aggregates(strip_nulling((Node *) combined->exprs));
	having = (List *) combine_aggregates(strip_nulling((Node *) having));
	number_aggregates((Node *) list_make2(combined->exprs, having), &seen);
	below = (Path *) create_agg_path(
		root, rel, below, combined,
		keys->clauses != NIL ? AGG_HASHED : AGG_PLAIN, AGGSPLIT_SIMPLE,
		keys->clauses, having, &costs, groups);

	path = makeNode(CustomPath);
	path->path = *below;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.pathtarget = rel->reltarget;
	path->custom_paths = list_make1(below);
	path->methods = &methods;
	return &path->path;
}

static Node *
inline_columns(Node *node, List *columns)
{
	if (node && IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return (Node *) list_nth_node(TargetEntry, columns,
									  ((Var *) node)->varattno - 1)
			->expr;
	return expression_tree_mutator(node, inline_columns, columns);
}

/* In the finished plan, turn each disguise into the Agg below it. */
void
dissolve_combiners(List *combiners)
{
	foreach_ptr (Combiner, combiner, combiners)
	{
		Plan disguise = combiner->disguise.scan.plan;
		Plan *plan = &combiner->agg.plan;

		combiner->agg = *linitial_node(Agg, combiner->disguise.custom_plans);
		plan->targetlist = (List *) inline_columns((Node *) disguise.targetlist,
												   plan->targetlist);
		plan->startup_cost = disguise.startup_cost;
		plan->total_cost = disguise.total_cost;
		plan->initPlan = disguise.initPlan;
		plan->extParam = disguise.extParam;
		plan->allParam = disguise.allParam;
	}
}
