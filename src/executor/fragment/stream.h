/*
 * stream.h
 *		The streams of the fragment that this datanode is running.
 */
#ifndef DIST_JOIN_STREAM_H
#define DIST_JOIN_STREAM_H

#include "datatype/timestamp.h"
#include "nodes/execnodes.h"
#include "nodes/extensible.h"
#include "utils/selfuncs.h"

#include "executor/vector/runtime_filter.h"
#include "transport/exchange.h"
#include "transport/router.h"

/* How the SQL of a fragment starts. */
#define FRAGMENT_MARK "/* dist_join fragment */ "

/* What one node saw of one stream. */
typedef struct StreamReport
{
	int64 rows; /* received */
	int64 bytes;
	int64 bytes_spilled;
	int64 rows_filtered; /* instead of being sent */
	int64 time_waited;	 /* to send or to receive, in microseconds */
} StreamReport;

typedef struct Stream
{
	struct StreamSet *set;
	int number; /* from 0 */
	const StreamSpec *spec;
	int plan_id;		  /* of the producer, among the statement's subplans */
	PlanState *producer;  /* NULL if that is the coordinator */
	Router *router;		  /* NULL once we have nothing more to send */
	bool is_producing;	  /* are we inside the producer? */
	List *consumers;	  /* the scans that the planner kept */
	bool only_for_result; /* is it known that no producer reads it? */
	int64 rows_produced;  /* counted only if there is a fallback */
	int nfilters; /* nodes that have sent a filter, or word that none comes */
	StreamReport report;
	StreamReport *all_reports; /* per node, if we explain the run */
} Stream;

typedef struct StreamSet
{
	const Fragment *fragment;
	ParamListInfo params; /* also tells the fragment from other statements */
	MemoryContext context;
	bool writes;
	bool may_stop_early; /* the coordinator may need only the first rows */
	const Request *request;
	int nnodes;
	int nreports;
	TimestampTz started;
	Exchange *exchange; /* NULL unless running */
	Inflow *inflows;	/* one for each stream, then the baton's */
	int nstreams;
	Stream streams[FLEXIBLE_ARRAY_MEMBER];
} StreamSet;

/* stream.c */
extern StreamSet *streams_create(const Fragment *fragment,
								 ParamListInfo params);
extern void streams_prepare(StreamSet *set, EState *estate);
extern void streams_start(StreamSet *set, const Request *request);
extern void streams_send_small(StreamSet *set);
extern bool stream_read(Stream *stream, SpoolReader *reader,
						BatchCursor *batch);
extern void stream_share_filters(Stream *stream, List *filters);
extern void streams_await_baton(StreamSet *set);
extern void streams_pass_baton(StreamSet *set);
extern bool streams_are_finished(const StreamSet *set);
extern void streams_finish(StreamSet *set);
extern void streams_close(StreamSet *set);

/* run_fragment.c */
extern void report_overrun(int fallback);

/* stream_plan.c */
extern StreamSet *current_streams;
extern void set_stream_paths(PlannerInfo *root, RelOptInfo *rel,
							 const RangeTblEntry *rte);
extern bool get_stream_stats(PlannerInfo *root, RangeTblEntry *rte,
							 AttrNumber attnum, VariableStatData *vardata);
extern void prepare_fragment_joins(PlannerInfo *root, List *rels);
extern void claim_producers(PlannerInfo *root, UpperRelationKind stage);
extern void vectorize_fragment(PlannedStmt *statement, const char *sql);

/* stream_filter.c */
extern bool can_send_filter(const RuntimeFilter *filter);
extern void pack_stream_filter(StringInfo message, const RuntimeFilter *filter);

/* safe_join.c */
extern void avoid_risky_joins(PlannerInfo *root, RelOptInfo *rel,
							  RelOptInfo *outer, RelOptInfo *inner,
							  JoinType type, JoinPathExtraData *extra);

/* stream_scan.c */
#define STREAM_NUMBER FIRST_OWN_FIELD /* in its custom_private */
extern const CustomScanMethods stream_scan_methods[STREAM_KINDS];
extern bool reads_streams(PlanState *node, void *context);
extern void stream_scans_connect(StreamSet *set, PlanState *top);
extern void stream_scans_show_producers(StreamSet *set);

#endif /* DIST_JOIN_STREAM_H */
