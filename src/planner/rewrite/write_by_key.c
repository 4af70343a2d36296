/*
 * write_by_key.c
 *		Computing the correlated subqueries of an UPDATE or DELETE beforehand.
 *
 * A datanode runs such a subquery again when it rechecks a row that another transaction has
 * changed, so only a broadcast of the subquery's tables will do.  But a row that stays on its
 * node keeps its distribution key, and a subquery that uses nothing else of it keeps its result.
 *
 *		UPDATE t SET n = (SELECT count(*) FROM o WHERE o.k = t.k) WHERE filter
 *
 * becomes a join with a SELECT, in which the subquery can use the shards' indexes:
 *
 *		UPDATE t SET n = by_key.n
 *		FROM (SELECT k, (SELECT count(*) FROM o WHERE o.k = keys.k) AS n
 *			  FROM (SELECT DISTINCT k FROM t WHERE filter) keys OFFSET 0) by_key
 *		WHERE filter AND by_key.k = t.k
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "catalog/cluster.h"
#include "catalog/columns.h"
#include "catalog/placement.h"
#include "common/compat.h"
#include "planner/paths/expr.h"
#include "planner/paths/ship.h"
#include "planner/rewrite/rewrite.h"

typedef struct ByKey
{
	Query *write;
	Var *key;
	Query *select;
	Index rtindex;		 /* of that SELECT, in the write */
	bool has_exact_keys; /* of just the rows that are written? */

	/* For SET (a, b) = (SELECT ...). */
	int row_id;
	List *row_columns;
} ByKey;

/* NULL unless each row of the target finds its own key, and no other, by equality. */
static Var *
target_key(const Query *write, List *datanodes)
{
	const RangeTblEntry *table = rt_fetch(write->resultRelation, write->rtable);
	List *keys;
	Relation rel;
	Var *key;

	if (table->relkind != RELKIND_PARTITIONED_TABLE ||
		table->securityQuals != NIL || !is_distributed_table(table->relid) ||
		(keys = get_placement(table->relid, datanodes)->keys) == NIL)
		return NULL;

	rel = table_open(table->relid, NoLock);
	key = column_var(rel, write->resultRelation,
					 ((PlacementKey *) linitial(keys))->attnum);
	if (!is_never_null(RelationGetDescr(rel), key->varattno) ||
		!equal_means_same(key))
		key = NULL;
	table_close(rel, NoLock);
	return key;
}

static bool
filters_target(Node *qual, Index target)
{
	foreach_node (Var, var, pull_vars_of_level(qual, 0))
	{
		if (var->varno != target)
			return false;
	}
	return !checkExprHasSubLink(qual) && !contain_volatile_functions(qual);
}

static SortGroupClause *
key_grouping(const Var *key)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->tleSortGroupRef = 1;
	get_sort_group_operators(key->vartype, false, true, false, &clause->sortop,
							 &clause->eqop, NULL, &clause->hashable);
	return clause;
}

/* SELECT DISTINCT k FROM t WHERE filter */
static Query *
select_keys(ByKey *state)
{
	const Query *write = state->write;
	List *quals = conjuncts(write->jointree->quals);
	Query *keys = make_query();
	TargetEntry *column = makeTargetEntry((Expr *) copyObject(state->key), 1,
										  pstrdup("key"), false);
	List *filters = NIL;

	state->has_exact_keys =
		list_length(write->jointree->fromlist) == 1 &&
		filters_target((Node *) quals, write->resultRelation);
	foreach_ptr (Node, qual, quals)
	{
		if (state->has_exact_keys ||
			(filters_target(qual, write->resultRelation) && !may_fail(qual)))
			filters = lappend(filters, copyObject(qual));
	}
	ChangeVarNodes((Node *) list_make2(column, filters), write->resultRelation,
				   1, 0);

	copy_table_entry(keys, write,
					 rt_fetch(write->resultRelation, write->rtable));
	column->ressortgroupref = 1;
	keys->targetList = list_make1(column);
	keys->distinctClause = list_make1(key_grouping(state->key));
	keys->jointree->quals = (Node *) make_ands_explicit(filters);
	return keys;
}

/* As the parser would, for a varchar or a domain. */
static Expr *
as_operand(Var *key, Oid opno)
{
	Oid type;

	op_input_types(opno, &type, &type);
	if (type == key->vartype || IsPolymorphicType(type))
		return (Expr *) key;
	return (Expr *) makeRelabelType((Expr *) key, type, -1, key->varcollid,
									COERCE_IMPLICIT_CAST);
}

static void
join_select(ByKey *state)
{
	Query *write = state->write;
	Query *keys = select_keys(state);
	Oid equality = key_grouping(state->key)->eqop;
	Var *selected;

	state->select = make_query();
	state->select->limitOffset = int8_constant(0);
	add_subquery(state->select, keys, "keys", false);
	state->rtindex = add_subquery(write, state->select, "by_key", false);
	selected = add_subquery_column(
		write, state->rtindex,
		(Node *) makeVarFromTargetEntry(1, linitial(keys->targetList)));

	write->jointree->fromlist =
		lappend(write->jointree->fromlist, reference_to(state->rtindex));
	write->jointree->quals = make_and_qual(
		write->jointree->quals,
		(Node *) make_opclause(equality, BOOLOID, false,
							   as_operand(selected, equality),
							   as_operand(state->key, equality), InvalidOid,
							   state->key->varcollid));
}

/* "is_sure" says that the write evaluates it for each of its rows. */
static bool
can_precompute(const ByKey *state, Query *subquery, bool is_sure)
{
	List *outer = pull_vars_of_level((Node *) subquery, 1);

	foreach_node (Var, var, outer)
	{
		if (var->varno != state->key->varno ||
			var->varattno != state->key->varattno)
			return false;
	}
	return outer != NIL && !has_unsteady_subquery((Node *) subquery, NULL) &&
		   ((is_sure && state->has_exact_keys) ||
			!query_may_fail(subquery, EXPR_SUBLINK));
}

