/*
 * needs.c
 *		The users' own objects that a datanode needs for a table or an object.
 *
 * Some must be there before an object can be created, and are visited first.
 * Others, such as what a function calls, can follow it.  Only those can form
 * circles.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_amproc.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_index.h"
#include "catalog/pg_language.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "common/portable.h"
#include "common/typewalk.h"
#include "objects/body.h"
#include "objects/needs.h"

typedef struct Walk
{
	Closure closure;
	ObjectAddresses *seen;
	List *later; /* ObjectAddresses yet to be visited */
	Need *current;
	bool has_expressions; /* which may have casts in them */
	bool has_bodies;	  /* which may have any cast in them */
	bool computes;		  /* must a shard make values of the types by itself? */
	bool hides_sql;		  /* has some function SQL that we cannot see? */
	bool is_probe;		  /* for is_withheld() or may_run_hidden_sql() */
} Walk;

static void visit(Walk *walk, Oid class, Oid object);
static Closure finish(Walk *walk);

/* The rows of pg_depend that lead from an object, or to it. */
List *
dependencies(Oid class, Oid object, bool to_it)
{
	Relation rel = table_open(DependRelationId, AccessShareLock);
	List *rows = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0],
				to_it ? Anum_pg_depend_refclassid : Anum_pg_depend_classid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1],
				to_it ? Anum_pg_depend_refobjid : Anum_pg_depend_objid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
	scan = systable_beginscan(
		rel, to_it ? DependReferenceIndexId : DependDependerIndexId, true, NULL,
		2, keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return rows;
}

/* Copies of a catalog's rows with an OID from first to last in an index's first column. */
static List *
catalog_rows(Oid catalog, Oid index, AttrNumber column, Oid first, Oid last)
{
	Relation rel = table_open(catalog, AccessShareLock);
	List *rows = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], column, BTGreaterEqualStrategyNumber, F_OIDGE,
				ObjectIdGetDatum(first));
	ScanKeyInit(&keys[1], column, BTLessEqualStrategyNumber, F_OIDLE,
				ObjectIdGetDatum(last));
	scan = systable_beginscan(rel, index, true, NULL, 2, keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return rows;
}

static List *
users_casts(void)
{
	List *casts = NIL;

	foreach_ptr (HeapTupleData, tuple,
				 catalog_rows(CastRelationId, CastOidIndexId, Anum_pg_cast_oid,
							  FirstNormalObjectId, OID_MAX))
		casts = lappend(casts, GETSTRUCT(tuple));
	return casts;
}

/*
 * A range's constructors keep their names when it is renamed.  An extension's function
 * with bare names needs a search path, which a datanode's session lacks.
 */
static bool
is_sent_by_itself(Oid function)
{
	Body body;

	if (function < FirstNormalObjectId)
		return false;
	if (!OidIsValid(getExtensionOfObject(ProcedureRelationId, function)))
		return true;
	body = read_body(function);
	return body.schemas != NIL && !body.may_read && !OidIsValid(body.unshared);
}

/* What is created as one with an object: its extension, an array's element, ... */
static ObjectAddress
whole_object(Oid class, Oid object)
{
	if (class == RelationRelationId &&
		get_rel_relkind(object) == RELKIND_COMPOSITE_TYPE)
		return whole_object(TypeRelationId, get_rel_type_id(object));

	/* It comes with its range type, but is renamed by itself. */
	if (class == TypeRelationId && type_is_multirange(object) &&
		!OidIsValid(getExtensionOfObject(class, object)))
		return *make_address(class, object);

	if (class == ProcedureRelationId && is_sent_by_itself(object))
		return *make_address(class, object);

	foreach_ptr (FormData_pg_depend, row,
				 object >= FirstNormalObjectId && class != RelationRelationId
					 ? dependencies(class, object, false)
					 : NIL)
	{
		if (row->refobjid >= FirstNormalObjectId &&
			(row->deptype == DEPENDENCY_EXTENSION ||
			 (row->deptype == DEPENDENCY_INTERNAL &&
			  row->refclassid != RelationRelationId)))
			return whole_object(row->refclassid, row->refobjid);
	}
	return *make_address(class, object);
}

