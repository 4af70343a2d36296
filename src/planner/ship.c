/*
 * ship.c
 *		Which expressions mean the same on a datanode as here.
 *
 * As for postgres_fdw, that is immutable code that is built in or belongs to a
 * listed extension.  Beyond that, what is the same for every row is computed on
 * the coordinator and sent as a parameter, and the stable functions that depend
 * only on settings are safe because the fragment carries those.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "cluster/catalog.h"
#include "compat.h"
#include "planner/planner.h"
#include "typewalk.h"

#define EXTENSION_HINT \
	"If it belongs to an extension, list that in the \"extensions\" option of every datanode's server."

/* Stable only for the settings in settings.c; so are all with "timestamptz". */
static const char *const setting_dependent_functions[] = {
	"anytextcat",
	"array_to_json",
	"array_to_string",
	"concat",
	"concat_ws",
	"date",
	"date_add",
	"date_part",
	"date_subtract",
	"date_trunc",
	"extract",
	"format",
	"json_agg",
	"json_build_array",
	"json_build_object",
	"json_object_agg",
	"jsonb_agg",
	"jsonb_build_array",
	"jsonb_build_object",
	"jsonb_object_agg",
	"overlaps",
	"quote_literal",
	"quote_nullable",
	"row_to_json",
	"textanycat",
	"time",
	"timestamp",
	"to_char",
	"to_date",
	"to_json",
	"to_jsonb",
	"to_number",
	"to_timestamp",
};

static void
note_object(Oid catalog, Oid object)
{
	if (object >= FirstGenbkiObjectId)
		planning->known_objects = list_append_unique_oid(
			list_append_unique_oid(planning->known_objects, object),
			getExtensionOfObject(catalog, object));
}

static bool
note_type(Oid type)
{
	if (type >= FirstGenbkiObjectId)
	{
		note_object(TypeRelationId, type);
		note_object(TypeRelationId, get_array_type(type));
	}
	return false;
}

/*
 * We created this table on the datanodes, so they have all that it is made of.
 */
void
note_table_objects(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	TupleDesc desc = RelationGetDescr(table);

	planning->known_objects =
		list_append_unique_oid(planning->known_objects, table->rd_rel->reltype);
	for (int i = 0; i < desc->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(desc, i);

		if (column->attisdropped)
			continue;
		if (column->atttypid >= FirstGenbkiObjectId)
			type_contains(column->atttypid, note_type);
		note_object(CollationRelationId, column->attcollation);
	}
	table_close(table, NoLock);
}

static bool
server_lists_extension(Oid serverid, const char *extension)
{
	foreach_node (DefElem, option, GetForeignServer(serverid)->options)
	{
		List *names;

		if (strcmp(option->defname, "extensions") != 0 ||
			!SplitIdentifierString(pstrdup(defGetString(option)), ',', &names))
			continue;
		foreach_ptr (char, name, names)
		{
			if (strcmp(name, extension) == 0)
				return true;
		}
	}
	return false;
}

static bool
exists_on_datanodes(Oid catalog, Oid object)
{
	Oid extension;

	if (object < FirstGenbkiObjectId ||
		((catalog == TypeRelationId || catalog == CollationRelationId) &&
		 list_member_oid(planning->known_objects, object)))
		return true;

	extension = getExtensionOfObject(catalog, object);
	if (!OidIsValid(extension))
		return false;
	if (list_member_oid(planning->known_objects, extension))
		return true;

	foreach_ptr (Datanode, datanode, planning->datanodes)
	{
		if (!server_lists_extension(datanode->serverid,
									get_extension_name(extension)))
			return false;
	}
	return true;
}

static bool
is_plain_type(Oid type)
{
	return type == INT4OID || type == INT8OID || type == BOOLOID ||
		   type == TEXTOID || type == NUMERICOID;
}

static bool
can_ship_type(Oid type)
{
	if (is_plain_type(type))
		return true;
	if (type_contains(type, type_names_local_object))
		return refuse("Cast it to text where it is stored.",
					  "values of type %s differ from node to node",
					  format_type_be(type));
	return exists_on_datanodes(TypeRelationId, type) ||
		   refuse(EXTENSION_HINT,
				  "type %s is not known to exist on the datanodes",
				  format_type_be(type));
}

static bool
can_ship_collation(Oid collation)
{
	return exists_on_datanodes(CollationRelationId, collation) ||
		   refuse("Give a column of the distributed table this collation.",
				  "collation \"%s\" is not known to exist on the datanodes",
				  get_collation_name(collation));
}

/* Can an expression's value travel from one node to another? */
bool
can_ship_column(Expr *expr)
{
	Oid type = exprType((Node *) expr);

	if (!is_plain_type(type) && get_typtype(type) == TYPTYPE_PSEUDO)
		return refuse("Select its fields one by one.",
					  "a value of type %s cannot be sent",
					  format_type_be(type));
	return can_ship_type(type) &&
		   can_ship_collation(exprCollation((Node *) expr));
}

static bool
depends_only_on_settings(Oid function)
{
	const char *name = get_func_name(function);

	if (function >= FirstGenbkiObjectId)
		return false;
	for (int i = 0; i < lengthof(setting_dependent_functions); i++)
	{
		if (strcmp(name, setting_dependent_functions[i]) == 0)
			return true;
	}
	return strstr(name, "timestamptz") != NULL;
}