/* A copy of a subquery, to stand so many levels below our SELECT and use its key. */
static Query *
moved_subquery(const Query *subquery, int depth)
{
	Query *moved = copyObject(unconstify(Query *, subquery));

	IncrementVarSublevelsUp((Node *) moved, depth, 1);
	foreach_node (Var, key, pull_vars_of_level((Node *) moved, depth + 1))
	{
		key->varlevelsup--;
		key->varno = key->varnosyn = 1;
		key->varattno = key->varattnosyn = 1;
	}
	return moved;
}

static Var *
add_scalar(ByKey *state, Query *subquery)
{
	SubLink *sublink = makeNode(SubLink);

	sublink->subLinkType = EXPR_SUBLINK;
	sublink->subselect = (Node *) subquery;
	sublink->location = -1;
	state->select->hasSubLinks = true;
	return add_subquery_column(state->write, state->rtindex, (Node *) sublink);
}

/* The write's Vars for the columns of a subquery's row; NIL if it must stay as it is. */
static List *
add_row(ByKey *state, Query *subquery)
{
	List *columns = NIL;

	if (returns_one_row(subquery))
	{
		foreach_ptr (
			Node, column,
			join_single_row(state->select, moved_subquery(subquery, 1)))
			columns =
				lappend(columns, add_subquery_column(state->write,
													 state->rtindex, column));
		return columns;
	}

	/* A join would not complain of a second row.  So it runs once for each column. */
	foreach_node (TargetEntry, column,
				  results_may_differ(subquery) ? NIL : subquery->targetList)
	{
		Query *one = make_query();

		if (column->resjunk)
			continue;
		add_subquery(one, moved_subquery(subquery, 2), "row", false);
		one->targetList = list_make1(makeTargetEntry(
			(Expr *) makeVarFromTargetEntry(1, column), 1, NULL, false));
		columns = lappend(columns, add_scalar(state, one));
	}
	return columns;
}

static Node *
replace_row_params(Node *node, ByKey *state)
{
	const Param *param = (Param *) node;

	/* The encoding is the parser's; see PARAM_MULTIEXPR. */
	if (node && IsA(node, Param) && param->paramkind == PARAM_MULTIEXPR &&
		param->paramid >> 16 == state->row_id)
		return list_nth(state->row_columns, (param->paramid & 0xFFFF) - 1);
	return expression_tree_mutator(node, replace_row_params, state);
}

static void
replace_rows(ByKey *state)
{
	Query *write = state->write;

	/* From the end, since each one that is replaced leaves the list. */
	for (int i = list_length(write->targetList) - 1; i >= 0; i--)
	{
		const SubLink *row =
			(SubLink *) list_nth_node(TargetEntry, write->targetList, i)->expr;

		if (!IsA(row, SubLink) || row->subLinkType != MULTIEXPR_SUBLINK ||
			!can_precompute(state, (Query *) row->subselect, true) ||
			(state->row_columns = add_row(state, (Query *) row->subselect)) ==
				NIL)
			continue;
		state->row_id = row->subLinkId;
		write->targetList = (List *) replace_row_params(
			(Node *) list_delete_nth_cell(write->targetList, i), state);
	}
}

static Node *
replace_scalar(ByKey *state, Node *node, bool is_sure)
{
	Query *subquery = scalar_subquery(node);

	if (subquery == NULL || !can_precompute(state, subquery, is_sure))
		return NULL;
	return (Node *) add_scalar(state, moved_subquery(subquery, 1));
}

static Node *
replace_scalars(Node *node, ByKey *state)
{
	Node *replaced = replace_scalar(state, node, false);

	return replaced ? replaced
					: expression_tree_mutator(node, replace_scalars, state);
}

/* The same, for an expression that is evaluated for each row. */
static Node *
replace_sure_scalars(Node *node, ByKey *state)
{
	Node *replaced = replace_scalar(state, node, true);

	if (node == NULL || replaced)
		return replaced;
	if (IsA(node, CoalesceExpr))
	{
		ListCell *first = list_head(((CoalesceExpr *) node)->args);

		lfirst(first) = replace_sure_scalars(lfirst(first), state);
	}
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, RelabelType) ||
		IsA(node, CoerceViaIO) || IsA(node, CoerceToDomain) || is_cast(node))
		return expression_tree_mutator(node, replace_sure_scalars, state);
	return replace_scalars(node, state);
}

static bool
has_current_of(const Query *write)
{
	foreach_ptr (Node, qual, conjuncts(write->jointree->quals))
	{
		if (IsA(qual, CurrentOfExpr))
			return true;
	}
	return false;
}

/* A rewritten copy of a statement, or NULL if there is nothing to rewrite. */
Query *
precompute_by_key(Query *statement, List *datanodes)
{
	ByKey state = {NULL};

	if ((statement->commandType != CMD_UPDATE &&
		 statement->commandType != CMD_DELETE) ||
		!statement->hasSubLinks || statement->hasModifyingCTE ||
		datanodes == NIL || has_current_of(statement) ||
		(state.key = target_key(statement, datanodes)) == NULL)
		return NULL;

	state.write = copyObject(statement);
	join_select(&state);
	replace_rows(&state);
	state.write->targetList =
		(List *) replace_sure_scalars((Node *) state.write->targetList, &state);
	state.write->jointree->quals =
		replace_scalars(state.write->jointree->quals, &state);
	return list_length(state.select->targetList) > 1 ? state.write : NULL;
}
