/*
 * gather_plan.c
 *		Turning a GATHER path into a plan node.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "executor/gather/gather.h"
#include "planner/deparse/deparse.h"
#include "planner/deparse/plans.h"
#include "planner/paths/gather_path.h"

/* A plan node to be tidied up once core has set its references. */
typedef struct Unfinished
{
	CustomScan *scan;
	List *ctes;			 /* as in its Deparser */
	Index first_operand; /* if its query is a set operation */
	int ncolumns;		 /* of that operation */
} Unfinished;

/* SortGroupClauses for merging, which refer to outputs by number. */
static List *
merge_order(const Candidate *candidate, Source *outputs)
{
	List *order = NIL;

	if (candidate->kind != CANDIDATE_ORDER ||
		candidate->order.distinct.exprs != NIL ||
		candidate->dist.kind == DIST_SINGLE)
		return NIL;

	foreach_ptr (Expr, key, candidate->order.sort.exprs)
	{
		SortGroupClause *clause =
			list_nth(candidate->order.sort.clauses, foreach_current_index(key));

		if (is_fixed_value(key))
			continue;
		clause = copyObject(clause);
		clause->tleSortGroupRef =
			((Var *) ask(outputs, (Node *) key))->varattno;
		order = lappend(order, clause);
	}
	return order;
}

/* Swap in the plan's own versions of columns, which know about outer joins. */
static Node *
as_returned_by(Node *node, Plan *plan)
{
	if (node == NULL)
		return NULL;

	foreach_node (TargetEntry, column, plan->targetlist)
	{
		if (equal(strip_nulling((Node *) column->expr), node))
			return (Node *) column->expr;
	}
	return expression_tree_mutator(node, as_returned_by, plan);
}

/* Make a child plan return exactly a stream's columns. */
static Plan *
project_input(Plan *plan, List *columns)
{
	List *tlist = NIL;
	Result *result;

	foreach_ptr (Node, column, columns)
		tlist = lappend(tlist,
						makeTargetEntry((Expr *) as_returned_by(column, plan),
										list_length(tlist) + 1, NULL, false));

	/* A key and the column that it is computed from must see the same value. */
	if (!contain_volatile_functions((Node *) tlist))
		return change_plan_targetlist(plan, tlist, false);

	result = makeNode(Result);
	result->plan = (Plan){.type = T_Result,
						  .startup_cost = plan->startup_cost,
						  .total_cost = plan->total_cost,
						  .plan_rows = plan->plan_rows,
						  .plan_width = plan->plan_width,
						  .targetlist = tlist,
						  .lefttree = plan};
	return &result->plan;
}

/*
 * A reference that keeps a SubPlan, and its parameters, attached to our node.
 */
static Expr *
keep_subplan(const PlannerInfo *root, SubPlan *subplan)
{
	AlternativeSubPlan *choice;

	subplan = copyObject(subplan);
	subplan->subLinkType = EXISTS_SUBLINK;
	subplan->testexpr = NULL;
	subplan->paramIds = NIL;
	subplan->useHashTable = false;
	if (!root->hasAlternativeSubPlans)
		return (Expr *) subplan;

	/* Core drops an alternative that it did not choose anywhere. */
	choice = makeNode(AlternativeSubPlan);
	choice->subplans = list_make1(subplan);
	return (Expr *) choice;
}

/* Attach what feeds the coordinator's streams, and return GATHER_INPUTS. */
static List *
attach_inputs(PlannerInfo *root, CustomScan *scan, List *feeds, List *paths,
			  List *plans)
{
	List *inputs = NIL;

	foreach_ptr (Feed, feed, feeds)
	{
		SubPlan *subplan = feed->input->source.subplan;

		inputs = lappend_int(inputs, subplan ? subplan->plan_id : 0);
		if (subplan)
			scan->custom_exprs =
				lappend(scan->custom_exprs, keep_subplan(root, subplan));

		foreach_ptr (Path, path, paths)
		{
			if (path == feed->input->source.path)
				scan->custom_plans = lappend(
					scan->custom_plans,
					project_input(list_nth(plans, foreach_current_index(path)),
								  feed->columns));
		}
	}
	return inputs;
}

