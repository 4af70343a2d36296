/*
 * fragment.h
 *		The description of the work below one GATHER.
 */
#ifndef DIST_JOIN_FRAGMENT_H
#define DIST_JOIN_FRAGMENT_H

#include "common/datanode.h"
#include "common/pack.h"

/* Streams are the common table expressions stream_1, stream_2 and so on. */
#define STREAM_NAME_PREFIX "stream_"

/* $1 is the number of the datanode; the coordinator's values follow. */
#define NODE_PARAM_ID 1
#define FIRST_VALUE_PARAM_ID 2

/* For a shorter scan on one node, making and sending a filter takes longer than it saves. */
#define FILTER_MIN_ROWS 10000

/* Finding the rows for a key in the index of a stream. */
#define STREAM_INDEX_PROBE_COST (80 * cpu_index_tuple_cost)

typedef enum StreamKind
{
	STREAM_REDISTRIBUTE,
	STREAM_BROADCAST,
	STREAM_PART_LOCAL,	   /* redistribute, but rows with hot keys stay */
	STREAM_PART_BROADCAST, /* redistribute, but they go to every node */
	STREAM_LOCAL		   /* every row stays, for several readers */
} StreamKind;

#define STREAM_KINDS (STREAM_LOCAL + 1)

typedef struct StreamSpec
{
	StreamKind kind;
	bool from_coordinator;

	/* A row goes where hash partitioning on the keys puts it in the route. */
	List *route; /* node numbers */
	List *keys;	 /* column numbers, from 0 */
	int nhot;
	uint64 *hot;	  /* the hashes of the hot keys */
	bool keeps_nulls; /* a null key stays, too */
	bool is_reply;	  /* the key is a request's number, and its own hash */

	/*
	 * The fallback, from 1, to ask for once a sender has produced too many
	 * rows.
	 */
	int fallback;
	double row_limit;

	/* Estimates for one receiver. */
	double rows;
	int ncolumns;
	double *ndistinct; /* per column, or 0 if unknown */

	char *decision; /* the costs that decided, for EXPLAIN; may be empty */
} StreamSpec;

/*
 * A WITH item that reads a replicated table.  If a datanode's copy is not the
 * table that the statement sees, the coordinator sends its own rows instead.
 */
typedef struct CopyScan
{
	Oid relid; /* on the coordinator */
	List *attnums;
	char *schema;
	char *table;
	char *header; /* the item's name and columns */
	char *select; /* from the copy */
	char *nulls;  /* a SELECT with columns of the same types */
	int stream;	  /* that takes the copy's place, from 1; or 0 */
} CopyScan;

typedef struct Fragment
{
	List *datanodes;   /* Datanodes; a node's number is its place here */
	List *shards;	   /* per node, the WITH items that name its shards */
	List *copies;	   /* CopyScans */
	char *body;		   /* the streams' WITH items, then the statement */
	int ncolumns;	   /* of the result */
	List *streams;	   /* StreamSpecs, producers before their consumers */
	List *param_types; /* names, for the coordinator's values */
	bool uses_locale;  /* could the lc_ settings change the result? */

	/* The nodes that only send rows to a write, and the body that they run. */
	List *helpers;
	char *helpers_body;
} Fragment;

/* Random, and new for each run of a fragment. */
typedef struct Token
{
	uint8 bytes[16];
} Token;

/* How a datanode should explain its plan. */
typedef struct ExplainRequest
{
	bool wanted;
	int node; /* the one that explains; with ANALYZE the others report to it */
	bool analyze;
	bool verbose;
	bool costs;
	bool buffers;
	bool timing;
	uint8 format;
} ExplainRequest;

/* One run of a fragment on one datanode. */
typedef struct Request
{
	Token token;
	int node;
	bool alone;		 /* no other node takes part */
	int per_host;	 /* how many of those that do may share a host */
	bool in_order;	 /* a write that waits for that of the node before */
	bool send_early; /* the coordinator may need only the first rows */
	ExplainRequest explain;
	List *params;		  /* ParamValues */
	int64 *copy_versions; /* what each CopyScan's copy must have */
} Request;

extern List *stream_receivers(const StreamSpec *stream, int nnodes);
extern bytea *fragment_pack(const Fragment *fragment);
extern Fragment *fragment_unpack(const bytea *packed);
extern char *fragment_sql(const Fragment *fragment, int node);
extern bytea *request_pack(const Request *request, const Fragment *fragment);
extern Request *request_unpack(const bytea *packed, const Fragment *fragment);

#endif /* DIST_JOIN_FRAGMENT_H */
