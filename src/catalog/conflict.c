/*
 * conflict.c
 *		Telling a shard which of its keys an ON CONFLICT is about.
 *
 * Every unique key holds the distribution column, so a conflict can only be on the
 * row's own shard.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/conflict.h"
#include "common/compat.h"
#include "common/settings.h"

/* What a table, which may be a partition, calls its share of a key. */
static char *
key_name(Oid relid, Oid indexid)
{
	Relation rel = table_open(relid, AccessShareLock);
	List *indexes = RelationGetIndexList(rel);

	table_close(rel, NoLock);
	foreach_oid (own, indexes)
	{
		if (own == indexid ||
			(get_rel_relispartition(own) &&
			 list_member_oid(get_partition_ancestors(own), indexid)))
			return get_rel_name(own);
	}
	elog(ERROR, "table %u has no part of index %u", relid, indexid);
}

static bool
compare_alike(Relation a, Relation b)
{
	Size size = IndexRelationGetNumberOfKeyAttributes(a) * sizeof(Oid);

	return IndexRelationGetNumberOfKeyAttributes(a) ==
			   IndexRelationGetNumberOfKeyAttributes(b) &&
		   memcmp(a->rd_indcollation, b->rd_indcollation, size) == 0 &&
		   memcmp(a->rd_opfamily, b->rd_opfamily, size) == 0;
}

/* An index's columns, perhaps with the collations and operator classes. */
static char *
key_columns(Relation index, bool in_full)
{
	Oid indexid = RelationGetRelid(index);
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		appendStringInfo(&sql, "%s%s", i > 0 ? ", " : "",
						 TextDatumGetCString(DirectFunctionCall3(
							 pg_get_indexdef_ext, ObjectIdGetDatum(indexid),
							 Int32GetDatum(i + 1), BoolGetDatum(false))));
		if (in_full && OidIsValid(index->rd_indcollation[i]))
			appendStringInfo(
				&sql, " COLLATE %s",
				generate_collation_name(index->rd_indcollation[i]));
		if (in_full)
			appendStringInfo(&sql, " %s",
							 generate_opclass_name(
								 get_index_column_opclass(indexid, i + 1)));
	}
	return sql.data;
}

/* A conflict target from which a shard infers all of these indexes, and no more. */
static char *
inference_target(List *arbiters)
{
	int settings = push_portable_settings();
	Relation first = index_open(linitial_oid(arbiters), AccessShareLock);
	List *predicates = NIL;
	bool all_alike = true;
	char *target;

	foreach_oid (indexid, arbiters)
	{
		Relation index = index_open(indexid, AccessShareLock);

		predicates = list_concat(predicates, RelationGetIndexPredicate(index));
		all_alike &= compare_alike(first, index);
		index_close(index, AccessShareLock);
	}

	target = psprintf("(%s)", key_columns(first, all_alike));
	if (predicates != NIL)
		target = psprintf(
			"%s WHERE %s", target,
			deparse_expression(
				(Node *) make_ands_explicit(predicates),
				deparse_context_for("existing", first->rd_index->indrelid),
				false, false));
	index_close(first, AccessShareLock);
	pop_settings(settings);
	return target;
}

/*
 * What goes between ON CONFLICT and DO, for the shards of a table.  Another key may have
 * the same columns, and one WITHOUT OVERLAPS is not inferred, so a constraint is named
 * where there is one.
 */
char *
conflict_target(Oid relid, List *arbiters)
{
	if (arbiters == NIL)
		return "";
	if (list_length(arbiters) == 1 &&
		OidIsValid(get_index_constraint(linitial_oid(arbiters))))
		return psprintf(
			"ON CONSTRAINT %s ",
			quote_identifier(key_name(relid, linitial_oid(arbiters))));
	return psprintf("%s ", inference_target(arbiters));
}
