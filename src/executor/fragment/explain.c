/*
 * explain.c
 *		EXPLAIN for Streaming nodes.
 *
 * A datanode explains its own plan, in the format that the user asked for.  The
 * coordinator gives the GATHER a stand-in child, lets core begin that child as
 * the format demands, and then replaces what core wrote with the datanode's
 * text.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "executor/instrument.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "executor/fragment/explain.h"

typedef struct StandInState
{
	CustomScanState css;
	const char *plan_text;
} StandInState;

/* How the first property of a plan node begins. */
static const char *const first_property[] = {
	[EXPLAIN_FORMAT_TEXT] = "Custom Scan (",
	[EXPLAIN_FORMAT_XML] = "<Node-Type>",
	[EXPLAIN_FORMAT_JSON] = "\"Node Type\"",
	[EXPLAIN_FORMAT_YAML] = "Node Type:",
};

static const char *const format_names[] = {
	[EXPLAIN_FORMAT_TEXT] = "text",
	[EXPLAIN_FORMAT_XML] = "xml",
	[EXPLAIN_FORMAT_JSON] = "json",
	[EXPLAIN_FORMAT_YAML] = "yaml",
};

static int
last_offset_of(const StringInfoData *str, const char *wanted)
{
	for (int offset = str->len - strlen(wanted); offset >= 0; offset--)
	{
		if (strncmp(str->data + offset, wanted, strlen(wanted)) == 0)
			return offset;
	}
	elog(ERROR, "could not find \"%s\" in EXPLAIN output", wanted);
	return -1; /* keep compiler quiet */
}

static int
column_at(const StringInfoData *str, int offset)
{
	int start = offset;

	while (start > 0 && str->data[start - 1] != '\n')
		start--;
	return offset - start;
}

static void
truncate_at(StringInfo str, int offset)
{
	str->len = offset;
	str->data[offset] = '\0';
}

/*
 * Append text with every line but the first moved right, or left if negative.
 */
static void
append_shifted(StringInfo str, const char *text, int shift,
			   ExplainFormat format)
{
	const char *newline;

	while ((newline = strchr(text, '\n')) != NULL)
	{
		int indent = strspn(newline + 1, " ");

		appendBinaryStringInfo(str, text, newline + 1 - text);
		text = newline + 1;

		/* In XML, a line without a tag continues a value. */
		if (*text == '\0' ||
			(format == EXPLAIN_FORMAT_XML && text[indent] != '<'))
			continue;
		appendStringInfoSpaces(str, Max(indent + shift, 0));
		text += indent;
	}
	appendStringInfoString(str, text);
}

/* In text, turn core's "Custom Scan (name)" into just the name. */
static void
rewrite_header(const CustomScanState *node, ExplainState *es)
{
	const char *name = ((CustomScan *) node->ss.ps.plan)->methods->CustomName;
	const char *header;
	const char *rest;
	int offset;

	if (es->format != EXPLAIN_FORMAT_TEXT)
		return;

	header = psprintf("Custom Scan (%s)", name);
	offset = last_offset_of(es->str, header);
	rest = pstrdup(es->str->data + offset + strlen(header));
	truncate_at(es->str, offset);
	appendStringInfo(es->str, "%s%s", name, rest);
}

static char *
join_names(const Fragment *fragment, List *nodes)
{
	StringInfoData names;

	initStringInfo(&names);
	foreach_ptr (Datanode, datanode, fragment->datanodes)
	{
		if (nodes == NIL ||
			list_member_int(nodes, foreach_current_index(datanode)))
			appendStringInfo(&names, "%s%s", names.len ? ", " : "",
							 datanode->name);
	}
	return names.data;
}

/* Print one of a custom scan's columns, numbered from 0. */
static char *
column_text(const CustomScanState *node, int column, List *ancestors,
			const ExplainState *es)
{
	Plan *plan = node->ss.ps.plan;
	TargetEntry *entry =
		list_nth(((CustomScan *) plan)->custom_scan_tlist, column);

	return deparse_expression(
		(Node *) makeVarFromTargetEntry(INDEX_VAR, entry),
		set_deparse_context_plan(es->deparse_cxt, plan, ancestors), true,
		false);
}

/* The deparser's layout is of little use in a property. */
static char *
on_one_line(const char *sql)
{
	StringInfoData line;
	char quote = '\0';

	initStringInfo(&line);
	for (; *sql; sql++)
	{
		if (*sql == quote)
			quote = '\0';
		else if (quote == '\0' && (*sql == '\'' || *sql == '"'))
			quote = *sql;

		if (quote || !isspace((unsigned char) *sql))
			appendStringInfoChar(&line, *sql);
		else if (line.len > 0 && !strchr(" (", line.data[line.len - 1]))
			appendStringInfoChar(&line, ' ');
	}
	return line.data;
}

