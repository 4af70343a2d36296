/*
 * serve.c
 *		Running a coordinator's commands on a datanode.
 *
 * The coordinator calls dist_join.serve() and gets one row for each reply.  A
 * set-returning function would have to leave its settings, its inbox and parallel
 * mode in place while the caller's statement runs between calls.  So this one
 * writes those rows to the client itself, and returns only the last.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
#include "utils/reltrigger.h"
#include "utils/snapmgr.h"

#include "common/client.h"
#include "common/compat.h"
#include "common/settings.h"
#include "executor/fragment/open_scan.h"
#include "executor/fragment/role.h"
#include "executor/fragment/serve.h"
#include "executor/fragment/visibility.h"
#include "session/connection.h"

static bool is_serving = false;

/* In any command of this transaction. */
static bool may_have_deferred_work = false;

/* Send the coordinator a row of one binary column. */
void
reply(char kind, const char *data, int size)
{
	StringInfoData row;

	pq_beginmessage(&row, 'D');
	pq_sendint16(&row, 1);
	pq_sendint32(&row, 1 + size);
	pq_sendbyte(&row, kind);
	pq_sendbytes(&row, data, size);
	pq_endmessage(&row);
}

/* Could a statement have left work for the commit?  Our guard of the key leaves none. */
bool
may_defer_work(const EState *estate)
{
	foreach_ptr (ResultRelInfo, target,
				 list_concat_copy(estate->es_opened_result_relations,
								  estate->es_tuple_routing_result_relations))
	{
		for (int i = 0;
			 target->ri_TrigDesc && i < target->ri_TrigDesc->numtriggers; i++)
		{
			if (strcmp(target->ri_TrigDesc->triggers[i].tgname,
					   "dist_join_key") != 0)
				return true;
		}
	}
	return false;
}

/* Find out if the coordinator's host vanishes, unless that has been seen to. */
static void
keep_alive(void)
{
	if (tcp_keepalives_idle != 0)
		return;

	/* These do nothing the second time. */
	pq_setkeepalivesidle(KEEPALIVE_IDLE_S, MyProcPort);
	pq_setkeepalivesinterval(KEEPALIVE_INTERVAL_S, MyProcPort);
	pq_setkeepalivescount(KEEPALIVE_COUNT, MyProcPort);
}

static void
run_task(const Header *header, const bytea *task, const bytea *arguments,
		 CommandStatus *status)
{
	int nest_level = push_settings(header->settings);

	push_command_snapshot(header);
	if (header->kind == TASK_FRAGMENT)
		run_fragment(header, task, arguments, status);
	else
		run_statement(header, task, arguments, status);
	PopActiveSnapshot();
	pop_settings(nest_level);
}

static void
serve(const Header *header, const bytea *task, const bytea *arguments,
	  CommandStatus *status)
{
	/* The coordinator may know of a function that is newer than this transaction. */
	AcceptInvalidationMessages();
	become_role(header->role);
	close_other_scans(header->scans);
	update_snapshots(header);
	if (header->writes)
		note_writing_command(header->command_id);

	if (header->kind == TASK_NONE)
		set_local_settings(header->settings);
	else
		run_task(header, task, arguments, status);
}

/* dist_join.serve(header bytea, task bytea, arguments bytea) */
PG_FUNCTION_INFO_V1(dist_join_serve);
Datum
dist_join_serve(PG_FUNCTION_ARGS)
{
	CommandStatus status;
	StringInfoData last_reply;

	if (whereToSendOutput != DestRemote || is_serving)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a command can only be run for a coordinator"));

	/* Its padding is sent too. */
	memset(&status, 0, sizeof(status));
	keep_alive();
	PG_TRY();
	{
		is_serving = true;
		serve(header_unpack(PG_GETARG_BYTEA_PP(0)), PG_GETARG_BYTEA_PP(1),
			  PG_GETARG_BYTEA_PP(2), &status);
	}
	PG_FINALLY();
	{
		is_serving = false;
	}
	PG_END_TRY();

	may_have_deferred_work |= status.may_defer_work;
	status.may_defer_work = may_have_deferred_work;
	status.has_written = TransactionIdIsValid(GetTopTransactionIdIfAny());
	status.can_prepare = max_prepared_xacts > 0;

	pq_begintypsend(&last_reply);
	pq_sendbyte(&last_reply, REPLY_STATUS);
	pq_sendbytes(&last_reply, (const char *) &status, sizeof(status));
	PG_RETURN_BYTEA_P(pq_endtypsend(&last_reply));
}

/* Nothing of a coordinator's transaction outlasts it, except for cached plans. */
void
end_serving(XactEvent event)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		release_snapshots();
		undo_roles_settings();
		return;
	}
	forget_visibility();
	forget_scans();
	leave_role();
	may_have_deferred_work = false;
}
