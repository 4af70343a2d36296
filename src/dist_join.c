/*
 * dist_join.c
 *		Loading the library.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "common/config.h"
#include "ddl/objects.h"
#include "executor/gather/gather.h"
#include "executor/vector/vectorize.h"
#include "hooks.h"
#include "transaction/transaction.h"
#include "write/lock_rows.h"
#include "write/write_node.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("dist_join must be loaded via \"shared_preload_libraries\""),
			errhint(
				"Add dist_join to \"shared_preload_libraries\" in postgresql.conf and restart the server."));

	define_settings();
	RegisterCustomScanMethods(&gather_scan_methods);
	RegisterCustomScanMethods(&lock_rows_methods);
	RegisterCustomScanMethods(&write_methods);
	register_vector_nodes();
	init_monitor();
	init_deadlocks();
	init_providing();
	install_hooks();
}
