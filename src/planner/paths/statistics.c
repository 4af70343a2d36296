/*
 * statistics.c
 *		Distinct values in the columns of WITH queries and subqueries.
 *
 * Core has none for one that groups or is a UNION ALL, and assumes 200.  Two filters on it
 * then leave one row, and so does every join above.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "common/key_joins.h"
#include "common/statistics.h"
#include "planner/paths/expr.h"
#include "planner/paths/paths.h"

/* Core's statistics know nothing of a qual such as "year IN (2001, 2002)". */
static Selectivity
share_of_values(PlannerInfo *root, const Var *var)
{
	const RelOptInfo *rel = root->simple_rel_array[var->varno];
	List *quals = NIL;

	foreach_node (RestrictInfo, restriction, rel ? rel->baserestrictinfo : NIL)
	{
		Bitmapset *columns = NULL;
		int only;

		pull_varattnos((Node *) restriction->clause, var->varno, &columns);
		if (bms_get_singleton_member(columns, &only) &&
			only == var->varattno - FirstLowInvalidHeapAttributeNumber)
			quals = lappend(quals, restriction);
	}
	return clauselist_selectivity(root, quals, 0, JOIN_INNER, NULL);
}

/* In the rows of a query level that has been planned; 0 if there is no telling. */
double
distinct_in_result(PlannerInfo *root, Expr *expr)
{
	const Var *var = (Var *) strip_relabel(expr);
	VariableStatData statistics;
	bool is_default;
	double count;

	check_stack_depth();
	if (is_fixed_value(expr))
		return 1;
	if (!IsA(var, Var) || var->varno == 0 || root->parse->setOperations ||
		var->varno >= root->simple_rel_array_size ||
		root->simple_rel_array[var->varno] == NULL)
		return 0;

	examine_variable(root, (Node *) var, 0, &statistics);
	count = get_variable_numdistinct(&statistics, &is_default);
	ReleaseVariableStats(statistics);
	return is_default ? 0 : clamp_row_est(count * share_of_values(root, var));
}

static double
distinct_in_column(PlannerInfo *subroot, AttrNumber attnum)
{
	const TargetEntry *column =
		subroot ? get_tle_by_resno(subroot->processed_tlist, attnum) : NULL;

	return column ? distinct_in_result(subroot, column->expr) : 0;
}

/* The operands mostly have the same values, but for constants that tell them apart. */
static double
distinct_in_union(PlannerInfo *root, Index parent, AttrNumber attnum)
{
	double most = 0;
	int constants = 0;

	foreach_node (AppendRelInfo, member, root->append_rel_list)
	{
		double count;

		if (member->parent_relid != parent ||
			root->simple_rel_array[member->child_relid] == NULL ||
			IS_DUMMY_REL(root->simple_rel_array[member->child_relid]))
			continue;
		if ((count = distinct_in_result(
				 root, list_nth(member->translated_vars, attnum - 1))) == 0)
			return 0;
		constants += count == 1;
		most = Max(most, count);
	}
	return Max(most, constants);
}

static double
distinct_in_item(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum)
{
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];
	int plan_id = 0;

	if (rte->rtekind == RTE_CTE)
	{
		find_cte(root, rte, &plan_id);
		return plan_id == 0 || rte->self_reference
				   ? 0
				   : distinct_in_column(
						 list_nth(root->glob->subroots, plan_id - 1), attnum);
	}
	if (rte->inh)
		return distinct_in_union(root, rel->relid, attnum);

	/* Core sees through the others, and knows that a sole key is unique. */
	if (rte->security_barrier || rel->subroot == NULL ||
		(list_length(rel->subroot->parse->groupClause) < 2 &&
		 list_length(rel->subroot->parse->distinctClause) < 2 &&
		 !IS_OTHER_REL(rel)))
		return 0;
	return distinct_in_column(rel->subroot, attnum);
}

/* A get_relation_stats_hook, for a query that reads the datanodes. */
bool
get_planned_stats(PlannerInfo *root, const RangeTblEntry *rte,
				  AttrNumber attnum, VariableStatData *data)
{
	if (planning == NULL || !planning->reads_shards || attnum <= 0)
		return false;
	if (rte->rtekind != RTE_CTE && rte->rtekind != RTE_SUBQUERY)
		return false;

	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *rel = root->simple_rel_array[i];
		double count = rel && root->simple_rte_array[i] == rte
						   ? distinct_in_item(root, rel, attnum)
						   : 0;

		if (count > 0)
		{
			set_distinct_values(data, rel->tuples > 0 ? Min(count, rel->tuples)
													  : count);
			return true;
		}
	}
	return false;
}

/* Before the joins among these relations are estimated. */
void
adjust_estimates(PlannerInfo *root, List *rels)
{
	foreach_node (RelOptInfo, rel, planning->reads_shards ? rels : NIL)
	{
		if (IS_SIMPLE_REL(rel) && rel->rtekind == RTE_RELATION &&
			get_table_kind(root->simple_rte_array[rel->relid]->relid) ==
				TABLE_REPLICATED)
			narrow_to_filtered_rows(rel);
	}
	if (planning->reads_shards)
		assume_foreign_keys(root, rels);
}
