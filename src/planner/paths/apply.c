/*
 * apply.c
 *		Candidates that compute a correlated subquery of an expression.
 *
 * Any candidate can evaluate such a subquery over broadcasts of its tables.  The better ways
 * need something of the outer rows, so an APPLY is put below whoever uses the subquery.  To
 * that one it is a column.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/paths/ship.h"

typedef struct Application
{
	Candidate *result;
	bool stays_lazy; /* will no stream come between it and the expression? */
	int conditions; /* around the node at hand, that may keep it from being evaluated */
} Application;

/* Of the alternatives for EXISTS, the first is the correlated one. */
static SubPlan *
as_correlated(Node *node)
{
	if (IsA(node, AlternativeSubPlan))
		node = linitial(((AlternativeSubPlan *) node)->subplans);
	return IsA(node, SubPlan) && ((SubPlan *) node)->parParam != NIL
			   ? (SubPlan *) node
			   : NULL;
}

static bool
find_correlated(Node *node, void *context)
{
	return node != NULL &&
		   (as_correlated(node) ||
			expression_tree_walker(node, find_correlated, context));
}

bool
has_correlated_subquery(Node *exprs)
{
	return find_correlated(exprs, NULL);
}

static int64
rows_wanted(SubLinkType type)
{
	if (type == EXISTS_SUBLINK)
		return 1;

	/* A second row tells that there are too many. */
	return type == EXPR_SUBLINK || type == ROWCOMPARE_SUBLINK ? 2 : 0;
}

/* Put an APPLY on top of the result, if that beats a broadcast. */
static void
apply_subquery(Application *application, Node *expr, SubPlan *subplan)
{
	Candidate *input = application->result;
	Candidate *by_broadcast = make_filter(input, NIL);
	Shipment whole = {.root = input->root, .guards = application->conditions};
	Dependence *dependence = palloc(sizeof(Dependence));
	Candidate *rows;
	Candidate *apply;
	bool is_sure = application->conditions == 0;

	if (contain_subplans(
			(Node *) list_make2(subplan->args, subplan->testexpr)) ||
		!can_ship((Node *) subplan, &whole))
		return;
	rows = subplan_candidate(input->root, subplan);
	if (!is_sure && !application->stays_lazy &&
		(query_may_fail(rows->root->parse, subplan->subLinkType) ||
		 may_fail(subplan->testexpr)))
		return;

	*dependence = (Dependence){subplan->parParam,
							   (List *) strip_nulling((Node *) subplan->args),
							   rows_wanted(subplan->subLinkType)};
	apply = meet_subquery(input, rows, dependence,
						  is_sure || !rows_may_fail(rows->root->parse));
	if (apply == NULL ||
		!evaluate_in(apply,
					 (Node *) list_make2(subplan->args, subplan->testexpr),
					 apply->rows) ||
		(evaluate_in(by_broadcast, expr, input->rows) &&
		 !is_cheaper(apply, by_broadcast)))
		return;

	/* The test reads the subquery's columns from parameters of its own. */
	apply->needs.params = bms_copy(apply->needs.params);
	foreach_int (paramid, subplan->paramIds)
		apply->needs.params = bms_del_member(apply->needs.params, paramid);

	apply->kind = CANDIDATE_APPLY;
	apply->apply.expr = strip_nulling(expr);
	apply->apply.subplan = subplan;
	apply->apply.dependence = dependence;
	apply->grouped = lappend(list_copy(input->grouped), apply->apply.expr);
	application->result = apply;
}

/* The part of a conditional expression that is always evaluated, or NULL if it is none. */
static Node *
first_condition(Node *node)
{
	if (IsA(node, CoalesceExpr))
		return linitial(((CoalesceExpr *) node)->args);
	if (IsA(node, CaseExpr))
		return (Node *) linitial_node(CaseWhen, ((CaseExpr *) node)->args)
			->expr;
	if (IsA(node, Aggref))
		return (Node *) ((Aggref *) node)->aggfilter;
	return is_andclause(node) || is_orclause(node)
			   ? linitial(((BoolExpr *) node)->args)
			   : NULL;
}

static bool
apply_walker(Node *node, Application *application)
{
	Node *first;

	/* An aggregate is looked into only by the step that computes it. */
	if (node == NULL ||
		(is_expression(node) &&
		 !(IsA(node, Aggref) && !application->stays_lazy) &&
		 is_indivisible(strip_nulling(node), application->result->grouped)))
		return false;
	if (as_correlated(node))
	{
		apply_subquery(application, node, as_correlated(node));
		return false;
	}
	if (IsA(node, SubPlan))
		return false;

	/* The first part is visited twice; nested conditions must not multiply that. */
	first = first_condition(node);
	if (application->conditions == 0)
		apply_walker(first, application);
	application->conditions += first != NULL;
	expression_tree_walker(node, apply_walker, application);
	application->conditions -= first != NULL;
	return false;
}

/*
 * The input, with an APPLY for each subquery in some expressions that gains by one.  They are
 * either evaluated right above the result, and so stay lazy, or they are aggregates.
 */
Candidate *
apply_subqueries(Candidate *input, Node *exprs, bool stays_lazy)
{
	Application application = {input, stays_lazy};

	/* No subquery may run for a row that a deferred qual would have kept from it. */
	if (input->needs.deferred == NIL && has_correlated_subquery(exprs))
		apply_walker(exprs, &application);
	return application.result;
}
