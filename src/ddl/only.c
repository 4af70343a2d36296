/*
 * only.c
 *		Letting ONLY in a utility statement reach a table's shards.
 *
 * See planner/only.c for queries.
 */
#include "postgres.h"

#include "catalog/namespace.h"

#include "catalog/cluster.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/config.h"
#include "ddl/utility.h"

/*
 * A dump has ONLY in front of each key and index, and means the partitioned table alone.
 * It is restored before the datanodes are claimed.
 */
static List *
if_propagated(RangeVar *name)
{
	return name && dist_join_propagate_ddl && datanodes_are_claimed()
			   ? list_make1(name)
			   : NIL;
}

/* The names in a statement that may have ONLY before them. */
static List *
table_names(Node *stmt)
{
	switch (nodeTag(stmt))
	{
		case T_AlterTableStmt:
			return if_propagated(((AlterTableStmt *) stmt)->relation);
		case T_IndexStmt:
			return if_propagated(((IndexStmt *) stmt)->relation);
		case T_RenameStmt:
			return if_propagated(((RenameStmt *) stmt)->relation);
		case T_LockStmt:
			return ((LockStmt *) stmt)->relations;
		case T_TruncateStmt:
			return ((TruncateStmt *) stmt)->relations;
		default:
			return NIL;
	}
}

static List *
names_without_shards(Node *stmt)
{
	List *names = NIL;

	foreach_node (RangeVar, name, table_names(stmt))
	{
		if (!name->inh && has_own_shards(RangeVarGetRelid(name, NoLock, true)))
			names = lappend(names, name);
	}
	return names;
}

/* The call itself, or a copy in which no table that has shards is named with ONLY. */
const UtilityCall *
with_shards_included(const UtilityCall *call)
{
	Node *stmt = call->pstmt->utilityStmt;

	if (names_without_shards(stmt) == NIL)
		return call;

	stmt = copyObject(stmt);
	foreach_node (RangeVar, name, names_without_shards(stmt))
		name->inh = true;
	return with_statement(call, stmt);
}
