/*
 * body.c
 *		What a function's body uses, as far as its text tells.
 *
 * pg_depend knows nothing of a body that is kept as a string.  Each name in it is
 * taken to stand for every object that it could, in whichever schema.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_language.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tsearch/ts_cache.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "common/compat.h"
#include "common/config.h"
#include "common/portable.h"
#include "common/typewalk.h"
#include "objects/body.h"
#include "objects/words.h"

typedef struct Reading
{
	Body body;
	Form_pg_proc function;
	List *words;
	bool has_own_path;
	List *path;		   /* the schemas in which a bare name is looked for */
	List *types;	   /* the users' types that its values may have */
	bool has_any_type; /* it is polymorphic */
} Reading;

/* They ask the session or the clock. */
static const char *const local_keywords[] = {
	"current_catalog", "current_date",		"current_role", "current_schema",
	"current_time",	   "current_timestamp", "current_user", "localtime",
	"localtimestamp",  "session_user",		"system_user",	"user"};
static const char *const local_strings[] = {"now", "today", "tomorrow",
											"yesterday"};

/* Stable only because types and encodings could change. */
static const char *const settled_functions[] = {
	"convert_from", "convert_to", "enum_first", "enum_last", "enum_range"};

/* They use tables, sequences or settings, which a datanode has in part or not at all. */
static const char *const unshared_functions[] = {
	"current_setting", "currval", "lastval", "nextval",
	"set_config",	   "setval",  "ts_stat"};

/* Those of them that are not immutable use default_text_search_config. */
static const char *const search_functions[] = {
	"json_to_tsvector",	   "jsonb_to_tsvector", "phraseto_tsquery",
	"plainto_tsquery",	   "to_tsquery",		"to_tsvector",
	"websearch_to_tsquery"};

ObjectAddress *
make_address(Oid class, Oid object)
{
	ObjectAddress *address = palloc(sizeof(ObjectAddress));

	ObjectAddressSet(*address, class, object);
	return address;
}

