/*
 * update.c
 *		Taking the datanodes along to a new release.
 *
 * The update script changes only the database that it runs in.  So it is the
 * same on every node, and a datanode that was left behind can be brought up to
 * date by running the command once more.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/inval.h"

#include "catalog/own_table.h"
#include "common/compat.h"
#include "common/config.h"
#include "ddl/call.h"
#include "ddl/utility.h"
#include "transaction/command.h"

bool
is_own_update(const Node *stmt)
{
	return IsA(stmt, AlterExtensionStmt) &&
		   strcmp(((const AlterExtensionStmt *) stmt)->extname, "dist_join") ==
			   0;
}

/* ALTER EXTENSION dist_join UPDATE, on a coordinator. */
void
process_update(const UtilityCall *call)
{
	int nest_level = NewGUCNestLevel();

	/* Halfway through the script, the functions that follow DDL do not work. */
	set_config_option("dist_join.propagate_ddl", "off", PGC_SUSET,
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	run_utility(call);
	AtEOXact_GUC(true, nest_level);

	/* The version is cached along with the datanodes. */
	CacheInvalidateRelcacheByRelid(own_relid("node_catalog"));
	CommandCounterIncrement();

	if (!dist_join_propagate_ddl || !schema_is_current())
		return;
	if (datanodes_are_claimed())
		call_as_superuser("SELECT dist_join_internal.update_datanodes()", NIL);
	else
		ereport(NOTICE, errmsg("the update does not reach the datanodes"),
				errhint("dist_join.claim_datanodes() will update them."));
}

/* require_same_library(anchor), of a server that need not be a datanode yet. */
PG_FUNCTION_INFO_V1(dist_join_require_same_library);
Datum
dist_join_require_same_library(PG_FUNCTION_ARGS)
{
	const Datanode *node = datanode_of(PG_GETARG_OID(0));

	require_same_library(
		enlist(node->serverid, mapped_user_for(node, GetUserId()))->session);
	PG_RETURN_VOID();
}
