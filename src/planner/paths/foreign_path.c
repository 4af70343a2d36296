/*
 * foreign_path.c
 *		Paths that read one foreign table.
 *
 * They serve where there is no GATHER: for rows that are to be locked or changed, and
 * for queries that cannot be distributed.  Their costs are those of postgres_fdw,
 * so that its options keep their meaning.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/cluster.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "planner/paths/foreign_path.h"
#include "planner/paths/ship.h"

#define UNANALYZED_PAGES 10
#define SORT_MULTIPLIER 1.2

/* Does an expression need more than a table's own columns, one by one? */
static bool
needs_more_than_columns(Node *node, RelOptInfo *rel)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varno != rel->relid ||
			   ((Var *) node)->varattno <= 0;
	return IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) ||
		   is_indivisible(node, NIL) ||
		   expression_tree_walker(node, needs_more_than_columns, rel);
}

/* is_conditional says that core might not have come to compute it at all. */
bool
server_can_compute(PlannerInfo *root, RelOptInfo *rel, Node *expr,
				   bool is_conditional)
{
	Shipment shipment = {.root = root, .conditions = is_conditional};
	Planning *outer = planning;
	bool can;

	planning = &((ForeignRel *) rel->fdw_private)->planning;
	can = !needs_more_than_columns(expr, rel) && can_ship(expr, &shipment);
	root->glob->dependsOnRole |= planning->depends_on_role;
	planning = outer;
	return can;
}

/* With rights on some columns only, a user's statement is carried out by the owner. */
static bool
may_run_as_owner(const PlannerInfo *root, const RelOptInfo *rel, Oid table)
{
	CmdType command = root->parse->commandType;
	Oid user = OidIsValid(rel->userid) ? rel->userid : GetUserId();
	AclMode needs = ACL_SELECT;

	if (command == CMD_UPDATE || get_plan_rowmark(root->rowMarks, rel->relid))
		needs |= ACL_UPDATE;
	if (command == CMD_DELETE)
		needs |= ACL_DELETE;
	return pg_class_aclmask(table, user, needs, ACLMASK_ALL) != needs &&
		   pg_class_aclmask(partition_root(table), user, needs, ACLMASK_ALL) !=
			   needs;
}

static ForeignRel *
make_foreign_rel(const PlannerInfo *root, const RelOptInfo *rel, Oid relid)
{
	ForeignRel *foreign = palloc0(sizeof(ForeignRel));
	Oid table = distributed_table_of(relid);
	Planning *outer = planning;

	foreign->planning.context = CurrentMemoryContext;
	foreign->planning.datanodes = list_make1(datanode_of(relid));
	foreign->is_shard = OidIsValid(table);
	foreign->planning.has_other_tables = !foreign->is_shard;

	planning = &foreign->planning;
	if (foreign->is_shard)
	{
		note_table_objects(relid, false);
		note_acting_role(rel->userid);
		if (may_run_as_owner(root, rel, table))
			note_acting_role(relation_owner(table));
	}
	planning = outer;
	return foreign;
}

void
size_foreign_table(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	ForeignRel *foreign = rel->fdw_private = make_foreign_rel(root, rel, relid);
	List *local = NIL;

	if (rel->tuples < 0)
	{
		rel->pages = UNANALYZED_PAGES;
		rel->tuples = (double) (UNANALYZED_PAGES * BLCKSZ /
								(rel->reltarget->width +
								 MAXALIGN(SizeofHeapTupleHeader)));
	}
	set_baserel_size_estimates(root, rel);

	/* A qual that could leak must not see rows that a policy hides. */
	foreach_node (RestrictInfo, restriction, rel->baserestrictinfo)
	{
		if (foreign->is_shard && IsA(restriction->clause, CurrentOfExpr))
			foreign->cursor = (CurrentOfExpr *) restriction->clause;
		else if (!restriction->pseudoconstant &&
				 restriction_is_securely_promotable(restriction, rel) &&
				 server_can_compute(root, rel, (Node *) restriction->clause,
									false))
			foreign->remote = lappend(foreign->remote, restriction);
		else
			local = lappend(local, restriction);
	}

	/* Core may charge this to rule out all but a Tid Scan.  It would set off JIT. */
	if (foreign->cursor && rel->baserestrictcost.startup >= disable_cost)
		rel->baserestrictcost.startup -= disable_cost;
	foreign->fetched =
		Min(clamp_row_est(rel->rows / clauselist_selectivity(root, local,
															 rel->relid,
															 JOIN_INNER, NULL)),
			rel->tuples);
}

/* ORDER BY without USING has the default operators of a type. */
static bool
has_default_order(const PathKey *key, Expr *expr)
{
	return lookup_type_cache(exprType((Node *) expr), TYPECACHE_BTREE_OPFAMILY)
			   ->btree_opf == key->pk_opfamily;
}

static ForeignSortKey *
find_sort_key(PlannerInfo *root, RelOptInfo *rel, const PathKey *key)
{
	Relids relids = rel->relids;

	foreach_ptr (EquivalenceMember, member, members_for(key->pk_eclass, relids))
	{
		if (bms_equal(member->em_relids, relids) &&
			has_default_order(key, member->em_expr) &&
			server_can_compute(root, rel, (Node *) member->em_expr, true))
		{
			ForeignSortKey *found = palloc(sizeof(ForeignSortKey));

			*found = (ForeignSortKey){member->em_expr,
									  pathkey_strategy(key) ==
										  BTGreaterStrategyNumber,
									  key->pk_nulls_first};
			return found;
		}
	}
	return NULL;
}

