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
 * For a get_relation_stats_hook, and a small table that others refer to by a unique key.
 *
 * Core takes the rows that a filter leaves of it for a random sample.  But people ask for the
 * years that have sales, out of a calendar of centuries.  Saying that the key has only the values
 * that pass gives the right estimate then, and much the same as core's otherwise.
 */
bool
narrow_filtered_key(VariableStatData *data)
{
	const RelOptInfo *rel = data->rel;

	/* Its rows are 0 while its own quals are estimated. */
	if (!data->isunique || rel == NULL || rel->rows <= 0 ||
		rel->rows >= rel->tuples)
		return false;
	data->isunique = false;
	set_distinct_values(data, rel->rows);
	return true;
}
