/*
 * scan.c
 *		Candidates for the items of a FROM clause.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/cluster.h"
#include "catalog/copies.h"
#include "catalog/placement.h"
#include "common/compat.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

static bool
was_never_analyzed(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool never;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	never = ((Form_pg_class) GETSTRUCT(tuple))->reltuples < 0;
	ReleaseSysCache(tuple);
	return never;
}

/* Add the leaf partitions that pruning has left. */
static void
add_shards(Candidate *scan, RelOptInfo *rel)
{
	const RangeTblEntry *rte = scan->root->simple_rte_array[rel->relid];
	Shard *shard;

	if (IS_DUMMY_REL(rel))
		return;

	if (rte->relkind == RELKIND_PARTITIONED_TABLE)
	{
		for (int i = -1; (i = bms_next_member(rel->live_parts, i)) >= 0;)
		{
			if (rel->part_rels[i])
				add_shards(scan, rel->part_rels[i]);
		}
		return;
	}

	shard = palloc(sizeof(Shard));
	*shard = (Shard){rte->relid,
					 get_partition_node(rte->relid, planning->datanodes)};
	scan->scan.shards = lappend(scan->scan.shards, shard);
	scan->needs.nodes = bms_add_member(scan->needs.nodes, shard->node);
	scan->needs.reads_shards = planning->reads_shards = true;
	scan->scanned += rel->tuples;
	scan->is_guess |= was_never_analyzed(rte->relid);
}

/* Note a filter "key = value", where the value is not known until run time. */
static void
pin_key(HashKey *key, const RelOptInfo *rel)
{
	foreach_node (RestrictInfo, restriction, rel->baserestrictinfo)
	{
		const OpExpr *op = (OpExpr *) restriction->clause;

		for (int side = 0;
			 is_opclause(op) && list_length(op->args) == 2 && side < 2; side++)
		{
			Expr *value = list_nth(op->args, 1 - side);
			Hasher equality;

			if (key_has_expr(key, list_nth(op->args, side), false) &&
				is_fixed_value(value) &&
				find_hasher(value, op->opno, op->inputcollid, &equality) &&
				hasher_respects(&key->hasher, &equality))
			{
				key->exprs = lappend(key->exprs, value);
				return;
			}
		}
	}
}

static Distribution
placed_distribution(const RelOptInfo *rel, Oid relid,
					const Placement *placement)
{
	List *keys = NIL;

	if (placement->keys == NIL)
		return (Distribution){DIST_SCATTERED};

	foreach_ptr (PlacementKey, column, placement->keys)
	{
		Var *var =
			makeVar(rel->relid, column->attnum, InvalidOid, -1, InvalidOid, 0);
		HashKey *key;

		get_atttypetypmodcoll(relid, column->attnum, &var->vartype,
							  &var->vartypmod, &var->varcollid);
		key = make_hash_key(
			table_hasher(var->vartype, column->opfamily, column->collation),
			(Expr *) var);
		pin_key(key, rel);
		keys = lappend(keys, key);
	}
	return hashed_on(placement->route, keys);
}

/* Where the rows of a FROM item's table are, whatever has been pruned. */
Distribution
key_distribution(PlannerInfo *root, Index rtindex)
{
	const RangeTblEntry *rte = root->simple_rte_array[rtindex];

	if (rte->rtekind != RTE_RELATION ||
		rte->relkind != RELKIND_PARTITIONED_TABLE)
		return (Distribution){DIST_SCATTERED};
	return placed_distribution(find_base_rel(root, rtindex), rte->relid,
							   get_placement(rte->relid, planning->datanodes));
}

