/*
 * columns.c
 *		Lists of a foreign table's columns, by attribute number.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "catalog/columns.h"
#include "catalog/lookup.h"
#include "common/compat.h"

/* Add all that make up a whole row. */
List *
add_stored_columns(List *attnums, Relation rel)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(RelationGetDescr(rel), i);

		if (!column->attisdropped &&
			(column->attgenerated == '\0' ||
			 column->attgenerated == ATTRIBUTE_GENERATED_STORED))
			attnums = list_append_unique_int(attnums, i + 1);
	}
	return attnums;
}

/* The same with its system columns.  cmin and cmax are one field. */
List *
add_whole_version(List *attnums, Relation rel)
{
	return list_concat_unique_int(
		add_stored_columns(attnums, rel),
		list_make4_int(
			SelfItemPointerAttributeNumber, MinTransactionIdAttributeNumber,
			MaxTransactionIdAttributeNumber, MinCommandIdAttributeNumber));
}

/* Add those that a datanode must send for some expressions to be computed here. */
List *
add_used_columns(List *attnums, Relation rel, Node *exprs, Index rtindex)
{
	foreach_node (Var, var, pull_var_clause(exprs, PVC_RECURSE_PLACEHOLDERS))
	{
		if (rtindex == ANY_TABLE ? IS_SPECIAL_VARNO(var->varno)
								 : var->varno != rtindex)
			continue;
		if (var->varattno == InvalidAttrNumber)
			attnums = add_stored_columns(attnums, rel);
		else if (var->varattno != TableOidAttributeNumber)
			attnums = list_append_unique_int(attnums, var->varattno);
	}
	return attnums;
}

/* What the datanode calls them, each with a prefix. */
char *
remote_column_list(Relation rel, List *attnums, const char *prefix)
{
	StringInfoData list;

	initStringInfo(&list);
	foreach_int (attnum, attnums)
		appendStringInfo(&list, "%s%s%s", list.len > 0 ? ", " : "", prefix,
						 quote_identifier(remote_column_name(
							 RelationGetRelid(rel), attnum)));
	return list.data;
}

char *
returning_clause(Relation rel, List *attnums)
{
	return attnums == NIL ? ""
						  : psprintf(" RETURNING %s",
									 remote_column_list(rel, attnums, ""));
}
