/*
 * ship_object.c
 *		Which types, functions and operators are the same on a datanode as here.
 *
 * As for postgres_fdw, those are immutable, and built in or part of a listed
 * extension.  Beyond that, the datanodes have whatever the query's tables are
 * made of, and the stable functions that depend only on settings are safe
 * because the fragment carries those.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "nodes/nodeFuncs.h"
#include "tsearch/ts_cache.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "planner/paths/ship.h"
#include "common/portable.h"
#include "common/typewalk.h"

#define EXTENSION_HINT \
	"If it belongs to an extension, list that in the \"extensions\" option of every datanode's server."

static void
note_object(Oid catalog, Oid object)
{
	if (object >= FirstGenbkiObjectId)
		planning->known_objects = list_append_unique_oid(
			list_append_unique_oid(planning->known_objects, object),
			getExtensionOfObject(catalog, object));
}

static bool
note_type(Oid type)
{
	if (type >= FirstGenbkiObjectId)
	{
		note_object(TypeRelationId, type);
		note_object(TypeRelationId, get_array_type(type));
	}
	return false;
}

/*
 * We created this table on the datanodes, so they have all that it is made of.
 * They have its row type only if each of them has a table of that name.
 */
void
note_table_objects(Oid relid, bool is_on_all_nodes)
{
	Relation table = table_open(relid, NoLock);
	TupleDesc desc = RelationGetDescr(table);

	if (is_on_all_nodes)
		planning->known_objects = list_append_unique_oid(
			planning->known_objects, table->rd_rel->reltype);
	for (int i = 0; i < desc->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(desc, i);

		if (column->attisdropped)
			continue;
		if (column->atttypid >= FirstGenbkiObjectId)
			type_contains(column->atttypid, note_type);
		note_object(CollationRelationId, column->attcollation);
	}
	table_close(table, NoLock);
}

static bool
server_lists_extension(Oid serverid, const char *extension)
{
	foreach_node (DefElem, option, GetForeignServer(serverid)->options)
	{
		List *names;

		if (strcmp(option->defname, "extensions") != 0 ||
			!SplitIdentifierString(pstrdup(defGetString(option)), ',', &names))
			continue;
		foreach_ptr (char, name, names)
		{
			if (strcmp(name, extension) == 0)
				return true;
		}
	}
	return false;
}

static bool
exists_on_datanodes(Oid catalog, Oid object)
{
	Oid extension;

	if (object < FirstGenbkiObjectId ||
		((catalog == TypeRelationId || catalog == CollationRelationId) &&
		 list_member_oid(planning->known_objects, object)))
		return true;

	extension = getExtensionOfObject(catalog, object);
	if (!OidIsValid(extension))
		return false;
	if (list_member_oid(planning->known_objects, extension))
		return true;

	foreach_ptr (Datanode, datanode, planning->datanodes)
	{
		if (!server_lists_extension(datanode->serverid,
									get_extension_name(extension)))
			return false;
	}
	return true;
}

static bool
is_plain_type(Oid type)
{
	return type == INT4OID || type == INT8OID || type == BOOLOID ||
		   type == TEXTOID || type == NUMERICOID;
}

bool
can_ship_type(Oid type)
{
	if (is_plain_type(type))
		return true;
	if (type_contains(type, type_names_local_object))
		return refuse("Cast it to text where it is stored.",
					  "values of type %s differ from node to node",
					  format_type_be(type));
	return exists_on_datanodes(TypeRelationId, type) ||
		   refuse(EXTENSION_HINT,
				  "type %s is not known to exist on the datanodes",
				  format_type_be(type));
}

bool
can_ship_collation(Oid collation)
{
	return exists_on_datanodes(CollationRelationId, collation) ||
		   refuse("Give a column of the distributed table this collation.",
				  "collation \"%s\" is not known to exist on the datanodes",
				  get_collation_name(collation));
}

/* Can an expression's value travel from one node to another? */
bool
can_ship_column(Expr *expr)
{
	Oid type = exprType((Node *) expr);

	if (!is_plain_type(type) && get_typtype(type) == TYPTYPE_PSEUDO)
		return refuse("Select its fields one by one.",
					  "a value of type %s cannot be sent",
					  format_type_be(type));
	return can_ship_type(type) &&
		   can_ship_collation(exprCollation((Node *) expr));
}

bool
can_ship_function(Oid function)
{
	char volatility = func_volatile(function);

	if (volatility == PROVOLATILE_VOLATILE ||
		(volatility == PROVOLATILE_STABLE &&
		 !depends_only_on_settings(function)))
		return refuse(
			"Apply it to the result of the join, outside a subquery that ends in OFFSET 0.",
			"function %s is not immutable", format_procedure(function));
	if (is_node_dependent(function))
		return refuse(
			"Apply it to the result of the join, outside a subquery that ends in OFFSET 0.",
			"function %s gives other results on other nodes",
			format_procedure(function));
	return exists_on_datanodes(ProcedureRelationId, function) ||
		   refuse(EXTENSION_HINT,
				  "function %s is not known to exist on the datanodes",
				  format_procedure(function));
}

bool
can_ship_operator(Oid operator)
{
	return exists_on_datanodes(OperatorRelationId, operator) ||
		   refuse(EXTENSION_HINT,
				  "operator %s is not known to exist on the datanodes",
				  format_operator(operator));
}

/* Without a cast that was created here, a datanode might convert through text. */
bool
can_ship_cast(Oid source, Oid target)
{
	Oid cast = GetSysCacheOid2(CASTSOURCETARGET, Anum_pg_cast_oid,
							   ObjectIdGetDatum(getBaseType(source)),
							   ObjectIdGetDatum(getBaseType(target)));

	/* The OIDs of built-in casts come after those of other built-in objects. */
	return cast < FirstUnpinnedObjectId ||
		   exists_on_datanodes(CastRelationId, cast) ||
		   refuse(
			   EXTENSION_HINT,
			   "the cast from %s to %s is not known to exist on the datanodes",
			   format_type_be(source), format_type_be(target));
}

/* Is it one of initdb's, and has it been given no dictionary that is not? */
bool
is_standard_search_config(Oid config)
{
	const TSConfigCacheEntry *entry;

	if (config >= FirstNormalObjectId ||
		!SearchSysCacheExists1(TSCONFIGOID, ObjectIdGetDatum(config)))
		return false;

	entry = lookup_ts_config_cache(config);
	for (int token = 0; token < entry->lenmap; token++)
	{
		for (int i = 0; i < entry->map[token].len; i++)
		{
			if (entry->map[token].dictIds[i] >= FirstNormalObjectId)
				return false;
		}
	}
	return true;
}
