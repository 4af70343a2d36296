/*
 * own_table.c
 *		Reading and writing the extension's own tables, whoever the user is.
 *
 * Columns are found by name, so that a table may have those of another release
 * too, or dropped ones.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/own_table.h"

/* InvalidOid if this database, or this version of the extension, lacks it. */
Oid
own_relid(const char *name)
{
	return get_relname_relid(name, get_namespace_oid("dist_join", true));
}

static AttrNumber
column_number(Relation rel, const char *column)
{
	AttrNumber attnum = attnameAttNum(rel, column, false);

	if (attnum == InvalidAttrNumber)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table dist_join.%s has no column \"%s\"",
				   RelationGetRelationName(rel), column),
			errhint(
				"Install the release of dist_join that this database was last updated to, and restart the server."));
	return attnum;
}

/* A column that is NOT NULL. */
Datum
own_value(Relation rel, HeapTuple tuple, const char *column)
{
	bool isnull;
	Datum value = heap_getattr(tuple, column_number(rel, column),
							   RelationGetDescr(rel), &isnull);

	if (isnull)
		elog(ERROR, "unexpected null in dist_join.%s.%s",
			 RelationGetRelationName(rel), column);
	return value;
}

/* A new row, which is null in any other columns. */
HeapTuple
own_tuple(Relation rel, int count, const char *const *columns,
		  const Datum *values)
{
	int natts = RelationGetNumberOfAttributes(rel);
	Datum *row = palloc0(natts * sizeof(Datum));
	bool *isnull = memset(palloc(natts * sizeof(bool)), true, natts);

	for (int i = 0; i < count; i++)
	{
		AttrNumber attnum = column_number(rel, columns[i]);

		row[attnum - 1] = values[i];
		isnull[attnum - 1] = false;
	}
	return heap_form_tuple(RelationGetDescr(rel), row, isnull);
}

/* Copies of all rows.  Without a snapshot, those that are committed by now. */
List *
own_rows(Relation rel, Snapshot snapshot)
{
	SysScanDesc scan =
		systable_beginscan(rel, InvalidOid, false, snapshot, 0, NULL);
	List *rows = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	return rows;
}
