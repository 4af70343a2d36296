/*
 * settings.h
 *		Making SQL mean on a datanode what it means in this session.
 */
#ifndef DIST_JOIN_SETTINGS_H
#define DIST_JOIN_SETTINGS_H

#include "nodes/pg_list.h"

/* A temporary table that one role has made must not capture another's names. */
#define PORTABLE_SEARCH_PATH "pg_catalog,pg_temp"

extern List *add_setting(List *settings, const char *name, const char *value);
extern List *add_search_path(List *settings);
extern List *add_input_settings(List *settings);
extern List *settings_of_results(void);
extern List *settings_to_carry(bool with_locale);
extern List *script_settings(void);

extern int push_settings(List *settings);
extern int push_parser_settings(void);
extern int push_portable_settings(void);
extern int push_input_settings(void);
extern void pop_settings(int nest_level);
extern void set_local_settings(List *settings);

extern char *portable_text(Oid type, Datum value);

#endif /* DIST_JOIN_SETTINGS_H */
