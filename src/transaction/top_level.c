/*
 * top_level.c
 *		Telling whether a statement is the last thing that its transaction does.
 */
#include "postgres.h"

#include "access/xact.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"

#include "common/client.h"
#include "common/compat.h"
#include "transaction/statement.h"

/* How many statements are running, not counting a client's own EXECUTE. */
static int depth = 0;
static bool in_execute = false;

/* That of the outermost one. */
static Portal client_portal = NULL;

/* Around whatever can run other statements.  Leave after an error, too. */
void
enter_statement(bool is_execute)
{
	if (depth == 0 && !in_execute)
		client_portal = ActivePortal;
	if (is_execute)
		in_execute = true;
	else
		depth++;
}

void
leave_statement(bool is_execute)
{
	if (is_execute)
		in_execute = false;
	else
		depth--;
	Assert(depth >= 0);
}

/* For one that is starting. */
bool
is_nested_statement(void)
{
	return depth > 0 || in_execute;
}

/*
 * In the extended protocol, all statements up to a Sync message are one
 * transaction.  Clients send that along with the last of them.
 */
static bool
sync_comes_next(void)
{
	int type;

	if (!client_has_sent_more())
		return false;
	pq_startmsgread();
	type = pq_peekbyte();
	pq_endmsgread();
	return type == 'S';
}

/* For one that is running: will COMMIT follow as soon as it has ended? */
bool
ends_transaction(const PlannedStmt *statement)
{
	if (depth != 1 || IsTransactionBlock() || whereToSendOutput != DestRemote ||
		ActivePortal == NULL || list_length(ActivePortal->stmts) != 1 ||
		linitial(ActivePortal->stmts) != statement)
		return false;

	/* Only the simple protocol hides its portal. */
	return !client_portal->visible || sync_comes_next();
}
