/*
 * remote_query.h
 *		Running a Statement on a foreign table, and reading its rows.
 */
#ifndef DIST_JOIN_REMOTE_QUERY_H
#define DIST_JOIN_REMOTE_QUERY_H

#include "nodes/execnodes.h"

#include "transaction/command.h"
#include "transport/spool.h"

/* How a statement gets at a foreign table's rows. */
typedef struct RemoteAccess
{
	Oid serverid;
	Oid userid;
	bool is_shard;	  /* of a distributed table, so that its types are ours */
	bool is_by_owner; /* and not by the user; see remote_access() */
	bool hides_details;
	bool uses_locale;
} RemoteAccess;

typedef struct RemoteQuery
{
	Relation rel;
	RemoteAccess access;
	bytea *task;
	List *attnums; /* of the columns that it returns */
	bool is_by_ctid;
	bool keeps_rows; /* for remote_query_rewind() */

	/* The rows that have come. */
	MemoryContext context;
	Spool *spool;
	SpoolReader *reader;
	BatchCursor batch;

	RowCodec *codec;
	int ctid_shift;
	Datum *received;
	bool *received_null;
	List *outcomes; /* of the runs, if they were asked for */
} RemoteQuery;

extern bool must_hide_details(Oid table, Oid actor);
extern RemoteAccess remote_access(Relation rel, Oid userid, AclMode needs);
extern Command remote_command(const RemoteAccess *access, TaskKind kind,
							  CommandId command_id, bool writes);

extern RemoteQuery *remote_query_create(Relation rel, RemoteAccess access,
										Statement statement, List *attnums);
extern void remote_query_prepare(RemoteQuery *query, Command *command);
extern CommandStatus remote_query_run(RemoteQuery *query, Command *command,
									  const StatementArguments *arguments);
extern bool remote_query_next(RemoteQuery *query, TupleTableSlot *slot);
extern void remote_query_rewind(RemoteQuery *query);
extern void remote_query_clear(RemoteQuery *query);
extern ParamValue *ctid_param(const RemoteQuery *query, Datum ctid);

extern RemoteQuery *row_lock_create(Relation rel, RemoteAccess access,
									Statement lock, List *attnums);
extern CommandStatus row_lock_run(RemoteQuery *query, EState *estate,
								  Datum ctid);

#endif /* DIST_JOIN_REMOTE_QUERY_H */
