/*
 * first_page.c
 *		Stopping early for ORDER BY ... LIMIT over a join.
 *
 * A stream does not keep its rows' order, so no LIMIT above one can stop a scan.  But if the
 * query is sorted by one table's columns, its first rows come of that table's first rows.  So
 * we also plan the joins for only a page of that table.  If they return enough rows, those are
 * the right ones.  Otherwise the GATHER tries a larger page, and in the end the whole table.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

/* A page has so many times the rows that the LIMIT asks for, if no join drops any. */
#define PAGE_MARGIN 2

#define PAGE_GROWTH 16
#define MAX_PAGES 3

/* A larger share of the table would not be much faster than all of it. */
#define MAX_PAGE_SHARE 0.05

/* The leading sort keys that are computed from one relation alone. */
static Keys
leading_keys(PlannerInfo *root, const RelOptInfo *rel)
{
	Keys all = keys_for_clauses(root, root->parse->sortClause);
	int count = 0;

	foreach_ptr (Node, key, all.exprs)
	{
		if (!IsA(strip_relabel((Expr *) key), Var) ||
			((Var *) strip_relabel((Expr *) key))->varno != rel->relid)
			break;
		count++;
	}
	return (Keys){list_truncate(all.exprs, count),
				  list_truncate(list_copy(all.clauses), count)};
}

static Candidate *
take_page(Candidate *input, Keys keys, Node *count, double rows)
{
	const Query *query = input->root->parse;
	Candidate *page = make_candidate(CANDIDATE_ORDER, input);

	page->order.sort = keys;
	page->order.count = count;

	/* Later keys could put a row before another that it ties with here. */
	page->order.option =
		list_length(keys.exprs) < list_length(query->sortClause)
			? LIMIT_OPTION_WITH_TIES
			: query->limitOption;
	page->rows = rows;
	return page;
}

/* If a relation leads the query's order, give it a candidate for its first page. */
void
add_first_page_scan(PlannerInfo *root, RelOptInfo *rel)
{
	Candidate *scan = cheapest_candidate(rel_candidates(rel));
	double size = PAGE_MARGIN * root->limit_tuples;
	Shipment shipment = {.root = root};
	Candidate *page;
	Keys keys;

	/* With grouping or the like, core has no limit for the joins. */
	if (size <= 0 || size > PG_INT32_MAX ||
		size > MAX_PAGE_SHARE * scan->rows || IS_OTHER_REL(rel) ||
		bms_membership(root->all_baserels) != BMS_MULTIPLE ||
		!scan->needs.may_be_large || scan->needs.deferred != NIL)
		return;
	keys = leading_keys(root, rel);
	if (keys.exprs == NIL || !can_ship_keys(keys, &shipment))
		return;

	page = take_page(scan, keys, int8_constant(size),
					 size * count_nodes(&scan->needs));
	add_work(page, scan->rows * cpu_operator_cost);
	if (scan->kind == CANDIDATE_SCAN &&
		is_sorted_by_index(root, linitial(keys.exprs)))
		page->total_cost =
			Min(page->total_cost,
				size * INDEX_FETCH_COST * scan->scanned / scan->rows);
	page->startup_cost = page->total_cost;

	page = take_page(on_one_node(page, &page->needs), keys, page->order.count,
					 size);
	page->scale = size / scan->rows;
	page->is_guess = false;
	rel_state(rel)->first_page = list_make1(page);
	planning->pages = lappend(planning->pages, page);
}

/* The ORDER that has cut the page that a candidate's joins start from. */
static const Candidate *
find_page(const Candidate *candidate)
{
	if (list_member_ptr(planning->pages, candidate))
		return candidate;
	if (candidate->kind == CANDIDATE_SHARED && candidate->shared.cte == NULL)
		return find_page(candidate->shared.producer);

	foreach_ptr (Candidate, input, candidate_inputs(candidate))
	{
		const Candidate *page =
			input->root == candidate->root ? find_page(input) : NULL;

		if (page)
			return page;
	}
	return NULL;
}

/* What each attempt would spend on WITH queries, which their readers' costs leave out. */
static Cost
cost_of_with_queries(const Candidate *candidate)
{
	Cost cost = 0;

	if (candidate->kind == CANDIDATE_SHARED && candidate->shared.cte != NULL)
		return candidate->shared.producer->total_cost;
	foreach_ptr (Candidate, input, candidate_inputs(candidate))
		cost += cost_of_with_queries(input);
	return cost;
}

/* Have a GATHER try a candidate for the first page first, if that promises to pay. */
void
add_first_page_attempt(Path *gather, double joined_rows, Candidate *attempt)
{
	StreamingPath *path = (StreamingPath *) gather;
	const Candidate *whole = path->candidate;
	const Candidate *page = find_page(attempt);
	Attempts *attempts = palloc0(sizeof(Attempts));
	double wanted = attempt->root->limit_tuples;
	double passing = Min(joined_rows * page->scale / page->rows, 1);
	double size = page->rows / passing;
	Cost cost = attempt->total_cost / passing;

	/* If the estimates are wrong, all attempts are in vain. */
	double affordable =
		floor(whole->total_cost / 2 / (cost + cost_of_with_queries(attempt)));

	if (!whole->needs.has_streams || whole->needs.has_inputs ||
		attempt->needs.has_inputs ||
		attempt->needs.penalty > whole->needs.penalty ||
		!bms_is_empty(whole->needs.obeyed) ||
		!bms_is_empty(attempt->needs.broken) ||
		!bms_is_subset(attempt->needs.nodes, whole->needs.nodes))
		return;

	*attempts = (Attempts){attempt, castNode(Const, page->order.count),
						   .rows_needed = wanted};
	for (; size <= MAX_PAGE_SHARE * page->rows / page->scale &&
		   size < PG_INT32_MAX &&
		   list_length(attempts->sizes) < Min(affordable, MAX_PAGES);
		 size *= PAGE_GROWTH)
		attempts->sizes = lappend_int(attempts->sizes, ceil(size));
	if (attempts->sizes == NIL)
		return;

	path->attempts = attempts;
	gather->total_cost -= whole->total_cost - cost;
	gather->startup_cost = Min(gather->startup_cost, gather->total_cost);
}
