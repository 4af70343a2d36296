/*
 * column_values.c
 *		Who computes a new or converted column for a distributed table's rows.
 *
 * The shards do, if they are sure to get what one server would and no row has to move.
 * Otherwise the table is made a local one for the statement, and core does.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/tree.h"
#include "common/compat.h"
#include "common/portable.h"
#include "common/settings.h"
#include "common/typewalk.h"
#include "ddl/ddl_plan.h"
#include "objects/body.h"
#include "objects/needs.h"

static void
add_expression(List **pairs, char *column, Node *expr, Relation rel)
{
	int settings = push_portable_settings();
	List *context = deparse_context_for(RelationGetRelationName(rel),
										RelationGetRelid(rel));

	*pairs = lappend(*pairs, column);
	*pairs = lappend(*pairs, deparse_expression(expr, context, false, true));
	pop_settings(settings);
}

/* What these return is as good from one node as from another. */
static const char *const generators[] = {"clock_timestamp", "gen_random_uuid",
										 "random",			"random_normal",
										 "uuidv4",			"uuidv7"};

static bool
is_coordinator_function(Oid function, void *context)
{
	/* A datanode need not have it, and it may read tables or settings. */
	if (function >= FirstNormalObjectId)
		return true;

	switch (func_volatile(function))
	{
		case PROVOLATILE_IMMUTABLE:
			return is_node_dependent(function);
		case PROVOLATILE_STABLE:
			return !depends_only_on_settings(function);
		default:
			return function >= FirstGenbkiObjectId ||
				   !IS_AMONG(get_func_name(function), generators);
	}
}

/* Does the text of its values depend on a node's OIDs or locales? */
static bool
has_local_text(Oid type)
{
	Oid element = get_base_element_type(type);

	type = getBaseType(OidIsValid(element) ? element : type);
	return type == MONEYOID ||
		   (type < FirstGenbkiObjectId &&
			strncmp(format_type_be(type), "reg", strlen("reg")) == 0);
}

/* Of the users' types, a datanode is sure to have those of the columns. */
static bool
is_coordinator_type(Oid type, Oid column_type)
{
	return has_local_text(type) || type_contains(type, has_withheld_check) ||
		   (type >= FirstNormalObjectId && type != column_type &&
			type != getBaseType(column_type) &&
			type != get_base_element_type(column_type));
}

/* The casts of an extension come with its types. */
static bool
is_users_cast(Node *input, Node *cast)
{
	Oid found = GetSysCacheOid2(CASTSOURCETARGET, Anum_pg_cast_oid,
								ObjectIdGetDatum(getBaseType(exprType(input))),
								ObjectIdGetDatum(getBaseType(exprType(cast))));

	return found >= FirstNormalObjectId &&
		   !OidIsValid(getExtensionOfObject(CastRelationId, found));
}

/* Would its text name some other object of the users' than a type or a function? */
static bool
names_users_object(Node *node)
{
	switch (nodeTag(node))
	{
		case T_CollateExpr:
			return ((CollateExpr *) node)->collOid >= FirstNormalObjectId;
		case T_OpExpr:
			return ((OpExpr *) node)->opno >= FirstNormalObjectId;
		case T_ScalarArrayOpExpr:
			return ((ScalarArrayOpExpr *) node)->opno >= FirstNormalObjectId;
		case T_CoerceViaIO:
			return is_users_cast((Node *) ((CoerceViaIO *) node)->arg, node);
		case T_RelabelType:
			return is_users_cast((Node *) ((RelabelType *) node)->arg, node);
		case T_FuncExpr:
			return ((FuncExpr *) node)->args != NIL &&
				   is_users_cast(linitial(((FuncExpr *) node)->args), node);
		default:
			return false;
	}
}

