/*
 * deparse.c
 *		Turning a candidate into a fragment.
 *
 * Each candidate becomes one SELECT, which core's deparser prints.  The work
 * goes from the top down: a candidate writes the expressions that are wanted of
 * it, noting what they ask of its inputs, and only then are the inputs written.
 * So nothing is computed or sent that nobody uses.  The datanode's planner
 * flattens the nesting again.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "common/settings.h"
#include "planner/deparse/deparse.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

/* A datanode's place among those that run the fragment. */
int
node_number(const Deparser *deparser, int node)
{
	return bms_member_index(deparser->nodes, node);
}

Scope
scope_over(Deparser *deparser, Candidate *candidate, Candidate *input,
		   Node *(*resolve)(Scope *, Node *) )
{
	return (Scope){.deparser = deparser,
				   .candidate = candidate,
				   .resolve = resolve,
				   .sources = {{.candidate = input, .rtindex = 1}}};
}

/* Write a source, once everything has been asked of it. */
RangeTblEntry *
source_entry(Deparser *deparser, const Source *source)
{
	return from_entry(
		deparser, build_query(deparser, source->candidate, source->columns));
}

Query *
select_from_input(Scope *scope, Query *query, List *quals)
{
	set_from(query, source_entry(scope->deparser, &scope->sources[0]), quals);
	return query;
}

Node *
resolve_from_input(Scope *scope, Node *expr)
{
	Source *input = &scope->sources[0];

	return is_indivisible(expr, input->candidate->grouped) ? ask(input, expr)
														   : NULL;
}

/* A shard has no whole-row value of the table's type, so put one together. */
Node *
ask_table(Source *table, const Var *var)
{
	RowExpr *row;
	TupleDesc desc;

	if (var->varattno != InvalidAttrNumber)
		return ask(table, (Node *) var);

	row = makeNode(RowExpr);
	row->row_typeid = var->vartype;
	row->row_format = COERCE_EXPLICIT_CAST;
	desc = lookup_rowtype_tupdesc_copy(var->vartype, -1);
	for (int i = 0; i < desc->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(desc, i);

		row->args = lappend(
			row->args,
			column->attisdropped
				? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
				: ask(table, (Node *) makeVar(
								 var->varno, i + 1, column->atttypid,
								 column->atttypmod, column->attcollation, 0)));
	}
	return (Node *) row;
}

static Node *
resolve_in_table(Scope *scope, Node *expr)
{
	return IsA(expr, Var) ? ask_table(&scope->sources[0], (Var *) expr) : NULL;
}

static Query *
build_scan(Deparser *deparser, Candidate *scan, List *wanted)
{
	Scope scope = scope_over(deparser, scan, NULL, resolve_in_table);
	Query *query = make_select(deparser, translate_list(&scope, wanted));
	List *quals = translate_quals(
		&scope, scan->quals,
		bms_num_members(deparser->nodes) == 1 ? hash_keys(scan->rel) : NIL);

	set_from(query, shard_entry(&scope, scope.sources[0].columns), quals);
	return query;
}

static Node *
resolve_in_subquery(Scope *scope, Node *expr)
{
	List *columns = scope->candidate->input->root->processed_tlist;

	if (!IsA(expr, Var))
		return NULL;
	return ask(
		&scope->sources[0],
		(Node *) get_tle_by_resno(columns, ((Var *) expr)->varattno)->expr);
}

static Query *
build_subquery(Deparser *deparser, Candidate *subquery, List *wanted)
{
	Scope scope =
		scope_over(deparser, subquery, subquery->input, resolve_in_subquery);
	Query *query = make_select(deparser, translate_list(&scope, wanted));

	deparser->subroots =
		list_append_unique_ptr(deparser->subroots, subquery->input->root);
	return select_from_input(&scope, query,
							 translate_list(&scope, subquery->quals));
}

static Node *
is_node(const Deparser *deparser, int node)
{
	Param *own = makeNode(Param);

	own->paramkind = PARAM_EXTERN;
	own->paramid = NODE_PARAM_ID;
	own->paramtype = INT4OID;
	own->paramtypmod = -1;
	return (Node *) make_opclause(
		Int4EqualOperator, BOOLOID, false, (Expr *) own,
		(Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
						   Int32GetDatum(node_number(deparser, node)), false,
						   true),
		InvalidOid, InvalidOid);
}

