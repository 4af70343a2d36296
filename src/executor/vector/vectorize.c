/*
 * vectorize.c
 *		Replacing the nodes of a finished plan with vector nodes.
 *
 * Core has chosen the joins and their order.  Each node that has a vector form takes it,
 * and an adapter goes wherever one kind of node meets the other.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "common/config.h"
#include "common/plan_tree.h"
#include "executor/vector/convert.h"

/* A scan that is repeated must be worth a batch each time: a thousand rows or so. */
#define MIN_REPEATED_SCAN_COST 20.0

/* Parallel workers look them up by name. */
void
register_vector_nodes(void)
{
	RegisterCustomScanMethods(&vector_scan_methods);
	RegisterCustomScanMethods(&row_adapter_methods);
	RegisterCustomScanMethods(&vector_adapter_methods);
	for (int i = 0; i < lengthof(vector_relay_methods); i++)
		RegisterCustomScanMethods(&vector_relay_methods[i]);
	for (int i = 0; i < JOIN_KINDS; i++)
		RegisterCustomScanMethods(&join_kinds[i].methods);
	for (int i = 0; i < 4; i++)
		RegisterCustomScanMethods(&vector_agg_methods[i / 2][i % 2]);
}

/* A batch reaches rows that core, stopping early, would never have raised an error for. */
bool
may_compute(Usage usage, List *exprs)
{
	return can_compile((Node *) exprs) &&
		   !(usage.may_stop_early && could_fail((Node *) exprs));
}

/* Those of a node's target list that its parent does not ignore. */
List *
used_entries(const Plan *plan, Usage usage)
{
	List *entries = NIL;

	foreach_node (TargetEntry, entry, plan->targetlist)
	{
		if (!list_member_int(usage.unused, foreach_current_index(entry)))
			entries = lappend(entries, entry);
	}
	return entries;
}

/* For an input that only these expressions read.  A scan often offers all of its table. */
Usage
input_usage(Usage parent, const Plan *input, List *exprs, int varno)
{
	Bitmapset *used = NULL;

	pull_varattnos((Node *) exprs, varno, &used);
	parent.unused = NIL;
	if (bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber,
					  used))
		return parent;

	foreach_node (TargetEntry, entry, input->targetlist)
	{
		if ((IsA(entry->expr, Var) || IsA(entry->expr, Const)) &&
			!bms_is_member(entry->resno - FirstLowInvalidHeapAttributeNumber,
						   used))
			parent.unused = lappend_int(parent.unused, entry->resno - 1);
	}
	return parent;
}

/* A vector node in a node's place, as yet without inputs. */
CustomScan *
replace_node(const Plan *plan, const CustomScanMethods *methods, Usage usage)
{
	CustomScan *node = makeNode(CustomScan);

	node->scan.plan = *plan;
	node->scan.plan.type = T_CustomScan;
	node->scan.plan.qual = NIL;
	node->scan.plan.lefttree = node->scan.plan.righttree = NULL;
	node->flags = CUSTOMPATH_RETURNS_BATCHES;
	node->custom_private = list_make2(usage.unused, plan->qual);
	node->methods = methods;
	return node;
}

/* Make a new node return a child's rows.  An INSERT must still see which are null constants. */
void
inherit_from(Plan *parent, Plan *child, Vectorizing *whole)
{
	parent->targetlist = NIL;
	put_above(parent, child);
	parent->parallel_safe = child->parallel_safe;
	parent->plan_node_id = whole->next_node_id++;
	foreach_node (TargetEntry, entry, child->targetlist)
	{
		if (IsA(entry->expr, Const))
			list_nth_node(TargetEntry, parent->targetlist, entry->resno - 1)
				->expr = entry->expr;
	}
}

static CustomScan *
adapt(Converted input, const CustomScanMethods *methods)
{
	CustomScan *adapter = replace_node(&(Plan){0}, methods, input.usage);

	inherit_from(&adapter->scan.plan, input.plan, input.usage.whole);
	return adapter;
}

Plan *
as_rows(Converted input)
{
	CustomScan *adapter;

	if (input.delivery != DELIVERS_BATCHES)
		return input.plan;
	adapter = adapt(input, &row_adapter_methods);
	adapter->custom_private = lappend(adapter->custom_private, input.original);
	return &adapter->scan.plan;
}

Plan *
as_batches(Converted input)
{
	CustomScan *scan = (CustomScan *) input.plan;

	if (input.delivery == DELIVERS_BATCHES)
		return input.plan;
	if (input.delivery == DELIVERS_ROWS)
		return &adapt(input, &vector_adapter_methods)->scan.plan;

	if (IsA(input.plan, SeqScan))
	{
		scan = replace_node(input.plan, &vector_scan_methods, input.usage);
		scan->scan.scanrelid = ((Scan *) input.plan)->scanrelid;
		scan->custom_relids = bms_make_singleton(scan->scan.scanrelid);

		/* Core shows a scan's conditions well enough. */
		scan->scan.plan.qual = input.plan->qual;
		list_nth_cell(scan->custom_private, FIELD_QUAL)->ptr_value = NIL;
	}
	scan->flags |= CUSTOMPATH_RETURNS_BATCHES;
	list_nth_cell(scan->custom_private, FIELD_UNUSED)->ptr_value =
		input.usage.unused;
	return &scan->scan.plan;
}

