/*
 * feed.h
 *		The input of a hash table: a node's batches, or those that were spilled.
 */
#ifndef DIST_JOIN_FEED_H
#define DIST_JOIN_FEED_H

#include "columns/cursor.h"
#include "columns/rows.h"
#include "executor/vector/projector.h"

/* The rows of a feed whose hashes have some bits in common, in a temporary file. */
typedef struct Partition
{
	struct BufFile *file; /* NULL if it is empty */
	int depth;			  /* how often they have been partitioned */
	int64 rows;
	int64 bytes;
	StringInfoData buffer; /* while it is written */
} Partition;

typedef struct Feed
{
	PlanState *input;
	List *exprs; /* its columns */
	int ncolumns;
	Shape *shapes;
	Projector *projector;
	const VectorBatch *input_batch;
	bool has_peeked; /* that batch is still to come */

	List *partitions; /* all that it has made, and not yet dropped */

	/* If that is being read in place of the input. */
	Partition *source;
	int64 rows_left;
	StringInfoData block;
	BatchCursor cursor;
	BatchBuilder *builder;

	/* Those that are being written. */
	int ntargets;
	Partition **targets;
} Feed;

extern int feed_column(List **exprs, Expr *expr);
extern Feed *feed_create(PlanState *parent, PlanState *input, List *exprs);
extern bool feed_peek(Feed *feed);
extern const VectorBatch *feed_next(Feed *feed);
extern void feed_switch_to(Feed *feed, Partition *source);
extern void feed_restart(Feed *feed);

extern int choose_partitions(double bytes);
extern void feed_begin_spill(Feed *feed, int npartitions);
extern void feed_spill(Feed *feed, const Vector *columns, const uint64 *hashes,
					   Selection rows);
extern List *feed_end_spill(Feed *feed);
extern void feed_drop(Feed *feed, Partition *partition);

#endif /* DIST_JOIN_FEED_H */
