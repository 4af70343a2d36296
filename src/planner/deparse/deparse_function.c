/*
 * deparse_function.c
 *		Writing functions and VALUES in FROM.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "common/compat.h"
#include "planner/deparse/deparse.h"

/* A column of the item is the same column of its entry in our query. */
static Node *
resolve_in_item(Scope *scope, Node *expr)
{
	const Var *var = (Var *) expr;

	return IsA(expr, Var) ? (Node *) makeVar(1, var->varattno, var->vartype,
											 var->vartypmod, var->varcollid, 0)
						  : NULL;
}

Query *
build_function(Deparser *deparser, Candidate *function, List *wanted)
{
	Scope scope = scope_over(deparser, function, NULL, resolve_in_item);
	Query *query = make_select(deparser, translate_list(&scope, wanted));
	RangeTblEntry *entry =
		copyObject(function->root->simple_rte_array[function->rel->relid]);
	List *items = copyObject(function->function.items);

	entry->alias = makeAlias(next_name(deparser, "f"), NIL);
	entry->eref->aliasname = entry->alias->aliasname;
	entry->lateral = false;
	entry->inFromCl = true;

	if (entry->rtekind == RTE_VALUES)
		entry->values_lists = translate_list(&scope, items);
	else
	{
		foreach_node (RangeTblFunction, item, items)
			item->funcexpr = translate_expr(&scope, item->funcexpr);
		entry->functions = items;
	}
	set_from(query, entry, translate_list(&scope, function->quals));

	/* Or else a query above might take the entry for its own, with other names. */
	if (query->jointree->quals == NULL)
		query->jointree->quals = makeBoolConst(true, false);
	return query;
}
