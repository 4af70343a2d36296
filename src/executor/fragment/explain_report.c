/*
 * explain_report.c
 *		What EXPLAIN ANALYZE says of a stream, over all datanodes.
 */
#include "postgres.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "executor/fragment/explain.h"

static int64
kilobytes(int64 bytes)
{
	return (bytes + 1023) / 1024;
}

static void
begin_line(ExplainState *es, const char *label)
{
	appendStringInfoSpaces(es->str, es->indent * 2);
	appendStringInfo(es->str, "%s:", label);
}

/*
 * The label is for text; the other formats put the figures in the open group.
 */
static void
explain_report(const char *label, const StreamReport *report, ExplainState *es)
{
	if (es->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyInteger("Rows Received", NULL, report->rows, es);
		ExplainPropertyInteger("Bytes Received", NULL, report->bytes, es);
		ExplainPropertyInteger("Bytes Spilled", NULL, report->bytes_spilled,
							   es);
		ExplainPropertyInteger("Rows Filtered", NULL, report->rows_filtered,
							   es);
		if (es->timing)
			ExplainPropertyFloat("Wait Time", "ms",
								 report->time_waited / 1000.0, 3, es);
		return;
	}

	begin_line(es, label);
	appendStringInfo(
		es->str, " rows=%lld bytes=%lldkB spilled=%lldkB filtered=%lld",
		(long long) report->rows, (long long) kilobytes(report->bytes),
		(long long) kilobytes(report->bytes_spilled),
		(long long) report->rows_filtered);
	if (es->timing)
		appendStringInfo(es->str, " wait=%.3fms", report->time_waited / 1000.0);
	appendStringInfoChar(es->str, '\n');
}

static const char *
node_name(const Stream *stream, int node)
{
	return ((const Datanode *) list_nth(stream->set->fragment->datanodes, node))
		->name;
}

static void
explain_extreme(const char *which, const Stream *stream, int node,
				ExplainState *es)
{
	const char *label = psprintf("%s Datanode", which);
	int64 rows = stream->all_reports[node].rows;

	if (es->format == EXPLAIN_FORMAT_TEXT)
	{
		begin_line(es, label);
		appendStringInfo(es->str, " %s (rows=%lld)\n", node_name(stream, node),
						 (long long) rows);
		return;
	}
	ExplainPropertyText(label, node_name(stream, node), es);
	ExplainPropertyInteger(psprintf("%s Rows", label), NULL, rows, es);
}

/* The total is a sum, except that it has the longest wait. */
void
explain_stream_reports(const Stream *stream, ExplainState *es)
{
	const StreamReport *reports = stream->all_reports;
	StreamReport total = {0};
	int lightest = 0;
	int heaviest = 0;

	for (int node = 0; node < stream->set->nnodes; node++)
	{
		total.rows += reports[node].rows;
		total.bytes += reports[node].bytes;
		total.bytes_spilled += reports[node].bytes_spilled;
		total.rows_filtered += reports[node].rows_filtered;
		total.time_waited = Max(total.time_waited, reports[node].time_waited);
		if (reports[node].rows < reports[lightest].rows)
			lightest = node;
		if (reports[node].rows > reports[heaviest].rows)
			heaviest = node;
	}

	explain_report("Streamed", &total, es);
	explain_extreme("Lightest", stream, lightest, es);
	explain_extreme("Heaviest", stream, heaviest, es);
	if (!es->verbose)
		return;

	ExplainOpenGroup("Datanodes", "Datanodes", false, es);
	for (int node = 0; node < stream->set->nnodes; node++)
	{
		ExplainOpenGroup("Datanode", NULL, true, es);
		if (es->format != EXPLAIN_FORMAT_TEXT)
			ExplainPropertyText("Name", node_name(stream, node), es);
		explain_report(psprintf("Datanode %s", node_name(stream, node)),
					   &reports[node], es);
		ExplainCloseGroup("Datanode", NULL, true, es);
	}
	ExplainCloseGroup("Datanodes", "Datanodes", false, es);
}
