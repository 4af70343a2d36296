/*
 * wrapper.c
 *		The foreign-data wrapper that the datanodes' servers belong to.
 *
 * It takes the options of postgres_fdw, whose validator it shares.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/rel.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "ddl/analyze.h"
#include "executor/gather/foreign_scan.h"
#include "planner/deparse/plans.h"
#include "planner/paths/foreign_path.h"
#include "write/direct.h"
#include "write/target.h"

static int
allowed_writes(Relation rel)
{
	return bool_option(table_options(RelationGetRelid(rel)), "updatable", true)
			   ? (1 << CMD_INSERT) | (1 << CMD_UPDATE) | (1 << CMD_DELETE)
			   : 0;
}

/* postgres_fdw reads the remote catalogs over a connection of its own. */
static List *
import_schema(ImportForeignSchemaStmt *stmt, Oid serverid)
{
	return GetFdwRoutine(GetForeignDataWrapperByName(STOCK_WRAPPER_NAME, false)
							 ->fdwhandler)
		->ImportForeignSchema(stmt, serverid);
}

PG_FUNCTION_INFO_V1(dist_join_wrapper_handler);
Datum
dist_join_wrapper_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = size_foreign_table;
	routine->GetForeignPaths = add_foreign_paths;
	routine->GetForeignPlan = plan_foreign_scan;
	routine->BeginForeignScan = begin_foreign_scan;
	routine->IterateForeignScan = iterate_foreign_scan;
	routine->ReScanForeignScan = rescan_foreign_scan;
	routine->EndForeignScan = end_foreign_scan;
	routine->ExplainForeignScan = explain_foreign_scan;

	routine->GetForeignRowMarkType = foreign_row_mark_type;
	routine->RefetchForeignRow = refetch_foreign_row;

	routine->IsForeignRelUpdatable = allowed_writes;
	routine->AddForeignUpdateTargets = add_row_identity;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->ExecForeignInsert = insert_row;
	routine->GetForeignModifyBatchSize = insert_batch_size;
	routine->ExecForeignBatchInsert = insert_rows;
	routine->ExecForeignUpdate = change_row;
	routine->ExecForeignDelete = change_row;
	routine->EndForeignModify = end_target;
	routine->EndForeignInsert = end_target;
	routine->ExplainForeignModify = explain_modify;

	routine->PlanDirectModify = plan_direct_modify;
	routine->BeginDirectModify = begin_direct_modify;
	routine->IterateDirectModify = iterate_direct_modify;
	routine->EndDirectModify = end_direct_modify;
	routine->ExplainDirectModify = explain_foreign_scan;

	routine->ExecForeignTruncate = truncate_foreign_tables;
	routine->AnalyzeForeignTable = begin_sampling;
	routine->ImportForeignSchema = import_schema;
	PG_RETURN_POINTER(routine);
}
