/*
 * only.c
 *		Letting ONLY find the rows of a distributed table.
 *
 * To core, shards are partitions, which ONLY leaves out.  To the user they are the table.
 * Stored queries keep the word, and it is struck out whenever they are planned.
 */
#include "postgres.h"

#include "optimizer/plancat.h"
#include "parser/parsetree.h"

#include "catalog/tree.h"
#include "common/compat.h"
#include "planner/planner.h"

static bool
leaves_out_shards(const RangeTblEntry *table)
{
	return !table->inh && table->relkind == RELKIND_PARTITIONED_TABLE &&
		   has_own_shards(table->relid);
}

/* Core looks at the table that a query writes to before it asks about the others. */
void
include_target_shards(Query *query)
{
	if (query->resultRelation > 0 && query->commandType != CMD_INSERT)
	{
		RangeTblEntry *target = rt_fetch(query->resultRelation, query->rtable);

		target->inh |= leaves_out_shards(target);
	}
	foreach_node (CommonTableExpr, cte, query->cteList)
		include_target_shards(castNode(Query, cte->ctequery));
}

/*
 * Core has just looked a table up.  Only here do we meet those of the functions that it
 * has inlined.  Returns true if it has been made to look again, hooks and all.
 */
bool
include_shards(PlannerInfo *root, RelOptInfo *rel)
{
	RangeTblEntry *table = planner_rt_fetch(rel->relid, root);

	if (!leaves_out_shards(table))
		return false;
	table->inh = true;
	get_relation_info(root, table->relid, true, rel);
	return true;
}
