/*
 * hooks.h
 *		Where PostgreSQL calls dist_join.
 */
#ifndef DIST_JOIN_HOOKS_H
#define DIST_JOIN_HOOKS_H

extern void install_hooks(void);

#endif /* DIST_JOIN_HOOKS_H */
