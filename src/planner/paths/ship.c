/*
 * ship.c
 *		Which expressions mean the same on a datanode as here.
 *
 * An expression travels as SQL, so each of its nodes must have a spelling that
 * the datanode's parser turns into that node again.  deparse_expr.c sees to the
 * spelling, and what has none stays here.  What is the same for every row is
 * computed on the coordinator and sent as a parameter.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "common/compat.h"
#include "common/portable.h"
#include "common/typewalk.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

#define FIELDS_HINT "Use the fields one by one."

/* Each CASE x WHEN is written out with one copy of x for each WHEN. */
#define MAX_CASE_COPIES 1000

static bool
can_ship_clauses(List *clauses)
{
	foreach_node (SortGroupClause, clause, clauses)
	{
		if (!can_ship_operator(clause->eqop) ||
			!can_ship_operator(clause->sortop))
			return false;
	}
	return true;
}

static bool
needs_a_row(Node *node, void *context)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_Param:
			return ((Param *) node)->paramkind != PARAM_EXTERN;
		case T_Aggref:
		case T_AlternativeSubPlan:
		case T_CaseTestExpr:
		case T_CoerceToDomainValue:
		case T_CurrentOfExpr:
		case T_GroupingFunc:
		case T_PlaceHolderVar:
		case T_SubPlan:
		case T_Var:
		case T_WindowFunc:
			return true;
		default:
			return expression_tree_walker(node, needs_a_row, context);
	}
}

/* Should the coordinator compute this, and send the result as a parameter? */
bool
is_coordinator_value(Node *node)
{
	if (!is_expression(node) || IsA(node, Const))
		return false;
	if (IsA(node, Param)
			? ((Param *) node)->paramkind == PARAM_SUBLINK
			: needs_a_row(node, NULL) || contain_volatile_functions(node))
		return false;
	return get_typtype(exprType(node)) != TYPTYPE_PSEUDO &&
		   !type_contains(exprType(node), type_names_local_object);
}

/* Must an operator get this from its input, rather than compute it? */
bool
is_indivisible(Node *node, List *grouped)
{
	return IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
		   IsA(node, GroupingFunc) || IsA(node, WindowFunc) ||
		   (!IsA(node, Const) && list_member(grouped, node));
}

/* Can one SELECT have so many columns, with room for some to hash or sort by? */
bool
can_ship_columns(int count)
{
	return count <= MaxHeapAttributeNumber ||
		   refuse("Compute fewer at a time.",
				  "more than %d columns would be needed",
				  MaxHeapAttributeNumber);
}

/* Only a table's whole row is put together from its columns, under its type. */
static bool
can_ship_var(const Var *var, const PlannerInfo *root)
{
	if (var->varattno < 0 && !can_ship_system_column(root, var))
		return refuse("Leave out tableoid, ctid and the like.",
					  "a system column is used");
	if (var->varattno == InvalidAttrNumber &&
		root->simple_rte_array[var->varno]->rtekind != RTE_RELATION)
		return refuse(FIELDS_HINT, "the whole row of a subquery is used");
	return can_ship_column((Expr *) var);
}

/* ROW() calls its fields f1, f2 and so on, unless it is cast to a type. */
static bool
can_ship_row(const RowExpr *row)
{
	foreach_node (String, name,
				  row->row_typeid == RECORDOID ? row->colnames : NIL)
	{
		if (strcmp(strVal(name),
				   psprintf("f%d", foreach_current_index(name) + 1)) != 0)
			return refuse(FIELDS_HINT,
						  "the whole row of a subquery or of a join is used");
	}
	return true;
}

static bool
has_local_input(Oid type)
{
	char category;
	bool preferred;

	/* Reading "now" or "today" would ask each node's own clock. */
	get_type_category_preferred(type, &category, &preferred);
	return category == TYPCATEGORY_DATETIME || type_has_checks(type);
}