static const char *
describe_nodes(const Fragment *fragment, List *private, int pinned_node)
{
	if (pinned_node >= 0)
		return join_names(fragment, list_make1_int(pinned_node));
	if (intVal(list_nth(private, GATHER_PIN_KEYS)) > 0)
		return "One datanode, chosen at run time";
	if (boolVal(list_nth(private, GATHER_ALL_NODES)))
		return "All datanodes";
	return join_names(fragment, NIL);
}

void
explain_gather(CustomScanState *node, const Fragment *fragment, int pinned_node,
			   List *ancestors, ExplainState *es)
{
	List *private = ((CustomScan *) node->ss.ps.plan)->custom_private;
	List *keys = NIL;

	rewrite_header(node, es);
	ExplainPropertyText("Node/s",
						describe_nodes(fragment, private, pinned_node), es);

	foreach_node (SortGroupClause, key, list_nth(private, GATHER_MERGE_ORDER))
	{
		bool descending = false;

		get_equality_op_for_ordering_op(key->sortop, &descending);
		keys = lappend(
			keys,
			psprintf("%s%s%s",
					 column_text(node, key->tleSortGroupRef - 1, ancestors, es),
					 descending ? " DESC" : "",
					 key->nulls_first == descending ? ""
					 : key->nulls_first				? " NULLS FIRST"
													: " NULLS LAST"));
	}
	if (keys != NIL)
		ExplainPropertyList("Merge Sort Key", keys, es);

	if (es->verbose)
		ExplainPropertyText(
			"Remote SQL",
			on_one_line(fragment_sql(
				fragment, intVal(list_nth(private, GATHER_SHOWN_NODE)))),
			es);
}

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

static void
explain_stand_in_node(CustomScanState *node, List *ancestors, ExplainState *es)
{
	int offset = last_offset_of(es->str, first_property[es->format]);

	truncate_at(es->str, offset);
	append_shifted(es->str, ((StandInState *) node)->plan_text,
				   column_at(es->str, offset), es->format);
	if (es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Parent Relationship", "Outer", es);
}

/* A plan node that is never run, and that EXPLAIN prints as the given text. */
PlanState *
explain_stand_in(const char *plan_text)
{
	static const CustomScanMethods scan_methods = {.CustomName = "Fragment"};
	static const CustomExecMethods exec_methods = {
		.CustomName = "Fragment", .ExplainCustomScan = explain_stand_in_node};
	StandInState *state =
		(StandInState *) newNode(sizeof(StandInState), T_CustomScanState);
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &scan_methods;
	state->css.ss.ps.plan = &plan->scan.plan;
	state->css.methods = &exec_methods;
	state->plan_text = plan_text;
	return &state->css.ss.ps;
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

static void
set_option(ExplainRequest *request, DefElem *value)
{
	const char *name = value->defname;

	if (strcmp(name, "verbose") == 0)
		request->verbose = defGetBoolean(value);
	else if (strcmp(name, "costs") == 0)
		request->costs = defGetBoolean(value);
	else if (strcmp(name, "buffers") == 0)
		request->buffers = defGetBoolean(value);
	else if (strcmp(name, "timing") == 0)
		request->timing = defGetBoolean(value);
	else if (strcmp(name, "format") == 0)
	{
		for (int i = 0; i < lengthof(format_names); i++)
		{
			if (strcmp(defGetString(value), format_names[i]) == 0)
				request->format = i;
		}
	}
}

/* The request for an EXPLAIN ANALYZE whose options core has accepted. */
ExplainRequest
explain_analyze_request(List *options)
{
	ExplainRequest request = {.wanted = true,
							  .analyze = true,
							  .costs = true,
							  .timing = true,
							  .buffers = EXPLAIN_ANALYZE_SHOWS_BUFFERS};

	foreach_node (DefElem, option, options)
		set_option(&request, option);
	return request;
}

/* What auto_explain will want, if that is who has asked for instrumentation. */
ExplainRequest
auto_explain_request(void)
{
	const char *analyze =
		GetConfigOption("auto_explain.log_analyze", true, false);
	List *options = NIL;

	if (analyze == NULL || strcmp(analyze, "on") != 0)
		return (ExplainRequest){.wanted = false};

	foreach_ptr (char, name,
				 list_make4("verbose", "buffers", "timing", "format"))
	{
		const char *value =
			GetConfigOption(psprintf("auto_explain.log_%s", name), true, false);

		if (value)
			options = lappend(
				options,
				makeDefElem(name, (Node *) makeString(pstrdup(value)), -1));
	}
	return explain_analyze_request(options);
}
