/*
 * settings.c
 *		Making SQL mean on a datanode what it means in this session.
 *
 * Lists of settings hold names and values in turn.
 */
#include "postgres.h"

#include "utils/guc_tables.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/settings.h"

/* What the functions that we ship depend on, input and output functions too. */
static const char *const result_settings[] = {
	"array_nulls",		  "bytea_output",			"DateStyle",
	"extra_float_digits", "IntervalStyle",			"quote_all_identifiers",
	"TimeZone",			  "timezone_abbreviations", "xmloption"};

/* Sent only when needed, since a datanode may lack the locale. */
static const char *const locale_settings[] = {"lc_monetary", "lc_numeric",
											  "lc_time"};

static List *
add_setting(List *settings, const char *name, const char *value)
{
	return lappend(lappend(settings, pstrdup(name)), pstrdup(value));
}

static List *
add_current_value(List *settings, const char *name)
{
	return add_setting(settings, name, GetConfigOption(name, false, false));
}

/* PostgreSQL's own settings that steer plans and that any user may change. */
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
				strchr(all[i]->name, '.') == NULL &&
				strcmp(all[i]->name, "search_path") != 0 &&
				strcmp(all[i]->name, "temp_buffers") != 0)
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
 * The settings for a fragment.  Tuning such as work_mem follows the user when
 * it was chosen for them; a server's configuration file describes that server.
 */
List *
settings_to_carry(bool with_locale)
{
	List *settings = settings_of_results();

	for (int i = 0; with_locale && i < lengthof(locale_settings); i++)
		settings = add_current_value(settings, locale_settings[i]);

	settings = add_current_value(settings, "dist_join.node_timeout");

	foreach_ptr (struct config_generic, setting, planner_settings())
	{
		if (setting->source >= PGC_S_DATABASE)
			settings = add_current_value(settings, setting->name);
	}
	return settings;
}

/* Apply settings until pop_settings(), or until an error. */
int
push_settings(List *settings)
{
	int nest_level = NewGUCNestLevel();

	for (int i = 0; i < list_length(settings); i += 2)
	{
		const char *name = list_nth(settings, i);
		const char *value = list_nth(settings, i + 1);

		if (strcmp(GetConfigOption(name, false, true), value) != 0)
			set_config_option(name, value, PGC_USERSET, PGC_S_SESSION,
							  GUC_ACTION_SAVE, true, 0, false);
	}
	return nest_level;
}

/* Those on which the reading of portable names and values depends. */
static List *
parser_settings(void)
{
	List *settings = NIL;

	settings = add_setting(settings, "standard_conforming_strings", "on");
	settings = add_setting(settings, "array_nulls", "on");
	settings = add_setting(settings, "xmloption", "content");
	return add_setting(settings, "transform_null_equals", "off");
}

/* For a datanode's session, whose search path is pg_catalog already. */
int
push_parser_settings(void)
{
	return push_settings(parser_settings());
}

/* Write names and values as every node reads them, and read those of others. */
int
push_portable_settings(void)
{
	List *settings = parser_settings();

	settings = add_setting(settings, "search_path", "pg_catalog, pg_temp");
	settings = add_setting(settings, "DateStyle", "ISO, MDY");
	settings = add_setting(settings, "IntervalStyle", "postgres");
	settings = add_setting(settings, "extra_float_digits", "1");
	settings = add_setting(settings, "quote_all_identifiers", "off");
	return push_settings(settings);
}

void
pop_settings(int nest_level)
{
	AtEOXact_GUC(true, nest_level);
}