/* Would a datanode compute something else for a column of this type, or nothing? */
static bool
needs_coordinator(Node *node, Oid *column_type)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_SQLValueFunction:
		case T_XmlExpr:
			return true;
		case T_Var:
			return ((Var *) node)->varattno <= 0 ||
				   has_local_text(exprType(node));
		case T_Const:

			/* Every node knows a built-in text search configuration by its name. */
			if (exprType(node) == REGCONFIGOID &&
				!((Const *) node)->constisnull)
				return !is_standard_search_config(
					DatumGetObjectId(((Const *) node)->constvalue));
			return is_coordinator_type(exprType(node), *column_type);
		case T_ArrayCoerceExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_RelabelType:
		case T_RowExpr:
			if (is_coordinator_type(exprType(node), *column_type))
				return true;
			break;
		default:
			if (check_functions_in_node(node, is_coordinator_function, NULL))
				return true;
	}
	return loses_operator(node) || names_users_object(node) ||
		   expression_tree_walker(node, needs_coordinator, column_type);
}

static bool
needs_a_row(Node *node, void *context)
{
	return node != NULL && (IsA(node, Var) || IsA(node, CaseTestExpr) ||
							expression_tree_walker(node, needs_a_row, context));
}

/* The planner fills in default arguments, which the executor counts on. */
static Node *
compute(Node *expr)
{
	return (Node *) evaluate_expr(expression_planner((Expr *) expr),
								  exprType(expr), exprTypmod(expr),
								  exprCollation(expr));
}

static bool
is_volatile(Node *expr)
{
	return contain_volatile_functions(
		(Node *) expression_planner((Expr *) expr));
}

/* Compute here the parts, such as now(), that are the same for every row. */
static Node *
compute_fixed_parts(Node *node, void *context)
{
	if (node &&
		(IsA(node, FuncExpr) || IsA(node, OpExpr) ||
		 IsA(node, SQLValueFunction)) &&
		!needs_a_row(node, NULL) && contain_mutable_functions(node) &&
		!is_volatile(node))
		return compute(node);
	return expression_tree_mutator(node, compute_fixed_parts, context);
}

static bool
is_serial(const TypeName *type)
{
	static const char *const names[] = {"smallserial", "serial",  "bigserial",
										"serial2",	   "serial4", "serial8"};

	return list_length(type->names) == 1 &&
		   IS_AMONG(strVal(linitial(type->names)), names);
}

/* What the existing rows get in a new column: its own default, or its domain's. */
static void
plan_default(DdlPlan *plan, ParseState *pstate, Relation rel, ColumnDef *column,
			 Node *raw_default)
{
	Oid type;
	int32 typmod;
	Node *expr;

	typenameTypeIdAndMod(pstate, column->typeName, &type, &typmod);
	expr = raw_default ? cookDefault(pstate, copyObject(raw_default), type,
									 typmod, column->colname, '\0')
					   : get_typdefault(type);
	if (expr == NULL)
		return;

	if (is_volatile(expr))
	{
		expr = compute_fixed_parts(expr, NULL);
		plan->gathers |= needs_coordinator(expr, &type);

		/* Written out, the assignment to the column would be a cast, and cut short. */
		expr = strip_implicit_coercions(expr);
	}
	else
		expr = compute(expr);
	add_expression(&plan->fills, column->colname, expr, rel);
}

static bool
cycles(const Constraint *identity)
{
	foreach_node (DefElem, option, identity->options)
	{
		if (strcmp(option->defname, "cycle") == 0)
			return defGetBoolean(option);
	}
	return false;
}

void
plan_new_column(DdlPlan *plan, ParseState *pstate, Relation rel,
				ColumnDef *column)
{
	bool has_sequence = is_serial(column->typeName);
	bool is_generated = false;
	Node *raw_default = NULL;

	/* Core will refuse. */
	if (rel->rd_rel->relispartition)
		return;

	foreach_node (Constraint, constraint, column->constraints)
	{
		is_generated |= constraint->contype == CONSTR_GENERATED;
		if (constraint->contype == CONSTR_DEFAULT)
			raw_default = constraint->raw_expr;
		else if (constraint->contype == CONSTR_IDENTITY)
		{
			has_sequence = true;
			plan->gathers |= cycles(constraint);

			/* Before 17, core adds none to a table that has partitions. */
			plan->remake_shards = true;
		}
	}

	if (has_sequence)
		plan->fills =
			list_concat(plan->fills, list_make2(column->colname, NULL));
	else if (!is_generated)
		plan_default(plan, pstate, rel, column, raw_default);
}

