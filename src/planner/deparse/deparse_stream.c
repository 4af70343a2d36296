/*
 * deparse_stream.c
 *		Adding a stream to a fragment.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/ruleutils.h"
#include "utils/selfuncs.h"

#include "common/compat.h"
#include "planner/deparse/deparse.h"
#include "planner/paths/expr.h"
#include "planner/paths/gather_path.h"

/* The catalog has no name for it. */
#define Int8EqualOperator 410

/* A stream that has been defined, for a further reader. */
typedef struct SharedStream
{
	const Candidate *producer;
	Query *select; /* of all its columns */
} SharedStream;

static char *
describe_decision(const Decision *decision)
{
	if (decision == NULL)
		return "";
	if (decision->broadcast < 0)
		return psprintf("redistribute %.0f", decision->redistribute);
	if (decision->redistribute < 0)
		return psprintf("broadcast %.0f", decision->broadcast);
	return psprintf("broadcast %.0f against redistribute %.0f",
					decision->broadcast, decision->redistribute);
}

static StreamSpec *
make_spec(StreamKind kind, double rows, int ncolumns)
{
	StreamSpec *spec = palloc0(sizeof(StreamSpec));

	spec->kind = kind;
	spec->decision = "";
	spec->rows = rows;
	spec->ncolumns = ncolumns;

	/* With room for the number of a request. */
	spec->ndistinct = palloc0((ncolumns + 1) * sizeof(double));
	return spec;
}

static StreamSpec *
describe_stream(const Deparser *deparser, const Candidate *stream,
				List *columns, List *keys)
{
	StreamSpec *spec =
		make_spec(STREAM_REDISTRIBUTE, stream->rows, list_length(columns));
	const Skew *skew = stream->stream.skew;
	int shares = 1;

	if (stream->dist.kind == DIST_REPLICATED)
		spec->kind = STREAM_BROADCAST;
	if (skew)
	{
		spec->kind = stream->stream.keeps_skew ? STREAM_PART_LOCAL
											   : STREAM_PART_BROADCAST;
		spec->nhot = skew->nhot;
		spec->hot = skew->hot;
		spec->keeps_nulls = stream->stream.keeps_skew && skew->nulls;
	}
	spec->from_coordinator = stream->input->kind == CANDIDATE_INPUT;
	spec->decision = describe_decision(stream->stream.decision);

	foreach_ptr (Fallback, fallback, deparser->fallbacks)
	{
		if (fallback->broadcast != stream)
			continue;
		spec->fallback = foreach_current_index(fallback) + 1;
		spec->row_limit =
			fallback->row_limit / (stream->input->dist.kind == DIST_SINGLE
									   ? 1
									   : bms_num_members(deparser->nodes));
	}

	foreach_int (node, stream->dist.route)
		spec->route = lappend_int(spec->route, node_number(deparser, node));
	foreach_node (Var, key, keys)
		spec->keys = lappend_int(spec->keys, key->varattno - 1);

	if (spec->kind != STREAM_BROADCAST)
		shares = list_length(
			stream_receivers(spec, bms_num_members(deparser->nodes)));
	spec->rows /= shares;
	foreach_ptr (Expr, column, columns)
	{
		int i = foreach_current_index(column);

		spec->ndistinct[i] =
			estimate_distinct(stream->root, column, stream->rows);
		if (list_length(spec->keys) == 1 && linitial_int(spec->keys) == i)
			spec->ndistinct[i] = Max(spec->ndistinct[i] / shares, 1);
	}
	return spec;
}

/* Of a stream from the coordinator, the datanodes need know only the types. */
static Query *
build_producer(Deparser *deparser, Candidate *input, List *columns)
{
	List *nulls = NIL;
	Feed *feed;

	if (input->kind != CANDIDATE_INPUT)
		return without_needless_select(build_query(deparser, input, columns));

	feed = palloc(sizeof(Feed));
	*feed = (Feed){input, columns};
	deparser->feeds = lappend(deparser->feeds, feed);

	foreach_ptr (Node, column, columns)
		nulls = lappend(nulls, null_like(column));
	return make_select(deparser, nulls);
}

/* Define a stream, after all that its producer reads.  Returns its name. */
static char *
add_stream(Deparser *deparser, StreamSpec *spec, const char *producer)
{
	Fragment *fragment = deparser->fragment;
	char *name;

	fragment->streams = lappend(fragment->streams, spec);
	name = psprintf(STREAM_NAME_PREFIX "%d", list_length(fragment->streams));
	appendStringInfo(&deparser->stream_items, ",\n%s AS MATERIALIZED (%s)",
					 name, producer);
	return name;
}