static Query *
build_filter(Deparser *deparser, Candidate *filter, List *wanted)
{
	Scope scope =
		scope_over(deparser, filter, filter->input, resolve_from_input);
	List *quals = filter->quals;
	Query *query;

	if (filter->filter.combine)
	{
		wanted = (List *) combine_aggregates((Node *) wanted);
		quals = (List *) combine_aggregates((Node *) quals);
	}

	query = make_select(deparser, translate_list(&scope, wanted));
	quals = translate_list(&scope, quals);
	if (filter->filter.node >= 0 && !deparser->nesting.sees_all_rows)
		quals = lappend(quals, is_node(deparser, filter->filter.node));
	return select_from_input(&scope, query, quals);
}

/* Does one side of a join supply this Var or PlaceHolderVar? */
bool
comes_from(const Candidate *join, const Candidate *side, const Node *expr)
{
	if (IsA(expr, Var))
		return bms_is_member(((const Var *) expr)->varno, relids_of(side));
	if (!IsA(expr, PlaceHolderVar))
		return false;

	foreach_node (PlaceHolderInfo, info, join->root->placeholder_list)
	{
		if (info->phid == ((const PlaceHolderVar *) expr)->phid)
			return bms_is_subset(info->ph_eval_at, relids_of(side));
	}
	return false;
}

/* What to write above a semijoin or an antijoin for a column of its inner side. */
Node *
translate_hidden(Scope *scope, const Candidate *join, Node *expr)
{
	foreach_ptr (Expr, hidden, join->join.hidden)
	{
		if (same_expr(hidden, (Expr *) expr))
			return translate_expr(
				scope,
				list_nth(join->join.stand_ins, foreach_current_index(hidden)));
	}

	/* An antijoin returns only null-extended rows. */
	return null_like(expr);
}

static Node *
resolve_in_join(Scope *scope, Node *expr)
{
	const Candidate *join = scope->candidate;

	if (IsA(expr, Aggref))
		return ask(&scope->sources[join->join.aggregated], expr);
	if (comes_from(join, join->input, expr))
		return ask(&scope->sources[0], expr);
	if (!comes_from(join, join->join.inner, expr))
		return NULL;
	if (scope->in_exists ||
		(join->join.type != JOIN_SEMI && join->join.type != JOIN_ANTI))
		return ask(&scope->sources[1], expr);
	return translate_hidden(scope, join, expr);
}

static Query *
build_join(Deparser *deparser, Candidate *join, List *wanted)
{
	bool as_exists =
		join->join.type == JOIN_SEMI || join->join.type == JOIN_ANTI;
	Scope scope = scope_over(deparser, join, join->input, resolve_in_join);
	int smaller = join->input->rows * join->input->width <
						  join->join.inner->rows * join->join.inner->width
					  ? 0
					  : 1;
	RangeTblEntry *entries[2];
	List *join_quals;
	List *quals;
	Query *query;
	SubLink *exists;

	scope.sources[1] =
		(Source){.candidate = join->join.inner, .rtindex = as_exists ? 1 : 2};
	query = make_select(deparser, translate_list(&scope, wanted));
	quals = translate_list(&scope, join->quals);

	scope.in_exists = as_exists;
	scope.sources[0].levelsup = as_exists ? 1 : 0;
	join_quals = translate_list(&scope, join->join.quals);

	if (join->join.lateral)
	{
		entries[1] = subquery_entry(
			deparser,
			build_dependent(deparser, join->join.lateral,
							translate_list(&scope, join->join.lateral->args),
							&scope.sources[0], &scope.sources[1], &entries[0]));
		entries[1]->lateral = true;
	}
	else
	{
		/* The larger side's streams are numbered last, so that they stay pipelined. */
		entries[smaller] = source_entry(deparser, &scope.sources[smaller]);
		entries[1 - smaller] =
			source_entry(deparser, &scope.sources[1 - smaller]);
	}

	if (!as_exists)
	{
		set_join(query, join->join.type, entries[0], entries[1], join_quals,
				 quals);
		return query;
	}

	exists = makeNode(SubLink);
	exists->subLinkType = EXISTS_SUBLINK;
	exists->subselect = (Node *) make_select(deparser, NIL);
	set_from((Query *) exists->subselect, entries[1], join_quals);
	set_from(query, entries[0],
			 lcons(join->join.type == JOIN_SEMI
					   ? (Expr *) exists
					   : make_notclause((Expr *) exists),
				   quals));
	return query;
}

static Node *
resolve_in_group(Scope *scope, Node *expr)
{
	Node *aggregate;

	if (scope->in_aggregate)
		return resolve_from_input(scope, expr);
	if (!IsA(expr, Const) &&
		list_member(scope->candidate->group.keys.exprs, expr))
		return ask(&scope->sources[0], expr);
	if (list_member(scope->candidate->group.unused, expr))
		return null_like(expr);
	if (!IsA(expr, Aggref))
		return NULL;

	scope->in_aggregate = true;
	aggregate = translate_parts(scope, expr);
	scope->in_aggregate = false;
	return aggregate;
}

