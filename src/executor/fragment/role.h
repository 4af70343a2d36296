/*
 * role.h
 *		Acting as the role that a coordinator names.
 */
#ifndef DIST_JOIN_ROLE_H
#define DIST_JOIN_ROLE_H

#include "nodes/nodes.h"

extern void become_role(const char *role);
extern void check_roles_utility(const Node *stmt);
extern void undo_roles_settings(void);
extern void leave_role(void);

#endif /* DIST_JOIN_ROLE_H */
