/*
 * domain.c
 *		Checking the rows of the shards against a domain's new constraint.
 *
 * Core skips foreign tables.  The distinct values come here, because the constraint is
 * to run with the rights of whoever adds it, and may need the coordinator's tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/settings.h"
#include "ddl/objects.h"
#include "objects/needs.h"
#include "transaction/command.h"
#include "write/access.h"
#include "write/read_as_owner.h"

#define FETCH_ROWS 1000

typedef struct Validation
{
	ExprState *check;
	ExprContext *context;
	Oid base_type;
} Validation;

/* InvalidOid if there is no such type, which is for core to report. */
Oid
altered_domain(const AlterDomainStmt *stmt)
{
	return LookupTypeNameOid(NULL, makeTypeNameFromNameList(stmt->typeName),
							 true);
}

List *
validated_checks(Oid domain)
{
	List *validated = NIL;

	foreach_oid (check, OidIsValid(domain) ? domain_checks(domain) : NIL)
	{
		if (is_validated(check))
			validated = lappend_oid(validated, check);
	}
	return validated;
}

static bool
passes(const Validation *validation, char *text)
{
	ExprContext *context = validation->context;
	int settings = push_input_settings();
	Oid input;
	Oid parameter;

	getTypeInputInfo(validation->base_type, &input, &parameter);
	context->domainValue_datum =
		text ? OidInputFunctionCall(input, text, parameter, -1) : (Datum) 0;
	context->domainValue_isNull = text == NULL;
	pop_settings(settings);
	return ExecCheck(validation->check, context);
}

static void
validate_shard(const Validation *validation, Relation rel, AttrNumber attnum,
			   const Datanode *node)
{
	MemoryContext batch_context = AllocSetContextCreate(
		CurrentMemoryContext, "dist_join domain", ALLOCSET_DEFAULT_SIZES);
	Oid relid = RelationGetRelid(rel);
	Oid userid = upkeep_user(relid);
	char *name = qualified_name(relid);
	char *column = get_attname(relid, attnum, false);
	char *fetch = read_as_owner_command(
		name, psprintf("FETCH %d FROM dist_join_values", FETCH_ROWS),
		CreateTemplateTupleDesc(1), WHOLE_VALUES);
	int count;

	/* Unlike a cast to text, format() gives what the input function reads. */
	run_script(
		node, userid,
		as_owner_command(
			name,
			psprintf(
				"DECLARE dist_join_values NO SCROLL CURSOR FOR SELECT DISTINCT "
				"CASE num_nulls(%1$s) WHEN 0 THEN format('%%s', %1$s) COLLATE \"C\" END "
				"FROM %2$s",
				quote_identifier(column), name)));
	do
	{
		MemoryContext caller = MemoryContextSwitchTo(batch_context);
		List *rows = run_script(node, userid, fetch);

		foreach_ptr (List, row, rows)
		{
			if (!passes(validation, linitial(row)))
				ereport(
					ERROR, errcode(ERRCODE_CHECK_VIOLATION),
					errmsg(
						"column \"%s\" of table \"%s\" contains values that violate the new constraint",
						column, RelationGetRelationName(rel)),
					errtablecol(rel, attnum));
		}
		count = list_length(rows);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(batch_context);
		ResetExprContext(validation->context);
	} while (count == FETCH_ROWS);
	run_script(node, userid, "CLOSE dist_join_values");
	MemoryContextDelete(batch_context);
}

/* Writers are kept out, as core keeps them out of a plain table. */
static void
validate_column(const Validation *validation, Oid relid, AttrNumber attnum)
{
	Relation rel = try_table_open(relid, ShareLock);
	PartitionDesc shards;

	if (rel == NULL)
		return;
	shards =
		is_leaf_table(relid) && SearchSysCacheExistsAttName(
									relid, get_attname(relid, attnum, false))
			? RelationGetPartitionDesc(rel, false)
			: NULL;
	for (int i = 0; shards && i < shards->nparts; i++)
		validate_shard(validation, rel, attnum, datanode_of(shards->oids[i]));
	table_close(rel, NoLock);
}

/* Core has refused if the domain is inside some other type of a column. */
static void
validate_columns(const Validation *validation, Oid domain)
{
	check_stack_depth();
	foreach_ptr (FormData_pg_depend, row,
				 dependencies(TypeRelationId, domain, true))
	{
		if (row->classid == TypeRelationId &&
			get_typtype(row->objid) == TYPTYPE_DOMAIN &&
			GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype,
							ObjectIdGetDatum(row->objid)) == domain)
			validate_columns(validation, row->objid);
		else if (row->classid == RelationRelationId && row->objsubid > 0 &&
				 is_distributed_table(row->objid))
			validate_column(validation, row->objid, row->objsubid);
	}
}

void
validate_on_shards(Oid domain, Oid constraint)
{
	HeapTuple tuple =
		SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));
	EState *estate = CreateExecutorState();
	Validation validation = {.context = GetPerTupleExprContext(estate),
							 .base_type = getBaseType(domain)};
	bool isnull;
	Datum tree;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", constraint);
	tree =
		SysCacheGetAttr(CONSTROID, tuple, Anum_pg_constraint_conbin, &isnull);
	validation.check =
		ExecPrepareExpr(stringToNode(TextDatumGetCString(tree)), estate);
	validate_columns(&validation, domain);
	FreeExecutorState(estate);
}
