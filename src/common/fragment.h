/*
 * fragment.h
 *		The description of the work below one GATHER.
 *
 * This is all that the planner and the executor share.
 */
#ifndef DIST_JOIN_FRAGMENT_H
#define DIST_JOIN_FRAGMENT_H

#include "nodes/extensible.h"

#include "transport/message.h"

/* Streams are the common table expressions stream_1, stream_2 and so on. */
#define STREAM_NAME_PREFIX "stream_"

/* $1 is the number of the datanode; the coordinator's values follow. */
#define NODE_PARAM_ID 1
#define FIRST_VALUE_PARAM_ID 2

typedef enum StreamKind
{
	STREAM_REDISTRIBUTE,
	STREAM_BROADCAST,
	STREAM_PART_LOCAL,	  /* redistribute, but rows with hot keys stay */
	STREAM_PART_BROADCAST /* redistribute, but they go to every node */
} StreamKind;

#define STREAM_KINDS (STREAM_PART_BROADCAST + 1)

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
	char *body;		   /* the streams' WITH items, then the SELECT */
	int ncolumns;	   /* of the result */
	List *streams;	   /* StreamSpecs, producers before their consumers */
	List *param_types; /* names, for the coordinator's values */
	bool uses_locale;  /* could the lc_ settings change the result? */
} Fragment;

typedef struct ParamValue
{
	bool is_known;	  /* false only for EXPLAIN without ANALYZE */
	bool is_constant; /* may the planner fold it? */
	char *text;		  /* NULL for null */

	/* Why it could not be computed.  That is an error only if it is needed. */
	ErrorData *failure;
} ParamValue;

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
	bool alone;		 /* no other node takes part; not sent */
	bool may_cancel; /* take a savepoint first; not sent */
	bool send_early; /* the coordinator may need only the first rows */
	ExplainRequest explain;
	List *params;		  /* ParamValues */
	List *settings;		  /* names and values in turn */
	int64 *copy_versions; /* what each CopyScan's copy must have */
} Request;

/* Each row that a datanode returns begins with one of these. */
#define REPLY_BATCH 'B'
#define REPLY_PLAN 'P'
#define REPLY_OVERRUN 'O' /* then the fallback's number, as text */

extern List *stream_receivers(const StreamSpec *stream, int nnodes);
extern bytea *fragment_pack(const Fragment *fragment);
extern Fragment *fragment_unpack(const bytea *packed);
extern char *fragment_sql(const Fragment *fragment, int node);
extern bytea *request_pack(const Request *request, const Fragment *fragment);
extern Request *request_unpack(const bytea *packed, const Fragment *fragment);

/*
 * The custom_private list of a GATHER.  Its custom_exprs are described below.
 */
typedef enum GatherPrivate
{
	GATHER_FRAGMENTS,	/* Consts: the packed Fragment, then any fallbacks */
	GATHER_ANCHORS,		/* OID list: each Datanode's anchor */
	GATHER_USER,		/* Integer: whose user mappings to use, or 0 */
	GATHER_SHOWN_NODE,	/* Integer: the node whose plan EXPLAIN shows */
	GATHER_ALL_NODES,	/* Boolean: does every datanode take part? */
	GATHER_MERGE_ORDER, /* SortGroupClauses, their refs being column numbers */
	GATHER_INPUTS,		/* integer list, see below */
	GATHER_PIN_KEYS,  /* Integer: how many values decide the only node, or 0 */
	GATHER_PIN_ROUTE, /* integer list: the route for their hash */
	GATHER_FALLIBLE_PARAMS, /* integer list: those that could raise an error */
	GATHER_FUNCTIONS, /* OID list: those that the user must be allowed to call */
	GATHER_PRIVATE_ITEMS
} GatherPrivate;

/*
 * custom_exprs holds the fragment's parameters, then the values that pin it to
 * one node, then any SubPlans that feed streams.  GATHER_INPUTS has an entry
 * for each stream from the coordinator: the plan_id of its SubPlan, or 0 for
 * the next custom_plan.
 */
extern const CustomScanMethods gather_scan_methods;

#endif /* DIST_JOIN_FRAGMENT_H */
