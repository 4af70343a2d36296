/*
 * restore_point.c
 *		One point in the WAL of every node, to which they can be recovered together.
 *
 * Inside the gate, no commit is between its decision and the datanodes.  One that is
 * prepared and undecided is rolled back after the recovery, and one in doubt is
 * committed, as after a crash.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/pg_lsn.h"

#include "common/compat.h"
#include "transaction/command.h"

static void
add_point(ReturnSetInfo *result, const char *node, Datum lsn)
{
	Datum values[] = {node ? DirectFunctionCall1(namein, CStringGetDatum(node))
						   : (Datum) 0,
					  lsn};
	bool isnull[] = {node == NULL, false};

	tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
}

/*
 * The coordinator's comes first.  So it has every decision that a datanode lacks at
 * its own point, or remembers having committed; see forget_decisions().
 */
static void
write_points(text *name, List *writers, ReturnSetInfo *result)
{
	add_point(
		result, NULL,
		DirectFunctionCall1(pg_create_restore_point, PointerGetDatum(name)));
	run_promptly(writers, list_make1(psprintf(
							  "SELECT pg_catalog.pg_create_restore_point(%s)",
							  quote_literal_cstr(text_to_cstring(name)))));

	foreach_ptr (Session, session, sessions_of(writers))
	{
		const char *lsn = linitial(linitial(session_rows(session)));

		add_point(result, session_name(session),
				  DirectFunctionCall1(pg_lsn_in, CStringGetDatum(lsn)));
	}
}

/* write_restore_points(name) returns each node, NULL for this one, and the place. */
PG_FUNCTION_INFO_V1(dist_join_write_restore_points);
Datum
dist_join_write_restore_points(PG_FUNCTION_ARGS)
{
	List *writers = NIL;

	InitMaterializedSRF(fcinfo, 0);

	/* Log in and take on the role while nobody is waiting for us. */
	run_everywhere(get_datanodes(), GetUserId(), "SELECT");
	foreach_ptr (Datanode, node, get_datanodes())
		writers = lappend(writers, enlist(node->serverid, GetUserId()));

	PG_TRY();
	{
		enter_gate(GATE_SNAPSHOT, ALL_NODES, 0);
		pause_commits(writers);
		write_points(PG_GETARG_TEXT_PP(0), writers,
					 (ReturnSetInfo *) fcinfo->resultinfo);
		resume_commits(writers);
	}
	PG_FINALLY();
	{
		leave_gate(ALL_NODES);
	}
	PG_END_TRY();

	return (Datum) 0;
}
