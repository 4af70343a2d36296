/*
 * pending.h
 *		The keys of written rows, until their turn comes.
 */
#ifndef DIST_JOIN_PENDING_H
#define DIST_JOIN_PENDING_H

#include "access/xact.h"

extern void enter_trigger_level(void);
extern void leave_trigger_level(void);
extern void defer_pending_keys(void);
extern void roll_back_pending_keys(SubTransactionId subxact);
extern void forget_pending_keys(void);

#endif /* DIST_JOIN_PENDING_H */
