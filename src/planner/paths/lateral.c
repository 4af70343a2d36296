/*
 * lateral.c
 *		Candidates for LATERAL items, and for functions in a correlated subquery's FROM.
 *
 * Such an item has no rows of its own.  It is a correlated subquery that a join runs for each
 * of its outer rows.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"

#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

typedef struct Parameterization
{
	PlannerInfo *root;
	Dependence *dependence;
} Parameterization;

/* Replace the outer row's columns by parameters, as core does for a subquery. */
static Node *
parameterize(Node *node, Parameterization *state)
{
	Param *param;

	if (node == NULL || !(IsA(node, Var) || IsA(node, PlaceHolderVar)))
		return expression_tree_mutator(node, parameterize, state);

	param = generate_new_exec_param(state->root, exprType(node),
									exprTypmod(node), exprCollation(node));
	state->dependence->paramids =
		lappend_int(state->dependence->paramids, param->paramid);
	state->dependence->args = lappend(state->dependence->args, node);
	return (Node *) param;
}

/* The expressions of the functions or of VALUES; NIL if SQL could not say them there. */
static List *
item_exprs(const RangeTblEntry *rte, List *items)
{
	List *calls = NIL;

	if (rte->rtekind == RTE_VALUES)
		return items;
	foreach_node (RangeTblFunction, function, items)
	{
		if (!IsA(function->funcexpr, FuncExpr) || is_cast(function->funcexpr) ||
			is_coordinator_value(function->funcexpr))
			return NIL;
		calls = lappend(calls, function->funcexpr);
	}
	return calls;
}

static bool
has_exec_param(Node *node, void *context)
{
	return node != NULL &&
		   ((IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC) ||
			expression_tree_walker(node, has_exec_param, context));
}

/* Every node can compute it, once it has the parameters. */
static Candidate *
function_candidate(PlannerInfo *root, RelOptInfo *rel, Dependence *dependence)
{
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];
	Candidate *function = make_leaf(CANDIDATE_FUNCTION, root, rel);
	List *exprs;

	function->dist.kind = DIST_REPLICATED;
	function->function.items = (List *) parameterize(
		(Node *) (rte->rtekind == RTE_VALUES ? rte->values_lists
											 : rte->functions),
		&(Parameterization){root, dependence});
	exprs = item_exprs(rte, function->function.items);
	if (exprs == NIL || contain_subplans((Node *) exprs) ||
		!evaluate_in(function, (Node *) exprs, 1))
		return NULL;
	add_work(function, rel->rows * cpu_tuple_cost);
	return finish_item(function, rel->rows, false);
}

/* A function or VALUES that is not LATERAL; NULL unless it may depend on an outer query. */
Candidate *
correlated_function(PlannerInfo *root, RelOptInfo *rel)
{
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];

	return root->parent_root &&
				   has_exec_param(
					   (Node *) list_make2(rte->functions, rte->values_lists),
					   NULL)
			   ? function_candidate(root, rel, NULL)
			   : NULL;
}

/* Would one of its outputs be computed from another table's columns? */
static bool
has_lateral_placeholder(const PlannerInfo *root, const RelOptInfo *rel)
{
	foreach_node (PlaceHolderInfo, info, root->placeholder_list)
	{
		if (!bms_is_empty(info->ph_lateral) &&
			bms_overlap(info->ph_eval_at, rel->relids))
			return true;
	}
	return false;
}

static Candidate *
lateral_subquery(PlannerInfo *root, RelOptInfo *rel, Dependence *dependence)
{
	Candidate *subquery = cheapest_candidate(subquery_candidates(root, rel));

	foreach_node (PlannerParamItem, param, rel->subplan_params)
	{
		if (!IsA(param->item, Var))
			return NULL;
		dependence->paramids =
			lappend_int(dependence->paramids, param->paramId);
		dependence->args = lappend(dependence->args, param->item);
	}
	return subquery && can_adopt_initplans(root, subquery->needs.initplans,
										   dependence->paramids)
			   ? subquery
			   : NULL;
}

void
add_lateral_candidate(PlannerInfo *root, RelOptInfo *rel)
{
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];
	Dependence *dependence = palloc0(sizeof(Dependence));
	Candidate *item = NULL;

	if (!IS_OTHER_REL(rel) && !rte->inh && !has_lateral_placeholder(root, rel))
	{
		if (rte->rtekind == RTE_SUBQUERY)
			item = lateral_subquery(root, rel, dependence);
		else if (rte->rtekind == RTE_FUNCTION || rte->rtekind == RTE_VALUES)
			item = function_candidate(root, rel, dependence);
	}

	if (item == NULL || item->needs.deferred != NIL ||
		!can_ship((Node *) dependence->args, &(Shipment){.root = root}))
	{
		refuse(
			"End it in OFFSET 0, and keep to what the datanodes can compute.",
			"\"%s\" is LATERAL to another table, in a form that cannot be sent",
			rte->eref->aliasname);
		return;
	}
	dependence->args = (List *) strip_nulling((Node *) dependence->args);
	rel_state(rel)->lateral = item;
	rel_state(rel)->dependence = dependence;
}