static char *
function_source(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool isnull;
	char *source;

	if (!HeapTupleIsValid(tuple))
		return "";
	source = TextDatumGetCString(
		SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
	ReleaseSysCache(tuple);
	return source;
}

/* Has it the same result on every node, given the session's settings? */
bool
is_portable_builtin(Oid function)
{
	char volatility = func_volatile(function);

	if (volatility == PROVOLATILE_VOLATILE || is_node_dependent(function))
		return false;
	return volatility == PROVOLATILE_IMMUTABLE ||
		   depends_only_on_settings(function) ||
		   IS_AMONG(get_func_name(function), settled_functions) ||
		   strstr(function_source(function), "series_timestamptz") != NULL;
}

bool
uses_default_search_config(Oid builtin)
{
	return IS_AMONG(get_func_name(builtin), search_functions) &&
		   func_volatile(builtin) != PROVOLATILE_IMMUTABLE;
}

/* Would it quietly give a shard another result?  The clock is the same everywhere. */
bool
is_unshared_builtin(Oid function)
{
	const char *name;

	if (!OidIsValid(function) || function >= FirstNormalObjectId)
		return false;
	name = get_func_name(function);
	return IS_AMONG(name, unshared_functions) ||
		   strstr(name, "_to_xml") != NULL ||
		   uses_default_search_config(function);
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

static void
note_impurity(Reading *reading, const char *verb, const char *name)
{
	if (reading->body.impurity == NULL)
		reading->body.impurity = psprintf("%s %s", verb, name);
}

/* Those that a session could have in its search path, but for temporary ones. */
static List *
all_schemas(void)
{
	Relation rel = table_open(NamespaceRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(rel, 0, NULL);
	List *schemas = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_namespace schema = (Form_pg_namespace) GETSTRUCT(tuple);
		const char *name = NameStr(schema->nspname);

		if (schema->oid == PG_CATALOG_NAMESPACE ||
			(strncmp(name, "pg_", 3) != 0 &&
			 strncmp(name, "dist_join", 9) != 0 &&
			 strcmp(name, "information_schema") != 0))
			schemas = lappend_oid(schemas, schema->oid);
	}
	table_endscan(scan);
	table_close(rel, AccessShareLock);
	return schemas;
}

static bool
some_schema_has_a_roles_name(void)
{
	foreach_oid (schema, all_schemas())
	{
		if (OidIsValid(get_role_oid(get_namespace_name(schema), true)))
			return true;
	}
	return false;
}

static void
read_settings(Reading *reading, HeapTuple function)
{
	bool isnull;
	Datum settings =
		SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proconfig, &isnull);
	ArrayIterator iterator =
		isnull ? NULL
			   : array_create_iterator(DatumGetArrayTypeP(settings), 0, NULL);
	Datum setting;

	while (iterator && array_iterate(iterator, &setting, &isnull))
	{
		char *name;
		char *value;
		List *schemas;

		ParseLongOption(TextDatumGetCString(setting), &name, &value);
		if (strcmp(name, "search_path") != 0 ||
			!SplitIdentifierString(value, ',', &schemas))
			continue;
		reading->has_own_path = true;
		reading->path = list_make1_oid(PG_CATALOG_NAMESPACE);
		foreach_ptr (char, schema, schemas)
		{
			if (strcmp(schema, "$user") == 0 && some_schema_has_a_roles_name())
				note_impurity(reading, "has in its search path", schema);
			reading->path = list_append_unique_oid(
				reading->path, get_namespace_oid(schema, true));
		}
	}
	if (!reading->has_own_path)
		reading->path = all_schemas();
}

static List *
schemas_for(const Reading *reading, const Word *word)
{
	return word->schema ? list_make1_oid(get_namespace_oid(word->schema, true))
						: reading->path;
}

/*
 * A schema that we put in a function's search path could capture its calls.  So
 * whoever can create objects there must be somebody that its author relies on anyway.
 */
static bool
is_trusted(const Reading *reading, Oid schema)
{
	Oid author = reading->function->proowner;
	HeapTuple tuple;
	Datum grants;
	bool isnull;
	const Acl *acl;

	if (schema == reading->function->pronamespace ||
		schema == PG_PUBLIC_NAMESPACE)
		return true;

	tuple = SearchSysCacheCopy1(NAMESPACEOID, ObjectIdGetDatum(schema));
	if (!HeapTupleIsValid(tuple) ||
		!has_privs_of_role(((Form_pg_namespace) GETSTRUCT(tuple))->nspowner,
						   author))
		return false;

	grants =
		SysCacheGetAttr(NAMESPACEOID, tuple, Anum_pg_namespace_nspacl, &isnull);
	acl = isnull ? NULL : DatumGetAclP(grants);
	for (int i = 0; acl && i < ACL_NUM(acl); i++)
	{
		if ((ACLITEM_GET_PRIVS(ACL_DAT(acl)[i]) & ACL_CREATE) &&
			!has_privs_of_role(ACL_DAT(acl)[i].ai_grantee, author))
			return false;
	}
	return true;
}

/* Returns false if a datanode is not to find the object by this word. */
static bool
add_need(Reading *reading, const Word *word, Oid class, Oid object, Oid schema)
{
	Body *body = &reading->body;

	if (word->schema == NULL && !reading->has_own_path &&
		schema != PG_CATALOG_NAMESPACE)
	{
		if (!is_trusted(reading, schema))
		{
			body->rivals = list_append_unique_oid(body->rivals, schema);
			return false;
		}
		body->schemas = list_append_unique_oid(body->schemas, schema);
	}
	body->needs = lappend(body->needs, make_address(class, object));
	return true;
}

static void
note_ambiguity(Reading *reading, const Word *word)
{
	if (reading->has_own_path)
		return;
	reading->body.is_ambiguous = true;
	note_impurity(reading, "leaves it to the search path to choose",
				  word->name);
}

static void
add_type(Reading *reading, Oid type)
{
	reading->has_any_type |= IsPolymorphicType(type) || type == RECORDOID;
	if (type < FirstNormalObjectId || list_member_oid(reading->types, type))
		return;
	reading->types = lappend_oid(reading->types, type);
	foreach_oid (part, type_parts(type))
		add_type(reading, part);
}

/* Could the function come by a value of this type? */
static bool
may_have(const Reading *reading, Oid type)
{
	return type < FirstNormalObjectId || reading->has_any_type ||
		   list_member_oid(reading->types, type) ||
		   list_member_oid(reading->types, get_element_type(type));
}

/* Variables are often named like tables, which have types of their names too. */
static void
find_types(Reading *reading, const Word *word)
{
	int found = 0;

	foreach_oid (schema, schemas_for(reading, word))
	{
		Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid,
								   CStringGetDatum(word->name),
								   ObjectIdGetDatum(schema));
		Oid relid = get_typ_typrelid(type);

		if (type_names_local_object(type))
			note_impurity(reading, "uses type", word->name);
		if (type < FirstNormalObjectId)
			continue;
		if (word->kind != WORD_TYPE && OidIsValid(relid) &&
			get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
			continue;
		if (!add_need(reading, word, TypeRelationId, type, schema))
			continue;
		add_type(reading, type);
		if (found++)
			note_ambiguity(reading, word);
	}
}

static void
find_collations(Reading *reading, const Word *word)
{
	foreach_oid (schema, schemas_for(reading, word))
	{
		for (int any = 0; any <= 1; any++)
		{
			Oid collation =
				GetSysCacheOid3(COLLNAMEENCNSP, Anum_pg_collation_oid,
								CStringGetDatum(word->name),
								Int32GetDatum(any ? -1 : GetDatabaseEncoding()),
								ObjectIdGetDatum(schema));

			if (collation >= FirstNormalObjectId)
				add_need(reading, word, CollationRelationId, collation, schema);
		}
	}
}

/* A string may be the name of a text search configuration or dictionary. */
static bool
find_search_objects(Reading *reading, const char *string)
{
	Word word = {0};
	bool found = false;
	List *names;

	if (!SplitIdentifierString(pstrdup(string), '.', &names) || names == NIL)
		return false;
	word.name = llast(names);
	word.schema = list_length(names) > 1 ? linitial(names) : NULL;

	foreach_oid (schema, schemas_for(reading, &word))
	{
		Oid config = GetSysCacheOid2(TSCONFIGNAMENSP, Anum_pg_ts_config_oid,
									 CStringGetDatum(word.name),
									 ObjectIdGetDatum(schema));
		Oid dictionary = GetSysCacheOid2(TSDICTNAMENSP, Anum_pg_ts_dict_oid,
										 CStringGetDatum(word.name),
										 ObjectIdGetDatum(schema));

		if (OidIsValid(config) && !is_standard_search_config(config))
			add_need(reading, &word, TSConfigRelationId, config, schema);
		if (dictionary >= FirstNormalObjectId)
			add_need(reading, &word, TSDictionaryRelationId, dictionary,
					 schema);
		found |= config >= FirstNormalObjectId ||
				 dictionary >= FirstNormalObjectId ||
				 is_standard_search_config(config);
	}
	return found;
}

static bool
takes_arguments(Form_pg_proc function, int nargs)
{
	return nargs < 0 ||
		   (nargs >= function->pronargs - function->pronargdefaults &&
			(nargs <= function->pronargs || OidIsValid(function->provariadic) ||
			 function->prokind == PROKIND_PROCEDURE));
}

static void
check_builtin(Reading *reading, const Word *word, Form_pg_proc function)
{
	Oid first = function->pronargs > 0 ? function->proargtypes.values[0] : 0;

	if (!is_portable_builtin(function->oid) ||
		((first == REGCONFIGOID || first == REGDICTIONARYOID) &&
		 !(word->first_argument &&
		   find_search_objects(reading, word->first_argument))))
		note_impurity(reading, "may call", format_procedure(function->oid));
	if (is_unshared_builtin(function->oid))
		reading->body.unshared = function->oid;
}

/* One that overloads a name of core's counts only for the types that it takes. */
static void
find_functions(Reading *reading, const Word *word)
{
	CatCList *all =
		SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(word->name));
	List *schemas = schemas_for(reading, word);
	List *signatures = NIL;
	bool overloads = false;

	for (int i = 0; i < all->n_members; i++)
		overloads |= ((Form_pg_proc) GETSTRUCT(&all->members[i]->tuple))->oid <
					 FirstNormalObjectId;

	for (int i = 0; i < all->n_members; i++)
	{
		Form_pg_proc function =
			(Form_pg_proc) GETSTRUCT(&all->members[i]->tuple);
		List *signature = NIL;
		bool fits = takes_arguments(function, word->nargs) &&
					list_member_oid(schemas, function->pronamespace);

		for (int arg = 0; fits && arg < function->pronargs; arg++)
		{
			signature =
				lappend_oid(signature, function->proargtypes.values[arg]);
			fits = !overloads || may_have(reading, llast_oid(signature));
		}
		if (!fits)
			continue;
		if (function->oid < FirstNormalObjectId)
			check_builtin(reading, word, function);
		else if (!add_need(reading, word, ProcedureRelationId, function->oid,
						   function->pronamespace))
			continue;
		if (function->prorettype >= FirstNormalObjectId)
			add_type(reading, function->prorettype);
		if (list_member(signatures, signature))
			note_ambiguity(reading, word);
		signatures = lappend(signatures, signature);
	}
	ReleaseSysCacheList(all);
}