static bool
place_distributed_table(Candidate *scan, Oid relid)
{
	const Placement *placement = get_placement(relid, planning->datanodes);
	int only;

	if (OidIsValid(placement->stray))
		return get_rel_relkind(placement->stray) == RELKIND_FOREIGN_TABLE &&
			   refuse("Register its server with dist_join.add_datanode().",
					  "partition \"%s\" is not on a datanode",
					  get_rel_name(placement->stray));

	add_shards(scan, scan->rel);
	if (scan->scan.shards == NIL)
		return false;

	scan->dist = bms_get_singleton_member(scan->needs.nodes, &only)
					 ? single_node(only)
					 : placed_distribution(scan->rel, relid, placement);
	scan->needs.may_be_large =
		scan->dist.kind != DIST_SINGLE && pinning_values(scan) == NIL;
	scan->needs.home = placement->route;
	for (int node = -1; placement->route == NIL &&
						(node = bms_next_member(placement->nodes, node)) >= 0;)
		scan->needs.home = lappend_int(scan->needs.home, node);
	add_work(scan, scan->scanned * cpu_tuple_cost);

	/* Before 18 this is the count after filters, which skews join estimates. */
	scan->rel->tuples = Max(scan->scanned, scan->rel->rows);

	/* Above its range or list partitions, a table is the coordinator's alone. */
	if (is_distributed_table(relid))
		note_table_objects(relid, scan->rel->part_scheme->strategy ==
										  PARTITION_STRATEGY_HASH &&
									  bms_num_members(placement->nodes) ==
										  list_length(planning->datanodes));
	else
		note_foreign_columns(relid);
	return true;
}

/* One that the query names itself, whether or not it is also a partition. */
static void
place_foreign_table(Candidate *scan)
{
	int node;

	note_foreign_columns(scan->root->simple_rte_array[scan->rel->relid]->relid);
	add_shards(scan, scan->rel);
	node = bms_singleton_member(scan->needs.nodes);
	scan->dist = single_node(node);
	scan->needs.home = list_make1_int(node);
	add_work(scan, scan->scanned * cpu_tuple_cost);
}

static void
place_replicated_table(Candidate *scan, Oid relid)
{
	scan->dist.kind = DIST_REPLICATED;
	note_table_objects(relid, true);

	/* The copies have the same indexes, so they cost what the original does. */
	foreach_ptr (Path, path, scan->rel->pathlist)
	{
		if (path->param_info == NULL)
		{
			scan->total_cost = path->total_cost;
			break;
		}
	}
}

static bool
can_ship_outputs(Candidate *candidate, RelOptInfo *rel)
{
	List *outputs = rel->reltarget->exprs;

	foreach_ptr (Expr, expr, outputs)
	{
		if (!can_ship_column(expr))
			return false;
	}
	return (candidate->needs.deferred == NIL || !may_fail((Node *) outputs)) &&
		   evaluate_in(candidate, (Node *) outputs, candidate->rows);
}

/*
 * Give the candidate for a FROM item, which reads so many rows, its quals and outputs.  NULL if
 * the datanodes cannot compute them.
 *
 * A qual that could leak must not see rows that a policy at a lower level hides.
 */
Candidate *
finish_item(Candidate *item, double rows, bool may_defer)
{
	PlannerInfo *root = item->root;
	RelOptInfo *rel = item->rel;
	Candidate *result = item;

	for (Index level = rel->baserestrict_min_security;
		 level <= root->qual_security_level; level++)
	{
		bool is_policy = level < root->qual_security_level;
		List *quals = NIL;

		foreach_node (RestrictInfo, restriction, rel->baserestrictinfo)
		{
			if (restriction_is_securely_promotable(restriction, rel)
					? level == rel->baserestrict_min_security
					: level == restriction->security_level)
				quals = lappend(quals, restriction->clause);
		}
		if (quals == NIL)
			continue;

		if (result->fenced)
			result = make_filter(result, NIL);
		if ((result = add_quals(result, quals, rows,
								may_defer && !is_policy)) == NULL)
			return NULL;
		result->fenced = is_policy;
	}
	return can_ship_outputs(result, rel) ? result : NULL;
}

