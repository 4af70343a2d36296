/*
 * repeated.c
 *		Letting run_on_datanodes() repeat what the datanodes have followed already.
 *
 * A script may run each change to a type or function both on the coordinator and
 * through run_on_datanodes(), in either order.  If the datanodes have it first, there is
 * nothing left to follow.  This file is for when they have it second.
 */
#include "postgres.h"

#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "ddl/call.h"
#include "ddl/objects.h"
#include "objects/kept.h"
#include "objects/words.h"

#define MAX_CARRIED 100

#define ALREADY_THERE \
	"duplicate_object OR duplicate_function OR duplicate_schema OR duplicate_column OR duplicate_table OR unique_violation"

/* The last of these is for a label of an enum. */
#define ALREADY_GONE \
	"undefined_object OR undefined_function OR undefined_column OR undefined_table OR invalid_schema_name OR invalid_parameter_value"

/* This session's latest statements that would do harm, and no error, if run twice. */
static List *carried = NIL;

static bool
is_object_type(ObjectType type)
{
	switch (type)
	{
		case OBJECT_AGGREGATE:
		case OBJECT_ATTRIBUTE:
		case OBJECT_CAST:
		case OBJECT_COLLATION:
		case OBJECT_DOMAIN:
		case OBJECT_DOMCONSTRAINT:
		case OBJECT_EXTENSION:
		case OBJECT_FUNCTION:
		case OBJECT_OPCLASS:
		case OBJECT_OPERATOR:
		case OBJECT_OPFAMILY:
		case OBJECT_PROCEDURE:
		case OBJECT_ROUTINE:
		case OBJECT_SCHEMA:
		case OBJECT_TSCONFIGURATION:
		case OBJECT_TSDICTIONARY:
		case OBJECT_TYPE:
			return true;
		default:
			return false;
	}
}

/* The errors that say that a statement's work is done; NULL if it is not about objects. */
static const char *
signs_of_repetition(const Node *stmt)
{
	const char *both = ALREADY_THERE " OR " ALREADY_GONE;

	switch (nodeTag(stmt))
	{
		case T_CompositeTypeStmt:
		case T_CreateCastStmt:
		case T_CreateDomainStmt:
		case T_CreateEnumStmt:
		case T_CreateExtensionStmt:
		case T_CreateFunctionStmt:
		case T_CreateOpClassStmt:
		case T_CreateOpFamilyStmt:
		case T_CreateRangeStmt:
		case T_DefineStmt:
			return ALREADY_THERE;
		case T_CreateSchemaStmt:
			return ((const CreateSchemaStmt *) stmt)->schemaElts
					   ? NULL
					   : ALREADY_THERE;
		case T_AlterDomainStmt:
		case T_AlterEnumStmt:
		case T_AlterOpFamilyStmt:
		case T_AlterTSConfigurationStmt:
			return both;
		case T_AlterTableStmt:
			return is_object_type(((const AlterTableStmt *) stmt)->objtype)
					   ? both
					   : NULL;
		case T_AlterObjectSchemaStmt:
			return is_object_type(
					   ((const AlterObjectSchemaStmt *) stmt)->objectType)
					   ? both
					   : NULL;
		case T_RenameStmt:
			return is_object_type(((const RenameStmt *) stmt)->renameType)
					   ? both
					   : NULL;
		case T_DropStmt:
			return is_object_type(((const DropStmt *) stmt)->removeType)
					   ? ALREADY_GONE
					   : NULL;
		default:
			return NULL;
	}
}

bool
is_about_objects(const Node *stmt)
{
	return signs_of_repetition(stmt) != NULL;
}

/*
 * Renames that swap two names would swap them back, an unnamed check would double, and
 * an attribute that is dropped and added would lose its new values.
 */
void
note_carried_statement(const Node *stmt)
{
	static MemoryContext context = NULL;
	MemoryContext caller;

	if (!IsA(stmt, RenameStmt) && !IsA(stmt, AlterEnumStmt) &&
		!IsA(stmt, AlterDomainStmt) &&
		!(IsA(stmt, AlterTableStmt) && is_about_objects(stmt)))
		return;

	if (context == NULL)
		context = AllocSetContextCreate(
			TopMemoryContext, "dist_join carried DDL", ALLOCSET_SMALL_SIZES);
	if (list_length(carried) == MAX_CARRIED)
	{
		carried = NIL;
		MemoryContextReset(context);
	}
	caller = MemoryContextSwitchTo(context);
	carried = lappend(carried, copyObjectImpl(stmt));
	MemoryContextSwitchTo(caller);
}

static bool
names_kept_object(const char *sql)
{
	bool has_from;

	foreach_ptr (Word, word, find_words(sql, &has_from))
	{
		if (word->kind != WORD_STRING && is_kept_name(word->name))
			return true;
	}
	return false;
}

/* Of several objects, the datanodes may have been sent only some. */
static char *
with_if_exists(const DropStmt *stmt, const char *sql)
{
	int keywords = 1;
	int start;

	if (stmt->missing_ok)
		return pstrdup(sql);
	for (const char *c =
			 CreateCommandName((Node *) unconstify(DropStmt *, stmt));
		 *c; c++)
		keywords += *c == ' ';
	start = token_location(sql, keywords);
	return psprintf("%.*s IF EXISTS %s", start, sql, sql + start);
}

/*
 * What a datanode is to run for one statement that is about objects; NULL for nothing.
 * Its errors stay errors unless we can be their cause.
 */
char *
tolerant_command(const Node *stmt, const char *sql)
{
	if (list_member(carried, stmt))
	{
		carried = list_delete(carried, unconstify(Node *, stmt));
		return NULL;
	}
	if (IsA(stmt, DropStmt))
		return with_if_exists((const DropStmt *) stmt, sql);
	if (!IsA(stmt, CreateCastStmt) && !names_kept_object(sql))
		return pstrdup(sql);

	return psprintf("DO %s",
					quote_literal_cstr(psprintf(
						"BEGIN EXECUTE %s; EXCEPTION WHEN %s THEN END",
						quote_literal_cstr(sql), signs_of_repetition(stmt))));
}

/* After the datanodes have run some RawStmts. */
void
finish_repeating(List *statements)
{
	bool has_functions = false;

	foreach_node (RawStmt, raw, statements)
		has_functions |=
			IsA(raw->stmt, CreateFunctionStmt) || IsA(raw->stmt, DoStmt);
	if (has_functions && keeps_objects())
		call_as_superuser("SELECT dist_join_internal.resend_settings()", NIL);
}