/* To PostgreSQL, row.name can be a call of name(row). */
static void
find_computed_fields(Reading *reading, const Word *word)
{
	CatCList *all =
		SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(word->name));
	bool takes_row = false;

	for (int i = 0; i < all->n_members; i++)
	{
		Form_pg_proc function =
			(Form_pg_proc) GETSTRUCT(&all->members[i]->tuple);

		takes_row |= function->oid >= FirstNormalObjectId &&
					 function->pronargs > 0 &&
					 type_is_rowtype(function->proargtypes.values[0]) &&
					 may_have(reading, function->proargtypes.values[0]);
	}
	ReleaseSysCacheList(all);
	if (takes_row)
		find_functions(
			reading,
			&(Word){.kind = WORD_CALL, .name = word->name, .nargs = 1});
}

static void
find_operators(Reading *reading, const Word *word)
{
	CatCList *all =
		SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(word->name));
	List *schemas = schemas_for(reading, word);
	List *signatures = NIL;

	for (int i = 0; i < all->n_members; i++)
	{
		Form_pg_operator op =
			(Form_pg_operator) GETSTRUCT(&all->members[i]->tuple);
		List *signature;

		if (op->oid < FirstNormalObjectId ||
			!list_member_oid(schemas, op->oprnamespace) ||
			!may_have(reading, op->oprleft) ||
			!may_have(reading, op->oprright) ||
			(word->takes_number && op->oprright == TEXTOID) ||
			!add_need(reading, word, OperatorRelationId, op->oid,
					  op->oprnamespace))
			continue;
		if (op->oprresult >= FirstNormalObjectId)
			add_type(reading, op->oprresult);
		signature = list_make2_oid(op->oprleft, op->oprright);
		if (list_member(signatures, signature))
			note_ambiguity(reading, word);
		signatures = lappend(signatures, signature);
	}
	ReleaseSysCacheList(all);
}