static char *
describe(const ObjectAddress *address)
{
	char *description = getObjectDescription(address, true);

	return description ? description : "a dropped object";
}

static void
note_declaration(Walk *walk, const char *reason)
{
	if (walk->closure.impurity == NULL)
		walk->closure.impurity =
			psprintf("%s %s", describe(&walk->current->address), reason);
}

static void
note_impurity(Walk *walk, const char *reason)
{
	note_declaration(walk, reason);
	walk->closure.is_local = true;
}

static void
note_obstacle(Walk *walk, const char *reason, const char *remedy)
{
	note_impurity(walk, reason);
	walk->current->obstacle = psprintf(
		"The %s %s: %s.", describe(&walk->current->address), reason, remedy);
}

static void
note_table(Walk *walk, Oid relid)
{
	note_obstacle(walk,
				  psprintf("uses %s, which only the coordinator has whole",
						   describe(make_address(RelationRelationId, relid))),
				  "call it from a trigger instead");
}

static void
note_unshared(Walk *walk, Oid function)
{
	const char *name = get_func_name(function);

	if (uses_default_search_config(function))
		note_obstacle(walk,
					  psprintf("calls %s() without a configuration", name),
					  "name one");
	else
		note_obstacle(
			walk,
			psprintf("calls %s(), which has another result on a datanode",
					 name),
			"call it from a trigger instead");
}

static void
visit_later(Walk *walk, Oid class, Oid object)
{
	walk->later = lappend(walk->later, make_address(class, object));
}

typedef void (*Visitor)(Walk *walk, Oid class, Oid object);

static void
visit_dependencies(Walk *walk, Oid class, Oid object, Visitor visitor)
{
	foreach_ptr (FormData_pg_depend, row, dependencies(class, object, false))
	{
		if (row->deptype == DEPENDENCY_AUTO_EXTENSION)
			continue;
		if (row->refclassid != RelationRelationId ||
			get_rel_relkind(row->refobjid) == RELKIND_COMPOSITE_TYPE)
			visitor(walk, row->refclassid, row->refobjid);
		else if (walk->current && class != RelationRelationId)
			note_table(walk, row->refobjid);
	}
}

/* Also a callback for check_functions_in_node(). */
static bool
check_builtin(Oid function, void *walk)
{
	if (OidIsValid(function) && function < FirstNormalObjectId &&
		!is_portable_builtin(function))
		note_impurity(walk, psprintf("calls %s", format_procedure(function)));
	if (is_unshared_builtin(function))
		note_unshared(walk, function);
	return false;
}

static bool
is_domain(Oid type)
{
	return get_typtype(type) == TYPTYPE_DOMAIN;
}

/* A superuser creates objects on the datanodes, and must run no domain's checks. */
static void
check_constant(Walk *walk, Oid type)
{
	if (type_contains(type, is_domain))
		note_obstacle(walk, "has a constant with a domain's values in it",
					  "write that with ARRAY or ROW");
	else if (type != REGCONFIGOID && type != REGDICTIONARYOID &&
			 type_names_local_object(type))
		note_impurity(walk, "has a constant that differs from node to node");
}

static bool
check_expression(Node *node, Walk *walk)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, check_expression, walk,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			note_impurity(walk, "reads a table");
		return false;
	}

	if (IsA(node, SQLValueFunction))
		note_impurity(walk, "asks the session or the clock");
	else if (IsA(node, Const) && !((Const *) node)->constisnull)
		check_constant(walk, ((Const *) node)->consttype);
	else if (loses_operator(node))
		note_obstacle(
			walk,
			"has an extension's type under IS DISTINCT FROM, NULLIF, CASE or ROW",
			"write that with = and IS NULL");
	else if (!IsA(node, CoerceViaIO))
		check_functions_in_node(node, check_builtin, walk);
	return expression_tree_walker(node, check_expression, walk);
}

static Node *
stored_expression(int cache, Oid object, AttrNumber column)
{
	HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(object));
	bool isnull = true;
	Datum tree = tuple ? SysCacheGetAttr(cache, tuple, column, &isnull) : 0;

	return isnull ? NULL : stringToNode(TextDatumGetCString(tree));
}

