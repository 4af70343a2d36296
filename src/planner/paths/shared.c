/*
 * shared.c
 *		Rows that are computed once, stay on their nodes, and have several readers.
 *
 * That is how a WITH query runs if core does not inline it.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"

#include "common/compat.h"
#include "planner/paths/paths.h"

/* One more reader.  The caller sees to the producer's cost. */
Candidate *
read_shared(Candidate *producer, List *columns)
{
	Candidate *reader = make_candidate(CANDIDATE_SHARED, producer);

	reader->input = NULL;
	reader->shared.producer = producer;
	reader->shared.columns = (List *) strip_nulling((Node *) columns);
	reader->grouped = reader->shared.columns;
	reader->dist = map_distribution(&producer->dist, columns, columns);
	reader->needs.has_streams = true;
	reader->startup_cost = reader->total_cost = 0;
	add_work(reader, reader->rows * cpu_tuple_cost);
	return reader;
}

/* The WITH query that a FROM item names.  Sets its plan's number, which is 0 if it has none yet. */
const CommonTableExpr *
find_cte(const PlannerInfo *root, const RangeTblEntry *rte, int *plan_id)
{
	for (int i = 0; i < rte->ctelevelsup; i++)
		root = root->parent_root;

	foreach_node (CommonTableExpr, cte, root->parse->cteList)
	{
		int place = foreach_current_index(cte);

		if (strcmp(cte->ctename, rte->ctename) != 0)
			continue;
		*plan_id = place < list_length(root->cte_plan_ids)
					   ? Max(list_nth_int(root->cte_plan_ids, place), 0)
					   : 0;
		return cte;
	}
	elog(ERROR, "could not find CTE \"%s\"", rte->ctename);
	return NULL; /* keep compiler quiet */
}

static bool
is_correlated(const CommonTableExpr *cte, const PlannerInfo *subroot)
{
	for (int level = 1; level < subroot->query_level; level++)
	{
		if (contain_vars_of_level(cte->ctequery, level))
			return true;
	}
	return false;
}

/* A reader of a WITH query, with that query's own expressions as its columns; or NULL. */
Candidate *
read_cte(PlannerInfo *root, const RangeTblEntry *rte)
{
	int plan_id;
	const CommonTableExpr *cte = find_cte(root, rte, &plan_id);
	PlannerInfo *subroot;
	Candidate *producer;
	Candidate *reader;

	if (cte->cterecursive)
		refuse("Compute what it reads in a WITH query of its own.",
			   "WITH query \"%s\" is recursive", cte->ctename);
	if (plan_id == 0 || rte->self_reference)
		return NULL;

	subroot = list_nth(root->glob->subroots, plan_id - 1);
	producer = cheapest_candidate(
		rel_candidates(fetch_upper_rel(subroot, UPPERREL_FINAL, NULL)));
	if (producer == NULL || !producer->needs.reads_shards)
		return NULL;
	if (bms_is_member(cte->location + 1, planning->unshared) ||
		is_correlated(cte, subroot))
	{
		refuse("Mark it NOT MATERIALIZED, if it may be computed several times.",
			   "WITH query \"%s\" is read by a step that runs there",
			   cte->ctename);
		return NULL;
	}

	/* Core has charged the statement for the WITH query already. */
	reader =
		read_shared(producer, get_tlist_exprs(subroot->processed_tlist, false));
	reader->shared.cte_plan_id = plan_id;
	reader->shared.cte = cte;
	planning->shared_ctes = bms_add_member(planning->shared_ctes, plan_id);
	return reader;
}