/* Its conditions and its result. */
static List *
own_exprs(const Plan *plan, Usage usage)
{
	return list_concat(used_entries(plan, usage), plan->qual);
}

static bool
uses_other_system_column(Node *node, void *context)
{
	const Var *var = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, uses_other_system_column, context);
	return var->varattno < 0 &&
		   var->varattno != SelfItemPointerAttributeNumber &&
		   var->varattno != TableOidAttributeNumber;
}

static bool
is_heap(const Scan *scan, const PlannedStmt *statement)
{
	Relation table =
		table_open(rt_fetch(scan->scanrelid, statement->rtable)->relid, NoLock);
	bool result = table->rd_tableam == GetHeapamTableAmRoutine();

	table_close(table, NoLock);
	return result;
}

/* A scan that only passes its rows to a row node has nothing to gain. */
static Converted
convert_scan(Plan *plan, Usage usage)
{
	List *exprs = own_exprs(plan, usage);
	Converted scan = {plan, DELIVERS_EITHER, usage};

	if (!may_compute(usage, exprs) ||
		uses_other_system_column((Node *) exprs, NULL) ||
		!is_heap((Scan *) plan, usage.whole->statement) ||
		(usage.is_correlated && plan->total_cost < MIN_REPEATED_SCAN_COST &&
		 !dist_join_force_vector))
		return (Converted){plan, DELIVERS_ROWS};
	if (plan->qual == NIL && !usage.is_probing && !dist_join_force_vector)
		return scan;
	return (Converted){as_batches(scan), DELIVERS_BATCHES};
}

/* In a correlated subquery a source stays as it is, since only then can it use an index. */
static Converted
convert_source(Plan *plan, Usage usage)
{
	bool can_batch =
		!usage.is_correlated && may_compute(usage, own_exprs(plan, usage)) &&
		can_compile((Node *) ((CustomScan *) plan)->custom_scan_tlist);

	return (Converted){plan, can_batch ? DELIVERS_EITHER : DELIVERS_ROWS};
}

static Node *
refer_to_outer(Node *node, void *context)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, refer_to_outer, context);
	var = copyObject((Var *) node);
	var->varno = OUTER_VAR;
	return (Node *) var;
}

/* For a Result or a Subquery Scan, given where it keeps its input. */
static Converted
convert_projection(Plan *plan, Plan **place, int varno, RelayKind kind,
				   Usage usage)
{
	Converted input = convert(
		*place, input_usage(usage, *place,
							list_make2(plan->targetlist, plan->qual), varno));
	CustomScan *node;

	if (input.delivery == DELIVERS_ROWS ||
		!may_compute(usage, own_exprs(plan, usage)))
	{
		*place = as_rows(input);
		return (Converted){plan, DELIVERS_ROWS};
	}

	plan->targetlist = (List *) refer_to_outer((Node *) plan->targetlist, NULL);
	plan->qual = (List *) refer_to_outer((Node *) plan->qual, NULL);
	node = replace_node(plan, &vector_relay_methods[kind], usage);
	outerPlan(node) = as_batches(input);
	return (Converted){&node->scan.plan, DELIVERS_BATCHES};
}

static Converted
convert_append(Append *append, Usage usage)
{
	bool is_possible = !append->plan.parallel_aware &&
					   append->nasyncplans == 0 &&
					   !prunes_at_run_time(append) &&
					   can_compile((Node *) append->plan.targetlist);
	Converted *inputs =
		palloc(list_length(append->appendplans) * sizeof(Converted));
	bool is_useful = false;
	CustomScan *node;
	ListCell *cell;

	usage.unused = NIL;
	foreach (cell, append->appendplans)
	{
		Converted *input = &inputs[foreach_current_index(cell)];

		*input = convert(lfirst(cell), usage);
		is_useful |= input->delivery != DELIVERS_ROWS;
	}
	foreach (cell, append->appendplans)
		lfirst(cell) = (is_possible && is_useful ? as_batches : as_rows)(
			inputs[foreach_current_index(cell)]);
	if (!is_possible || !is_useful)
		return (Converted){&append->plan, DELIVERS_ROWS};

	node =
		replace_node(&append->plan, &vector_relay_methods[RELAY_APPEND], usage);
	outerPlan(node) = linitial(append->appendplans);
	node->custom_plans = list_copy_tail(append->appendplans, 1);
	node->custom_relids = append->apprelids;
	return (Converted){&node->scan.plan, DELIVERS_BATCHES};
}