/* A WITH query hides a table of its name, but perhaps not everywhere. */
static void
find_tables(Reading *reading, const Word *word)
{
	bool is_with_query = false;
	Oid table = InvalidOid;

	foreach_ptr (Word, other, word->schema ? NIL : reading->words)
		is_with_query |=
			other->kind == WORD_WITH && strcmp(other->name, word->name) == 0;
	foreach_oid (schema, schemas_for(reading, word))
		table = Max(table, get_relname_relid(word->name, schema));

	if (OidIsValid(table) || !is_with_query)
		note_impurity(reading, "reads table", word->name);
	if (table >= FirstNormalObjectId && !is_with_query)
		reading->body.table = table;
}

static void
note_hidden_sql(Reading *reading, const char *verb, const char *name)
{
	reading->body.may_read = reading->body.hides_sql = true;
	note_impurity(reading, verb, name);
}

static void
read_word(Reading *reading, const Word *word)
{
	if (word->is_keyword && IS_AMONG(word->name, local_keywords))
		note_impurity(reading, "uses", word->name);
	if (word->is_keyword && strcmp(word->name, "execute") == 0)
		note_hidden_sql(reading, "uses", "EXECUTE");
	reading->body.catches |= word->is_handler;

	switch (word->kind)
	{
		case WORD_CALL:
			find_functions(reading, word);
			find_types(reading, word);
			break;
		case WORD_TABLE:
			find_tables(reading, word);
			break;
		case WORD_TYPE:
		case WORD_OTHER:
			find_types(reading, word);
			find_collations(reading, word);
			if (word->is_field)
				find_computed_fields(reading, word);
			break;
		case WORD_OPERATOR:
			find_operators(reading, word);
			break;
		case WORD_STRING:
			if (IS_AMONG(word->name, local_strings))
				note_impurity(reading, "may read the clock as", word->name);
			find_search_objects(reading, word->name);
			break;
		case WORD_WITH:
			break;
	}
}