static Query *
build_group(Deparser *deparser, Candidate *group, List *wanted)
{
	Scope scope = scope_over(deparser, group, group->input, resolve_in_group);
	const Keys *keys = &group->group.keys;
	Query *query = make_select(deparser, translate_list(&scope, wanted));

	query->hasAggs = find_aggregates((Node *) query->targetList) != NIL;
	add_key_columns(query, ask_all(&scope.sources[0], keys->exprs),
					keys->clauses);
	query->groupClause = keys->clauses;
	if (group->group.sets != NIL)
		query->groupingSets = grouping_sets_clause(group->group.sets);
	else if (keys->exprs == NIL && !query->hasAggs)
		query->groupingSets = grouping_sets_clause(list_make1(NIL));
	return select_from_input(&scope, query, NIL);
}

static Node *
resolve_in_window(Scope *scope, Node *expr)
{
	if (IsA(expr, WindowFunc) && ((WindowFunc *) expr)->winref ==
									 scope->candidate->window.clause->winref)
		return translate_parts(
			scope, (Node *) without_run_conditions((WindowFunc *) expr));
	return resolve_from_input(scope, expr);
}

static Query *
build_window(Deparser *deparser, Candidate *window, List *wanted)
{
	Scope scope =
		scope_over(deparser, window, window->input, resolve_in_window);
	const WindowClause *given = window->window.clause;
	WindowClause *clause = makeNode(WindowClause);
	Query *query = make_select(deparser, translate_list(&scope, wanted));

	add_key_columns(query,
					ask_all(&scope.sources[0], window->window.partition.exprs),
					given->partitionClause);
	add_key_columns(query,
					ask_all(&scope.sources[0], window->window.order.exprs),
					given->orderClause);

	clause->partitionClause = given->partitionClause;
	clause->orderClause = given->orderClause;
	clause->frameOptions = given->frameOptions;
	clause->startOffset = translate_expr(&scope, given->startOffset);
	clause->endOffset = translate_expr(&scope, given->endOffset);
	clause->winref = given->winref;
	query->windowClause = list_make1(clause);
	return select_from_input(&scope, query, NIL);
}

/* SELECT wanted, with the keys to sort by, and as yet without FROM. */
static Query *
select_keys(Scope *scope, List *wanted)
{
	const Candidate *order = scope->candidate;
	Source *input = &scope->sources[0];

	/* The grammar wants a column after DISTINCT ON. */
	Query *query = make_select(
		scope->deparser,
		ask_all(input, wanted != NIL ? wanted : order->order.distinct.exprs));

	add_key_columns(query, ask_all(input, order->order.sort.exprs),
					order->order.sort.clauses);
	add_key_columns(query, ask_all(input, order->order.distinct.exprs),
					order->order.distinct.clauses);
	return query;
}

static Query *
build_order(Deparser *deparser, Candidate *order, List *wanted)
{
	Scope scope = scope_over(deparser, order, order->input, resolve_from_input);

	/* Only within one SELECT does a LIMIT stop a grouping early; see keep_first_groups(). */
	bool is_of_groups = order->input->kind == CANDIDATE_GROUP;
	Query *query = is_of_groups ? build_group(deparser, order->input, wanted)
								: select_keys(&scope, wanted);

	query->sortClause = order->order.sort.clauses;
	query->distinctClause = order->order.distinct.clauses;
	query->hasDistinctOn = query->distinctClause != NIL;
	query->limitCount = translate_expr(&scope, order->order.count);
	query->limitOffset = translate_expr(&scope, order->order.offset);
	query->limitOption = order->order.option;

	/* Before 17.6 and its peers, core prints no parentheses around this one. */
	if (query->limitOption == LIMIT_OPTION_WITH_TIES)
		query->limitCount = coalesce(list_make1(query->limitCount));
	return is_of_groups ? query : select_from_input(&scope, query, NIL);
}

static Node *
resolve_in_setop(Scope *scope, Node *expr)
{
	if (!IsA(expr, Var))
		return NULL;

	foreach_node (Var, column, scope->candidate->setop.columns)
	{
		if (same_expr((Expr *) column, (Expr *) expr))
			return (Node *) makeVar(1, foreach_current_index(column) + 1,
									column->vartype, column->vartypmod,
									column->varcollid, 0);
	}

	/* Core's own INTERSECT and EXCEPT leave a flag column behind. */
	return null_like(expr);
}