/* All rows of a table, or of its sample; NULL if the datanodes cannot read it. */
Candidate *
unfiltered_scan(PlannerInfo *root, RelOptInfo *rel)
{
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];
	Candidate *scan = make_leaf(CANDIDATE_SCAN, root, rel);

	note_acting_role(rel->userid);
	if (rte->relkind == RELKIND_PARTITIONED_TABLE)
	{
		if (!place_distributed_table(scan, rte->relid) ||
			(rte->tablesample && !can_ship_sample(scan, rte->tablesample)))
			return NULL;
	}
	else if (rte->relkind == RELKIND_FOREIGN_TABLE && !rte->inh &&
			 get_partition_node(rte->relid, planning->datanodes) >= 0)
		place_foreign_table(scan);
	/* Each copy would have a sample of its own. */
	else if (rte->relkind == RELKIND_RELATION && !rte->inh &&
			 !rte->tablesample && may_read_copies(rte->relid))
		place_replicated_table(scan, rte->relid);
	else
		return NULL;

	scan->needs.reads_tables = true;
	scan->needs.user = rel->userid;
	return scan;
}

static Candidate *
table_candidate(PlannerInfo *root, RelOptInfo *rel)
{
	Candidate *scan = unfiltered_scan(root, rel);
	Candidate *result = scan ? finish_item(scan, scan->scanned, true) : NULL;

	/* What stands on the scan has been given its cost already. */
	if (result)
	{
		Cost unindexed = scan->total_cost;

		use_best_index(scan);
		for (Candidate *above = result; above != scan; above = above->input)
			above->total_cost -= unindexed - scan->total_cost;
	}
	return result;
}

/*
 * Core keeps an outer query's conditions and joins out of these subqueries, and
 * people count on that: txt::int is safe above one that has chosen the numbers.
 * Written as a candidate, nothing would be left to tell a datanode's planner.
 */
static bool
needs_fence(const RangeTblEntry *rte, Query *subquery)
{
	return rte->security_barrier ||
		   (!limit_needed(subquery) &&
			(subquery->limitOffset || subquery->limitCount ||
			 subquery->sortClause));
}

/* Do the rows of a subquery's candidate come in its order?  See plan_final_stage(). */
bool
keeps_order(const Candidate *subquery)
{
	return subquery->dist.kind == DIST_SINGLE &&
		   !bms_is_empty(subquery->needs.params);
}

/* The candidate for a subquery or a WITH query, as a relation of ours; or NULL. */
static Candidate *
as_relation(PlannerInfo *root, RelOptInfo *rel, Candidate *input)
{
	PlannerInfo *subroot = input->root;
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];
	Candidate *subquery;
	List *inside = NIL;
	List *outside = NIL;

	/* With nothing to join to, people count on the order coming through. */
	if (subroot->parse->sortClause != NIL &&
		root->parse->setOperations == NULL &&
		bms_membership(root->all_baserels) == BMS_SINGLETON &&
		!keeps_order(input))
	{
		refuse("Move its ORDER BY to the outer query, or into the aggregate.",
			   "the rows of \"%s\" must keep their order",
			   rte->eref->aliasname);
		return NULL;
	}

	/* Its paths could only be planned at its own query level. */
	if (input->needs.has_inputs)
	{
		refuse("Replicate the local tables that it reads.",
			   "\"%s\" needs rows that only the coordinator has",
			   rte->eref->aliasname);
		return NULL;
	}

	if (rte->rtekind == RTE_SUBQUERY && needs_fence(rte, subroot->parse))
	{
		input = make_filter(input, NIL);
		input->fenced = true;
	}
	foreach_node (TargetEntry, entry, subroot->processed_tlist)
	{
		inside = lappend(inside, entry->expr);
		outside = lappend(outside, makeVarFromTargetEntry(rel->relid, entry));
	}

	subquery = make_candidate(CANDIDATE_SUBQUERY, input);
	subquery->root = root;
	subquery->rel = rel;
	subquery->rows = rel->rows;
	subquery->scale = 1;
	subquery->width = rel->reltarget->width;
	subquery->grouped = NIL;
	subquery->dist = map_distribution(&input->dist, inside, outside);

	subquery->needs.initplans =
		list_union_ptr(input->needs.initplans, subroot->init_plans);

	/* The fragment's cost leaves out what the coordinator computes for it. */
	if (rte->rtekind != RTE_CTE)
	{
		subquery->startup_cost += initplans_cost(subroot->init_plans);
		subquery->total_cost += initplans_cost(subroot->init_plans);
	}
	return finish_item(subquery, input->rows,
					   root->parse->setOperations == NULL);
}

