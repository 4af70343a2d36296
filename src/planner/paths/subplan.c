/*
 * subplan.c
 *		Running subqueries in expressions on the datanodes.
 *
 * By the time we see such a subquery core has planned it, but its candidates
 * are still there.  It goes back into the fragment's SQL, reading tables that
 * every node sees whole, so NOT IN keeps its rules for nulls.  Subqueries that
 * return one value for the whole query are initplans, and arrive as parameters
 * instead.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/portable.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

#define SUBQUERY_HINT \
	"Write it as a join, or as EXISTS at the top level of WHERE."

/* Core's last alternative, the hashed one, is not correlated. */
SubPlan *
choose_subplan(Node *node)
{
	if (IsA(node, AlternativeSubPlan))
		return llast(((AlternativeSubPlan *) node)->subplans);
	return castNode(SubPlan, node);
}

/* How the datanodes would get a subquery's rows; NULL if they cannot. */
Candidate *
subplan_candidate(PlannerInfo *root, SubPlan *subplan)
{
	PlannerInfo *subroot = list_nth(root->glob->subroots, subplan->plan_id - 1);
	const Plan *plan = list_nth(root->glob->subplans, subplan->plan_id - 1);
	Candidate *best = cheapest_candidate(
		rel_candidates(fetch_upper_rel(subroot, UPPERREL_FINAL, NULL)));

	/* Its inputs belong to the plan that core has made of it. */
	if (best && !best->needs.has_inputs &&
		can_adopt_initplans(root, all_initplans(best), subplan->parParam) &&
		(subplan->subLinkType != ARRAY_SUBLINK ||
		 subroot->parse->sortClause == NIL || keeps_order(best)))
		return best;
	if (subplan->parParam != NIL)
		return NULL;

	best = make_leaf(CANDIDATE_INPUT, subroot, NULL);
	best->source.subplan = subplan;
	best->dist.kind = DIST_COORDINATOR;
	best->needs.has_inputs = true;
	best->rows = plan->plan_rows;
	best->width = plan->plan_width;
	best->startup_cost = best->total_cost = plan->total_cost;

	foreach_node (TargetEntry, entry, subroot->processed_tlist)
	{
		if (!entry->resjunk && !can_ship_column(entry->expr))
			return NULL;
	}
	return best;
}

/* Could reading all rows of a query raise an error? */
bool
rows_may_fail(const Query *query)
{
	if (query->hasTargetSRFs || query->setOperations)
		return true;

	foreach_node (RangeTblEntry, entry, query->rtable)
	{
		/* A subquery that has been pulled up is part of the query itself. */
		if (entry->rtekind != RTE_RELATION && entry->rtekind != RTE_JOIN &&
			entry->rtekind != RTE_RESULT &&
			(entry->rtekind != RTE_SUBQUERY || entry->subquery != NULL))
			return true;
	}
	return may_fail((Node *) list_make3(query->targetList, query->jointree,
										query->havingQual));
}

static bool
is_limited_to_one(const Query *query)
{
	const Const *count =
		(Const *) eval_const_expressions(NULL, query->limitCount);

	return count && IsA(count, Const) && !count->constisnull &&
		   DatumGetInt64(count->constvalue) <= 1 &&
		   query->limitOption == LIMIT_OPTION_COUNT;
}

/* Is a query sure to return one row at most? */
bool
returns_one_row(const Query *query)
{
	return is_limited_to_one(query) ||
		   (!query->hasTargetSRFs &&
			((query->hasAggs && !query->groupClause && !query->groupingSets) ||
			 (list_length(query->rtable) == 1 &&
			  linitial_node(RangeTblEntry, query->rtable)->rtekind ==
				  RTE_RESULT)));
}

/* Like rows_may_fail(), for a subquery, which may also fail for having several rows. */
bool
query_may_fail(const Query *query, SubLinkType type)
{
	return (type != EXISTS_SUBLINK && type != ANY_SUBLINK &&
			type != ALL_SUBLINK && type != ARRAY_SUBLINK &&
			!returns_one_row(query)) ||
		   rows_may_fail(query);
}

/*
 * What a subquery reads is broadcast whether or not any row gets to run it.  Of
 * a single table that it is correlated with, no more than the columns are.
 */
static bool
broadcast_may_fail(const SubPlan *subplan, const Candidate *rows)
{
	const PlannerInfo *subroot = rows->root;
	Bitmapset *correlated = dependence_params(&(Dependence){subplan->parParam});

	while (rows->kind != CANDIDATE_SUBQUERY && rows->kind != CANDIDATE_JOIN &&
		   rows->input != NULL)
		rows = rows->input;
	if (rows->kind == CANDIDATE_SCAN && !subroot->parse->hasSubLinks &&
		bms_overlap(rows->needs.params, correlated))
		return false;
	return subroot->init_plans != NIL || rows_may_fail(subroot->parse);
}

static bool
is_subquery_column(Node *node, int paramid)
{
	node = strip_implicit_coercions(node);
	return IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
		   ((Param *) node)->paramid == paramid;
}

/* Is the comparison with the subquery still something that SQL can say? */
static bool
can_write_test(const SubPlan *subplan)
{
	List *comparisons;
	List *operators = NIL;

	if (subplan->testexpr == NULL)
		return true;

	comparisons =
		is_andclause(subplan->testexpr) || is_orclause(subplan->testexpr)
			? ((BoolExpr *) subplan->testexpr)->args
			: list_make1(subplan->testexpr);
	if (list_length(comparisons) != list_length(subplan->paramIds))
		return false;

	foreach_ptr (OpExpr, op, comparisons)
	{
		if (!IsA(op, OpExpr) || list_length(op->args) != 2 ||
			!is_subquery_column(
				lsecond(op->args),
				list_nth_int(subplan->paramIds, foreach_current_index(op))))
			return false;
		operators = lappend_oid(operators, op->opno);
	}

	/* A row comparison is an OR for <>, and an AND for anything else. */
	return list_length(comparisons) == 1 ||
		   (operators_share_a_name(operators) &&
			is_orclause(subplan->testexpr) ==
				(strcmp(get_opname(linitial_oid(operators)), "<>") == 0));
}

bool
can_ship_subplan(SubPlan *subplan, Shipment *shipment)
{
	Candidate *rows = subplan_candidate(shipment->root, subplan);

	if (rows == NULL || subplan->subLinkType == MULTIEXPR_SUBLINK ||
		!can_write_test(subplan))
		return refuse(
			SUBQUERY_HINT,
			"a subquery in an expression cannot run on the datanodes");
	if (shipment->guards > 0 && broadcast_may_fail(subplan, rows))
		return refuse(
			"Move it out of the condition.",
			"a subquery that could raise an error is under CASE, COALESCE or FILTER");
	if (!can_ship(subplan->testexpr, shipment) ||
		!can_ship((Node *) subplan->args, shipment))
		return false;

	if (subplan->parParam != NIL)
		shipment->may_vary = true;
	else if (!subplan->useHashTable)
		shipment->per_row += rows->rows * cpu_operator_cost / 2;
	return ship_by_broadcast(rows, subplan->parParam, shipment);
}