/* SELECT x.*, r.number FROM requests r, LATERAL (producer) x */
static Query *
for_each_request(Deparser *deparser, Query *producer)
{
	const Requests *requests = deparser->nesting.requests;
	List *values = NIL;
	List *columns = NIL;
	RangeTblEntry *each;
	Query *query;

	foreach_ptr (Node, column, requests->columns)
		values = lappend(values, makeVar(1, foreach_current_index(column) + 1,
										 exprType(column), exprTypmod(column),
										 exprCollation(column), 0));
	foreach_node (TargetEntry, column, producer->targetList)
	{
		if (!column->resjunk)
			columns = lappend(columns, makeVarFromTargetEntry(2, column));
	}

	each = subquery_entry(
		deparser, (Query *) substitute_params((Node *) producer,
											  requests->paramids, values));
	each->lateral = true;
	query = make_select(deparser, lappend(columns, linitial(values)));
	set_join(
		query, JOIN_INNER,
		with_item_entry(requests->stream, requests->names, requests->columns),
		each, NIL, NIL);
	return query;
}

/*
 * Define a stream of a candidate's rows, and select all of its columns.  If the candidate
 * depends on a request, the stream has the rows for all of them, and each run reads its own.
 */
static Query *
stream_rows(Deparser *deparser, StreamSpec *spec, Candidate *input,
			List *columns, int64 limit)
{
	Nesting nesting = deparser->nesting;
	bool depends = bms_overlap(input->needs.params, nesting.correlated);
	List *vars = NIL;
	List *quals = NIL;
	Query *producer;
	Query *select;

	Assert(!depends || nesting.requests);

	/* Rows would go missing in silence. */
	if (!bms_is_subset(input->needs.nodes, deparser->nodes))
		elog(ERROR,
			 "a stream needs a datanode that takes no part in the fragment");
	deparser->nesting =
		depends ? (Nesting){false, nesting.correlated, NIL, nesting.requests}
				: (Nesting){0};
	producer = build_producer(deparser, input, columns);
	deparser->nesting = nesting;

	foreach_ptr (Node, column, columns)
		vars = lappend(vars, makeVar(1, foreach_current_index(column) + 1,
									 exprType(column), exprTypmod(column),
									 exprCollation(column), 0));
	if (depends)
	{
		Param *number = nesting.requests->number;

		if (limit > 0 && producer->limitCount == NULL)
			producer->limitCount = int8_constant(limit);
		producer = for_each_request(deparser, producer);
		columns = lappend(list_copy(columns), number);
		spec->rows *= nesting.requests->rows;
		spec->ndistinct[spec->ncolumns++] = nesting.requests->rows;
		quals = list_make1(make_opclause(
			Int8EqualOperator, BOOLOID, false,
			(Expr *) makeVar(1, spec->ncolumns, INT8OID, -1, InvalidOid, 0),
			(Expr *) number, InvalidOid, InvalidOid));
	}

	select = make_select(deparser, vars);
	set_from(select,
			 with_item_entry(
				 add_stream(deparser, spec, pg_get_querydef(producer, false)),
				 column_names(producer), columns),
			 quals);
	return select;
}

Query *
build_stream(Deparser *deparser, Candidate *stream, List *wanted)
{
	Source source = {.candidate = stream->input, .rtindex = 1};
	Query *query;
	List *keys;

	/* A SubPlan's columns are settled already. */
	if (stream->input->kind == CANDIDATE_INPUT && stream->input->source.subplan)
		source.columns = (List *) strip_nulling(
			(Node *) get_tlist_exprs(stream->root->processed_tlist, false));

	query = make_select(deparser, ask_all(&source, wanted));
	keys = ask_all(&source, stream->stream.routing);
	set_from(
		query,
		from_entry(deparser, stream_rows(deparser,
										 describe_stream(deparser, stream,
														 source.columns, keys),
										 stream->input, source.columns, 0)),
		NIL);
	return query;
}

static double
rows_on_each_node(const Deparser *deparser, const Candidate *candidate)
{
	return candidate->dist.kind == DIST_HASHED ||
				   candidate->dist.kind == DIST_SCATTERED
			   ? candidate->rows / bms_num_members(deparser->nodes)
			   : candidate->rows;
}

