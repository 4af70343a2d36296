/*
 * filter.c
 *		Having a candidate apply quals.
 *
 * One with a correlated subquery comes last, and in a step of its own, so that the subquery
 * runs for as few rows as possible.  One that cannot be shipped may be deferred: the
 * coordinator then applies it above the GATHER, to the result of the joins.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "common/write.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

/* Can the datanodes send what the coordinator needs for a qual? */
bool
can_defer(PlannerInfo *root, Node *qual)
{
	if (!planning->may_defer || is_write_query(root->parse))
		return false;

	foreach_ptr (Node, column, pull_var_clause(qual, PVC_INCLUDE_PLACEHOLDERS))
	{
		if (!IsA(column, Var) || !can_ship(column, &(Shipment){.root = root}))
			return false;
	}
	return true;
}

/* The rows that there would be without some quals. */
static double
rows_before(const Candidate *candidate, List *quals, double at_most)
{
	Selectivity share =
		clauselist_selectivity(candidate->root, quals, 0, JOIN_INNER, NULL);

	return Max(candidate->rows,
			   Min(candidate->rows / Max(share, 1e-10), at_most));
}

/*
 * Put quals with correlated subqueries on top of a candidate, whose rows are those that will
 * pass, out of at most so many.  NULL if they cannot be shipped.
 */
Candidate *
add_subquery_quals(Candidate *candidate, List *quals, double rows)
{
	double rows_after = candidate->rows;

	candidate->rows = rows_before(candidate, quals, rows);
	foreach_ptr (Node, qual, quals)
	{
		candidate = make_filter(apply_subqueries(candidate, qual, true),
								list_make1(qual));
		if (!evaluate_in(candidate, qual, candidate->rows))
			return NULL;
		candidate->rows = rows_after;
	}
	return candidate;
}

/*
 * Takes a candidate without quals, whose rows are those that will pass, and the number of rows
 * to test.  Returns it or one above it, or NULL.
 */
Candidate *
add_quals(Candidate *candidate, List *quals, double rows, bool may_defer)
{
	PlannerInfo *root = candidate->root;
	bool is_written =
		bms_is_member(streamed_target(root), relids_of(candidate));
	double rows_after = candidate->rows;
	List *deferred = NIL;
	List *late = NIL;

	Assert(candidate->quals == NIL);
	foreach_ptr (Node, qual, quals)
	{
		Shipment shipment = {.root = root};

		if (!can_ship(qual, &shipment))
			deferred = lappend(deferred, qual);
		else if (!is_written && has_correlated_subquery(qual))
			late = lappend(late, qual);
		else if (take_shipment(candidate, &shipment, rows))
			candidate->quals = lappend(candidate->quals, qual);
		else
			return NULL;
	}

	/* Core would evaluate those with a subquery after the others. */
	if (deferred != NIL)
	{
		deferred = list_concat(deferred, late);
		if (!may_defer || !can_defer(root, (Node *) deferred))
			return NULL;
		candidate->rows = rows_before(candidate, deferred, rows);
		candidate->scale *= candidate->rows / Max(rows_after, 1);
		candidate->needs.deferred =
			list_concat_copy(candidate->needs.deferred, deferred);
		return candidate;
	}

	return late != NIL ? add_subquery_quals(candidate, late, rows) : candidate;
}
