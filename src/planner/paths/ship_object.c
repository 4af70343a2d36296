/*
 * ship_object.c
 *		Which types, functions and operators are the same on a datanode as here.
 *
 * Those are immutable, and built in, part of a listed extension, or ones that we can
 * keep alike there.  Beyond that, the datanodes have whatever the query's tables are
 * made of, and the stable functions that depend only on settings are safe
 * because the fragment carries those.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "common/partial_state.h"
#include "common/portable.h"
#include "common/typewalk.h"
#include "objects/body.h"
#include "objects/kept.h"
#include "planner/paths/ship.h"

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

/* Of a table that we did not make, a datanode may have columns of other types. */
void
note_foreign_columns(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	TupleDesc desc = RelationGetDescr(table);

	for (int i = 0; i < desc->natts; i++)
		planning->doubtful_objects = list_concat_unique_oid(
			planning->doubtful_objects,
			list_make2_oid(TupleDescAttr(desc, i)->atttypid,
						   TupleDescAttr(desc, i)->attcollation));
	planning->approved_objects = NIL;
	table_close(table, NoLock);
}

/* The datanodes may come to act as this role, such as a view's owner. */
void
note_acting_role(Oid role)
{
	if (OidIsValid(role) && !list_member_oid(planning->roles, role))
	{
		planning->roles = lappend_oid(planning->roles, role);
		planning->approved_objects = NIL;
	}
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
is_known(Oid catalog, Oid object)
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

/* Where one server would raise an error, the coordinator is to raise it. */
static bool
has_rights(const Terms *terms, Oid role)
{
	foreach_oid (function, terms->functions)
	{
		Oid author = GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner,
									 ObjectIdGetDatum(function));

		if (function_aclcheck(function, role) != ACLCHECK_OK)
			return refuse(
				"Grant it EXECUTE.", "role \"%s\" may not call function %s",
				GetUserNameFromId(role, false), format_procedure(function));
		if (role != GetUserId() && !has_privs_of_role(author, role))
			return refuse(
				"Read the table with your own rights, or give the function to that role.",
				"function %s would run with the rights of role \"%s\"",
				format_procedure(function), GetUserNameFromId(role, false));
	}
	foreach_oid (schema, terms->schemas)
	{
		if (schema_aclcheck(schema, role) != ACLCHECK_OK)
			return refuse(
				"Grant it USAGE.", "role \"%s\" may not use schema \"%s\"",
				GetUserNameFromId(role, false), get_namespace_name(schema));
	}
	return true;
}

/* Do bare names in functions mean to this session what they do on the datanodes? */
static bool
has_same_path(const Terms *terms)
{
	List *path = fetch_search_path(true);

	return (list_difference_oid(terms->path, path) == NIL &&
			equal(list_difference_oid(terms->rivals, path), terms->rivals)) ||
		   refuse(
			   "Qualify the names in it, or give it a search_path of its own.",
			   "a function depends on the search path");
}

static bool
can_provide(Oid catalog, Oid object)
{
	Terms terms = terms_of(catalog, object);

	if (terms.impurity)
		return refuse(
			"Only what is immutable throughout, and reads no table, is sent to the datanodes.",
			"%s", terms.impurity);

	planning->depends_on_role = true;
	foreach_oid (role, lappend_oid(list_copy(planning->roles), GetUserId()))
	{
		if (!has_rights(&terms, role))
			return false;
	}
	return has_same_path(&terms) &&
		   (ensure_on_datanodes(catalog, object) ||
			refuse("The coordinator's log has the reason.",
				   "%s could not be put on the datanodes",
				   getObjectDescription(make_address(catalog, object), false)));
}

static bool
exists_on_datanodes(Oid catalog, Oid object)
{
	MemoryContext caller;

	if (planning->trusts_objects || is_known(catalog, object))
		return true;
	if (planning->has_other_tables ||
		list_member_oid(planning->doubtful_objects, object))
		return refuse(
			"If it belongs to an extension, list that in the \"extensions\" option of every datanode's server.",
			"%s is not known to exist on the datanodes",
			getObjectDescription(make_address(catalog, object), false));

	/* We are asked again while the SQL is written, under another search path. */
	foreach_ptr (ObjectAddress, approved, planning->approved_objects)
	{
		if (approved->classId == catalog && approved->objectId == object)
			return true;
	}
	if (!can_provide(catalog, object))
		return false;

	caller = MemoryContextSwitchTo(planning->context);
	planning->approved_objects =
		lappend(planning->approved_objects, make_address(catalog, object));
	MemoryContextSwitchTo(caller);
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
	return exists_on_datanodes(TypeRelationId, type);
}

bool
can_ship_collation(Oid collation)
{
	return exists_on_datanodes(CollationRelationId, collation);
}

/* Can an expression's value travel from one node to another? */
bool
can_ship_column(Expr *expr)
{
	Oid type = exprType((Node *) expr);

	if (IsA(expr, Aggref) && is_partial_state(type))
		return true;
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
	return exists_on_datanodes(ProcedureRelationId, function);
}

bool
can_ship_operator(Oid opno)
{
	return exists_on_datanodes(OperatorRelationId, opno);
}

/*
 * A datanode goes by its cast between two types, which must be ours.  That must also be
 * the one that the expression has: it may be newer than a view, or than a conversion
 * that a PL has made through text.
 */
static bool
can_ship_conversion(Oid source, Oid target, const Node *expr)
{
	HeapTuple tuple = SearchSysCacheCopy2(
		CASTSOURCETARGET, ObjectIdGetDatum(getBaseType(source)),
		ObjectIdGetDatum(getBaseType(target)));
	Form_pg_cast cast = tuple ? (Form_pg_cast) GETSTRUCT(tuple) : NULL;

	/* The OIDs of built-in casts come after those of other built-in objects. */
	if (cast == NULL || cast->oid < FirstUnpinnedObjectId)
		return true;
	if (expr && (IsA(expr, FuncExpr)
					 ? cast->castfunc != ((const FuncExpr *) expr)->funcid
					 : cast->castmethod != (IsA(expr, CoerceViaIO)
												? COERCION_METHOD_INOUT
												: COERCION_METHOD_BINARY)))
		return refuse(
			"Create the view or rule anew.",
			"the cast from %s to %s is not the one that SQL would now find",
			format_type_be(source), format_type_be(target));
	return exists_on_datanodes(CastRelationId, cast->oid);
}

bool
can_ship_cast(const Node *cast, const Node *input)
{
	return can_ship_conversion(exprType(input), exprType(cast), cast);
}

bool
can_ship_cast_to_json(Oid type)
{
	return can_ship_conversion(type, JSONOID, NULL);
}

/* One of initdb's that has been altered would be another one on a datanode. */
bool
can_ship_search_config(Oid config)
{
	return is_standard_search_config(config) ||
		   (config >= FirstNormalObjectId &&
			exists_on_datanodes(TSConfigRelationId, config));
}
