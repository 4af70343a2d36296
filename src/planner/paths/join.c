/*
 * join.c
 *		Candidates for a join: its quals, its keys, and whether it can be shipped.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/write.h"
#include "planner/paths/expr.h"
#include "planner/paths/join_search.h"
#include "planner/paths/paths.h"

static void
add_join_key(JoinSearch *search, const RestrictInfo *restriction)
{
	const OpExpr *op = (OpExpr *) restriction->clause;
	int left_side;
	JoinKey *key;
	Hasher other;

	if (!restriction->can_join || !OidIsValid(restriction->hashjoinoperator))
		return;

	left_side = bms_is_subset(restriction->left_relids, search->rels[0]->relids)
					? 0
					: 1;
	if (!bms_is_subset(restriction->left_relids,
					   search->rels[left_side]->relids) ||
		!bms_is_subset(restriction->right_relids,
					   search->rels[1 - left_side]->relids) ||
		contain_subplans((Node *) op) || !op_strict(op->opno))
		return;

	key = palloc(sizeof(JoinKey));
	key->clause = restriction->clause;
	key->sides[left_side] = linitial(op->args);
	key->sides[1 - left_side] = lsecond(op->args);
	if (find_hasher(key->sides[0], op->opno, op->inputcollid, &key->hasher) &&
		find_hasher(key->sides[1], op->opno, op->inputcollid, &other) &&
		same_hasher(&key->hasher, &other))
		search->keys = lappend(search->keys, key);
}

/*
 * Core lets later joins use a semijoin's inner columns, when they are known
 * equal to outer ones.  EXISTS returns no columns, so use the outer ones.
 */
static bool
find_stand_in(JoinSearch *search, Expr *column)
{
	foreach_ptr (JoinKey, key, search->keys)
	{
		Expr *outer = key->sides[0];

		if (exprType((Node *) outer) == exprType((Node *) column) &&
			exprCollation((Node *) outer) == exprCollation((Node *) column) &&
			same_expr(key->sides[1], column))
		{
			search->hidden = lappend(search->hidden, column);
			search->stand_ins = lappend(search->stand_ins, outer);
			return true;
		}
	}
	return false;
}

static bool
defer_qual(JoinSearch *search, RestrictInfo *restriction)
{
	Needs *needs = &search->shipment.needs;

	if (!can_defer(search->root, (Node *) restriction->clause))
		return false;
	needs->deferred = lappend(list_copy(needs->deferred), restriction->clause);
	search->selectivity *=
		Max(clause_selectivity(search->root, (Node *) restriction, 0,
							   JOIN_INNER, NULL),
			1e-10);
	return true;
}

/*
 * Sort the join's clauses and outputs, and say whether they can all be shipped.
 */
static bool
analyze_join(JoinSearch *search, List *restrictlist)
{
	if (!can_ship_columns(list_length(search->rel->reltarget->exprs)))
		return false;

	foreach_node (RestrictInfo, restriction, restrictlist)
	{
		bool filters_result =
			IS_OUTER_JOIN(search->type) &&
			RINFO_IS_PUSHED_DOWN(restriction, search->rel->relids);
		Shipment before = search->shipment;

		if (!can_ship((Node *) restriction->clause, &search->shipment))
		{
			search->shipment = before;
			if (!(filters_result || search->type == JOIN_INNER) ||
				!defer_qual(search, restriction))
				return false;
		}
		else if ((filters_result || search->type == JOIN_INNER) &&
				 search->fixed < 0 &&
				 has_correlated_subquery((Node *) restriction->clause))
		{
			search->shipment = before;
			search->late = lappend(search->late, restriction->clause);
		}
		else if (filters_result)
			search->quals = lappend(search->quals, restriction->clause);
		else
		{
			search->join_quals =
				lappend(search->join_quals, restriction->clause);
			add_join_key(search, restriction);
		}
	}

	foreach_ptr (Expr, output, search->rel->reltarget->exprs)
	{
		if (!IsA(output, Var) &&
			!(can_ship_column(output) &&
			  can_ship((Node *) output, &search->shipment)))
			return false;
		if (search->type == JOIN_SEMI &&
			bms_overlap(pull_varnos(search->root, (Node *) output),
						search->rels[1]->relids) &&
			!find_stand_in(search, output))
			return false;
	}
	return true;
}

/*
 * Does only the set of the inner side's keys matter, not how often each occurs?
 */
