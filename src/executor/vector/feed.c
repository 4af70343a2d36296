/*
 * feed.c
 *		The input of a hash table: a node's batches, or those that were spilled.
 *
 * A partition's file is a series of blocks, each its size and then some chunks.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/buffile.h"

#include "columns/chunk.h"
#include "executor/vector/feed.h"
#include "executor/vector/node.h"

#define BLOCK_SIZE (14 * 1024)

/* While it is written, a partition has a block in memory, and its file's buffer. */
#define PARTITION_MEMORY (16 * 1024 + BLCKSZ)
#define MIN_PARTITIONS 4
#define MAX_PARTITIONS 128

/* The number of an expression among a feed's, from 0.  It is added if it is new. */
int
feed_column(List **exprs, Expr *expr)
{
	foreach_ptr (Expr, known, *exprs)
	{
		if (equal(known, expr))
			return foreach_current_index(known);
	}
	*exprs = lappend(*exprs, expr);
	return list_length(*exprs) - 1;
}

static int
read_input(void *arg)
{
	Feed *feed = arg;

	if (!feed->has_peeked)
		feed->input_batch = vector_next(feed->input);
	feed->has_peeked = false;
	return feed->input_batch ? feed->input_batch->count : 0;
}

static Vector
load_from_input(void *arg, const Var *var, Selection rows, VectorSpace *space)
{
	return ((Feed *) arg)->input_batch->columns[var->varattno - 1];
}

Feed *
feed_create(PlanState *parent, PlanState *input, List *exprs)
{
	Feed *feed = palloc(sizeof(Feed));

	*feed = (Feed){input, exprs, list_length(exprs), shapes_of_exprs(exprs),
				   projector_create(parent, NIL, exprs, read_input,
									load_from_input, feed)};
	return feed;
}

/* Before the first batch: has the input any row?  No expression is computed for it yet. */
bool
feed_peek(Feed *feed)
{
	read_input(feed);
	feed->has_peeked = true;
	return feed->input_batch != NULL;
}

static void
read_exactly(const Partition *partition, void *bytes, Size size)
{
	if (BufFileRead(partition->file, bytes, size) != size)
		ereport(
			ERROR, errcode_for_file_access(),
			errmsg("could not read from the temporary file of a hash table"));
}

/* A batch that lasts until the next call; NULL at the end. */
const VectorBatch *
feed_next(Feed *feed)
{
	if (feed->source == NULL)
		return projector_next(feed->projector);
	if (feed->rows_left == 0)
		return NULL;

	CHECK_FOR_INTERRUPTS();
	if (!batch_has_rows(&feed->cursor))
	{
		int size;

		read_exactly(feed->source, &size, sizeof(size));
		enlargeStringInfo(&feed->block, size);
		read_exactly(feed->source, feed->block.data, size);
		feed->cursor = (BatchCursor){feed->block.data, feed->block.data + size};
	}
	chunks_read(&feed->cursor, feed->builder);
	feed->rows_left -= feed->builder->batch.count;
	return &feed->builder->batch;
}

/* Read a partition from its start. */
void
feed_switch_to(Feed *feed, Partition *source)
{
	if (feed->builder == NULL)
	{
		feed->builder = builder_create(feed->shapes, feed->ncolumns, NULL);
		initStringInfo(&feed->block);
	}
	if (source->file && BufFileSeek(source->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in the temporary file of a hash table"));
	feed->source = source;
	feed->rows_left = source->rows;
	feed->cursor = (BatchCursor){0};
}

/* Drop all partitions, and go back to the input.  It is for the caller to rescan that. */
void
feed_restart(Feed *feed)
{
	list_free(feed_end_spill(feed));
	while (feed->partitions != NIL)
		feed_drop(feed, llast(feed->partitions));
	feed->source = NULL;
	feed->has_peeked = false;
	projector_restart(feed->projector);
}

/* How many it takes for a hash table of this size, as far as memory allows. */
int
choose_partitions(double bytes)
{
	double limit = get_hash_memory_limit();
	double most = Min(limit / 4 / PARTITION_MEMORY, MAX_PARTITIONS);

	return pg_prevpower2_32(Max(Min(4 * bytes / limit, most), MIN_PARTITIONS));
}

void
feed_begin_spill(Feed *feed, int npartitions)
{
	feed->ntargets = npartitions;
	feed->targets = palloc(npartitions * sizeof(Partition *));
	for (int i = 0; i < npartitions; i++)
	{
		Partition *partition = feed->targets[i] = palloc0(sizeof(Partition));

		partition->depth = feed->source ? feed->source->depth + 1 : 1;
		initStringInfo(&partition->buffer);
		feed->partitions = lappend(feed->partitions, partition);
	}
}

static void
write_block(Partition *partition)
{
	StringInfo buffer = &partition->buffer;

	if (partition->file == NULL)
		partition->file = BufFileCreateTemp(false);
	BufFileWrite(partition->file, &buffer->len, sizeof(buffer->len));
	BufFileWrite(partition->file, buffer->data, buffer->len);
	partition->bytes += buffer->len;

	/* A huge value must not leave every partition with a huge buffer. */
	if (buffer->maxlen > 2 * PARTITION_MEMORY)
	{
		pfree(buffer->data);
		initStringInfo(buffer);
	}
	resetStringInfo(buffer);
}

static void
write_rows(const Feed *feed, Partition *partition, const Vector *columns,
		   Selection rows)
{
	partition->rows += rows.count;
	for (int done = 0; done < rows.count;)
	{
		done += chunk_append(&partition->buffer, BLOCK_SIZE, feed->shapes,
							 feed->ncolumns, columns,
							 part_of(rows, done, VECTOR_ROWS));
		if (partition->buffer.len >= BLOCK_SIZE)
			write_block(partition);
	}
}

/* Rows keep their order within a partition.  Each depth mixes the hashes anew. */
void
feed_spill(Feed *feed, const Vector *columns, const uint64 *hashes,
		   Selection rows)
{
	uint32 seed = feed->targets[0]->depth * 0x9E3779B9;
	uint16 places[VECTOR_ROWS];
	uint16 starts[MAX_PARTITIONS + 1];
	RowNumber sorted[VECTOR_ROWS];

	for (int i = 0; i < rows.count; i++)
		places[i] =
			murmurhash32(hashes[rows.rows[i]] + seed) & (feed->ntargets - 1);
	sort_by_place(rows, places, feed->ntargets, starts, sorted);
	for (int i = 0; i < feed->ntargets; i++)
		write_rows(feed, feed->targets[i], columns,
				   (Selection){starts[i + 1] - starts[i], sorted + starts[i]});
}

/* Returns the partitions, or NIL if none were being written. */
List *
feed_end_spill(Feed *feed)
{
	List *partitions = NIL;

	for (int i = 0; i < feed->ntargets; i++)
	{
		Partition *partition = feed->targets[i];

		if (partition->buffer.len > 0)
			write_block(partition);
		pfree(partition->buffer.data);
		partitions = lappend(partitions, partition);
	}
	if (feed->ntargets > 0)
		pfree(feed->targets);
	feed->ntargets = 0;
	return partitions;
}

void
feed_drop(Feed *feed, Partition *partition)
{
	if (partition->file)
		BufFileClose(partition->file);
	feed->partitions = list_delete_ptr(feed->partitions, partition);
	pfree(partition);
}