/* ForeignSortKeys for all of these; NIL if the datanode cannot sort by one. */
List *
foreign_sort_keys(PlannerInfo *root, RelOptInfo *rel, List *pathkeys)
{
	List *keys = NIL;

	foreach_node (PathKey, key, pathkeys)
	{
		keys = lappend(keys, find_sort_key(root, rel, key));
		if (llast(keys) == NULL)
			return NIL;
	}
	return keys;
}

/* Is a condition "key = $1", for a table with one hash key? */
static bool
is_lookup_by_parameter(const RelOptInfo *table, const OpExpr *op)
{
	bool has_key = false;
	bool has_parameter = false;

	if (!IsA(op, OpExpr) ||
		!op_in_opfamily(op->opno, table->part_scheme->partopfamily[0]))
		return false;
	foreach_ptr (Expr, operand, op->args)
	{
		has_key |= list_member(table->partexprs[0], strip_relabel(operand));
		has_parameter |= IsA(strip_relabel(operand), Param);
	}
	return has_key && has_parameter;
}

/*
 * The part of a shard's cost that a statement can expect to pay.  Core counts all the
 * shards that are pruned only at run time, and so would plan a prepared UPDATE anew
 * each time.  We count a little less than one, since shards differ in size.
 */
static double
expected_share(PlannerInfo *root, const RelOptInfo *rel)
{
	const RelOptInfo *table;

	/* Only for rows that are to be locked or changed: a GATHER reads the others. */
	if (!IS_OTHER_REL(rel) ||
		!(bms_is_member(rel->relid, root->leaf_result_relids) ||
		  get_plan_rowmark(root->rowMarks, rel->relid)))
		return 1;

	table =
		find_base_rel(root, root->append_rel_array[rel->relid]->parent_relid);
	if (table->part_scheme == NULL || table->part_scheme->partnatts != 1 ||
		table->part_scheme->strategy != PARTITION_STRATEGY_HASH)
		return 1;
	foreach_node (RestrictInfo, restriction, table->baserestrictinfo)
	{
		if (is_lookup_by_parameter(table, (OpExpr *) restriction->clause))
			return 1.0 / (table->nparts + 1);
	}
	return 1;
}

static void
add_foreign_path(PlannerInfo *root, RelOptInfo *rel, List *pathkeys)
{
	List *options = GetForeignServer(rel->serverid)->options;
	const ForeignRel *foreign = rel->fdw_private;
	double share = expected_share(root, rel);
	double work = pathkeys != NIL ? SORT_MULTIPLIER : 1;
	Cost startup =
		real_option(options, "fdw_startup_cost", DEFAULT_FDW_STARTUP_COST) +
		work * (rel->baserestrictcost.startup + rel->reltarget->cost.startup);
	Cost scan = foreign->cursor
					? random_page_cost
					: seq_page_cost * rel->pages +
						  (cpu_tuple_cost + rel->baserestrictcost.per_tuple) *
							  rel->tuples +
						  rel->reltarget->cost.per_tuple * rel->rows;
	Cost transfer =
		(real_option(options, "fdw_tuple_cost", DEFAULT_FDW_TUPLE_COST) +
		 cpu_tuple_cost) *
		foreign->fetched;

	add_path(rel,
			 (Path *) make_foreign_path(
				 root, rel, share * startup,
				 share * (startup + work * scan + transfer), pathkeys, NIL));
}

/* Rows that the datanode would sort must be ones that the query would. */
void
add_foreign_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	List *keys = foreign_sort_keys(root, rel, root->query_pathkeys);
	bool filters_here = list_length(((ForeignRel *) rel->fdw_private)->remote) <
							list_length(rel->baserestrictinfo) ||
						bms_membership(root->all_baserels) == BMS_MULTIPLE;

	add_foreign_path(root, rel, NIL);
	foreach_ptr (ForeignSortKey, key, keys)
	{
		if (filters_here && !IsA(strip_relabel(key->expr), Var))
			return;
	}
	if (keys != NIL)
		add_foreign_path(root, rel, root->query_pathkeys);
}

/*
 * A foreign table that is no partition may well stand for a view, which has no ctid
 * to come back to.  Its scan locks the rows that it fetches.
 */
RowMarkType
foreign_row_mark_type(RangeTblEntry *rte, LockClauseStrength strength)
{
	static const RowMarkType types[] = {[LCS_NONE] = ROW_MARK_COPY,
										[LCS_FORKEYSHARE] = ROW_MARK_KEYSHARE,
										[LCS_FORSHARE] = ROW_MARK_SHARE,
										[LCS_FORNOKEYUPDATE] =
											ROW_MARK_NOKEYEXCLUSIVE,
										[LCS_FORUPDATE] = ROW_MARK_EXCLUSIVE};

	return get_rel_relispartition(rte->relid) ? types[strength] : ROW_MARK_COPY;
}
