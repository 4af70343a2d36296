/*
 * held.c
 *		Rows that count as written, but have not been sent yet.
 *
 * They are sent before any command that would see them, such as one of a trigger, or of a
 * volatile function in a column's default.
 */
#include "postgres.h"

#include "access/xact.h"

#include "transaction/command.h"
#include "write/held.h"

/*
 * Only one statement holds rows at a time.  Its memory may be gone by the time that we
 * learn of a rollback, so its level is kept apart.
 */
static HeldRows *held = NULL;
static int held_level;

static void send_before_command(const Header *header);

HeldRows
make_held_rows(void (*send)(void *arg), void *arg, CommandId command_id)
{
	return (HeldRows){send, arg, command_id, GetCurrentTransactionNestLevel(),
					  CurrentMemoryContext};
}

static void
set_held(HeldRows *rows)
{
	held = rows;
	held_level = rows ? rows->level : 0;
	before_command_hook = rows ? send_before_command : NULL;
}

/* The other code may catch an error, so keep it for the holder to raise again. */
static void
send_for_others(void)
{
	HeldRows *rows = held;

	PG_TRY();
	{
		rows->send(rows->arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(rows->context);
		rows->failure = CopyErrorData();
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* Rows that went after a savepoint would be lost by a rollback to it. */
static void
send_before_command(const Header *header)
{
	if (header->command_id <= held->command_id &&
		GetCurrentTransactionNestLevel() == held_level)
		return;
	send_for_others();
	release_sessions();
}

/* Before a row is put aside. */
void
hold_rows(HeldRows *rows)
{
	if (held == rows)
		return;
	if (held)
		send_for_others();
	set_held(rows);
}

/* Before the rows are sent. */
void
stop_holding(const HeldRows *rows)
{
	if (held == rows)
		set_held(NULL);
	if (rows->failure)
		ReThrowError(rows->failure);
}

/* After a subtransaction of this level has failed. */
void
forget_held_rows(int level)
{
	if (held_level >= level)
		set_held(NULL);
}