/*
 * A subquery in the fragment gets no plan of its own.  Marked as empty, core
 * still locks its tables and checks privileges on them.  Its initplans give the
 * fragment parameters, so they move up to our level.
 */
static void
adopt_subqueries(PlannerInfo *root, List *subroots, List *initplans)
{
	foreach_node (PlannerInfo, subroot, subroots)
		mark_dummy_rel(fetch_upper_rel(subroot, UPPERREL_FINAL, NULL));
	root->init_plans = list_concat_unique_ptr(root->init_plans, initplans);
}

static void
remember_gather(PlannerInfo *root, CustomScan *scan, List *ctes)
{
	Unfinished *unfinished = palloc0(sizeof(Unfinished));
	Node *operand = root->parse->setOperations;

	unfinished->scan = scan;
	unfinished->ctes = ctes;
	if (operand)
	{
		unfinished->ncolumns =
			list_length(((SetOperationStmt *) operand)->colTypes);
		while (IsA(operand, SetOperationStmt))
			operand = ((SetOperationStmt *) operand)->larg;
		unfinished->first_operand = castNode(RangeTblRef, operand)->rtindex;
	}
	planning->gathers = lappend(planning->gathers, unfinished);
}

static Const *
packed_fragment(const Deparser *deparser)
{
	return makeConst(BYTEAOID, -1, InvalidOid, -1,
					 PointerGetDatum(fragment_pack(deparser->fragment)), false,
					 false);
}

/*
 * The fragment, then its fallbacks.  Those compute the same, from the same
 * values.
 */
static List *
pack_fragments(const Deparser *first, List *outputs)
{
	List *packed = list_make1(packed_fragment(first));

	foreach_ptr (Fallback, fallback, first->fallbacks)
	{
		const Deparser *other =
			deparse_fragment(fallback->candidate, outputs, NIL, first);

		packed = lappend(packed, list_length(other->params) ==
										 list_length(first->params)
									 ? packed_fragment(other)
									 : NULL);
	}
	return packed;
}

/* Like fallbacks, they must make do with the fragment's values. */
static List *
pack_attempts(const Deparser *first, const Attempts *attempts, List *outputs)
{
	List *packed = NIL;

	foreach_int (size, attempts ? attempts->sizes : NIL)
	{
		const Deparser *other;

		attempts->size->constvalue = Int64GetDatum(size);
		other = deparse_fragment(attempts->candidate, outputs, NIL, first);
		if (list_length(other->params) == list_length(first->params))
			packed = lappend(packed, packed_fragment(other));
	}
	return packed;
}

