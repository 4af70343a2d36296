/*
 * held.h
 *		Rows that count as written, but have not been sent yet.
 */
#ifndef DIST_JOIN_HELD_H
#define DIST_JOIN_HELD_H

/* Part of the state of whoever has such rows. */
typedef struct HeldRows
{
	void (*send)(void *arg); /* must begin with stop_holding() */
	void *arg;
	CommandId command_id;
	int level; /* of its subtransaction */
	MemoryContext context;
	ErrorData *failure; /* raised while sending for someone else */
} HeldRows;

extern HeldRows make_held_rows(void (*send)(void *arg), void *arg,
							   CommandId command_id);
extern void hold_rows(HeldRows *rows);
extern void stop_holding(const HeldRows *rows);
extern void forget_held_rows(int level);

#endif /* DIST_JOIN_HELD_H */