/* A callback for check_functions_in_node(), so true means no. */
static bool
function_stays_here(Oid function, void *context)
{
	char volatility = func_volatile(function);

	if (volatility == PROVOLATILE_VOLATILE ||
		(volatility == PROVOLATILE_STABLE &&
		 !depends_only_on_settings(function)))
		return !refuse(
			"Apply it to the result of the join, outside a subquery that ends in OFFSET 0.",
			"function %s is not immutable", format_procedure(function));
	return !exists_on_datanodes(ProcedureRelationId, function) &&
		   !refuse(EXTENSION_HINT,
				   "function %s is not known to exist on the datanodes",
				   format_procedure(function));
}

static bool
can_ship_operator(Oid operator)
{
	return exists_on_datanodes(OperatorRelationId, operator) ||
		   refuse(EXTENSION_HINT,
				  "operator %s is not known to exist on the datanodes",
				  format_operator(operator));
}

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

/* Reading "now" or "today" would ask each node's own clock. */
static bool
is_datetime(Oid type)
{
	char category;
	bool preferred;

	get_type_category_preferred(type, &category, &preferred);
	return category == TYPCATEGORY_DATETIME;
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

/*
 * The checks that depend on what kind of node it is, leaving its inputs aside.
 */
static bool
can_ship_node(Node *node)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return ((Var *) node)->varattno >= 0 ||
				   refuse("Leave out tableoid, ctid and the like.",
						  "a system column is used");

		case T_Const:
		case T_Param:
			return can_ship_column((Expr *) node);

		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return can_ship_operator(((OpExpr *) node)->opno);

		case T_ScalarArrayOpExpr:
			return can_ship_operator(((ScalarArrayOpExpr *) node)->opno);

		case T_Aggref:
			return can_ship_clauses(((Aggref *) node)->aggorder) &&
				   can_ship_clauses(((Aggref *) node)->aggdistinct);

		case T_CoerceViaIO:
			return !type_contains(exprType(node), is_datetime) ||
				   refuse("Use to_date() or to_timestamp().",
						  "text is cast to type %s",
						  format_type_be(exprType(node)));

		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CoerceToDomain:
		case T_FieldSelect:
		case T_FuncExpr:
		case T_GroupingFunc:
		case T_MinMaxExpr:
		case T_NullTest:
		case T_PlaceHolderVar:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_SubscriptingRef:
		case T_WindowFunc:
			return true;

		default:
			return refuse(
				"Use the equivalent function call, if there is one.",
				"an expression is of a kind that is not sent to datanodes");
	}
}

/*
 * Text search configurations are written by name, and initdb's are everywhere.
 */
static bool
is_standard_search_config(const Node *node)
{
	const Const *constant = (const Const *) node;

	return IsA(node, Const) && constant->consttype == REGCONFIGOID &&
		   !constant->constisnull &&
		   DatumGetObjectId(constant->constvalue) < FirstNormalObjectId;
}

/*
 * Parameters are computed beforehand, even those that a condition would skip.
 */
static bool
can_ship_exec_param(const Param *param, Shipment *shipment)
{
	shipment->needs.params =
		bms_add_member(bms_copy(shipment->needs.params), param->paramid);
	return shipment->conditions == 0 ||
		   !initplan_may_fail(shipment->root, param->paramid) ||
		   refuse(
			   "Have it return a plain aggregate, or move it out of the condition.",
			   "a subquery that could raise an error is under CASE, COALESCE or OR");
}

static bool
stays_here(Node *node, Shipment *shipment)
{
	bool is_conditional;
	bool stays;

	if (node == NULL || is_standard_search_config(node))
		return false;
	if (IsA(node, Var))
		return !can_ship_node(node) || !can_ship_type(exprType(node)) ||
			   !can_ship_collation(exprCollation(node));
	if (IsA(node, WindowFunc))
		node = (Node *) without_run_conditions((WindowFunc *) node);
	if (!is_expression(node))
		return expression_tree_walker(node, stays_here, shipment);
	if (IsA(node, SubPlan) || IsA(node, AlternativeSubPlan))
		return !can_ship_subplan(choose_subplan(node), shipment);

	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
		!can_ship_exec_param((Param *) node, shipment))
		return true;
	if (is_coordinator_value(node))
		return !can_ship_column((Expr *) node);

	if (!can_ship_node(node) || !can_ship_type(exprType(node)) ||
		!can_ship_collation(exprCollation(node)) ||
		!can_ship_collation(exprInputCollation(node)))
		return true;

	/* Input and output functions depend on nothing but the settings. */
	if (!IsA(node, CoerceViaIO) &&
		check_functions_in_node(node, function_stays_here, NULL))
		return true;

	if (IsA(node, OpExpr) || IsA(node, FuncExpr) ||
		IsA(node, ScalarArrayOpExpr))
		shipment->per_row += cpu_operator_cost;

	is_conditional =
		IsA(node, CaseExpr) || IsA(node, CoalesceExpr) || IsA(node, BoolExpr);
	shipment->conditions += is_conditional;
	stays = expression_tree_walker(node, stays_here, shipment);
	shipment->conditions -= is_conditional;
	return stays;
}

/* Can datanodes evaluate this?  If so, add what that takes to the shipment. */
bool
can_ship(Node *node, Shipment *shipment)
{
	return !stays_here(node, shipment);
}

/* Can they also send, sort and group these? */
bool
can_ship_keys(Keys keys, Shipment *shipment)
{
	foreach_ptr (Expr, expr, keys.exprs)
	{
		if (!can_ship_column(expr))
			return false;
	}
	return can_ship((Node *) keys.exprs, shipment) &&
		   can_ship_clauses(keys.clauses);
}