static Plan *
plan_gather(PlannerInfo *root, RelOptInfo *rel, CustomPath *best_path,
			List *tlist, List *clauses, List *custom_plans)
{
	const StreamingPath *path = (StreamingPath *) best_path;
	Candidate *candidate = path->candidate;
	CustomScan *scan = makeNode(CustomScan);
	Source outputs = {
		.columns = (List *) strip_nulling((Node *) list_copy(path->outputs))};
	List *order = merge_order(candidate, &outputs);
	Deparser *deparser = deparse_fragment(candidate, outputs.columns,
										  plan_fallbacks(candidate), NULL);
	List *pins = pinning_values(candidate);
	List *route = NIL;
	List *servers = NIL;
	void *private[GATHER_PRIVATE_ITEMS];

	foreach_ptr (Expr, output, outputs.columns)
	{
		int i = foreach_current_index(output);

		scan->custom_scan_tlist =
			lappend(scan->custom_scan_tlist,
					makeTargetEntry(i < list_length(path->outputs)
										? list_nth(path->outputs, i)
										: output,
									i + 1, NULL, false));
	}
	/* A node that pruning has left out is -1, as if nothing were pinned. */
	foreach_int (node, candidate->dist.route)
		route = lappend_int(route, node_number(deparser, node));
	foreach_ptr (Datanode, datanode, deparser->fragment->datanodes)
		servers = lappend_oid(servers, datanode->serverid);

	scan->scan.plan.qual = candidate->needs.deferred;
	if (path->filters)
		scan->scan.plan.qual = extract_actual_clauses(clauses, false);
	scan->scan.plan.targetlist = tlist;
	scan->flags = best_path->flags;
	scan->methods = &gather_scan_methods;
	scan->custom_exprs = list_concat_copy(deparser->params, pins);

	private[GATHER_FRAGMENTS] = pack_fragments(deparser, outputs.columns);
	private[GATHER_ATTEMPTS] =
		pack_attempts(deparser, path->attempts, outputs.columns);
	private[GATHER_ROWS_NEEDED] =
		makeInteger(path->attempts ? path->attempts->rows_needed : 0);
	private[GATHER_SERVERS] = servers;
	private[GATHER_USER] = makeInteger(candidate->needs.user);
	private[GATHER_SHOWN_NODE] = makeInteger(
		candidate->dist.kind == DIST_SINGLE ? linitial_int(route) : 0);
	private[GATHER_ALL_NODES] =
		makeBoolean(list_length(servers) == list_length(planning->datanodes));
	private[GATHER_MERGE_ORDER] = order;
	private[GATHER_INPUTS] = attach_inputs(
		root, scan, deparser->feeds, best_path->custom_paths, custom_plans);
	private[GATHER_PIN_KEYS] = makeInteger(list_length(pins));
	private[GATHER_PIN_ROUTE] = route;
	private[GATHER_FALLIBLE_PARAMS] = fallible_params(deparser->params);
	private[GATHER_FUNCTIONS] = list_copy(planning->functions);
	private[GATHER_TABLES] = deparser->tables;
	for (int i = 0; i < GATHER_PRIVATE_ITEMS; i++)
		scan->custom_private = lappend(scan->custom_private, private[i]);

	adopt_subqueries(root, deparser->subroots, candidate->needs.initplans);
	remember_gather(root, scan, deparser->ctes);
	planning->obeyed =
		bms_add_members(planning->obeyed, candidate->needs.obeyed);
	planning->broken =
		bms_add_members(planning->broken, candidate->needs.broken);
	return &scan->scan.plan;
}

const CustomPathMethods gather_path_methods = {
	.CustomName = "Streaming",
	.PlanCustomPath = plan_gather,
};

static Node *
make_printable(Node *node, Unfinished *unfinished)
{
	if (node == NULL)
		return NULL;

	/* EXPLAIN would look for the WindowAgg that computes it. */
	if (IsA(node, WindowFunc))
	{
		const WindowFunc *call = (WindowFunc *) node;

		node = (Node *) makeFuncExpr(call->winfnoid, call->wintype, call->args,
									 call->wincollid, call->inputcollid,
									 COERCE_EXPLICIT_CALL);
	}
	if (!IsA(node, Var))
		return expression_tree_mutator(node, make_printable, unfinished);

	/* A set operation's columns belong to no relation; borrow their names. */
	if (unfinished->first_operand > 0 &&
		((Var *) node)->varattno > unfinished->ncolumns)
		return null_like(node);
	node = copyObject(node);
	((Var *) node)->varno += unfinished->first_operand;
	unfinished->scan->custom_relids = bms_add_member(
		bms_copy(unfinished->scan->custom_relids), ((Var *) node)->varno);
	return node;
}

/* From here on, only EXPLAIN looks at what a GATHER's columns are. */
void
finish_gathers(List *gathers)
{
	foreach_ptr (Unfinished, unfinished, gathers)
		unfinished->scan->custom_scan_tlist = (List *) make_printable(
			(Node *) unfinished->scan->custom_scan_tlist, unfinished);
}

/* A reader of each WITH query that a plan node's fragment computes. */
List *
ctes_computed_by(List *gathers, const Plan *plan)
{
	foreach_ptr (Unfinished, unfinished, gathers)
	{
		if (&unfinished->scan->scan.plan == plan)
			return unfinished->ctes;
	}
	return NIL;
}
