/*
 * write_choice.c
 *		Choosing who carries out a write on a distributed table.
 *
 * Each way needs the query in another form, and only planning tells whether it will
 * do.  So a write has a list of ways, the best first, and is planned until one does.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "catalog/cluster.h"
#include "catalog/columns.h"
#include "catalog/foreign_key.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/config.h"
#include "common/write.h"
#include "planner/planner.h"
#include "planner/rewrite/rewrite.h"

typedef enum Way
{
	WAY_FEW_DIRECT, /* core's plan, if one shard after another runs it whole on a few rows */
	WAY_STREAMED, /* a fragment */
	WAY_DIRECT,	  /* like the first, for any number of rows */
	WAY_CORE,	  /* core's plan, through the wrapper */
	WAY_BATCHED	  /* a Write node that sends rows from the coordinator */
} Way;

#define MAIN_QUERY (-1)

typedef struct WriteChoice
{
	int place;	/* in the WITH list, or MAIN_QUERY */
	List *ways; /* that are left */
} WriteChoice;

/* Core refuses to fill transition tables from foreign tables, and says so. */
static bool
has_transition_tables(const TriggerDesc *triggers)
{
	return triggers &&
		   (triggers->trig_insert_new_table ||
			triggers->trig_update_old_table ||
			triggers->trig_update_new_table || triggers->trig_delete_old_table);
}

static bool
reads_partitioned_table(Node *node, RangeTblEntry *target)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return node != (Node *) target &&
			   (((RangeTblEntry *) node)->relkind ==
					RELKIND_PARTITIONED_TABLE ||
				((RangeTblEntry *) node)->rtekind == RTE_CTE);
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_partitioned_table,
								 target, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_partitioned_table, target);
}

/*
 * Core's plan sends rows by COPY if there is nothing more to it, and else one by one.  But
 * a trigger could not change their keys, and would fire after a COPY that is yet to fail.
 */
static bool
is_bare_insert(const Query *query, Relation rel, bool is_main)
{
	const TriggerDesc *triggers = rel->trigdesc;

	return is_main && !query->hasModifyingCTE && query->onConflict == NULL &&
		   query->withCheckOptions == NIL &&
		   !uses_system_columns((Node *) query->returningList) &&
		   !(triggers && (triggers->trig_insert_before_row ||
						  triggers->trig_insert_after_statement)) &&
		   own_triggers(rel, CMD_INSERT) == NIL;
}

static List *
insert_ways(const Query *query, RangeTblEntry *table, Relation rel,
			bool is_main)
{
	List *ways = NIL;

	if (query->onConflict || reads_partitioned_table((Node *) query, table))
		ways = list_make1_int(WAY_STREAMED);
	return lappend_int(ways, is_bare_insert(query, rel, is_main) ? WAY_CORE
																 : WAY_BATCHED);
}

static bool
has_foreign_keys(Oid relid)
{
	foreach_oid (leaf, leaf_tables(relid))
	{
		if (concerns_foreign_keys(leaf, CMD_INSERT, leaf, NIL) ||
			concerns_foreign_keys(leaf, CMD_DELETE, leaf, NIL))
			return true;
	}
	return false;
}

static List *
change_ways(const Query *query, Oid relid, bool is_main)
{
	/* Only a Write node moves rows, enforces foreign keys, and postpones deferrable ones. */
	if (moves_rows(query))
		return list_make2_int(WAY_STREAMED, WAY_BATCHED);
	if (has_unsteady_subquery(query->jointree->quals, NULL))
		return list_make2_int(WAY_STREAMED, deferrable_keys(relid) == NIL &&
													!has_foreign_keys(relid)
												? WAY_CORE
												: WAY_BATCHED);
	if (is_main && list_length(query->jointree->fromlist) == 1 &&
		!query->hasModifyingCTE)
		return list_make4_int(WAY_FEW_DIRECT, WAY_STREAMED, WAY_DIRECT,
							  WAY_BATCHED);
	return list_make2_int(WAY_STREAMED, WAY_BATCHED);
}

