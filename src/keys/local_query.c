/*
 * local_query.c
 *		Running a foreign key's query on the coordinator, as core's triggers would.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/lookup.h"
#include "common/compat.h"
#include "keys/keys.h"

/* The plan of a query for a single key. */
typedef struct KeptPlan
{
	uint64 hash; /* of its text and its parameters' types */
	char *signature;
	SPIPlanPtr plan;
} KeptPlan;

static HTAB *kept_plans = NULL;

/* Row security does not hide rows from a constraint. */
KeyCaller
act_as_owner(Oid relid)
{
	KeyCaller caller;

	GetUserIdAndSecContext(&caller.userid, &caller.security);
	SetUserIdAndSecContext(relation_owner(relid),
						   caller.security | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_NOFORCE_RLS);
	return caller;
}

void
act_as_caller(KeyCaller caller)
{
	SetUserIdAndSecContext(caller.userid, caller.security);
}

static KeptPlan *
find_kept_plan(const char *signature)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) signature,
									  strlen(signature), 0);
	KeptPlan *kept;
	bool found;

	if (kept_plans == NULL)
		kept_plans = hash_create("dist_join foreign key plans", 64,
								 &(HASHCTL){.keysize = sizeof(uint64),
											.entrysize = sizeof(KeptPlan)},
								 HASH_ELEM | HASH_BLOBS);
	kept = hash_search(kept_plans, &hash, HASH_ENTER, &found);
	if (!found)
		*kept = (KeptPlan){hash};
	return kept;
}

/* A plan for arrays is made for their length, and is not kept. */
static SPIPlanPtr
get_query_plan(const char *sql, KeyParams *params)
{
	StringInfoData signature;
	KeptPlan *kept;
	SPIPlanPtr plan;

	if (params->are_arrays)
		return SPI_prepare(sql, params->count, params->types);

	initStringInfo(&signature);
	appendStringInfoString(&signature, sql);
	for (int i = 0; i < params->count; i++)
		appendStringInfo(&signature, " %u", params->types[i]);
	kept = find_kept_plan(signature.data);
	if (kept->plan && strcmp(kept->signature, signature.data) == 0)
		return kept->plan;

	plan = SPI_prepare(sql, params->count, params->types);
	if (kept->plan == NULL)
	{
		kept->signature = MemoryContextStrdup(TopMemoryContext, signature.data);
		SPI_keepplan(plan);
		kept->plan = plan;
	}
	return plan;
}

/*
 * As the owner of its table.  The caller is connected to SPI.  The AFTER triggers that it
 * causes join those of the statement that we work for.
 */
void
run_local_query(Oid relid, const char *sql, KeyParams *params, bool sees_latest)
{
	KeyCaller caller = act_as_owner(relid);
	SPIPlanPtr plan = get_query_plan(sql, params);
	Snapshot snapshot = InvalidSnapshot;
	Snapshot crosscheck = InvalidSnapshot;
	int status;

	if (sees_latest && IsolationUsesXactSnapshot())
	{
		CommandCounterIncrement();
		snapshot = GetLatestSnapshot();
		crosscheck = GetTransactionSnapshot();
	}
	status = SPI_execute_snapshot(plan, params->values, params->nulls, snapshot,
								  crosscheck, false, false, 0);
	act_as_caller(caller);

	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql,
			 SPI_result_code_string(status));
	if (status == SPI_OK_REWRITTEN)
		ereport(
			ERROR, errcode(ERRCODE_INTERNAL_ERROR),
			errmsg(
				"referential integrity query on \"%s\" gave unexpected result",
				get_rel_name(relid)),
			errhint(
				"This is most likely due to a rule having rewritten the query."));
}
