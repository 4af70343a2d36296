/*
 * convert_join.c
 *		Replacing a Hash Join and its Hash with a Vector Hash Join.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "utils/lsyscache.h"

#include "common/config.h"
#include "common/plan_tree.h"
#include "executor/kernels/hash_key.h"
#include "executor/vector/convert.h"

/* The inner side of a semi or anti join must have so many times the rows to become the outer. */
#define MIN_RATIO_TO_SWAP 4

static const JoinKind *
kind_of_join(JoinType type)
{
	for (int i = 0; i < JOIN_KINDS; i++)
	{
		if (join_kinds[i].type == type)
			return &join_kinds[i];
	}
	return NULL;
}

static bool
has_vector_form(const HashJoin *join, Usage usage)
{
	const Plan *plan = &join->join.plan;

	foreach_oid (opno, join->hashoperators)
	{
		if (!can_be_hash_key(opno))
			return false;
	}
	return !plan->parallel_aware && innerPlan(plan)->initPlan == NIL &&
		   kind_of_join(join->join.jointype) &&
		   list_length(outerPlan(plan)->targetlist) +
				   list_length(innerPlan(plan)->targetlist) +
				   list_length(join->hashclauses) <=
			   MaxTupleAttributeNumber &&
		   may_compute(usage,
					   list_make4(used_entries(plan, usage), plan->qual,
								  join->join.joinqual, join->hashclauses));
}

static bool
is_partial(const Plan *plan)
{
	if (plan->parallel_aware)
		return true;
	foreach_ptr (
		Plan, child,
		IsA(plan, Gather) || IsA(plan, GatherMerge) ? NIL : plan_children(plan))
	{
		if (child && is_partial(child))
			return true;
	}
	return false;
}

/* Before 18, core must hash the inner side of a semi join however large it is. */
static bool
is_better_swapped(const HashJoin *join, Usage usage)
{
	const Plan *plan = &join->join.plan;

	foreach_oid (opno, join->hashoperators)
	{
		if (!OidIsValid(get_commutator(opno)) ||
			!can_be_hash_key(get_commutator(opno)))
			return false;
	}

	/* With a further condition, it would have to try every pair of equal keys. */
	return (join->join.jointype == JOIN_SEMI ||
			join->join.jointype == JOIN_ANTI) &&
		   innerPlan(plan)->plan_rows >=
			   MIN_RATIO_TO_SWAP * outerPlan(plan)->plan_rows &&
		   !usage.may_stop_early && !usage.is_correlated &&
		   !usage.is_rechecked && join->join.joinqual == NIL &&
		   !could_fail((Node *) join->hashclauses) &&
		   !is_partial(outerPlan(plan));
}

static Node *
swap_sides(Node *node, void *context)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, swap_sides, context);
	var = copyObject((Var *) node);
	var->varno = var->varno == OUTER_VAR ? INNER_VAR : OUTER_VAR;
	return (Node *) var;
}

/* It is then no longer fit for core's executor. */
static void
swap_inputs(HashJoin *join)
{
	Plan *plan = &join->join.plan;
	Plan *outer = outerPlan(plan);

	outerPlan(plan) = outerPlan(innerPlan(plan));
	outerPlan(innerPlan(plan)) = outer;
	plan->targetlist = (List *) swap_sides((Node *) plan->targetlist, NULL);
	plan->qual = (List *) swap_sides((Node *) plan->qual, NULL);
	join->join.joinqual =
		(List *) swap_sides((Node *) join->join.joinqual, NULL);
	join->hashclauses = (List *) swap_sides((Node *) join->hashclauses, NULL);
	foreach_node (OpExpr, clause, join->hashclauses)
		CommuteOpExpr(clause);
	join->join.jointype =
		join->join.jointype == JOIN_SEMI ? JOIN_RIGHT_SEMI : JOIN_RIGHT_ANTI;
	join->join.inner_unique = false;
}

static Plan *
make_vector_join(const HashJoin *join, Converted outer, Converted inner,
				 Usage usage)
{
	const JoinKind *kind = kind_of_join(join->join.jointype);
	CustomScan *node = replace_node(&join->join.plan, &kind->methods, usage);
	bool starts_outside = !kind->keeps_inner &&
						  (kind->keeps_outer ||
						   outer.plan->startup_cost < inner.plan->total_cost);

	outerPlan(node) = as_batches(outer);
	innerPlan(node) = as_batches(inner);
	node->custom_private = list_concat(
		node->custom_private,
		list_make5(
			join->hashclauses, join->join.joinqual,
			makeBoolean(join->join.inner_unique),
			makeBoolean(usage.is_correlated),
			makeBoolean(pull_paramids((Expr *) join->hashclauses) != NULL)));
	node->custom_private =
		lappend(node->custom_private, makeBoolean(starts_outside));
	return &node->scan.plan;
}

Converted
convert_hash_join(HashJoin *join, Usage usage)
{
	Plan *plan = &join->join.plan;
	Plan *hash = innerPlan(plan);
	bool is_possible = has_vector_form(join, usage);
	List *exprs;
	Usage below;
	Converted outer;
	Converted inner;

	if (is_possible && is_better_swapped(join, usage))
		swap_inputs(join);
	exprs = list_make4(plan->targetlist, plan->qual, join->join.joinqual,
					   join->hashclauses);

	below = input_usage(usage, outerPlan(plan), exprs, OUTER_VAR);
	below.is_probing |=
		is_possible && !kind_of_join(join->join.jointype)->keeps_outer;
	outer = convert(outerPlan(plan), below);
	below = input_usage(usage, outerPlan(hash), exprs, INNER_VAR);
	below.may_stop_early = false;
	inner = convert(outerPlan(hash), below);

	if (is_possible &&
		(!usage.is_correlated || dist_join_force_vector ||
		 outer.delivery != DELIVERS_ROWS || inner.delivery != DELIVERS_ROWS))
		return (Converted){make_vector_join(join, outer, inner, usage),
						   DELIVERS_BATCHES};

	outerPlan(plan) = as_rows(outer);
	outerPlan(hash) = as_rows(inner);
	return (Converted){plan, DELIVERS_ROWS};
}