static void
check_stored_expression(Walk *walk, int cache, Oid object, AttrNumber column)
{
	Node *expr = stored_expression(cache, object, column);

	walk->has_expressions |= expr != NULL;
	check_expression(expr, walk);
}

static void
check_aggregate(Walk *walk, Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));
	Form_pg_aggregate aggregate;

	if (!HeapTupleIsValid(tuple))
		return;
	aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	check_builtin(aggregate->aggtransfn, walk);
	check_builtin(aggregate->aggfinalfn, walk);
	if (!heap_attisnull(tuple, Anum_pg_aggregate_agginitval, NULL))
		check_constant(walk, aggregate->aggtranstype);
	if (!heap_attisnull(tuple, Anum_pg_aggregate_aggminitval, NULL))
		check_constant(walk, aggregate->aggmtranstype);
}

/* Returns its body, which a member of an extension has too. */
static Body
check_function(Walk *walk, Form_pg_proc function)
{
	Body body = read_body(function->oid);

	if (function->provolatile != PROVOLATILE_IMMUTABLE)
		note_declaration(walk, "is not immutable");
	if (function->prosecdef)
		note_declaration(walk, "is SECURITY DEFINER");
	if (body.impurity)
		note_impurity(walk, body.impurity);
	walk->closure.functions =
		list_append_unique_oid(walk->closure.functions, function->oid);
	return body;
}

static bool
may_run_hidden_sql(Oid function)
{
	Walk probe = {.seen = new_object_addresses(), .is_probe = true};

	visit(&probe, ProcedureRelationId, function);
	finish(&probe);
	return probe.hides_sql;
}

static void
visit_function(Walk *walk, Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	Closure *closure = &walk->closure;
	Form_pg_proc form;
	Body body;

	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	body = check_function(walk, form);
	if (OidIsValid(body.table))
		note_table(walk, body.table);
	if (OidIsValid(body.unshared))
		note_unshared(walk, body.unshared);

	/* It would take the error for reading a table for an answer. */
	walk->hides_sql |= body.hides_sql;
	if (body.catches && !walk->is_probe && may_run_hidden_sql(function))
		note_obstacle(
			walk,
			"may catch the errors of dynamic SQL, which cannot read tables on a datanode",
			"call it from a trigger instead");

	/* On the datanodes it belongs to a superuser. */
	if (form->prosecdef && !superuser_arg(form->proowner))
		note_obstacle(walk, "is SECURITY DEFINER, and not a superuser's",
					  "make it SECURITY INVOKER");
	check_stored_expression(walk, PROCOID, function, Anum_pg_proc_prosqlbody);
	check_stored_expression(walk, PROCOID, function,
							Anum_pg_proc_proargdefaults);
	check_aggregate(walk, function);

	walk->later = list_concat(walk->later, body.needs);
	walk->has_bodies |= form->prolang != INTERNALlanguageId &&
						form->prolang != ClanguageId &&
						heap_attisnull(tuple, Anum_pg_proc_prosqlbody, NULL);
	closure->schemas = list_concat_unique_oid(closure->schemas, body.schemas);
	closure->rivals = list_concat_unique_oid(closure->rivals, body.rivals);
	visit_dependencies(walk, ProcedureRelationId, function, visit);
}

static bool
is_check(Oid constraint)
{
	HeapTuple tuple =
		SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));

	return tuple &&
		   ((Form_pg_constraint) GETSTRUCT(tuple))->contype == CONSTRAINT_CHECK;
}

/* The OIDs of a domain's own CHECK constraints. */
List *
domain_checks(Oid domain)
{
	List *checks = NIL;

	foreach_ptr (FormData_pg_depend, row,
				 dependencies(TypeRelationId, domain, true))
	{
		if (row->classid == ConstraintRelationId &&
			row->deptype == DEPENDENCY_AUTO && is_check(row->objid))
			checks = lappend_oid(checks, row->objid);
	}
	return checks;
}

static void
visit_check(Walk *walk, Oid constraint)
{
	check_stored_expression(walk, CONSTROID, constraint,
							Anum_pg_constraint_conbin);
	visit_dependencies(walk, ConstraintRelationId, constraint, visit_later);
}

