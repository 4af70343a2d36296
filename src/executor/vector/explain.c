/*
 * explain.c
 *		The lines of EXPLAIN that vector nodes share.
 */
#include "postgres.h"

#include "utils/ruleutils.h"

#include "common/explain_text.h"
#include "executor/vector/nodes.h"

static char *
expr_text(Node *expr, CustomScanState *node, List *ancestors,
		  const ExplainState *es)
{
	return deparse_expression(
		expr,
		set_deparse_context_plan(es->deparse_cxt, node->ss.ps.plan, ancestors),
		true, false);
}

void
explain_exprs(const char *label, List *exprs, CustomScanState *node,
			  List *ancestors, ExplainState *es)
{
	List *texts = NIL;

	foreach_ptr (Node, expr, exprs)
		texts = lappend(texts, expr_text(expr, node, ancestors, es));
	if (texts != NIL)
		ExplainPropertyList(label, texts, es);
}

void
explain_qual(const char *label, List *qual, CustomScanState *node,
			 List *ancestors, ExplainState *es)
{
	if (qual != NIL)
		ExplainPropertyText(
			label,
			expr_text((Node *) make_ands_explicit(qual), node, ancestors, es),
			es);
}

/* As core does: for each loop, and in text only if there are any. */
void
explain_removed(const char *label, double rows, const CustomScanState *node,
				ExplainState *es)
{
	const Instrumentation *seen = node->ss.ps.instrument;

	if (es->analyze && seen && (rows > 0 || es->format != EXPLAIN_FORMAT_TEXT))
		ExplainPropertyFloat(label, NULL,
							 seen->nloops > 0 ? rows / seen->nloops : 0, 0, es);
}

void
explain_memory(const MemoryReport *report, ExplainState *es)
{
	if (!es->analyze || report->peak == 0)
		return;
	ExplainPropertyInteger("Peak Memory Usage", "kB",
						   (report->peak + 1023) / 1024, es);
	if (report->partitions > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("Spilled Partitions", NULL, report->partitions,
							   es);
}

/* The conditions that core does not know of, and the run-time filters. */
void
explain_filters(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const Instrumentation *seen = node->ss.ps.instrument;
	List *qual = plan_field(node, FIELD_QUAL);

	explain_qual("Filter", qual, node, ancestors, es);
	if (seen && qual != NIL)
		explain_removed("Rows Removed by Filter", seen->nfiltered1, node, es);
	if (seen && seen->nfiltered2 > 0 && ((VectorNode *) node)->filters != NIL)
		explain_removed("Rows Removed by Run-time Filter", seen->nfiltered2,
						node, es);
}

/* For a node that has nothing of its own to show. */
void
explain_vector_node(CustomScanState *node, List *ancestors, ExplainState *es)
{
	rewrite_header(node, es);
	explain_filters(node, ancestors, es);
}
