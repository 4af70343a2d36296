/*
 * setop.c
 *		Candidates for UNION, INTERSECT and EXCEPT.
 *
 * Core flattens most UNION ALLs into append relations, and plans other set
 * operations apart from everything else.  Both end up as the same candidate.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "parser/parse_coerce.h"

#include "common/compat.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

static Candidate *
begin_setop(PlannerInfo *root, SetOperation op, bool all, List *columns)
{
	Candidate *setop = make_leaf(CANDIDATE_SETOP, root, NULL);

	setop->setop.op = op;
	setop->setop.all = all;
	setop->setop.columns = columns;
	return setop;
}

/* Add an operand.  It may have to move yet, so only its needs are counted. */
static bool
add_operand(Candidate *setop, Candidate *operand, List *columns)
{
	Shipment shipment = {.root = setop->root};

	if (operand == NULL)
		return false;

	/* The coordinator computes the columns of its own rows. */
	if (operand->kind != CANDIDATE_INPUT)
	{
		operand = make_filter(operand, NIL);
		if (!can_ship((Node *) columns, &shipment) ||
			!take_shipment(operand, &shipment, operand->rows))
			return false;
	}

	setop->setop.inputs = lappend(setop->setop.inputs, operand);
	setop->setop.input_columns = lappend(setop->setop.input_columns, columns);
	return merge_needs(setop->root, &setop->needs, &operand->needs);
}

/* Where an operand's rows are, in terms of the result's columns. */
static Distribution
operand_distribution(const Candidate *setop, int i)
{
	const Candidate *operand = list_nth(setop->setop.inputs, i);

	return map_distribution(&operand->dist,
							list_nth(setop->setop.input_columns, i),
							setop->setop.columns);
}

/* What two operands' distributions have in common. */
static Distribution
common_distribution(const Distribution *a, const Distribution *b)
{
	List *keys = NIL;

	if (distribution_covers(a, b))
		return *b;
	if (!hashed_alike(a, b))
		return (Distribution){DIST_SCATTERED};

	foreach_ptr (HashKey, key, a->keys)
	{
		const HashKey *other = list_nth(b->keys, foreach_current_index(key));
		HashKey *common = make_hash_key(key->hasher, NULL);

		common->exprs = list_intersection(key->exprs, other->exprs);
		keys = lappend(keys, common);
	}
	return hashed_on(a->route, keys);
}

/* Total up the operands, now that they are where they will be. */
static Candidate *
finish_setop(Candidate *setop)
{
	setop->needs = (Needs){0};
	setop->rows = setop->scanned = setop->total_cost = 0;

	foreach_ptr (Candidate, operand, setop->setop.inputs)
	{
		int i = foreach_current_index(operand);
		Distribution dist = operand_distribution(setop, i);

		setop->dist = i == 0 ? dist : common_distribution(&setop->dist, &dist);
		merge_needs(setop->root, &setop->needs, &operand->needs);
		setop->rows += operand->rows;
		setop->width = Max(setop->width, operand->width);
		setop->scanned += operand->scanned;
		setop->is_guess |= operand->is_guess;
		setop->total_cost += operand->total_cost;
	}
	setop->startup_cost =
		((Candidate *) linitial(setop->setop.inputs))->startup_cost;
	return setop;
}

/* Each row of a UNION ALL must be on one node, unless all are on every node. */
static Candidate *
finish_union_all(Candidate *setop)
{
	bool has_nodes = !bms_is_empty(setop->needs.nodes);
	ListCell *cell;

	if (!has_nodes && setop->needs.has_inputs)
		return NULL;

	foreach (cell, setop->setop.inputs)
	{
		Candidate *operand = lfirst(cell);

		if (has_nodes && !is_partitioned(&operand->dist))
			lfirst(cell) = on_one_node(operand, &setop->needs);
	}
	return finish_setop(setop);
}

/* For a UNION ALL that core has flattened. */
List *
append_candidates(PlannerInfo *root, RelOptInfo *rel)
{
	List *columns =
		list_concat_unique(NIL, pull_var_clause((Node *) rel->reltarget->exprs,
												PVC_RECURSE_PLACEHOLDERS));
	Candidate *setop = begin_setop(root, SETOP_UNION, true, columns);

	foreach_ptr (Expr, output, list_concat_copy(columns, rel->reltarget->exprs))
	{
		if (!can_ship_column(output))
			return NIL;
	}

	foreach_node (AppendRelInfo, member, root->append_rel_list)
	{
		RelOptInfo *child = root->simple_rel_array[member->child_relid];
		Candidate *operand;

		if (member->parent_relid != rel->relid || IS_DUMMY_REL(child))
			continue;

		operand = cheapest_candidate(candidates_or_input(root, child, false));

		/* Placeholders would hide the columns that are wanted of an input. */
		if (operand && operand->kind == CANDIDATE_INPUT &&
			!equal(columns, rel->reltarget->exprs))
			return NIL;
		if (!add_operand(setop, operand,
						 (List *) adjust_appendrel_attrs(root, (Node *) columns,
														 1, &member)))
			return NIL;
	}

	if (setop->setop.inputs == NIL || finish_union_all(setop) == NULL)
		return NIL;

	setop->rel = rel;
	setop->rows = rel->rows;
	setop->width = rel->reltarget->width;
	return evaluate_in(setop, (Node *) rel->reltarget->exprs, rel->rows)
			   ? list_make1(setop)
			   : NIL;
}

