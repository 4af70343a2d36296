/*
 * portable.c
 *		Which built-in functions, and which syntax, mean the same on every node.
 *
 * Queries and definitions both travel as SQL, which a datanode reads with only
 * pg_catalog in its search path.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "common/portable.h"

/*
 * Stable only for the settings in settings.c.  So are all with "timestamptz" in
 * their names, but for the input function.
 */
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

/* Marked immutable, but they see a node's OIDs, its clock or its timeline. */
static const char *const node_dependent_functions[] = {
	"btrecordimagecmp",			"hash_array",
	"hash_array_extended",		"hash_multirange",
	"hash_multirange_extended", "hash_range",
	"hash_range_extended",		"hash_record",
	"hash_record_extended",		"hashenum",
	"hashenumextended",			"pg_indexam_progress_phasename",
	"pg_walfile_name",			"pg_walfile_name_offset",
	"record_image_ge",			"record_image_gt",
	"record_image_le",			"record_image_lt",
	"satisfies_hash_partition", "timestamptz_in",
};

bool
is_among(const char *name, const char *const *names, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (strcmp(name, names[i]) == 0)
			return true;
	}
	return false;
}

/* Does a stable function depend on no more than the settings that travel? */
bool
depends_only_on_settings(Oid function)
{
	const char *name =
		function < FirstGenbkiObjectId ? get_func_name(function) : "";

	return IS_AMONG(name, setting_dependent_functions) ||
		   strstr(name, "timestamptz") != NULL;
}

bool
is_node_dependent(Oid function)
{
	return function < FirstGenbkiObjectId &&
		   IS_AMONG(get_func_name(function), node_dependent_functions);
}

static Oid
operator_namespace(Oid opno)
{
	return GetSysCacheOid1(OPEROID, Anum_pg_operator_oprnamespace,
						   ObjectIdGetDatum(opno));
}

/* Will a datanode find an operator that is written without its schema? */
static bool
is_in_pg_catalog(Oid opno)
{
	return operator_namespace(opno) == PG_CATALOG_NAMESPACE;
}

/* A comparison of rows names one operator for all of their fields. */
bool
operators_share_a_name(List *operators)
{
	Oid first = linitial_oid(operators);

	foreach_oid (opno, operators)
	{
		if (operator_namespace(opno) != operator_namespace(first) ||
			strcmp(get_opname(opno), get_opname(first)) != 0)
			return false;
	}
	return true;
}

/*
 * Is this node's syntax unable to name its operator?  Then citext, say, would be
 * compared with the operator for text.
 */
bool
loses_operator(Node *node)
{
	switch (nodeTag(node))
	{
		case T_DistinctExpr:
		case T_NullIfExpr:
			return !is_in_pg_catalog(((OpExpr *) node)->opno);

		/* One of the tests of CASE x WHEN. */
		case T_OpExpr:
			return IsA(strip_implicit_coercions(
						   linitial(((OpExpr *) node)->args)),
					   CaseTestExpr) &&
				   !is_in_pg_catalog(((OpExpr *) node)->opno);

		case T_RowCompareExpr:
			return !operators_share_a_name(((RowCompareExpr *) node)->opnos);

		default:
			return false;
	}
}

static bool
find_lost_operator(Node *node, void *context)
{
	return node != NULL &&
		   (loses_operator(node) ||
			expression_tree_walker(node, find_lost_operator, context));
}

/* loses_operator(expression): does any node of a stored expression lose one? */
PG_FUNCTION_INFO_V1(dist_join_loses_operator);
Datum
dist_join_loses_operator(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(find_lost_operator(
		stringToNode(text_to_cstring(PG_GETARG_TEXT_PP(0))), NULL));
}