/* Does a cast leave alone all values that fit a type modifier, or else fail? */
static bool
keeps_value(FuncExpr *cast, int32 typmod)
{
	int32 new_typmod = exprTypmod((Node *) cast);

	switch (cast->funcid)
	{
		case F_INT2_INT4:
		case F_INT2_INT8:
		case F_INT4_INT2:
		case F_INT4_INT8:
		case F_INT8_INT2:
		case F_INT8_INT4:
			return true;
		case F_BPCHAR_BPCHAR_INT4_BOOL:
		case F_VARCHAR_VARCHAR_INT4_BOOL:
			return typmod >= 0 && new_typmod >= typmod;
		case F_NUMERIC_NUMERIC_INT4:

			/* The lower half has the scale. */
			return typmod >= 0 && new_typmod >= 0 &&
				   (uint16) new_typmod == (uint16) typmod;
		default:
			return false;
	}
}

static bool
is_same_value(Node *expr, const Var *column)
{
	switch (nodeTag(expr))
	{
		case T_Var:
			return ((Var *) expr)->varattno == column->varattno;
		case T_CoerceToDomain:
			return is_same_value((Node *) ((CoerceToDomain *) expr)->arg,
								 column);
		case T_RelabelType:
			return is_same_value((Node *) ((RelabelType *) expr)->arg, column);
		case T_FuncExpr:
			return keeps_value((FuncExpr *) expr, column->vartypmod) &&
				   is_same_value(linitial(((FuncExpr *) expr)->args), column);
		default:
			return false;
	}
}

static Oid
hash_family(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_HASH_OPFAMILY)->hash_opf;
}

static bool
hashes_bytes(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/* Equal values hash alike within a family, such as that of the integers. */
static bool
keeps_hash(const Var *key, Node *converted, Oid collation)
{
	return is_same_value(converted, key) &&
		   hash_family(key->vartype) == hash_family(exprType(converted)) &&
		   (collation == key->varcollid ||
			(hashes_bytes(collation) && hashes_bytes(key->varcollid)));
}

static bool
converts_column(const DdlPlan *plan, const char *column)
{
	for (int i = 0; i < list_length(plan->conversions); i += 2)
	{
		if (strcmp(list_nth(plan->conversions, i), column) == 0)
			return true;
	}
	return false;
}

static Node *
transform_using(ParseState *pstate, Relation rel, Node *raw)
{
	Node *expr;

	addNSItemToQuery(pstate,
					 addRangeTableEntryForRelation(pstate, rel, AccessShareLock,
												   NULL, false, true),
					 false, true, true);
	expr =
		transformExpr(pstate, copyObject(raw), EXPR_KIND_ALTER_COL_TRANSFORM);
	assign_expr_collations(pstate, expr);
	return compute_fixed_parts(expr, NULL);
}

/* Whatever is wrong with the subcommand is left for core to report. */
void
plan_conversion(DdlPlan *plan, ParseState *pstate, Relation rel,
				AlterTableCmd *cmd)
{
	ColumnDef *def = castNode(ColumnDef, cmd->def);
	AttrNumber attnum = get_attnum(RelationGetRelid(rel), cmd->name);
	Form_pg_attribute column;
	Var *old;
	Node *expr;
	Node *converted;
	Oid type;
	int32 typmod;

	plan->remake_shards = true;
	if (attnum <= 0 || rel->rd_rel->relispartition)
		return;
	plan->gathers |= converts_column(plan, cmd->name);

	column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	old = makeVar(1, attnum, column->atttypid, column->atttypmod,
				  column->attcollation, 0);
	expr = def->raw_default ? transform_using(pstate, rel, def->raw_default)
							: (Node *) old;
	if (def->raw_default)
		add_expression(&plan->conversions, cmd->name, expr, rel);

	typenameTypeIdAndMod(pstate, def->typeName, &type, &typmod);
	converted =
		coerce_to_target_type(pstate, expr, exprType(expr), type, typmod,
							  COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (converted == NULL)
		return;
	plan->gathers |= needs_coordinator(converted, &type);

	/* Core changes no column of a partition key. */
	if (is_distribution_column(RelationGetRelid(rel), cmd->name))
	{
		plan->as_plain = true;
		plan->gathers |= !keeps_hash(old, converted,
									 GetColumnDefCollation(pstate, def, type));
	}
}
