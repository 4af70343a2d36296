/*
 * command.h
 *		Running administrative SQL on datanodes, in the current transaction.
 */
#ifndef DIST_JOIN_COMMAND_H
#define DIST_JOIN_COMMAND_H

#include "catalog/cluster.h"

/* Whose sessions to use while we act locally as a superuser, if valid. */
extern Oid acting_user;

extern Datanode *datanode_of(Oid foreign_table);
extern List *datanodes_of(Datum foreign_tables);
extern Oid relation_owner(Oid relid);
extern bool has_user_mapping(Oid userid, Oid serverid);
extern Oid session_user_for(const Datanode *node, Oid userid);
extern Oid current_actor(void);
extern char *qualified_name(Oid relid);

extern List *run_command(const Datanode *node, Oid userid, const char *sql);
extern List *run_admin_command(const Datanode *node, Oid userid,
							   const char *sql);
extern List *run_everywhere(List *nodes, Oid userid, const char *sql);

#endif /* DIST_JOIN_COMMAND_H */
