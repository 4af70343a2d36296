/*
 * storage.c
 *		The forms of ALTER TABLE and ALTER INDEX that say how rows are stored.
 *
 * Core allows a partitioned table no storage parameters, so a distributed table's go to
 * its shards.  They are copied back into its reloptions, where users look for them.  From
 * there they must not reach a dump of the partitioned table, which could not be restored.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/cluster.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "ddl/call.h"
#include "ddl/ddl_plan.h"
#include "ddl/utility.h"

static char *
parameters_text(List *parameters)
{
	StringInfoData text;

	initStringInfo(&text);
	foreach_node (DefElem, parameter, parameters)
	{
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "",
						 quote_qualified_identifier(parameter->defnamespace,
													parameter->defname));
		if (parameter->arg)
			appendStringInfo(&text, " = %s",
							 quote_literal_cstr(defGetString(parameter)));
	}
	return text.data;
}

/* What the datanodes are to be told of a subcommand, or NULL. */
static char *
subcommand_text(const AlterTableCmd *cmd, bool is_copied)
{
	switch (cmd->subtype)
	{
		case AT_SetRelOptions:
			return psprintf("SET (%s)", parameters_text((List *) cmd->def));
		case AT_ResetRelOptions:
			return psprintf("RESET (%s)", parameters_text((List *) cmd->def));
		case AT_SetStatistics:

			/* That of a table's column is in its description. */
			return cmd->name ? NULL
							 : psprintf("ALTER %d SET STATISTICS %d", cmd->num,
										cmd->def ? intVal(cmd->def) : -1);
		case AT_ClusterOn:
			return is_copied
					   ? NULL
					   : psprintf("CLUSTER ON %s", quote_identifier(cmd->name));
		case AT_DropCluster:
			return is_copied ? NULL : "SET WITHOUT CLUSTER";
		default:
			return NULL;
	}
}

/* The statement is about this distributed or replicated table, or an index of it. */
void
plan_storage(DdlPlan *plan, const AlterTableStmt *stmt, Oid table)
{
	bool is_copied = !is_distributed_table(table);
	AlterTableStmt *rest;

	if (!is_copied && !is_leaf_table(table))
		return;

	rest = (AlterTableStmt *) copyObject(stmt);
	rest->cmds = NIL;
	foreach_node (AlterTableCmd, cmd, stmt->cmds)
	{
		char *text = subcommand_text(cmd, is_copied);

		if (text)
			plan->storage_commands = lappend(plan->storage_commands, text);

		/* Since 18, core will not hear that a partitioned table is logged. */
		if (is_copied || cmd->subtype == AT_SetStatistics ||
			(text == NULL && cmd->subtype != AT_SetLogged))
			rest->cmds = lappend(rest->cmds, copyObject(cmd));
	}
	plan->stored = RangeVarGetRelid(stmt->relation, NoLock, false);
	plan->stmt = (Node *) rest;
}

/* Before the extension is dropped, and so no longer steps into dumps. */
void
forget_parameters(void)
{
	if (schema_is_current())
		call_as_superuser(
			"UPDATE pg_class SET reloptions = NULL WHERE reloptions IS NOT NULL "
			"AND oid IN (SELECT relid FROM dist_join.table_catalog WHERE NOT replicated)",
			NIL);
}