/* How a node that stays as it is uses one of its inputs. */
static Usage
usage_below(const Plan *plan, const Plan *input, Usage usage)
{
	bool is_inner = input == innerPlan(plan);
	const Join *join = (const Join *) plan;
	List *exprs = list_make2(plan->targetlist, plan->qual);

	usage.unused = NIL;
	usage.is_probing &= IsA(plan, NestLoop) && !is_inner;
	switch (nodeTag(plan))
	{
		case T_NestLoop:
			foreach_node (NestLoopParam, param,
						  ((const NestLoop *) plan)->nestParams)
			{
				exprs = lappend(exprs, param->paramval);
				usage.is_correlated |= is_inner;
			}
			usage.may_stop_early |= is_inner && (join->inner_unique ||
												 join->jointype == JOIN_SEMI ||
												 join->jointype == JOIN_ANTI);
			return input_usage(usage, input, lappend(exprs, join->joinqual),
							   is_inner ? INNER_VAR : OUTER_VAR);
		case T_Limit:
		case T_MergeJoin:
		case T_WindowAgg:
			usage.may_stop_early = true;
			break;
		case T_Sort:
			usage.may_stop_early = false;
			break;
		case T_SetOp:
			usage.may_stop_early &=
				((const SetOp *) plan)->strategy != SETOP_HASHED;
			break;
		case T_RecursiveUnion:
			usage.is_correlated |= is_inner;
			break;
		case T_LockRows:
			usage.is_rechecked = true;
			break;
		case T_ModifyTable:
			usage.is_rechecked =
				((const ModifyTable *) plan)->operation != CMD_INSERT;
			usage.may_stop_early = false;
			break;
		default:
			break;
	}
	return usage;
}

static Converted
keep_node(Plan *plan, Usage usage)
{
	ListCell *cell;

	if (outerPlan(plan))
		outerPlan(plan) = as_rows(convert(
			outerPlan(plan), usage_below(plan, outerPlan(plan), usage)));
	if (innerPlan(plan))
		innerPlan(plan) = as_rows(convert(
			innerPlan(plan), usage_below(plan, innerPlan(plan), usage)));
	foreach (cell,
			 IsA(plan, MergeAppend) ? ((MergeAppend *) plan)->mergeplans : NIL)
		lfirst(cell) = as_rows(
			convert(lfirst(cell), usage_below(plan, lfirst(cell), usage)));
	return (Converted){plan, DELIVERS_ROWS};
}

static Converted
convert_by_kind(Plan *plan, Usage usage)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
			return convert_scan(plan, usage);
		case T_CustomScan:
		case T_ForeignScan:
			return usage.whole->is_source(plan)
					   ? convert_source(plan, usage)
					   : (Converted){plan, DELIVERS_ROWS};
		case T_HashJoin:
			return convert_hash_join((HashJoin *) plan, usage);
		case T_Agg:
			split_distinct_counts((Agg *) plan, usage);
			return convert_grouping(plan, usage);
		case T_Group:
		case T_Unique:
			return convert_grouping(plan, usage);
		case T_Append:
			return convert_append((Append *) plan, usage);
		case T_SubqueryScan:
			return convert_projection(plan, &((SubqueryScan *) plan)->subplan,
									  ((Scan *) plan)->scanrelid,
									  RELAY_SUBQUERY, usage);
		case T_Result:
			if (outerPlan(plan) && ((Result *) plan)->resconstantqual == NULL)
				return convert_projection(plan, &outerPlan(plan), OUTER_VAR,
										  RELAY_RESULT, usage);
			return keep_node(plan, usage);
		default:
			return keep_node(plan, usage);
	}
}

/* Convert a node and all below it.  What stays is changed in place. */
Converted
convert(Plan *plan, Usage usage)
{
	Plan *original = usage.is_rechecked ? copyObject(plan) : NULL;
	Converted result;

	check_stack_depth();
	result = convert_by_kind(plan, usage);
	result.usage = usage;
	result.original = original;
	return result;
}

void
vectorize_statement(PlannedStmt *statement, Vectorizing *given)
{
	ListCell *cell;

	if (!vectors_pay(statement, given->producers))
		return;

	given->statement = statement;
	foreach_ptr (Plan, node, plan_nodes(statement))
		given->next_node_id = Max(given->next_node_id, node->plan_node_id + 1);

	statement->planTree = as_rows(
		convert(statement->planTree, (Usage){given, given->may_stop_early}));
	foreach (cell, statement->subplans)
	{
		Plan *subplan = lfirst(cell);
		Converted result;

		if (subplan == NULL)
			continue;
		if (!bms_is_member(foreach_current_index(cell) + 1, given->producers))
		{
			lfirst(cell) = as_rows(
				convert(subplan, (Usage){given, true,
										 !bms_is_empty(subplan->extParam)}));
			continue;
		}
		result = convert(subplan, (Usage){given});
		lfirst(cell) =
			result.delivery == DELIVERS_ROWS ? result.plan : as_batches(result);
	}
}
