/*
 * replicate.h
 *		Keeping the copies of replicated tables.
 */
#ifndef DIST_JOIN_REPLICATE_H
#define DIST_JOIN_REPLICATE_H

extern void send_changes_to_copies(void);
extern void forget_changes_since(SubTransactionId subxact);
extern void forget_changed_tables(void);

#endif /* DIST_JOIN_REPLICATE_H */
