/*
 * policy.c
 *		Row-level security for the rows written to a distributed table.
 *
 * Core does not apply a policy's WITH CHECK to a row that goes into a foreign
 * partition, but it does apply a view's.  So the one is passed off as the
 * other.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "write/policy.h"

PG_FUNCTION_INFO_V1(dist_join_violate_policy);
Datum
dist_join_violate_policy(PG_FUNCTION_ARGS)
{
	char *table = PG_ARGISNULL(0) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(0));

	ereport(
		ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		PG_ARGISNULL(1)
			? errmsg(
				  "new row violates row-level security policy for table \"%s\"",
				  table)
			: errmsg(
				  "new row violates row-level security policy \"%s\" for table \"%s\"",
				  text_to_cstring(PG_GETARG_TEXT_PP(1)), table));
}

static Const *
make_text(const char *string)
{
	return makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
					 string ? CStringGetTextDatum(string) : 0, string == NULL,
					 false);
}

/* "qual OR violate_policy(...)", so that the error is still a policy's. */
static Node *
check_or_violate(const WithCheckOption *check)
{
	Oid types[] = {TEXTOID, TEXTOID};
	Oid function = LookupFuncName(list_make2(makeString("dist_join_internal"),
											 makeString("violate_policy")),
								  lengthof(types), types, false);
	FuncExpr *violate = makeFuncExpr(
		function, BOOLOID,
		list_make2(make_text(check->relname), make_text(check->polname)),
		InvalidOid, DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CALL);

	return (Node *) make_orclause(list_make2(check->qual, violate));
}

void
enforce_policies(Query *query)
{
	if (query->hasModifyingCTE)
	{
		foreach_node (CommonTableExpr, cte, query->cteList)
			enforce_policies(castNode(Query, cte->ctequery));
	}

	foreach_node (WithCheckOption, check, query->withCheckOptions)
	{
		if ((check->kind == WCO_RLS_INSERT_CHECK ||
			 check->kind == WCO_RLS_UPDATE_CHECK) &&
			is_distributed_table(
				rt_fetch(query->resultRelation, query->rtable)->relid))
		{
			require_current_schema();
			check->kind = WCO_VIEW_CHECK;
			check->qual = check_or_violate(check);
		}
	}
}
