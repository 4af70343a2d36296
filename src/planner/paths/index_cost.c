/*
 * index_cost.c
 *		What the shards' indexes are worth.
 *
 * Each datanode chooses its own indexes.  But whether to send it a few keys or a whole table
 * depends on whether it has any, so we look at those of the coordinator's table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/paths/planning.h"

/* The leading columns of an index, as far as they are plain ones. */
typedef struct IndexedColumns
{
	List *attnums;
	Oid family; /* of the first */
} IndexedColumns;

static IndexedColumns *
describe_index(Oid indexid)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(indexid));
	IndexedColumns *index = palloc0(sizeof(IndexedColumns));
	Form_pg_index form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for index %u", indexid);
	form = (Form_pg_index) GETSTRUCT(tuple);
	if (form->indisvalid && heap_attisnull(tuple, Anum_pg_index_indpred, NULL))
	{
		for (int i = 0; i < form->indnkeyatts && form->indkey.values[i] > 0;
			 i++)
			index->attnums =
				lappend_int(index->attnums, form->indkey.values[i]);
		index->family =
			get_opclass_family(get_index_column_opclass(indexid, 1));
	}
	ReleaseSysCache(tuple);
	return index;
}

static List *
indexes_of_rel(PlannerInfo *root, Index rtindex)
{
	const RangeTblEntry *rte = root->simple_rte_array[rtindex];
	RelState *state;

	if (rte->rtekind != RTE_RELATION)
		return NIL;

	state = rel_state(find_base_rel(root, rtindex));
	if (!state->knows_indexes)
	{
		MemoryContext caller = MemoryContextSwitchTo(planning->context);
		Relation rel = table_open(rte->relid, NoLock);

		foreach_oid (indexid, RelationGetIndexList(rel))
		{
			IndexedColumns *index = describe_index(indexid);

			if (index->attnums != NIL)
				state->indexes = lappend(state->indexes, index);
		}
		table_close(rel, NoLock);
		state->knows_indexes = true;
		MemoryContextSwitchTo(caller);
	}
	return state->indexes;
}

static bool
is_column(Expr *expr, Index rtindex, AttrNumber attnum)
{
	const Var *var = (Var *) strip_relabel(expr);

	return IsA(var, Var) && var->varno == rtindex && var->varattno == attnum;
}

/* Does a qual compare an index's first column with a value? */
static bool
can_use_index(Node *qual, Index rtindex, const IndexedColumns *index)
{
	List *args;
	Oid opno;

	if (IsA(qual, OpExpr))
	{
		args = ((OpExpr *) qual)->args;
		opno = ((OpExpr *) qual)->opno;
	}
	else if (IsA(qual, ScalarArrayOpExpr) &&
			 ((ScalarArrayOpExpr *) qual)->useOr)
	{
		args = ((ScalarArrayOpExpr *) qual)->args;
		opno = ((ScalarArrayOpExpr *) qual)->opno;
	}
	else
		return false;

	for (int i = 0; list_length(args) == 2 && i < 2; i++)
	{
		if (is_column(list_nth(args, i), rtindex,
					  linitial_int(index->attnums)) &&
			is_fixed_value(list_nth(args, 1 - i)))
			return op_in_opfamily(opno, index->family);
	}
	return false;
}

/* Lower the cost of a distributed table's scan, if an index serves its quals. */
void
use_best_index(Candidate *scan)
{
	Index rtindex = scan->rel->relid;
	int nnodes = count_nodes(&scan->needs);

	if (scan->quals == NIL || scan->scan.shards == NIL)
		return;

	foreach_ptr (IndexedColumns, index, indexes_of_rel(scan->root, rtindex))
	{
		List *quals = NIL;
		Cost cost;

		foreach_node (RestrictInfo, restriction, scan->rel->baserestrictinfo)
		{
			if (can_use_index((Node *) restriction->clause, rtindex, index))
				quals = lappend(quals, restriction);
		}
		if (quals == NIL)
			continue;

		cost =
			list_length(scan->scan.shards) * INDEX_PROBE_COST +
			scan->scanned * INDEX_FETCH_COST *
				clauselist_selectivity(scan->root, quals, 0, JOIN_INNER, NULL);
		scan->total_cost =
			Min(scan->total_cost, scan->startup_cost + cost / nnodes);
	}
}

static Expr *
find_column(List *columns, Index rtindex, AttrNumber attnum)
{
	foreach_ptr (Expr, column, columns)
	{
		if (is_column(column, rtindex, attnum))
			return column;
	}
	return NULL;
}

/* The rows that the best index names for one value of each of some columns; -1 if none has any. */
double
matches_by_index(PlannerInfo *root, List *columns)
{
	double best = -1;

	foreach_ptr (Expr, column, columns)
	{
		const Var *var = (Var *) strip_relabel(column);

		foreach_ptr (IndexedColumns, index,
					 IsA(var, Var) ? indexes_of_rel(root, var->varno) : NIL)
		{
			double rows = find_base_rel(root, var->varno)->tuples;
			double matches = rows;

			if (linitial_int(index->attnums) != var->varattno)
				continue;
			foreach_int (attnum, index->attnums)
			{
				Expr *key = find_column(columns, var->varno, attnum);

				if (key == NULL)
					break;
				matches /= Max(estimate_distinct(root, key, rows), 1);
			}
			matches = Max(matches, 1);
			best = best < 0 ? matches : Min(best, matches);
		}
	}
	return best;
}

/* We take any index on the column for a B-tree. */
bool
is_sorted_by_index(PlannerInfo *root, Expr *column)
{
	return matches_by_index(root, list_make1(column)) > 0;
}
