/*
 * turn.h
 *		Keeping two statements from locking a table's shards in opposite orders.
 */
#ifndef DIST_JOIN_TURN_H
#define DIST_JOIN_TURN_H

extern bool take_turn(Oid relid);
extern void end_turn(void);

#endif /* DIST_JOIN_TURN_H */
