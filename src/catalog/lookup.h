/*
 * lookup.h
 *		Names, owners and options, from PostgreSQL's own catalogs.
 */
#ifndef DIST_JOIN_LOOKUP_H
#define DIST_JOIN_LOOKUP_H

#include "access/attnum.h"
#include "nodes/pg_list.h"

/* The foreign-data wrapper that a datanode's server belongs to. */
#define WRAPPER_NAME "dist_join"

/* The one that it belongs to before and afterwards. */
#define STOCK_WRAPPER_NAME "postgres_fdw"

extern Oid relation_owner(Oid relid);
extern bool has_user_mapping(Oid userid, Oid serverid);
extern bool uses_our_wrapper(Oid serverid);

extern List *indexes_of(Oid relid);
extern List *deferrable_keys(Oid relid);
extern bool may_run_queries(Oid function);
extern char *qualified_name(Oid relid);
extern char *remote_table_name(Oid foreign_table);
extern char *remote_column_name(Oid foreign_table, AttrNumber attnum);

extern char *string_option(List *options, const char *name);
extern bool bool_option(List *options, const char *name, bool otherwise);
extern double real_option(List *options, const char *name, double otherwise);
extern List *table_options(Oid foreign_table);

#endif /* DIST_JOIN_LOOKUP_H */