/*
 * The coordinator checks each value that it puts into a domain.  So the datanodes can
 * do without a constraint that needs its tables or its session.
 */
static bool
is_withheld(Oid constraint)
{
	Need need = {*make_address(ConstraintRelationId, constraint)};
	Walk probe = {
		.seen = new_object_addresses(), .current = &need, .is_probe = true};

	visit_check(&probe, constraint);
	return finish(&probe).is_local;
}

/* Datanodes get no domain check that is NOT VALID: old values could no longer travel. */
bool
is_validated(Oid constraint)
{
	HeapTuple tuple =
		SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));

	return tuple && ((Form_pg_constraint) GETSTRUCT(tuple))->convalidated;
}

/* Is it a domain, or over one, whose values only the coordinator can check? */
bool
has_withheld_check(Oid type)
{
	for (; is_domain(type);
		 type = GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype,
								ObjectIdGetDatum(type)))
	{
		foreach_oid (constraint, domain_checks(type))
		{
			if (!is_validated(constraint) || is_withheld(constraint))
				return true;
		}
	}
	return false;
}

/* Its default is the coordinator's business. */
static void
visit_domain(Walk *walk, Form_pg_type domain)
{
	visit(walk, TypeRelationId, domain->typbasetype);
	visit(walk, CollationRelationId, domain->typcollation);
	foreach_oid (constraint, domain_checks(domain->oid))
	{
		const char *reason =
			is_validated(constraint)
				? "has a check that only the coordinator can make"
				: "has a check that is NOT VALID";

		if (walk->is_probe ||
			(is_validated(constraint) && !is_withheld(constraint)))
			visit_check(walk, constraint);
		else if (walk->computes)
			note_obstacle(
				walk, reason,
				"use its base type in generated columns, checks and indexes");
		else
			note_impurity(walk, reason);
	}
}

static void
visit_columns(Walk *walk, Oid relid, bool only_generated)
{
	foreach_ptr (FormData_pg_depend, row,
				 dependencies(RelationRelationId, relid, false))
	{
		if (row->objsubid > 0 && row->refclassid != RelationRelationId &&
			(!only_generated || get_attgenerated(relid, row->objsubid)))
			visit(walk, row->refclassid, row->refobjid);
	}
}

/* A base type cannot be created for the user, so what it is made of is no matter. */
static void
visit_type(Walk *walk, Oid type)
{
	HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));
	Form_pg_type form;

	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_type) GETSTRUCT(tuple);
	visit(walk, NamespaceRelationId, form->typnamespace);
	if (form->typtype == TYPTYPE_DOMAIN)
		visit_domain(walk, form);
	else if (form->typtype == TYPTYPE_COMPOSITE)
	{
		if (get_rel_relkind(form->typrelid) != RELKIND_COMPOSITE_TYPE)
			note_declaration(walk, "is the row type of a table");
		visit_columns(walk, form->typrelid, false);
	}
	else if (form->typtype == TYPTYPE_MULTIRANGE)
		visit(walk, TypeRelationId, get_multirange_range(type));
	else if (form->typtype == TYPTYPE_RANGE)
	{
		visit_dependencies(walk, TypeRelationId, type, visit);
		visit_later(walk, TypeRelationId, get_range_multirange(type));
	}

	/* These say how its values are sorted and grouped. */
	foreach_ptr (FormData_pg_depend, row,
				 dependencies(TypeRelationId, type, true))
	{
		if (row->classid == OperatorClassRelationId &&
			(row->objid == GetDefaultOpClass(type, BTREE_AM_OID) ||
			 row->objid == GetDefaultOpClass(type, HASH_AM_OID)))
			visit_later(walk, row->classid, row->objid);
	}
}

/* The operators and functions of an operator class or family. */
static void
visit_members(Walk *walk, Oid class, Oid object, Visitor visitor)
{
	foreach_ptr (FormData_pg_depend, row, dependencies(class, object, true))
	{
		if (row->classid == AccessMethodOperatorRelationId ||
			row->classid == AccessMethodProcedureRelationId)
			visit_dependencies(walk, row->classid, row->objid, visitor);
	}
}