/* Otherwise, input and output functions depend on nothing but the settings. */
static bool
can_ship_text_cast(const CoerceViaIO *cast)
{
	if (type_contains(cast->resulttype, has_local_input))
		return refuse("For dates and times, use to_date() or to_timestamp().",
					  "text is cast to type %s",
					  format_type_be(cast->resulttype));
	return can_ship_cast((const Node *) cast, (Node *) cast->arg);
}

static bool
has_length_check(Node *node, void *context)
{
	return node != NULL &&
		   (is_length_check(node) ||
			expression_tree_walker(node, has_length_check, context));
}

static bool
has_local_json_cast(Oid type)
{
	return type >= FirstGenbkiObjectId && !can_ship_cast_to_json(type);
}

static bool
has_value_with_local_json_cast(Node *node, void *context)
{
	return node != NULL &&
		   ((is_expression(node) &&
			 type_contains(exprType(node), has_local_json_cast)) ||
			expression_tree_walker(node, has_value_with_local_json_cast,
								   context));
}

/* Functions that make JSON use the cast to json of any type that has one. */
static bool
can_ship_call(Oid function, List *args)
{
	return function >= FirstGenbkiObjectId ||
		   (get_func_rettype(function) != JSONOID &&
			get_func_rettype(function) != JSONBOID) ||
		   !has_value_with_local_json_cast((Node *) args, NULL);
}

/* Given that the node itself is written out this many times. */
static bool
makes_too_many_copies(Node *node, int64 *copies)
{
	if (node == NULL)
		return false;
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg)
	{
		CaseExpr *expr = (CaseExpr *) node;
		int64 below = *copies * list_length(expr->args);

		foreach_node (CaseWhen, when, expr->args)
		{
			if (makes_too_many_copies((Node *) when->expr, copies) ||
				makes_too_many_copies((Node *) when->result, copies))
				return true;
		}
		return (*copies > 1 && below > MAX_CASE_COPIES) ||
			   makes_too_many_copies((Node *) expr->arg, &below) ||
			   makes_too_many_copies((Node *) expr->defresult, copies);
	}
	return expression_tree_walker(node, makes_too_many_copies, copies);
}

static bool
can_ship_case(const CaseExpr *expr)
{
	int64 copies = list_length(expr->args);

	return !makes_too_many_copies((Node *) expr->arg, &copies) ||
		   refuse("Compute the inner ones in a subquery that ends in OFFSET 0.",
				  "one CASE after another tests the result of a CASE");
}

static bool
keeps_operators(Node *node)
{
	return !loses_operator(node) ||
		   refuse(
			   "Write it with =, < and IS NULL, one field at a time.",
			   "IS DISTINCT FROM, NULLIF or a comparison of rows needs an extension's operator");
}

static bool
refuse_kind(void)
{
	return refuse("Use the equivalent function call, if there is one.",
				  "an expression is of a kind that is not sent to datanodes");
}

/*
 * The checks that depend on what kind of node it is, leaving its inputs aside.
 */