static bool
needs_only_inner_keys(const JoinSearch *search)
{
	List *columns = search->rels[1]->reltarget->exprs;

	if ((search->type != JOIN_SEMI && search->type != JOIN_ANTI) ||
		columns == NIL ||
		list_length(search->keys) != list_length(search->join_quals) ||
		!is_partitioned(&search->cheapest[1]->dist))
		return false;

	foreach_ptr (JoinKey, key, search->keys)
	{
		if (!IsA(key->sides[1], Var))
			return false;
	}

	/* The join might tell apart what the column's collation takes as equal. */
	foreach_ptr (Node, column, columns)
	{
		if (!IsA(column, Var) || OidIsValid(exprCollation(column)))
			return false;
	}
	return true;
}

/*
 * A datanode must be able to say it as a write on its shard, with the other tables in
 * FROM or under EXISTS.  A MERGE has a single source, and outer joins of its own.
 */
static bool
can_join_target(const JoinSearch *search)
{
	RelOptInfo *target = search->rels[search->fixed];

	if (rel_candidates(target) == NIL)
		return false;
	if (decode_write(search->root->parse->mergeActionList).command == CMD_MERGE)
		return IS_SIMPLE_REL(target) && search->type != JOIN_SEMI &&
			   search->type != JOIN_ANTI;
	return search->type == JOIN_INNER ||
		   (search->fixed == 0 &&
			(search->type == JOIN_SEMI || search->type == JOIN_ANTI));
}

/*
 * A side's quals may be applied after the join only if that drops just the rows that came of
 * the rejected ones, and computes nothing that could fail for those.
 */
static List *
side_candidates(const JoinSearch *search, int side)
{
	RelOptInfo *rel = search->rels[side];
	List *candidates = rel_candidates(rel);

	if (candidates == NIL ||
		((Candidate *) linitial(candidates))->needs.deferred == NIL)
		return candidates_or_input(search->root, rel, false);

	planning->has_deferred = true;
	return candidates_or_input(
		search->root, rel,
		(search->type == JOIN_INNER ||
		 (side == 0 && search->type != JOIN_FULL)) &&
			!may_fail((Node *) list_make4(search->join_quals, search->quals,
										  search->late,
										  search->rel->reltarget->exprs)));
}

static void
find_indexes(JoinSearch *search)
{
	for (int side = 0; side < 2; side++)
	{
		List *columns = NIL;

		if (search->type == JOIN_INNER ||
			(side == 1 && search->type != JOIN_FULL))
		{
			foreach_ptr (JoinKey, key, search->keys)
				columns = lappend(columns, key->sides[side]);
		}
		search->matches[side] = matches_by_index(search->root, columns);
	}
}

/* The inner side runs for each outer row, so only that can move. */
static void
consider_lateral(JoinSearch *search, List *outers)
{
	const RelState *state = rel_state(search->rels[1]);

	foreach_ptr (Candidate, outer, outers)
	{
		Dependence *dependence = palloc(sizeof(Dependence));
		Candidate *each = make_filter(state->lateral, NIL);
		Candidate *join;

		*dependence = *state->dependence;
		if (outer->needs.deferred != NIL ||
			(outer = meet_subquery(outer, state->lateral, dependence, true)) ==
				NULL)
			continue;

		/* The outer side has been charged for it, and has its needs. */
		each->dist = (Distribution){DIST_REPLICATED};
		each->needs = (Needs){0};
		each->startup_cost = each->total_cost = 0;
		search->scale = outer->scale / search->selectivity;
		if ((join = make_join(search, outer, each)) == NULL)
			continue;
		join->join.inner = state->lateral;
		join->join.lateral = dependence;
		add_work(join,
				 join->rows * (cpu_tuple_cost + search->shipment.per_row));
		keep_join(search, join);
	}
}

static void
consider_sides(JoinSearch *search, List *outer, List *inner)
{
	if (!bms_is_empty(search->rels[1]->lateral_relids))
		consider_lateral(search, outer);
	else if (set_join_sides(search, outer, inner))
	{
		consider_lookup(search);
		if (needs_only_inner_keys(search))
			search->cheapest[1] = drop_local_duplicates(
				search->cheapest[1], search->rels[1]->reltarget->exprs);
		consider_all_moves(search);
	}
}