/* A datanode looks for how to hash or sort by an operator in its families. */
static void
visit_operator(Walk *walk, Oid op)
{
	CatCList *uses = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(op));
	Oid partners[] = {get_commutator(op), get_negator(op)};

	for (int i = 0; i < uses->n_members; i++)
		visit_later(
			walk, OperatorFamilyRelationId,
			((Form_pg_amop) GETSTRUCT(&uses->members[i]->tuple))->amopfamily);
	ReleaseSysCacheList(uses);

	check_builtin(get_opcode(op), walk);
	for (int i = 0; i < lengthof(partners); i++)
	{
		if (OidIsValid(get_opcode(partners[i])))
			visit_later(walk, OperatorRelationId, partners[i]);
	}
}

static void
check_cast(Walk *walk, Oid cast)
{
	foreach_ptr (FormData_pg_cast, form, users_casts())
	{
		if (form->oid == cast)
			check_builtin(form->castfunc, walk);
	}
}

/* An extension's C functions may read its tables, which have other rows on a datanode. */
static void
check_extension(Walk *walk, Oid extension)
{
	foreach_ptr (FormData_pg_depend, row,
				 dependencies(ExtensionRelationId, extension, true))
	{
		if (row->classid == RelationRelationId &&
			get_rel_relkind(row->objid) == RELKIND_RELATION)
			note_declaration(walk, "has tables of its own");
	}
}

static void
visit_parts(Walk *walk, Oid class, Oid object)
{
	if (class == ProcedureRelationId)
		visit_function(walk, object);
	else if (class == TypeRelationId)
		visit_type(walk, object);
	else if (class == TSConfigRelationId && object < FirstNormalObjectId)
		note_obstacle(walk, "is built in, and has been altered",
					  "alter a copy of it instead");
	else if (class != NamespaceRelationId)
		visit_dependencies(walk, class, object, visit);

	if (class == OperatorRelationId)
		visit_operator(walk, object);
	else if (class == CastRelationId)
		check_cast(walk, object);
	else if (class == ExtensionRelationId)
		check_extension(walk, object);
	else if (class == OperatorClassRelationId)
		visit_members(walk, class, object, visit);
	else if (class == OperatorFamilyRelationId)
		visit_members(walk, class, object, visit_later);
}

/* The datanodes have it, or else no command of ours could give it to them. */
static bool
is_taken_for_granted(Walk *walk, ObjectAddress address)
{
	Oid object = address.objectId;
	const char *name = NULL;

	if (object < FirstNormalObjectId && address.classId == TSConfigRelationId)
		return is_standard_search_config(object);
	if (object < FirstNormalObjectId)
		return address.classId != NamespaceRelationId ||
			   object != PG_PUBLIC_NAMESPACE;

	if (address.classId == NamespaceRelationId && isAnyTempNamespace(object))
	{
		if (walk->current)
			note_obstacle(walk, "is temporary", "create it in another schema");
		return true;
	}
	if (address.classId == NamespaceRelationId)
		name = get_namespace_name(object);
	else if (address.classId == ExtensionRelationId)
		name = get_extension_name(object);
	else if (address.classId != TypeRelationId ||
			 get_table_kind(get_typ_typrelid(object)) == TABLE_LOCAL)
		return false;
	if (name && strncmp(name, "dist_join", 9) != 0 &&
		strcmp(name, "postgres_fdw") != 0)
		return false;

	/* A table's shards could not be made anew if anything depended on them. */
	if (walk->closure.impurity == NULL)
		walk->closure.impurity =
			psprintf("%s is not for other objects on the datanodes to use",
					 describe(&address));
	return true;
}

/* It comes with its extension, as that has it, but must still be fit for a query. */
static void
check_member(Walk *walk, Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	Need *outer = walk->current;
	Need member = {*make_address(ProcedureRelationId, function)};

	walk->current = &member;
	if (tuple &&
		check_function(walk, (Form_pg_proc) GETSTRUCT(tuple)).schemas != NIL)
		note_declaration(walk, "depends on the search path");
	walk->current = outer;
}

