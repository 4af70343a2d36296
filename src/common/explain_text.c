/*
 * explain_text.c
 *		Editing what core's EXPLAIN has written, for our own plan nodes.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "utils/ruleutils.h"

#include "common/explain_text.h"

/* How the first property of a plan node begins. */
const char *const first_property[] = {
	[EXPLAIN_FORMAT_TEXT] = "Custom Scan (",
	[EXPLAIN_FORMAT_XML] = "<Node-Type>",
	[EXPLAIN_FORMAT_JSON] = "\"Node Type\"",
	[EXPLAIN_FORMAT_YAML] = "Node Type:",
};

int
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

int
column_at(const StringInfoData *str, int offset)
{
	int start = offset;

	while (start > 0 && str->data[start - 1] != '\n')
		start--;
	return offset - start;
}

void
truncate_at(StringInfo str, int offset)
{
	str->len = offset;
	str->data[offset] = '\0';
}

/*
 * Append text with every line but the first moved right, or left if negative.
 */
void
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
void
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

char *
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
char *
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
