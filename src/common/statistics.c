/*
 * statistics.c
 *		Telling core's planner what we know of a column.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "utils/rel.h"

#include "common/statistics.h"

/* For a get_relation_stats_hook. */
void
set_distinct_values(VariableStatData *data, double count)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	Datum values[Natts_pg_statistic] = {0};
	bool isnull[Natts_pg_statistic] = {0};

	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum(count);
	for (int i = Anum_pg_statistic_stanumbers1 - 1; i < Natts_pg_statistic; i++)
		isnull[i] = true;

	data->statsTuple =
		heap_form_tuple(RelationGetDescr(catalog), values, isnull);
	data->freefunc = heap_freetuple;
	table_close(catalog, AccessShareLock);
}

/*
 * For a small table that others refer to by a unique key, once its scans have been costed.
 *
 * Core takes the rows that a filter leaves of it for a random sample.  But people ask for the
 * years that have sales, out of a calendar of centuries.  Saying that the table has only the rows
 * that pass gives a join the right estimate then, and much the same as core's otherwise.
 */
void
narrow_to_filtered_rows(RelOptInfo *rel)
{
	if (rel->rows > 0)
		rel->tuples = Min(rel->tuples, rel->rows);
}