static void
visit(Walk *walk, Oid class, Oid object)
{
	ObjectAddress address = whole_object(class, object);
	Need *outer = walk->current;
	Need *need;

	check_stack_depth();
	if (address.classId == ExtensionRelationId && class == ProcedureRelationId)
		check_member(walk, object);
	else if (address.classId == ExtensionRelationId &&
			 class == OperatorRelationId)
		check_member(walk, get_opcode(object));
	if (object_address_present(&address, walk->seen) ||
		is_taken_for_granted(walk, address))
		return;

	add_exact_object_address(&address, walk->seen);
	need = palloc0(sizeof(Need));
	need->address = address;
	walk->current = need;
	visit_parts(walk, address.classId, address.objectId);
	walk->current = outer;
	walk->closure.needs = lappend(walk->closure.needs, need);
}

static bool
has_type(const Walk *walk, Oid type)
{
	ObjectAddress address = whole_object(TypeRelationId, type);

	return type < FirstNormalObjectId ||
		   object_address_present(&address, walk->seen);
}

/* Could something that the walk has come to use a cast? */
static bool
may_use_cast(const Walk *walk, const FormData_pg_cast *cast)
{
	if (!has_type(walk, cast->castsource) || !has_type(walk, cast->casttarget))
		return false;
	return walk->has_bodies ||
		   (walk->has_expressions &&
			(cast->castfunc < FirstNormalObjectId ||
			 list_member_oid(walk->closure.functions, cast->castfunc)));
}

/* A cast is in no one's dependencies, so whatever could use one needs it. */
static Closure
finish(Walk *walk)
{
	int count;

	do
	{
		count = list_length(walk->closure.needs);
		foreach_ptr (ObjectAddress, address, walk->later)
			visit(walk, address->classId, address->objectId);
		walk->later = NIL;
		foreach_ptr (FormData_pg_cast, cast, users_casts())
		{
			if (may_use_cast(walk, cast))
				visit(walk, CastRelationId, cast->oid);
		}
	} while (count < list_length(walk->closure.needs));
	return walk->closure;
}

/* The object itself is among its needs. */
Closure
closure_of(Oid class, Oid object)
{
	Walk walk = {.seen = new_object_addresses()};

	visit(&walk, class, object);
	return finish(&walk);
}

/* The types of which an expression makes values.  Those of its constants are checked. */
static bool
visit_coercions(Node *node, Walk *walk)
{
	if (node == NULL)
		return false;
	if (IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO))
		visit(walk, TypeRelationId, exprType(node));
	walk->has_expressions = true;
	return expression_tree_walker(node, visit_coercions, walk);
}

/* What a part of a table names, leaving out the tables, keys and schemas. */
static void
visit_part(Walk *walk, Oid class, Oid object)
{
	foreach_ptr (FormData_pg_depend, row, dependencies(class, object, false))
	{
		Oid needed = row->refclassid;

		if (needed != RelationRelationId && needed != ConstraintRelationId &&
			needed != NamespaceRelationId && needed != ExtensionRelationId &&
			row->objsubid == 0 && !(walk->computes && needed == TypeRelationId))
			visit(walk, needed, row->refobjid);
	}
}

static void
visit_indexes(Walk *walk, Oid relid, bool as_copy)
{
	foreach_ptr (HeapTupleData, tuple,
				 catalog_rows(IndexRelationId, IndexIndrelidIndexId,
							  Anum_pg_index_indrelid, relid, relid))
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);
		Oid id = index->indexrelid;

		if (index->indisexclusion && (as_copy || !index->indisunique))
			continue;
		visit_coercions(
			stored_expression(INDEXRELID, id, Anum_pg_index_indexprs), walk);
		visit_coercions(
			stored_expression(INDEXRELID, id, Anum_pg_index_indpred), walk);
		visit_part(walk, RelationRelationId, id);
	}
}

