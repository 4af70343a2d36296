/*
 * explain.c
 *		EXPLAIN for a fragment and its streams, on a datanode.
 */
#include "postgres.h"

#include "executor/instrument.h"

#include "common/explain_text.h"
#include "executor/fragment/explain.h"

void
explain_stream(CustomScanState *node, const Stream *stream, List *ancestors,
			   ExplainState *es)
{
	const Fragment *fragment = stream->set->fragment;
	const StreamSpec *spec = stream->spec;
	List *receivers = stream_receivers(spec, list_length(fragment->datanodes));
	List *keys = NIL;

	rewrite_header(node, es);
	ExplainPropertyText(
		"Spawn on", spec->from_coordinator ? "Coordinator" : "All datanodes",
		es);

	/* Only the first of its readers shows what it is made of. */
	if (list_length(stream->consumers) > 1)
		ExplainPropertyInteger("Shared Stream", NULL, stream->number + 1, es);
	if (list_length(receivers) < list_length(fragment->datanodes))
		ExplainPropertyText("Consumer Nodes", join_names(fragment, receivers),
							es);

	/* Only the node that explains for the coordinator has them. */
	if (es->analyze && stream->all_reports)
		explain_stream_reports(stream, es);
	if (!es->verbose)
		return;

	foreach_int (column, spec->keys)
		keys = lappend(keys, column_text(node, column, ancestors, es));
	if (keys != NIL)
		ExplainPropertyList("Distribute Key", keys, es);
	if (spec->nhot > 0)
		ExplainPropertyInteger("Hot Keys", NULL, spec->nhot, es);
	if (es->costs && spec->decision[0] != '\0')
		ExplainPropertyText("Movement Cost", spec->decision, es);
}

/* Explain a fragment, as the properties of its top node, from column 0. */
char *
explain_fragment(QueryDesc *query, const ExplainRequest *request)
{
	ExplainState *es = NewExplainState();
	StringInfoData result;
	int start;

	es->analyze = request->analyze;
	es->verbose = request->verbose;
	es->costs = request->costs;
	es->buffers = request->analyze && request->buffers;
	es->timing = request->analyze && request->timing;
	es->format = request->format;
	query->plannedstmt->queryId = 0;

	ExplainBeginOutput(es);
	ExplainPrintPlan(es, query);
	if (es->format == EXPLAIN_FORMAT_TEXT)
		return es->str->data;

	if (es->format == EXPLAIN_FORMAT_JSON)
		truncate_at(es->str, last_offset_of(es->str, "\n"));
	else if (es->format == EXPLAIN_FORMAT_XML)
		truncate_at(es->str, last_offset_of(es->str, "\n  </Plan>") + 1);

	start = strstr(es->str->data, first_property[es->format]) - es->str->data;
	initStringInfo(&result);
	append_shifted(&result, es->str->data + start, -column_at(es->str, start),
				   es->format);
	return result.data;
}

int
explain_instrument_options(const ExplainRequest *request)
{
	if (!request->wanted || !request->analyze)
		return 0;
	return (request->timing ? INSTRUMENT_TIMER : INSTRUMENT_ROWS) |
		   (request->buffers ? INSTRUMENT_BUFFERS : 0);
}
