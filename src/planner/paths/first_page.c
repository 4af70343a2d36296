/*
 * first_page.c
 *		Stopping early for ORDER BY ... LIMIT over a join, a grouping or a window.
 *
 * A stream does not keep its rows' order, so no LIMIT above one can stop a scan.  But if the
 * query is sorted by one table's columns, its first rows come of that table's first rows.  So
 * we also plan the joins for only a page of that table.  If they return enough rows, those are
 * the right ones.  Otherwise the GATHER tries a larger page, and in the end the whole table.
 *
 * So it is with groups, if the query is sorted by what it groups by.  Its first groups are then
 * also among each node's first ones, which takes no attempts.  And so it is with windows that
 * need no later row.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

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

/* Does it compute anything from several rows of its joins? */
static bool
combines_rows(const Query *query)
{
	return query->groupClause != NIL || query->distinctClause != NIL ||
		   query->hasWindowFuncs;
}

/* LIMIT plus OFFSET, if the query's first rows come of the first rows of its joins; else 0. */
static double
rows_wanted(const PlannerInfo *root)
{
	const Query *query = root->parse;
	const Const *count;

	/* Core has a figure only if nothing comes between the joins and the LIMIT. */
	if (!combines_rows(query))
		return Max(root->limit_tuples, 0);
	if (query->limitCount == NULL || query->groupingSets ||
		query->hasTargetSRFs)
		return 0;
	count = (Const *) rows_needed(query);
	return IsA(count, Const) && !count->constisnull
			   ? Max(DatumGetInt64(count->constvalue), 0)
			   : 0;
}

static bool
is_among(const SortGroupClause *clause, List *clauses)
{
	return clauses == NIL ||
		   get_sortgroupref_clause_noerr(clause->tleSortGroupRef, clauses);
}

/* Does a window function use only the rows up to the current one, and its peers? */
static bool
looks_back(const WindowFunc *call, const WindowClause *window)
{
	if (call->winagg)
		return (window->frameOptions & (FRAMEOPTION_END_CURRENT_ROW |
										FRAMEOPTION_END_OFFSET_PRECEDING)) != 0;
	return call->winfnoid == F_ROW_NUMBER || call->winfnoid == F_RANK_ ||
		   call->winfnoid == F_DENSE_RANK_ ||
		   call->winfnoid == F_LAG_ANYELEMENT;
}

/* Can rows be cut off after some value of the first sort key, and no window miss them? */
static bool
windows_allow_cut(const PlannerInfo *root)
{
	List *windows = root->parse->windowClause;
	const SortGroupClause *first = linitial(root->parse->sortClause);
	const WindowFuncLists *calls = find_window_functions(
		(Node *) root->processed_tlist, list_length(windows));

	foreach_node (WindowClause, window, windows)
	{
		if (get_sortgroupref_clause_noerr(first->tleSortGroupRef,
										  window->partitionClause))
			continue;
		foreach_node (WindowFunc, call, calls->windowFuncs[window->winref])
		{
			if (window->orderClause == NIL ||
				!equal(first, linitial(window->orderClause)) ||
				!looks_back(call, window))
				return false;
		}
	}
	return true;
}

/* The leading sort keys by which rows can be cut off; with a relation, only its columns. */
static Keys
leading_keys(PlannerInfo *root, const RelOptInfo *rel)
{
	Keys all = keys_for_clauses(root, root->parse->sortClause);
	int count = 0;

	foreach_node (SortGroupClause, clause, all.clauses)
	{
		const Var *key = (Var *) strip_relabel(list_nth(all.exprs, count));

		if (!is_among(clause, root->parse->groupClause) ||
			!is_among(clause, root->parse->distinctClause) ||
			(rel && (!IsA(key, Var) || key->varno != rel->relid)))
			break;
		count++;
	}
	if (count > 0 && root->parse->hasWindowFuncs)
		count = windows_allow_cut(root) ? 1 : 0;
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

	/* Later keys could reorder rows that tie here, and a group needs all of its rows. */
	page->order.option =
		combines_rows(query) ||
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
	double size = PAGE_MARGIN * rows_wanted(root);
	Shipment shipment = {.root = root};
	Candidate *page;
	Keys keys;

	if (size <= 0 || size > PG_INT32_MAX ||
		size > MAX_PAGE_SHARE * scan->rows || IS_OTHER_REL(rel) ||
		(bms_membership(root->all_baserels) != BMS_MULTIPLE &&
		 !combines_rows(root->parse)) ||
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

/*
 * Keep only those of each node's groups that the query's LIMIT, if it has one, can want.  After a
 * first phase, later groups come out incomplete, so nothing may be made of them that could fail.
 */
Candidate *
keep_first_groups(Candidate *group)
{
	PlannerInfo *root = group->root;
	const Candidate *input = group->input;
	double wanted = rows_wanted(root);
	Keys keys;
	double rows;
	Candidate *page;

	if (wanted == 0 || wanted > PG_INT32_MAX)
		return group;
	keys = leading_keys(root, NULL);
	if (keys.exprs == NIL || is_fixed_value(linitial(keys.exprs)) ||
		may_fail((Node *) root->processed_tlist) ||
		!can_ship_keys(keys, &(Shipment){.root = root}))
		return group;

	/* As many as tie with the last one. */
	rows = wanted *
		   Max(count_nodes(&group->needs),
			   group->rows / estimate_num_groups(root, keys.exprs, input->rows,
												 NULL, NULL));
	if (rows > MAX_PAGE_SHARE * group->rows)
		return group;

	page = take_page(group, keys, int8_constant(wanted), rows);
	add_work(page, group->rows * cpu_operator_cost);
	while (input->kind == CANDIDATE_FILTER)
		input = input->input;
	if (input->kind == CANDIDATE_SCAN &&
		is_sorted_by_index(root, linitial(keys.exprs)))
		page->total_cost =
			Min(page->total_cost,
				rows / group->rows * input->scanned * INDEX_FETCH_COST);
	page->startup_cost = page->total_cost;
	return page;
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
add_first_page_attempt(Path *gather, double whole_rows, Candidate *attempt)
{
	StreamingPath *path = (StreamingPath *) gather;
	const Candidate *whole = path->candidate;
	const Candidate *page = find_page(attempt);
	Attempts *attempts = palloc0(sizeof(Attempts));
	double wanted = rows_wanted(attempt->root);
	double passing = Min(whole_rows * page->scale / page->rows, 1);
	double size = page->rows / passing;

	/* The waits for its streams do not grow with the page. */
	Cost waits = Min(2 * STREAM_LATENCY_COST, attempt->total_cost);
	Cost cost = waits + (attempt->total_cost - waits) / passing;

	/* If the estimates are wrong, all attempts are in vain. */
	double affordable =
		floor(whole->total_cost / 2 / (cost + cost_of_with_queries(attempt)));

	/* Joins that need no stream stop early by themselves. */
	if ((!whole->needs.has_streams && !combines_rows(attempt->root->parse)) ||
		whole->needs.has_inputs || attempt->needs.has_inputs ||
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