static void
visit_table(Walk *walk, Oid relid, bool as_copy)
{
	visit_columns(walk, relid, walk->computes);
	visit_indexes(walk, relid, as_copy);
	foreach_ptr (FormData_pg_depend, part,
				 dependencies(RelationRelationId, relid, true))
	{
		/* Of the columns' expressions, only the generated ones are internal. */
		if (part->classid == AttrDefaultRelationId &&
			part->deptype == DEPENDENCY_INTERNAL)
			walk->has_expressions = true;
		else if (part->classid == ConstraintRelationId && !as_copy &&
				 is_check(part->objid))
			visit_coercions(stored_expression(CONSTROID, part->objid,
											  Anum_pg_constraint_conbin),
							walk);
		else
			continue;
		visit_part(walk, part->classid, part->objid);
	}

	/* A shard checks the bounds of its partition. */
	foreach_oid (ancestor, get_partition_ancestors(relid))
		visit_part(walk, RelationRelationId, ancestor);
}

/*
 * First what a shard computes with, then what it only stores.  This takes no lock, so as
 * not to wait for tables that a statement does not name.
 */
static Closure
closure_of_table(Oid relid, bool as_copy)
{
	Walk walk = {.seen = new_object_addresses(), .computes = true};

	visit_table(&walk, relid, as_copy);
	finish(&walk);

	walk.computes = false;
	visit_table(&walk, relid, as_copy);
	if (get_rel_namespace(relid) != PG_PUBLIC_NAMESPACE)
		visit(&walk, NamespaceRelationId, get_rel_namespace(relid));
	return finish(&walk);
}

static Datum
return_needs(FunctionCallInfo fcinfo, Closure closure)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr (Need, need, closure.needs)
	{
		Datum values[] = {ObjectIdGetDatum(need->address.classId),
						  ObjectIdGetDatum(need->address.objectId),
						  need->obstacle ? CStringGetTextDatum(need->obstacle)
										 : 0};
		bool nulls[] = {false, false, need->obstacle == NULL};

		tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}

/* table_needs(table, as_copy) */
PG_FUNCTION_INFO_V1(dist_join_table_needs);
Datum
dist_join_table_needs(PG_FUNCTION_ARGS)
{
	return return_needs(fcinfo,
						closure_of_table(PG_GETARG_OID(0), PG_GETARG_BOOL(1)));
}

/* The ObjectAddresses that two arrays of OIDs make. */
List *
addresses_of(Datum classes, Datum objects)
{
	ArrayIterator each_class =
		array_create_iterator(DatumGetArrayTypeP(classes), 0, NULL);
	ArrayIterator each_object =
		array_create_iterator(DatumGetArrayTypeP(objects), 0, NULL);
	List *addresses = NIL;
	Datum class;
	Datum object;
	bool isnull;

	while (array_iterate(each_class, &class, &isnull) &&
		   array_iterate(each_object, &object, &isnull))
		addresses = lappend(addresses, make_address(DatumGetObjectId(class),
													DatumGetObjectId(object)));
	return addresses;
}

/* object_needs(classes, objects) */
PG_FUNCTION_INFO_V1(dist_join_object_needs);
Datum
dist_join_object_needs(PG_FUNCTION_ARGS)
{
	Walk walk = {.seen = new_object_addresses(),
				 .later = addresses_of(PG_GETARG_DATUM(0), PG_GETARG_DATUM(1))};

	return return_needs(fcinfo, finish(&walk));
}

static bool
remember_unshared(Oid function, void *found)
{
	*(Oid *) found = function;
	return is_unshared_builtin(function);
}

static bool
find_unshared(Node *node, Oid *found)
{
	return node != NULL &&
		   (check_functions_in_node(node, remember_unshared, found) ||
			expression_tree_walker(node, find_unshared, found));
}

/* unshared_function(expression), of one in a catalog. */
PG_FUNCTION_INFO_V1(dist_join_unshared_function);
Datum
dist_join_unshared_function(PG_FUNCTION_ARGS)
{
	Oid function;

	if (!find_unshared(stringToNode(text_to_cstring(PG_GETARG_TEXT_PP(0))),
					   &function))
		PG_RETURN_NULL();
	PG_RETURN_OID(function);
}

/* is_withheld(constraint) */
PG_FUNCTION_INFO_V1(dist_join_is_withheld);
Datum
dist_join_is_withheld(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(is_withheld(PG_GETARG_OID(0)));
}