/*
 * Move one operand to where its equals in the other are, if those are together.
 */
static bool
follow_operand(Candidate *setop, int leader, List *clauses)
{
	const Candidate *leading = list_nth(setop->setop.inputs, leader);
	List *leading_columns = list_nth(setop->setop.input_columns, leader);
	List *columns = list_nth(setop->setop.input_columns, 1 - leader);
	Candidate **follower =
		(Candidate **) &lfirst(list_nth_cell(setop->setop.inputs, 1 - leader));
	Distribution to = leading->dist;
	bool can_route = true;

	if (to.kind != DIST_HASHED && to.kind != DIST_SINGLE)
		return false;

	to.keys = NIL;
	foreach_ptr (HashKey, key, leading->dist.keys)
	{
		int column = find_key_among(key, leading_columns, clauses);

		if (column < 0)
			return false;
		to.keys = lappend(
			to.keys, make_hash_key(key->hasher, list_nth(columns, column)));
		can_route &= key->hasher.method != HASH_OID;
	}

	if (distribution_covers(&(*follower)->dist, &to))
		return true;
	if (can_route)
		*follower = move_to(*follower, to, count_nodes(&setop->needs));
	return can_route;
}

/* Any other operation needs equal rows of both operands on the same node. */
static Candidate *
finish_matching(Candidate *setop, List *clauses)
{
	List *operands = setop->setop.inputs;
	int larger = ((Candidate *) linitial(operands))->rows >=
						 ((Candidate *) lsecond(operands))->rows
					 ? 0
					 : 1;

	/*
	 * Copies might each keep a different one of several equal rows; that is
	 * fine.
	 */
	if (!bms_is_empty(setop->needs.nodes) &&
		!follow_operand(setop, larger, clauses) &&
		!follow_operand(setop, 1 - larger, clauses))
	{
		Candidate *leader = list_nth(operands, larger);
		Keys keys = {list_nth(setop->setop.input_columns, larger), clauses};
		Candidate *moved = hash_on_best_keys(leader, keys, &setop->needs);

		lfirst(list_nth_cell(operands, larger)) =
			moved ? moved : on_one_node(leader, &setop->needs);
		if (!follow_operand(setop, larger, clauses))
			return NULL;
	}

	finish_setop(setop);
	add_work(setop, setop->rows * cpu_operator_cost * list_length(clauses));
	setop->startup_cost = setop->total_cost;
	if (setop->setop.op != SETOP_UNION)
		setop->rows = ((Candidate *) linitial(operands))->rows;
	return setop;
}

/* Cast an operand's columns to the result's types and collations. */
static List *
coerce_columns(List *columns, List *results)
{
	List *coerced = NIL;

	foreach_node (Var, result, results)
	{
		Node *expr = list_nth(columns, foreach_current_index(result));

		if (exprType(expr) != result->vartype)
			expr = coerce_to_common_type(NULL, expr, result->vartype,
										 "UNION/INTERSECT/EXCEPT");
		if (exprCollation(expr) != result->varcollid &&
			OidIsValid(result->varcollid))
			expr = (Node *) makeRelabelType((Expr *) expr, result->vartype,
											exprTypmod(expr), result->varcollid,
											COERCE_IMPLICIT_CAST);
		coerced = lappend(coerced, expr);
	}
	return coerced;
}

/*
 * The best candidate for a part of the operation, and the Vars for its columns.
 */
static Candidate *
plan_operation(PlannerInfo *root, Node *node, List **columns)
{
	const SetOperationStmt *op = (SetOperationStmt *) node;
	Candidate *setop;

	check_stack_depth();
	*columns = NIL;

	if (IsA(node, RangeTblRef))
	{
		RelOptInfo *rel = find_base_rel(root, ((RangeTblRef *) node)->rtindex);

		foreach_node (TargetEntry, entry, rel->subroot->processed_tlist)
			*columns =
				lappend(*columns, makeVarFromTargetEntry(rel->relid, entry));
		return cheapest_candidate(subquery_candidates(root, rel));
	}

	/* Core, too, calls a set operation's result relation 0. */
	for (int i = 0; i < list_length(op->colTypes); i++)
	{
		*columns =
			lappend(*columns, makeVar(0, i + 1, list_nth_oid(op->colTypes, i),
									  list_nth_int(op->colTypmods, i),
									  list_nth_oid(op->colCollations, i), 0));
		if (!can_ship_column(llast(*columns)))
			return NULL;
	}

	setop = begin_setop(root, op->op, op->all, *columns);
	foreach_ptr (Node, child, list_make2(op->larg, op->rarg))
	{
		List *child_columns;
		Candidate *operand = plan_operation(root, child, &child_columns);

		if (operand == NULL ||
			!add_operand(setop, operand,
						 coerce_columns(child_columns, *columns)))
			return NULL;
	}

	if (op->op == SETOP_UNION && op->all)
		return finish_union_all(setop);
	return finish_matching(setop, op->groupClauses);
}

/* For a query that is a set operation, once core has planned the operands. */
List *
set_operation_candidates(PlannerInfo *root)
{
	List *columns;

	if (root->hasRecursion)
		return NIL;
	return keep_candidate(
		NIL, plan_operation(root, root->parse->setOperations, &columns));
}