static bool
can_ship_node(Node *node)
{
	switch (nodeTag(node))
	{
		case T_Const:
		case T_Param:
			return can_ship_column((Expr *) node);

		case T_OpExpr:
			return can_ship_operator(((OpExpr *) node)->opno);

		case T_DistinctExpr:
		case T_NullIfExpr:
			return can_ship_operator(((OpExpr *) node)->opno) &&
				   keeps_operators(node);

		case T_ScalarArrayOpExpr:
			return can_ship_operator(((ScalarArrayOpExpr *) node)->opno);

		case T_RowCompareExpr:
			foreach_oid (opno, ((RowCompareExpr *) node)->opnos)
			{
				if (!can_ship_operator(opno))
					return false;
			}
			return keeps_operators(node);

		case T_FuncExpr:
			if (is_cast(node))
				return can_ship_cast(node, linitial(((FuncExpr *) node)->args));
			return can_ship_call(((FuncExpr *) node)->funcid,
								 ((FuncExpr *) node)->args);

		case T_Aggref:
			return can_ship_clauses(((Aggref *) node)->aggorder) &&
				   can_ship_clauses(((Aggref *) node)->aggdistinct) &&
				   can_ship_call(((Aggref *) node)->aggfnoid,
								 ((Aggref *) node)->args);

		case T_WindowFunc:
			return can_ship_call(((WindowFunc *) node)->winfnoid,
								 ((WindowFunc *) node)->args);

		case T_RelabelType:
			return can_ship_cast(node, (Node *) ((RelabelType *) node)->arg);

		case T_CoerceViaIO:
			return can_ship_text_cast((CoerceViaIO *) node);

		/* A cast of the array would cut its elements short. */
		case T_ArrayCoerceExpr:
			return !has_length_check(
					   (Node *) ((ArrayCoerceExpr *) node)->elemexpr, NULL) ||
				   refuse(
					   "Cast the array yourself, if they may be cut short.",
					   "the elements of an array are checked for their length");

		/* Its checks can call anything, and may not be those of the datanodes. */
		case T_CoerceToDomain:
			return refuse("Cast it to the domain's base type instead.",
						  "a value is checked against domain %s",
						  format_type_be(exprType(node)));

		case T_RowExpr:
			return can_ship_row((RowExpr *) node);

		case T_FieldSelect:
			return exprType((Node *) ((FieldSelect *) node)->arg) !=
					   RECORDOID ||
				   IsA(((FieldSelect *) node)->arg, FuncExpr) ||
				   refuse(FIELDS_HINT,
						  "a field is taken from a value of type record");

		/* SQL can assign to an element only in INSERT and UPDATE. */
		case T_SubscriptingRef:
			return ((SubscriptingRef *) node)->refassgnexpr == NULL ||
				   refuse_kind();

		case T_CaseExpr:
			return can_ship_case((CaseExpr *) node);

		case T_ArrayExpr:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_GroupingFunc:
		case T_MinMaxExpr:
		case T_NullTest:
		case T_PlaceHolderVar:
			return true;

		default:
			return refuse_kind();
	}
}

/* Text search configurations are written by name. */
static bool
names_shared_search_config(const Node *node)
{
	const Const *constant = (const Const *) node;

	return IsA(node, Const) && constant->consttype == REGCONFIGOID &&
		   !constant->constisnull &&
		   can_ship_search_config(DatumGetObjectId(constant->constvalue));
}

static bool
can_ship_exec_param(const Param *param, Shipment *shipment)
{
	shipment->needs.params =
		bms_add_member(bms_copy(shipment->needs.params), param->paramid);
	return shipment->conditions == 0 ||
		   !initplans_may_fail(
			   shipment->root,
			   initplans_setting(shipment->root, param->paramid)) ||
		   refuse(
			   "Have it return a plain aggregate, or move it out of the condition.",
			   "a subquery that could raise an error is under CASE, COALESCE or OR");
}

/*
 * A callback for check_functions_in_node(), so true means no.  A datanode has
 * privileges of its own on functions, so the GATHER checks the user's.
 */
static bool
function_stays_here(Oid function, void *context)
{
	MemoryContext caller;

	if (function < FirstNormalObjectId &&
		list_member_oid(planning->functions, function))
		return false;
	if (!can_ship_function(function))
		return true;

	caller = MemoryContextSwitchTo(planning->context);
	planning->functions = list_append_unique_oid(planning->functions, function);
	MemoryContextSwitchTo(caller);
	return false;
}

/* Does PostgreSQL promise to evaluate some of its parts only if need be? */
static bool
is_guard(const Node *node)
{
	return IsA(node, CaseExpr) || IsA(node, CoalesceExpr) ||
		   (IsA(node, Aggref) && ((const Aggref *) node)->aggfilter);
}

