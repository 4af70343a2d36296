/*
 * deferred.h
 *		Telling the shards when to check their deferrable keys.
 */
#ifndef DIST_JOIN_DEFERRED_H
#define DIST_JOIN_DEFERRED_H

#include "access/xact.h"
#include "nodes/parsenodes.h"

extern void note_set_constraints(const ConstraintsSetStmt *stmt);
extern void send_key_modes(void);
extern void end_key_modes(SubXactEvent event);
extern void forget_key_modes(void);

extern List *postpone_keys(Oid relid);
extern void check_postponed_keys(List *keys);

#endif /* DIST_JOIN_DEFERRED_H */
