/*
 * columns.c
 *		Lists of a foreign table's columns, by attribute number.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/heap.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/columns.h"
#include "catalog/lookup.h"
#include "common/compat.h"

/* Add all columns but the dropped and the virtual ones. */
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

/* Of any table.  tableoid does not count, since the coordinator knows it. */
static bool
find_system_column(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno < 0 &&
			   ((Var *) node)->varattno != TableOidAttributeNumber;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_system_column, context,
								 0);
	return expression_tree_walker(node, find_system_column, context);
}

bool
uses_system_columns(Node *exprs)
{
	return find_system_column(exprs, NULL);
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

/* Those that a new row is given values for. */
List *
assignable_columns(Relation rel)
{
	List *attnums = NIL;

	foreach_int (attnum, add_stored_columns(NIL, rel))
	{
		if (!TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attgenerated)
			attnums = lappend_int(attnums, attnum);
	}
	return attnums;
}

/* A formed tuple has the header of a composite value.  Make it that of a row. */
void
clear_system_columns(HeapTuple tuple)
{
	memset(&tuple->t_data->t_choice, 0, sizeof(tuple->t_data->t_choice));
	tuple->t_data->t_infomask &= ~HEAP_XACT_MASK;
	ItemPointerSetInvalid(&tuple->t_data->t_ctid);
}

static void
set_system_column(HeapTuple tuple, int attnum, Datum value)
{
	switch (attnum)
	{
		case SelfItemPointerAttributeNumber:
			tuple->t_data->t_ctid = tuple->t_self =
				*(ItemPointer) DatumGetPointer(value);
			break;
		case MinTransactionIdAttributeNumber:
			HeapTupleHeaderSetXmin(tuple->t_data, DatumGetTransactionId(value));
			break;
		case MaxTransactionIdAttributeNumber:
			HeapTupleHeaderSetXmax(tuple->t_data, DatumGetTransactionId(value));
			break;
		default:
			HeapTupleHeaderSetCmin(tuple->t_data, DatumGetCommandId(value));
	}
}

/* A row of a table, from the values of some columns, which may be system columns. */
HeapTuple
form_version(Relation rel, List *attnums, const Datum *given,
			 const bool *given_null)
{
	int natts = RelationGetNumberOfAttributes(rel);
	Datum values[MaxHeapAttributeNumber];
	bool isnull[MaxHeapAttributeNumber];
	HeapTuple tuple;

	memset(values, 0, natts * sizeof(Datum));
	memset(isnull, true, natts * sizeof(bool));
	foreach_int (attnum, attnums)
	{
		if (attnum < 0)
			continue;
		values[attnum - 1] = given[foreach_current_index(attnum)];
		isnull[attnum - 1] = given_null[foreach_current_index(attnum)];
	}
	tuple = heap_form_tuple(RelationGetDescr(rel), values, isnull);

	tuple->t_tableOid = RelationGetRelid(rel);
	clear_system_columns(tuple);
	foreach_int (attnum, attnums)
	{
		if (attnum < 0 && !given_null[foreach_current_index(attnum)])
			set_system_column(tuple, attnum,
							  given[foreach_current_index(attnum)]);
	}
	return tuple;
}

/* This may be a system column. */
Var *
column_var(Relation rel, Index rtindex, AttrNumber attnum)
{
	const FormData_pg_attribute *column =
		attnum < 0 ? SystemAttributeDefinition(attnum)
				   : TupleDescAttr(RelationGetDescr(rel), attnum - 1);

	return makeVar(rtindex, attnum, column->atttypid, column->atttypmod,
				   column->attcollation, 0);
}

/* Could a change of a column change what a unique index has for the row? */
bool
is_in_unique_key(Relation rel, AttrNumber attnum)
{
	bool is_in = false;

	foreach_oid (indexid, RelationGetIndexList(rel))
	{
		Relation index = index_open(indexid, AccessShareLock);
		const FormData_pg_index *form = index->rd_index;
		Bitmapset *used = NULL;

		pull_varattnos((Node *) list_make2(RelationGetIndexExpressions(index),
										   RelationGetIndexPredicate(index)),
					   1, &used);
		for (int i = 0; i < form->indnkeyatts; i++)
			used = bms_add_member(used, form->indkey.values[i] -
											FirstLowInvalidHeapAttributeNumber);
		for (int i = -1;
			 form->indisunique && (i = bms_next_member(used, i)) >= 0;)
		{
			AttrNumber key = i + FirstLowInvalidHeapAttributeNumber;

			is_in |=
				key == attnum ||
				(key > 0 &&
				 TupleDescAttr(RelationGetDescr(rel), key - 1)->attgenerated);
		}
		index_close(index, AccessShareLock);
	}
	return is_in;
}

/* Are equal values of a column the very same? */
bool
equal_means_same(const Var *column)
{
	Oid type = column->vartype;

	if (type == TEXTOID || type == VARCHAROID)
		return get_collation_isdeterministic(column->varcollid);
	return type == UUIDOID ||
		   (get_typbyval(type) && type != FLOAT4OID && type != FLOAT8OID);
}