static Query *
build_setop(Deparser *deparser, Candidate *setop, List *wanted)
{
	Scope scope = scope_over(deparser, setop, NULL, resolve_in_setop);
	Query *query = make_select(deparser, translate_list(&scope, wanted));
	List *operands = NIL;

	foreach_ptr (Candidate, input, setop->setop.inputs)
	{
		List *columns =
			list_nth(setop->setop.input_columns, foreach_current_index(input));

		operands = lappend(operands, without_needless_select(build_query(
										 deparser, input, columns)));
	}
	set_from(query,
			 subquery_entry(deparser,
							make_set_operation(deparser, setop->setop.op,
											   setop->setop.all, operands)),
			 NIL);
	return query;
}

Query *
build_in_place(Deparser *deparser, Candidate *candidate, List *wanted)
{
	static Query *(*const builders[])(Deparser *, Candidate *, List *) = {
		[CANDIDATE_SCAN] = build_scan,
		[CANDIDATE_SUBQUERY] = build_subquery,
		[CANDIDATE_FUNCTION] = build_function,
		[CANDIDATE_SHARED] = build_shared,
		[CANDIDATE_STREAM] = build_stream,
		[CANDIDATE_APPLY] = build_apply,
		[CANDIDATE_JOIN] = build_join,
		[CANDIDATE_FILTER] = build_filter,
		[CANDIDATE_GROUP] = build_group,
		[CANDIDATE_WINDOW] = build_window,
		[CANDIDATE_ORDER] = build_order,
		[CANDIDATE_SETOP] = build_setop,
	};
	Query *query;

	/* The coordinator's rows are only ever read through a stream. */
	Assert(candidate->kind != CANDIDATE_INPUT);
	query = builders[candidate->kind](deparser, candidate, wanted);

	/* OFFSET 0 keeps the datanode's planner from moving quals across. */
	if (candidate->fenced)
		query->limitOffset = int8_constant(0);
	return query;
}

/* Core finds min() and max() by an index only at a query level that has no WITH. */
static Query *
build_top(Deparser *deparser, Candidate *candidate, List *outputs)
{
	Query *query =
		without_needless_select(build_query(deparser, candidate, outputs));
	Query *top;
	List *columns = NIL;

	if (!query->hasAggs || query->groupClause != NIL)
		return query;
	foreach_node (TargetEntry, column, query->targetList)
		columns = lappend(columns, makeVarFromTargetEntry(1, column));
	top = make_select(deparser, columns);
	set_from(top, subquery_entry(deparser, query), NIL);
	return top;
}

/*
 * Describe a fragment that returns these outputs for a candidate's rows.  One
 * that is a fallback takes over the nodes and the parameters of the first.
 */
Deparser *
deparse_fragment(Candidate *candidate, List *outputs, List *fallbacks,
				 const Deparser *first)
{
	Deparser *deparser = palloc0(sizeof(Deparser));
	Fragment *fragment = palloc0(sizeof(Fragment));
	Bitmapset *nodes = first ? first->nodes : candidate->needs.nodes;
	int nnodes = bms_num_members(nodes);
	int nest_level = push_portable_settings();
	char *result;

	deparser->fragment = fragment;
	deparser->nodes = nodes;
	deparser->first_param_id = FIRST_VALUE_PARAM_ID;
	deparser->fallbacks = fallbacks;
	deparser->params = first ? list_copy(first->params) : NIL;
	deparser->shard_items = palloc(nnodes * sizeof(StringInfoData));
	for (int i = 0; i < nnodes; i++)
		initStringInfo(&deparser->shard_items[i]);
	initStringInfo(&deparser->stream_items);

	if (candidate->kind == CANDIDATE_WRITE)
		result = deparse_write(deparser, candidate, outputs);
	else
		result =
			pg_get_querydef(build_top(deparser, candidate, outputs), false);

	fragment->body = psprintf("%s\n%s", deparser->stream_items.data, result);
	fragment->ncolumns = list_length(outputs);
	for (int node = -1; (node = bms_next_member(deparser->nodes, node)) >= 0;)
	{
		fragment->datanodes =
			lappend(fragment->datanodes, list_nth(planning->datanodes, node));
		fragment->shards =
			lappend(fragment->shards,
					deparser->shard_items[node_number(deparser, node)].data);
	}
	foreach_ptr (Node, param, deparser->params)
		fragment->param_types =
			lappend(fragment->param_types, format_type_be(exprType(param)));

	pop_settings(nest_level);
	return deparser;
}
