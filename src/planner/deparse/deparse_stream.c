/*
 * deparse_stream.c
 *		Adding a stream to a fragment.
 */
#include "postgres.h"

#include "optimizer/tlist.h"
#include "utils/ruleutils.h"

#include "common/compat.h"
#include "planner/deparse/deparse.h"
#include "planner/paths/gather_path.h"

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
describe_stream(const Deparser *deparser, const Candidate *stream,
				List *columns, List *keys)
{
	StreamSpec *spec = palloc0(sizeof(StreamSpec));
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
	spec->rows = stream->rows / shares;
	spec->ncolumns = list_length(columns);
	spec->ndistinct = palloc(spec->ncolumns * sizeof(double));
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

/* Define a stream, after all that its producer reads, and select from it. */
Query *
build_stream(Deparser *deparser, Candidate *stream, List *wanted)
{
	Fragment *fragment = deparser->fragment;
	Source source = {.candidate = stream->input, .rtindex = 1};
	Query *query;
	Query *producer;
	List *keys;
	char *name;

	/* A SubPlan's columns are settled already. */
	if (stream->input->kind == CANDIDATE_INPUT && stream->input->source.subplan)
		source.columns = (List *) strip_nulling(
			(Node *) get_tlist_exprs(stream->root->processed_tlist, false));

	query = make_select(deparser, ask_all(&source, wanted));
	keys = ask_all(&source, stream->stream.routing);
	producer = build_producer(deparser, stream->input, source.columns);

	fragment->streams =
		lappend(fragment->streams,
				describe_stream(deparser, stream, source.columns, keys));
	name = psprintf(STREAM_NAME_PREFIX "%d", list_length(fragment->streams));
	appendStringInfo(&deparser->stream_items, ",\n%s AS MATERIALIZED (%s)",
					 name, pg_get_querydef(producer, false));

	set_from(query,
			 with_item_entry(name, column_names(producer), source.columns),
			 NIL);
	return query;
}