static List *
add_choice(List *choices, const Query *query, int place, bool may_stream)
{
	RangeTblEntry *table = query->resultRelation > 0
							   ? rt_fetch(query->resultRelation, query->rtable)
							   : NULL;
	WriteChoice *choice;
	Relation rel;
	List *ways;

	if (table == NULL || table->relkind != RELKIND_PARTITIONED_TABLE ||
		!is_distributed_table(table->relid))
		return choices;

	rel = table_open(table->relid, NoLock);
	if (has_transition_tables(rel->trigdesc))
		ways = list_make1_int(WAY_CORE);
	else if (query->commandType == CMD_INSERT)
		ways = insert_ways(query, table, rel, place == MAIN_QUERY);
	else if (query->commandType == CMD_MERGE)
		ways = list_make2_int(WAY_STREAMED, WAY_BATCHED);
	else
		ways = change_ways(query, table->relid, place == MAIN_QUERY);
	table_close(rel, NoLock);

	if (!may_stream)
		ways = list_delete_int(ways, WAY_STREAMED);
	if (linitial_int(ways) == WAY_CORE)
		return choices;

	require_current_schema();
	choice = palloc(sizeof(WriteChoice));
	*choice = (WriteChoice){place, ways};
	return lappend(choices, choice);
}

/* A WriteChoice for each write of a statement that is not simply left to core. */
List *
list_write_choices(const Query *query, bool may_stream)
{
	List *choices = add_choice(NIL, query, MAIN_QUERY, may_stream);

	foreach_node (CommonTableExpr, cte,
				  query->hasModifyingCTE ? query->cteList : NIL)
		choices = add_choice(choices, castNode(Query, cte->ctequery),
							 foreach_current_index(cte), may_stream);
	return choices;
}

/* The query to plan next, which is a copy if there is any choice. */
Query *
apply_write_choices(Query *query, List *choices)
{
	if (choices != NIL)
		query = copyObject(query);

	foreach_ptr (WriteChoice, choice, choices)
	{
		Way way = linitial_int(choice->ways);
		Query *write = query;

		if (way != WAY_STREAMED && way != WAY_BATCHED)
			continue;

		/* As a SELECT, a WITH query could be inlined, or dropped for lack of readers. */
		if (choice->place != MAIN_QUERY)
		{
			CommonTableExpr *cte = list_nth(query->cteList, choice->place);

			cte->ctematerialized = CTEMaterializeAlways;
			cte->cterefcount = Max(cte->cterefcount, 1);
			write = castNode(Query, cte->ctequery);
		}
		make_write_query(write, foreach_current_index(choice),
						 way == WAY_STREAMED);
	}
	return query;
}

/* Does every shard that is left run the statement whole? */
static bool
is_direct(const PlannedStmt *statement)
{
	const ModifyTable *plan = castNode(ModifyTable, statement->planTree);

	foreach_int (rtindex, plan->resultRelations)
	{
		if (rt_fetch(rtindex, statement->rtable)->relkind ==
				RELKIND_FOREIGN_TABLE &&
			!bms_is_member(foreach_current_index(rtindex),
						   plan->fdwDirectModifyPlans))
			return false;
	}
	return true;
}

static bool
is_small(const PlannedStmt *statement)
{
	const ModifyTable *plan = castNode(ModifyTable, statement->planTree);

	return list_length(plan->resultRelations) == 1 ||
		   (outerPlan(plan)->plan_rows <= FEW_ROWS && !dist_join_force);
}

/* Drop the ways that a plan shows not to do.  Returns whether there were any. */
bool
revise_write_choices(List *choices, const PlannedStmt *statement,
					 const Bitmapset *unstreamed)
{
	bool has_revised = false;

	foreach_ptr (WriteChoice, choice, choices)
	{
		Way way = linitial_int(choice->ways);
		bool fails = bms_is_member(foreach_current_index(choice), unstreamed);

		if ((way == WAY_FEW_DIRECT || way == WAY_DIRECT) &&
			!is_direct(statement))
		{
			if (way == WAY_FEW_DIRECT)
				choice->ways = list_delete_int(choice->ways, WAY_DIRECT);
			fails = true;
		}
		if (fails || (way == WAY_FEW_DIRECT && !is_small(statement)))
		{
			choice->ways = list_delete_first(choice->ways);
			has_revised = true;
		}
	}
	return has_revised;
}
