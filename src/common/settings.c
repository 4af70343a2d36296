/*
 * settings.c
 *		Making SQL mean on a datanode what it means in this session.
 *
 * Lists of settings hold names and values in turn.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/guc_tables.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/xml.h"

#include "common/compat.h"
#include "common/settings.h"

/* In place of a nest level. */
#define NOTHING_PUSHED 0

/* What the functions that we ship depend on, input and output functions too. */
static const char *const result_settings[] = {
	"array_nulls",		  "bytea_output",			"DateStyle",
	"extra_float_digits", "IntervalStyle",			"quote_all_identifiers",
	"TimeZone",			  "timezone_abbreviations", "xmloption"};

/* Sent only when needed, since a datanode may lack the locale.  Only functions use the last. */
static const char *const locale_settings[] = {"lc_monetary", "lc_numeric",
											  "lc_time", "xmlbinary"};

List *
add_setting(List *settings, const char *name, const char *value)
{
	return lappend(lappend(settings, unconstify(char *, name)), pstrdup(value));
}

static List *
add_current_value(List *settings, const char *name)
{
	return add_setting(settings, name, GetConfigOption(name, false, false));
}

/* Other modules' settings stay here, since a datanode may lack the module. */
static bool
is_for_datanodes(const char *name)
{
	if (strchr(name, '.') != NULL)
		return strcmp(name, "dist_join.enable_vector") == 0 ||
			   strcmp(name, "dist_join.force_vector") == 0 ||
			   strcmp(name, "dist_join.vector_above_cost") == 0;
	return strcmp(name, "search_path") != 0 &&
		   strcmp(name, "temp_buffers") != 0;
}

/* The settings that steer a datanode's plans and that any user may change. */
static List *
planner_settings(void)
{
	static List *found = NIL;

	if (found == NIL)
	{
		int count;
		struct config_generic **all = all_guc_variables(&count);
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		for (int i = 0; i < count; i++)
		{
			if ((all[i]->flags & GUC_EXPLAIN) &&
				all[i]->context == PGC_USERSET &&
				is_for_datanodes(all[i]->name))
				found = lappend(found, all[i]);
		}
		MemoryContextSwitchTo(caller);
	}
	return found;
}

/* The settings on which a value can depend, such as that of a cast. */
List *
settings_of_results(void)
{
	List *settings = NIL;

	for (int i = 0; i < lengthof(result_settings); i++)
		settings = add_current_value(settings, result_settings[i]);
	return settings;
}

/*
 * The settings for a task.  Tuning such as work_mem follows the user when
 * it was chosen for them; a server's configuration file describes that server.
 */
List *
settings_to_carry(bool with_locale)
{
	List *settings = settings_of_results();

	for (int i = 0; with_locale && i < lengthof(locale_settings); i++)
		settings = add_current_value(settings, locale_settings[i]);

	settings = add_current_value(settings, "dist_join.node_timeout");
	settings = add_current_value(settings, "lock_timeout");

	foreach_ptr (struct config_generic, setting, planner_settings())
	{
		if (setting->source >= PGC_S_DATABASE)
			settings = add_current_value(settings, setting->name);
	}
	return settings;
}

/* A write also runs checks, index expressions and triggers: the user's code. */
List *
add_search_path(List *settings)
{
	return add_setting(settings, "search_path", namespace_search_path);
}

static void
apply_settings(List *settings, GucAction action)
{
	for (int i = 0; i < list_length(settings); i += 2)
	{
		const char *name = list_nth(settings, i);
		const char *value = list_nth(settings, i + 1);

		if (strcmp(GetConfigOption(name, false, true), value) != 0)
			set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, action,
							  true, 0, false);
	}
}

/* Apply settings until pop_settings(), or until an error. */
int
push_settings(List *settings)
{
	int nest_level = NewGUCNestLevel();

	apply_settings(settings, GUC_ACTION_SAVE);
	return nest_level;
}

/* Apply settings until the transaction ends. */
void
set_local_settings(List *settings)
{
	apply_settings(settings, GUC_ACTION_LOCAL);
}

/* Those on which the reading of portable values depends. */
List *
add_input_settings(List *settings)
{
	settings = add_setting(settings, "array_nulls", "on");
	return add_setting(settings, "xmloption", "content");
}

/* This is cheap enough to do for each row. */
int
push_input_settings(void)
{
	return Array_nulls && xmloption == XMLOPTION_CONTENT
			   ? NOTHING_PUSHED
			   : push_settings(add_input_settings(NIL));
}

/* Those on which the reading of portable SQL depends. */
static List *
parser_settings(void)
{
	List *settings = add_input_settings(NIL);

	settings = add_setting(settings, "search_path", PORTABLE_SEARCH_PATH);
	settings = add_setting(settings, "standard_conforming_strings", "on");
	return add_setting(settings, "transform_null_equals", "off");
}

/* For a datanode, while it reads SQL that the coordinator has written. */
int
push_parser_settings(void)
{
	return push_settings(parser_settings());
}

/* Those under which names and values are written as every node reads them. */
static List *
portable_settings(void)
{
	List *settings = parser_settings();

	settings = add_setting(settings, "DateStyle", "ISO, MDY");
	settings = add_setting(settings, "IntervalStyle", "postgres");
	settings = add_setting(settings, "extra_float_digits", "1");
	return add_setting(settings, "quote_all_identifiers", "off");
}

/* For our own SQL, whatever an earlier COPY in the transaction has left. */
List *
script_settings(void)
{
	List *settings = add_setting(portable_settings(), "TimeZone", "UTC");

	settings = add_setting(settings, "bytea_output", "hex");
	return add_current_value(settings, "lock_timeout");
}

int
push_portable_settings(void)
{
	return push_settings(portable_settings());
}

void
pop_settings(int nest_level)
{
	if (nest_level != NOTHING_PUSHED)
		AtEOXact_GUC(true, nest_level);
}

/* The commonest types whose output no setting affects. */
static bool
is_always_portable(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case BPCHAROID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case JSONBOID:
		case NUMERICOID:
		case TEXTOID:
		case TIDOID:
		case UUIDOID:
		case VARCHAROID:
			return true;
		default:
			return false;
	}
}

/* A value that is not null, as every node reads it. */
char *
portable_text(Oid type, Datum value)
{
	int nest_level =
		is_always_portable(type) ? NOTHING_PUSHED : push_portable_settings();
	Oid output;
	bool isvarlena;
	char *text;

	getTypeOutputInfo(type, &output, &isvarlena);
	text = OidOutputFunctionCall(output, value);
	pop_settings(nest_level);
	return text;
}