static bool
stays_here(Node *node, Shipment *shipment)
{
	bool is_conditional;
	bool stays;

	if (node == NULL || names_shared_search_config(node))
		return false;

	/* An argument of type "any" that is a bare literal. */
	if (IsA(node, Const) && ((Const *) node)->consttype == UNKNOWNOID)
		return false;
	if (IsA(node, Var))
		return !can_ship_var((Var *) node, shipment->root);
	if (IsA(node, WindowFunc))
		node = (Node *) without_run_conditions((WindowFunc *) node);
	if (!is_expression(node))
		return expression_tree_walker(node, stays_here, shipment);
	if (IsA(node, SubPlan) || IsA(node, AlternativeSubPlan))
		return !list_member(shipment->computed, strip_nulling(node)) &&
			   !can_ship_subplan(choose_subplan(node), shipment);

	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
		!can_ship_exec_param((Param *) node, shipment))
		return true;
	if (is_coordinator_value(node))
		return !can_ship_column((Expr *) node);

	if (!can_ship_node(node) || !can_ship_type(exprType(node)) ||
		!can_ship_collation(exprCollation(node)) ||
		!can_ship_collation(exprInputCollation(node)))
		return true;

	if (!IsA(node, CoerceViaIO) &&
		check_functions_in_node(node, function_stays_here, NULL))
		return true;

	if (IsA(node, OpExpr) || IsA(node, FuncExpr) ||
		IsA(node, ScalarArrayOpExpr))
		shipment->per_row += cpu_operator_cost;

	is_conditional = is_guard(node) || IsA(node, BoolExpr);
	shipment->conditions += is_conditional;
	shipment->guards += is_guard(node);
	stays = expression_tree_walker(node, stays_here, shipment);
	shipment->conditions -= is_conditional;
	shipment->guards -= is_guard(node);
	return stays;
}

/* Can datanodes evaluate this?  If so, add what that takes to the shipment. */
bool
can_ship(Node *node, Shipment *shipment)
{
	return !stays_here(node, shipment);
}

/* Add what an expression takes that passed can_ship(), and do not doubt its objects again. */
void
list_needs(Node *node, Shipment *shipment)
{
	planning->trusts_objects = true;
	stays_here(node, shipment);
	planning->trusts_objects = false;
}

/* GROUP BY and DISTINCT cannot name an operator, but get one from ORDER BY. */
static bool
has_default_equality(Expr *expr, const SortGroupClause *clause)
{
	Oid equality;

	get_sort_group_operators(exprType((Node *) expr), false, false, false, NULL,
							 &equality, NULL, NULL);
	return equality == clause->eqop ||
		   refuse("Leave out USING.", "rows are compared with operator %s",
				  format_operator(clause->eqop));
}

/* Can they also send, sort and group these? */
bool
can_ship_keys(Keys keys, Shipment *shipment)
{
	foreach_ptr (Expr, expr, keys.exprs)
	{
		if (!can_ship_column(expr) ||
			!has_default_equality(
				expr, list_nth(keys.clauses, foreach_current_index(expr))))
			return false;
	}
	return can_ship((Node *) keys.exprs, shipment) &&
		   can_ship_clauses(keys.clauses);
}

static bool
has_coordinator_value(Node *node, void *context)
{
	return node != NULL &&
		   (is_coordinator_value(node) ||
			expression_tree_walker(node, has_coordinator_value, context));
}

/* A datanode plans with the parameters' values, and drops what they rule out. */
static bool
may_lose_columns(Node *node, void *context)
{
	if (node == NULL || is_coordinator_value(node))
		return false;
	if (IsA(node, CaseExpr) || IsA(node, BoolExpr))
		return has_coordinator_value(node, NULL);
	if (IsA(node, CoalesceExpr) &&
		has_coordinator_value(linitial(((CoalesceExpr *) node)->args), NULL))
		return true;
	return expression_tree_walker(node, may_lose_columns, context);
}

/* PostgreSQL runs a full join only by an equality between its sides. */
bool
can_ship_full_join(List *restrictlist)
{
	bool loses_a_key = false;

	foreach_node (RestrictInfo, restriction, restrictlist)
	{
		if (restriction->is_pushed_down ||
			(restriction->mergeopfamilies == NIL &&
			 !OidIsValid(restriction->hashjoinoperator)))
			continue;
		if (!may_lose_columns((Node *) restriction->clause, NULL))
			return true;
		loses_a_key = true;
	}
	return !loses_a_key ||
		   refuse("Compute it in a subquery in FROM that ends in OFFSET 0.",
				  "a parameter decides which columns a full join compares");
}
