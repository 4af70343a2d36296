/*
 * portable.h
 *		Which built-in functions, and which syntax, mean the same on every node.
 */
#ifndef DIST_JOIN_PORTABLE_H
#define DIST_JOIN_PORTABLE_H

#include "nodes/pg_list.h"

#define IS_AMONG(name, array) is_among(name, array, lengthof(array))

extern bool is_among(const char *name, const char *const *names, int count);
extern bool depends_only_on_settings(Oid function);
extern bool is_node_dependent(Oid function);
extern bool operators_share_a_name(List *operators);
extern bool loses_operator(Node *node);

#endif /* DIST_JOIN_PORTABLE_H */
