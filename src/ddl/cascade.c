/*
 * cascade.c
 *		Refusing what DROP ... CASCADE would do only because a table is distributed.
 *
 * A plain table loses a column along with its type.  If that is a partition key, core
 * drops the whole table.  Why an object went shows only when the statement is done.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_partitioned_table.h"
#include "commands/extension.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "ddl/cascade.h"
#include "ddl/ddl_plan.h"

typedef struct LostKey
{
	char *table;
	Oid schema;
	char *column;
	Oid type;
	Oid collation;
} LostKey;

Cascade
begin_cascade(const Node *stmt)
{
	bool cascades = (IsA(stmt, DropStmt) &&
					 ((const DropStmt *) stmt)->behavior == DROP_CASCADE) ||
					IsA(stmt, DropOwnedStmt);

	if (!cascades || !datanodes_are_claimed())
		return (Cascade){0};
	return (Cascade){.stmt = stmt, .had_tables = get_managed_tables() != NIL};
}

/* Might the statement drop it whatever its columns are?  Its schema is for later. */
static bool
is_aimed_at(const Node *stmt, Form_pg_class table)
{
	if (OidIsValid(getExtensionOfObject(RelationRelationId, table->oid)))
		return true;
	if (IsA(stmt, DropStmt))
		return ((const DropStmt *) stmt)->removeType == OBJECT_TABLE;
	foreach_node (RoleSpec, role, ((const DropOwnedStmt *) stmt)->roles)
	{
		if (get_rolespec_oid(role, false) == table->relowner)
			return true;
	}
	return false;
}

/* The parent of a partition stays, and is refused for having no key. */
static void
note_table(Cascade *cascade, Oid relid)
{
	HeapTuple class = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	HeapTuple tuple = SearchSysCacheCopy1(PARTRELID, ObjectIdGetDatum(relid));
	Form_pg_partitioned_table partitioning;
	Form_pg_class table;
	LostKey *key;
	int32 typmod;

	if (!HeapTupleIsValid(class) || !HeapTupleIsValid(tuple))
		return;
	table = (Form_pg_class) GETSTRUCT(class);
	partitioning = (Form_pg_partitioned_table) GETSTRUCT(tuple);
	if (partitioning->partstrat != PARTITION_STRATEGY_HASH ||
		table->relispartition || is_aimed_at(cascade->stmt, table))
		return;

	key = palloc(sizeof(LostKey));
	key->table = NameStr(table->relname);
	key->schema = table->relnamespace;
	key->column = get_attname(relid, partitioning->partattrs.values[0], false);
	get_atttypetypmodcoll(relid, partitioning->partattrs.values[0], &key->type,
						  &typmod, &key->collation);
	cascade->keys = lappend(cascade->keys, key);
}

/* Called before a relation goes, or a column of one. */
void
note_cascade(Cascade *cascade, Oid relid, int column)
{
	if (!cascade->had_tables)
		return;
	if (column != 0)
		cascade->shortened = list_append_unique_oid(cascade->shortened, relid);
	else if (is_distributed_table(relid))
		note_table(cascade, relid);
}

static bool
is_gone(int cache, Oid object)
{
	return OidIsValid(object) &&
		   !SearchSysCacheExists1(cache, ObjectIdGetDatum(object));
}

void
check_cascade(const Cascade *cascade)
{
	/* Its servers have gone with it, and so no shard would be dropped. */
	if (cascade->had_tables &&
		!OidIsValid(get_extension_oid("postgres_fdw", true)))
		ereport(
			ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg(
				"cannot drop extension \"postgres_fdw\" while there are tables on the datanodes"),
			errhint(
				"Drop or undistribute them first, or move the extension with ALTER EXTENSION ... SET SCHEMA."));

	foreach_ptr (LostKey, key, cascade->keys)
	{
		if (!is_gone(NAMESPACEOID, key->schema) &&
			(is_gone(TYPEOID, key->type) || is_gone(COLLOID, key->collation)))
			refuse_dropping_key(key->table, key->column);
	}
	foreach_oid (relid, cascade->shortened)
		check_row_type(relid);
}
