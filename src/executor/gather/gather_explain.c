/*
 * gather_explain.c
 *		EXPLAIN for a GATHER.
 *
 * A datanode explains its own plan, in the format that the user asked for.  The
 * coordinator gives the GATHER a stand-in child, lets core begin that child as
 * the format demands, and then replaces what core wrote with the datanode's
 * text.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "utils/lsyscache.h"

#include "common/explain_text.h"
#include "executor/gather/gather.h"
#include "executor/gather/gather_explain.h"

typedef struct StandInState
{
	CustomScanState css;
	const char *plan_text;
} StandInState;

static const char *const format_names[] = {
	[EXPLAIN_FORMAT_TEXT] = "text",
	[EXPLAIN_FORMAT_XML] = "xml",
	[EXPLAIN_FORMAT_JSON] = "json",
	[EXPLAIN_FORMAT_YAML] = "yaml",
};

/* The deparser's layout is of little use in a property. */
char *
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