/* The candidates of a subquery that has been planned. */
List *
subquery_candidates(PlannerInfo *root, RelOptInfo *rel)
{
	List *candidates = NIL;

	if (rel->subroot == NULL)
		return NIL;
	foreach_ptr (
		Candidate, input,
		rel_candidates(fetch_upper_rel(rel->subroot, UPPERREL_FINAL, NULL)))
		candidates = keep_candidate(candidates, as_relation(root, rel, input));
	return candidates;
}

static List *
item_candidates(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte)
{
	Candidate *reader;

	switch (rte->rtekind)
	{
		case RTE_RELATION:
			return keep_candidate(NIL, table_candidate(root, rel));
		case RTE_SUBQUERY:
			return rte->inh ? append_candidates(root, rel)
							: subquery_candidates(root, rel);
		case RTE_CTE:
			reader = read_cte(root, rte);
			return reader ? keep_candidate(NIL, as_relation(root, rel, reader))
						  : NIL;
		case RTE_FUNCTION:
		case RTE_VALUES:
			return keep_candidate(NIL, correlated_function(root, rel));
		default:
			return NIL;
	}
}

void
add_scan_candidates(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	List *candidates;

	if (IS_DUMMY_REL(rel))
		return;

	if (!bms_is_empty(rel->lateral_relids))
		add_lateral_candidate(root, rel);
	else if ((candidates = item_candidates(root, rel, rte)) != NIL)
	{
		rel_state(rel)->candidates = candidates;
		add_first_page_scan(root, rel);
	}
}

static bool
joins_shards(PlannerInfo *root, const RelOptInfo *rel)
{
	for (int i = -1;
		 IS_JOIN_REL(rel) && (i = bms_next_member(rel->relids, i)) >= 0;)
	{
		RelOptInfo *item = root->simple_rel_array[i];
		const Candidate *scan =
			item ? cheapest_candidate(rel_candidates(item)) : NULL;

		if (scan && scan->needs.may_be_large)
			return true;
	}
	return false;
}

/* A finished relation, computed by the coordinator and sent out; or NULL. */
Candidate *
input_candidate(PlannerInfo *root, RelOptInfo *rel)
{
	Path *path = rel->cheapest_total_path;
	Candidate *input;

	if (path == NULL || path->param_info)
		return NULL;

	foreach_ptr (Expr, expr, rel->reltarget->exprs)
	{
		if (!can_ship_column(expr))
			return NULL;
	}

	input = make_leaf(CANDIDATE_INPUT, root, rel);
	input->source.path = path;
	input->dist.kind = DIST_COORDINATOR;
	input->needs.has_inputs = true;
	input->needs.has_detour = joins_shards(root, rel);
	input->startup_cost = input->total_cost = path->total_cost;
	return input;
}

/* A finished relation's candidates.  Where it has none, the coordinator's rows are one. */
List *
candidates_or_input(PlannerInfo *root, RelOptInfo *rel, bool may_defer)
{
	List *candidates = rel_candidates(rel);

	if (candidates != NIL &&
		(may_defer ||
		 ((Candidate *) linitial(candidates))->needs.deferred == NIL))
		return candidates;
	return keep_candidate(NIL, input_candidate(root, rel));
}
