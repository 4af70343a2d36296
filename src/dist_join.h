/*
 * dist_join.h
 *		The settings of dist_join.
 */
#ifndef DIST_JOIN_H
#define DIST_JOIN_H

extern bool dist_join_enabled;
extern bool dist_join_enable_broadcast;
extern bool dist_join_enable_redistribute;
extern bool dist_join_force;
extern bool dist_join_explain_refusals;

#endif /* DIST_JOIN_H */