/* The same join for the first page of the side that has one; see first_page.c. */
static bool
search_first_page(const JoinSearch *whole, List *sides[2])
{
	int side = rel_state(whole->rels[0])->first_page != NIL ? 0 : 1;
	JoinSearch *search;

	sides[side] = rel_state(whole->rels[side])->first_page;
	if (sides[side] == NIL || whole->type == JOIN_FULL ||
		(side == 1 && whole->type != JOIN_INNER))
		return false;

	search = palloc(sizeof(JoinSearch));
	*search = *whole;
	search->results = rel_state(whole->rel)->first_page;
	search->has_improved = false;
	consider_sides(search, sides[0], sides[1]);
	if (search->has_improved)
		rel_state(whole->rel)->first_page = search->results;
	return search->has_improved;
}

/* A relation's candidates all defer the same quals, or else they could not be compared. */
static bool
defers_alike(const JoinSearch *search, List *sides[2])
{
	int count = list_length(search->shipment.needs.deferred);

	for (int side = 0; side < 2; side++)
		count +=
			sides[side] != NIL
				? list_length(
					  ((Candidate *) linitial(sides[side]))->needs.deferred)
				: 0;
	planning->has_deferred |= count > 0;
	return search->results == NIL ||
		   count ==
			   list_length(
				   ((Candidate *) linitial(search->results))->needs.deferred);
}

/* Returns whether the relation has gained a candidate. */
static bool
search_join(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *outerrel,
			RelOptInfo *innerrel, JoinType jointype, List *restrictlist)
{
	JoinSearch *search = palloc(sizeof(JoinSearch));
	Index target = streamed_target(root);
	List *sides[2];

	*search = (JoinSearch){.root = root,
						   .rel = joinrel,
						   .type = jointype,
						   .rels = {outerrel, innerrel},
						   .fixed = -1,
						   .shipment = {.root = root},
						   .selectivity = 1,
						   .results = rel_candidates(joinrel)};
	if (bms_is_member(target, joinrel->relids))
	{
		search->fixed = bms_is_member(target, outerrel->relids) ? 0 : 1;
		if (!bms_is_empty(innerrel->lateral_relids) || !can_join_target(search))
			return false;
	}
	if ((jointype == JOIN_FULL && !can_ship_full_join(restrictlist)) ||
		!analyze_join(search, restrictlist))
		return false;

	for (int side = 0; side < 2; side++)
		sides[side] = side_candidates(search, side);
	if (!defers_alike(search, sides))
		return false;
	find_indexes(search);
	consider_sides(search, sides[0], sides[1]);

	if (search->has_improved)
		rel_state(joinrel)->candidates = search->results;
	else if (jointype == JOIN_FULL && search->results == NIL)
		refuse("Join on an equality of a type that can be hashed.",
			   "a full join has no key to redistribute on");
	return (planning->pages != NIL && search_first_page(search, sides)) ||
		   search->has_improved;
}

/* Core offers every pair both ways round, and we need one. */
static bool
is_wanted_pair(RelOptInfo *outerrel, RelOptInfo *innerrel, JoinType jointype)
{
	bool is_one_sided =
		jointype == JOIN_LEFT || jointype == JOIN_SEMI || jointype == JOIN_ANTI;

	if (!bms_is_empty(outerrel->lateral_relids))
		return false;
	if (!bms_is_empty(innerrel->lateral_relids))
		return (is_one_sided || jointype == JOIN_INNER) &&
			   rel_state(innerrel)->lateral;
	if (rel_candidates(outerrel) == NIL && rel_candidates(innerrel) == NIL)
		return false;
	return is_one_sided || ((jointype == JOIN_INNER || jointype == JOIN_FULL) &&
							bms_next_member(outerrel->relids, -1) <
								bms_next_member(innerrel->relids, -1));
}

void
add_join_candidates(PlannerInfo *root, RelOptInfo *joinrel,
					RelOptInfo *outerrel, RelOptInfo *innerrel,
					JoinType jointype, List *restrictlist)
{
	MemoryContext context;
	MemoryContext caller;
	bool has_improved;

	if (!bms_is_empty(joinrel->lateral_relids) ||
		!is_wanted_pair(outerrel, innerrel, jointype))
		return;

	/* Among many tables, most searches find nothing better and can be freed. */
	context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join join search", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(context);
	has_improved =
		search_join(root, joinrel, outerrel, innerrel, jointype, restrictlist);
	MemoryContextSwitchTo(caller);
	if (!has_improved)
		MemoryContextDelete(context);
}
