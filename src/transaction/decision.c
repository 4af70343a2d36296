/*
 * decision.c
 *		Whether a transaction that was prepared on datanodes has committed.
 *
 * The coordinator's transaction inserts a row with a random number, which is
 * also in the names of the prepared transactions.  So the decision is made by
 * its own commit, and is as durable as that.  The status of its transaction ID
 * would not do: a crash can give the ID out again, and vacuum forgets it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "catalog/own_table.h"
#include "common/compat.h"
#include "transaction/transaction.h"

/* A name is dist_join_NODE_XID_DECISION_SERVER. */
#define GID_PREFIX "dist_join_"

typedef struct Gid
{
	TransactionId xid;
	uint64 decision;
} Gid;

static Oid
decision_catalog(void)
{
	return own_relid("decision_catalog");
}

/* False in the transaction that drops the extension. */
bool
can_record_decision(void)
{
	return OidIsValid(decision_catalog());
}

static void
insert_decision(uint64 decision)
{
	Relation rel = table_open(decision_catalog(), RowExclusiveLock);
	const char *column = "decision";
	Datum value = UInt64GetDatum(decision);

	simple_heap_insert(rel, own_tuple(rel, 1, &column, &value));
	table_close(rel, NoLock);

	/* The datanodes must not commit what the coordinator could still lose. */
	commit_synchronously();
}

uint64
record_decision(void)
{
	uint64 decision;

	if (!pg_strong_random(&decision, sizeof(decision)))
		elog(ERROR, "could not generate a random number");
	insert_decision(decision);
	return decision;
}

char *
make_gid(const Participant *participant, uint64 decision)
{
	return psprintf(GID_PREFIX "%s_%u_%llu_%u", participant->node_id,
					GetTopTransactionId(), (unsigned long long) decision,
					participant->session->serverid);
}

static bool
parse_gid(const char *text, Gid *gid)
{
	unsigned long long decision;

	if (sscanf(text, GID_PREFIX "%*[^_]_%u_%llu_", &gid->xid, &decision) != 2)
		return false;
	gid->decision = decision;
	return true;
}

bool
is_own_gid(const char *text)
{
	Gid gid;

	return strlen(text) < GIDSIZE && parse_gid(text, &gid);
}

/* A datanode may serve other coordinators too, under other IDs. */
char *
gid_condition(const char *node_id)
{
	return psprintf("pg_catalog.starts_with(gid, %s)",
					quote_literal_cstr(psprintf(GID_PREFIX "%s_", node_id)));
}

/* It may run between any two commands, and so under any role's search path. */
char *
prepared_gids_query(const char *node_id)
{
	return psprintf(
		"SELECT gid FROM pg_catalog.pg_prepared_xacts WHERE %s AND"
		" database OPERATOR(pg_catalog.=) pg_catalog.current_database()",
		gid_condition(node_id));
}

static uint64
decision_of(Relation rel, HeapTuple tuple)
{
	return DatumGetUInt64(own_value(rel, tuple, "decision"));
}

static bool
is_recorded(uint64 decision)
{
	Relation rel = table_open(decision_catalog(), AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(rel, InvalidOid, false, SnapshotSelf, 0, NULL);
	HeapTuple tuple;
	bool found = false;

	while (!found && (tuple = systable_getnext(scan)) != NULL)
		found = decision_of(rel, tuple) == decision;
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return found;
}

/*
 * Is the backend that prepared it still at work?  It keeps the lock on its
 * transaction ID until it has told the datanodes.
 */
bool
is_being_finished(const char *text)
{
	Gid gid;
	LOCKTAG tag;

	if (!parse_gid(text, &gid))
		return false;

	SET_LOCKTAG_TRANSACTION(tag, gid.xid);
	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

Outcome
get_outcome(const char *text)
{
	/* First, so that the transaction cannot commit between the two tests. */
	bool running = is_being_finished(text);
	Gid gid;

	if (!parse_gid(text, &gid))
		return OUTCOME_UNKNOWN;
	if (is_recorded(gid.decision))
		return OUTCOME_COMMIT;
	return running ? OUTCOME_UNKNOWN : OUTCOME_ROLLBACK;
}

static bool
is_needed(uint64 decision, List *gids)
{
	foreach_ptr (char, text, gids)
	{
		Gid gid;

		if (parse_gid(text, &gid) && gid.decision == decision)
			return true;
	}
	return false;
}

/*
 * Delete the decisions that no datanode will ask for.  The snapshot must be
 * older than the list of what all of them have prepared, or remember committing.
 */
void
forget_decisions(Snapshot snapshot, List *gids)
{
	Relation rel = table_open(decision_catalog(), RowExclusiveLock);
	SysScanDesc scan =
		systable_beginscan(rel, InvalidOid, false, snapshot, 0, NULL);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		if (!is_needed(decision_of(rel, tuple), gids))
			simple_heap_delete(rel, &tuple->t_self);
	}
	systable_endscan(scan);
	table_close(rel, NoLock);
}

/* outcome(gid) is "commit" or "rollback", or null unless it is in doubt. */
PG_FUNCTION_INFO_V1(dist_join_outcome);
Datum
dist_join_outcome(PG_FUNCTION_ARGS)
{
	char *gid = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Outcome outcome =
		is_being_finished(gid) ? OUTCOME_UNKNOWN : get_outcome(gid);

	if (outcome == OUTCOME_UNKNOWN)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(
		cstring_to_text(outcome == OUTCOME_COMMIT ? "commit" : "rollback"));
}

/* adopt_decision(gid), of a transaction that a datanode has committed. */
PG_FUNCTION_INFO_V1(dist_join_adopt_decision);
Datum
dist_join_adopt_decision(PG_FUNCTION_ARGS)
{
	Gid gid;

	if (!parse_gid(text_to_cstring(PG_GETARG_TEXT_PP(0)), &gid) ||
		is_recorded(gid.decision))
		PG_RETURN_BOOL(false);
	insert_decision(gid.decision);
	PG_RETURN_BOOL(true);
}
