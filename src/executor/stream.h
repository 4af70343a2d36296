/*
 * stream.h
 *		The streams of the fragment that this datanode is running.
 */
#ifndef DIST_JOIN_STREAM_H
#define DIST_JOIN_STREAM_H

#include "nodes/execnodes.h"

#include "executor/router.h"
#include "transport/exchange.h"

typedef struct Stream
{
	struct StreamSet *set;
	int number; /* from 0 */
	const StreamSpec *spec;
	int plan_id;		  /* of the producer, among the statement's subplans */
	PlanState *producer;  /* NULL if that is the coordinator */
	Router *router;		  /* NULL once we have nothing more to send */
	List *consumers;	  /* the scans that the planner kept */
	bool only_for_result; /* is it known that no producer reads it? */
} Stream;

typedef struct StreamSet
{
	const Fragment *fragment;
	ParamListInfo params; /* also tells the fragment from other statements */
	MemoryContext context;
	Exchange *exchange; /* NULL unless running */
	Inflow *inflows;
	int nstreams;
	Stream streams[FLEXIBLE_ARRAY_MEMBER];
} StreamSet;

/* stream.c */
extern StreamSet *streams_create(const Fragment *fragment,
								 ParamListInfo params);
extern void streams_prepare(StreamSet *set, EState *estate);
extern void streams_start(StreamSet *set, const Request *request);
extern bool stream_read(Stream *stream, SpoolReader *reader,
						BatchCursor *batch);
extern bool streams_are_finished(const StreamSet *set);
extern void streams_finish(StreamSet *set);
extern void streams_close(StreamSet *set);

/* stream_plan.c */
extern StreamSet *current_streams;
extern void stream_plan_init(void);

/* stream_scan.c */
extern const CustomScanMethods broadcast_scan_methods;
extern const CustomScanMethods redistribute_scan_methods;
extern void stream_scans_connect(StreamSet *set, PlanState *top);
extern void stream_scans_show_producers(StreamSet *set);

#endif /* DIST_JOIN_STREAM_H */