static void
read_text(Reading *reading, HeapTuple function)
{
	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(function);
	Oid *types;
	char **names;
	char *modes;
	int ntypes = get_func_arg_info(function, &types, &names, &modes);

	reading->function = form;
	add_type(reading, form->prorettype);
	for (int i = 0; i < ntypes; i++)
		add_type(reading, types[i]);
	read_settings(reading, function);
	reading->words =
		find_words(function_source(form->oid), &reading->body.may_read);

	/* Each new type may bring more operators and functions into play. */
	do
	{
		ntypes = list_length(reading->types);
		reading->body.needs = NIL;
		foreach_ptr (Word, word, reading->words)
			read_word(reading, word);
	} while (ntypes < list_length(reading->types));
}

/* A function in C is taken at its word.  A body that is parsed has no text. */
Body
read_body(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	Reading reading = {0};
	Form_pg_proc form;
	const char *language;

	if (!HeapTupleIsValid(tuple))
		return reading.body;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	language = get_language_name(form->prolang, false);

	if (form->prolang == SQLlanguageId || strcmp(language, "plpgsql") == 0)
		read_text(&reading, tuple);
	else if (form->prolang == INTERNALlanguageId)
	{
		Oid builtin = fmgr_internal_function(function_source(function));

		if (form->prokind != PROKIND_AGGREGATE && OidIsValid(builtin) &&
			!is_portable_builtin(builtin))
			note_impurity(&reading, "stands for", format_procedure(builtin));
	}
	else if (form->prolang != ClanguageId)
		note_hidden_sql(&reading, "is written in", language);
	return reading.body;
}

/*
 * body_settings(function): those that it gets on a datanode, as in proconfig.  Sessions
 * there have no search path of the user's, and a table there is but a shard.
 */
PG_FUNCTION_INFO_V1(dist_join_body_settings);
Datum
dist_join_body_settings(PG_FUNCTION_ARGS)
{
	Body body = read_body(PG_GETARG_OID(0));
	List *schemas = body.is_ambiguous ? NIL : body.schemas;
	ArrayBuildState *settings =
		initArrayResult(TEXTOID, CurrentMemoryContext, false);
	const char *path = "search_path=";

	foreach_oid (schema, schemas)
		path = psprintf("%s%s, ", path,
						quote_identifier(get_namespace_name(schema)));

	if (body.may_read || schemas != NIL)
		accumArrayResult(settings,
						 CStringGetTextDatum(FORBID_TABLES_SETTING "=on"),
						 false, TEXTOID, CurrentMemoryContext);
	if (schemas != NIL)
		accumArrayResult(settings,
						 CStringGetTextDatum(psprintf("%spg_temp", path)),
						 false, TEXTOID, CurrentMemoryContext);
	PG_RETURN_DATUM(makeArrayResult(settings, CurrentMemoryContext));
}

/* On a datanode, before a plan starts.  It catches what read_body() could not see. */
void
check_tables_allowed(const PlannedStmt *statement)
{
	foreach_node (RangeTblEntry, entry,
				  dist_join_forbid_tables ? statement->rtable : NIL)
	{
		if (entry->rtekind == RTE_RELATION &&
			entry->relid >= FirstNormalObjectId)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a function cannot read table \"%s\" on a datanode",
					   get_rel_name(entry->relid)),
				errdetail(
					"Only the coordinator is sure to see all of its rows."),
				errhint(
					"Call the function from a trigger, not from a constraint, an index or a generated column. In a query, declare it STABLE."));
	}
}