static Query *
define_shared(Deparser *deparser, Candidate *reader)
{
	Candidate *producer = reader->shared.producer;
	List *columns = reader->shared.columns;
	StreamSpec *spec;
	SharedStream *shared;

	foreach_ptr (SharedStream, known, deparser->shared)
	{
		if (known->producer == producer)
			return copyObject(known->select);
	}

	spec = make_spec(STREAM_LOCAL, rows_on_each_node(deparser, producer),
					 list_length(columns));
	foreach_ptr (Expr, column, columns)
		spec->ndistinct[foreach_current_index(column)] =
			Min(distinct_in_result(producer->root, column), spec->rows);

	shared = palloc(sizeof(SharedStream));
	*shared = (SharedStream){producer,
							 stream_rows(deparser, spec, producer, columns, 0)};
	deparser->shared = lappend(deparser->shared, shared);
	if (reader->shared.cte)
		deparser->ctes = lappend(deparser->ctes, reader);
	return copyObject(shared->select);
}

static Node *
resolve_in_shared(Scope *scope, Node *expr)
{
	return list_member(scope->sources[0].columns, expr)
			   ? ask(&scope->sources[0], expr)
			   : NULL;
}

Query *
build_shared(Deparser *deparser, Candidate *reader, List *wanted)
{
	Scope scope = scope_over(deparser, reader, NULL, resolve_in_shared);
	Query *query;

	scope.sources[0].columns = reader->shared.columns;
	query = make_select(deparser, translate_list(&scope, wanted));
	set_from(query, subquery_entry(deparser, define_shared(deparser, reader)),
			 NIL);
	return query;
}

/* 0 if there is no telling. */
static double
distinct_after_filters(PlannerInfo *root, Expr *column, double rows)
{
	EstimationInfo info;
	double count;

	if (!IsA(column, Var) || ((Var *) column)->varno == 0)
		return 0;
	count = estimate_num_groups(root, list_make1(column), rows, NULL, &info);
	return info.flags & SELFLAG_USED_DEFAULT ? 0 : count;
}

/*
 * Number a subquery's outer rows and keep them, and send their arguments to every node.  Returns
 * the rows, whose last column is the number.  Its remainder is the node that has the row.
 */
RangeTblEntry *
send_requests(Deparser *deparser, const Source *outer, List *args,
			  Requests *requests)
{
	Query *rows = without_needless_select(
		build_query(deparser, outer->candidate, outer->columns));
	char *number = next_name(deparser, "c");
	List *names = lappend(column_names(rows), makeString(number));
	StreamSpec *spec = make_spec(STREAM_BROADCAST, outer->candidate->rows,
								 1 + list_length(args));
	StringInfoData sent;
	char *kept;

	kept = add_stream(
		deparser,
		make_spec(STREAM_LOCAL, rows_on_each_node(deparser, outer->candidate),
				  list_length(names)),
		psprintf("SELECT *, row_number() OVER () * %d + $%d AS %s FROM (%s) %s",
				 bms_num_members(deparser->nodes), NODE_PARAM_ID, number,
				 pg_get_querydef(rows, false), next_name(deparser, "t")));

	requests->rows = outer->candidate->rows;
	requests->names = list_make1(makeString(number));
	requests->columns = lcons(requests->number, list_copy(args));
	initStringInfo(&sent);
	appendStringInfo(&sent, "SELECT %s", number);
	foreach_node (Var, arg, args)
	{
		/* If they repeat, a datanode remembers its answers. */
		spec->ndistinct[list_length(requests->names)] = distinct_after_filters(
			outer->candidate->root, list_nth(outer->columns, arg->varattno - 1),
			requests->rows);
		requests->names =
			lappend(requests->names, makeString(next_name(deparser, "c")));
		appendStringInfo(&sent, ", %s AS %s",
						 strVal(list_nth(names, arg->varattno - 1)),
						 strVal(llast(requests->names)));
	}
	appendStringInfo(&sent, " FROM %s", kept);
	requests->stream = add_stream(deparser, spec, sent.data);

	return with_item_entry(
		kept, names, lappend(list_copy(outer->columns), requests->number));
}

/* The rows that all nodes have sent for the request at hand. */
Query *
build_reply(Deparser *deparser, Candidate *reply, List *wanted)
{
	int nnodes = bms_num_members(deparser->nodes);
	Scope scope = scope_over(deparser, reply, reply, resolve_from_input);
	Query *query = make_select(deparser, translate_list(&scope, wanted));
	List *columns = scope.sources[0].columns;
	StreamSpec *spec = make_spec(STREAM_REDISTRIBUTE, reply->rows / nnodes,
								 list_length(columns));

	spec->is_reply = true;
	spec->keys = list_make1_int(list_length(columns));
	for (int node = 0; node < nnodes; node++)
		spec->route = lappend_int(spec->route, node);
	set_from(
		query,
		subquery_entry(deparser,
					   stream_rows(deparser, spec, reply, columns,
								   deparser->nesting.requests->rows_wanted)),
		NIL);
	return query;
}
