/*
 * settings.h
 *		Making SQL mean on a datanode what it means in this session.
 */
#ifndef DIST_JOIN_SETTINGS_H
#define DIST_JOIN_SETTINGS_H

#include "nodes/pg_list.h"

extern List *settings_of_results(void);
extern List *settings_to_carry(bool with_locale);
extern int push_settings(List *settings);
extern int push_parser_settings(void);
extern int push_portable_settings(void);
extern void pop_settings(int nest_level);

#endif /* DIST_JOIN_SETTINGS_H */
