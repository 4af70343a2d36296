/*
 * writer.h
 *		The state of a Write node, for the files that make it up.
 */
#ifndef DIST_JOIN_WRITER_H
#define DIST_JOIN_WRITER_H

#include "access/tupconvert.h"
#include "executor/execPartition.h"

#include "common/write.h"
#include "write/held.h"
#include "write/target.h"

/* One of the plan's steps, ready to be evaluated. */
typedef struct Step
{
	StepKind kind;
	CmdType command;
	ExprState *condition;
	ProjectionInfo *values;
	List *attnums; /* that the values are for */
} Step;

/* What a shard can be asked to do with a row, in the order in which it is asked. */
typedef enum Operation
{
	OP_LOCK,
	OP_DELETE,
	OP_MOVE_OUT, /* the OP_INSERT of its new version follows */
	OP_UPDATE,
	OP_INSERT,
	OP_PROPOSE /* insert with ON CONFLICT */
} Operation;

#define OPERATIONS (OP_PROPOSE + 1)

/* What can happen to a row of a shard, as far as foreign keys can tell. */
typedef enum KeyEvent
{
	KEYS_INSERTED,
	KEYS_UPDATED,
	KEYS_DELETED,
	KEYS_LEFT /* for another leaf */
} KeyEvent;

#define KEY_EVENTS (KEYS_LEFT + 1)

typedef struct WrittenShard
{
	Target *target;
	Oid leaf; /* its parent, which users take for a plain table */
	AttrNumber
		key; /* the distribution column, as the Writer's table numbers it */
	TupleConversionMap *to_shard; /* NULL if both number their columns alike */
	TupleConversionMap *to_table;
	RowWrite *statements[OPERATIONS]; /* made when first needed */
	Command commands[OPERATIONS];	  /* likewise */
	List *queued[OPERATIONS];		  /* Rows */
	List *captures[KEY_EVENTS];
} WrittenShard;

/* A row of the input, on its way.  Its versions have the columns of the Writer's table. */
typedef struct Row
{
	MinimalTuple input;
	HeapTuple old;
	HeapTuple new;
	HeapTuple excluded;
	WrittenShard *source;	   /* of the old version */
	WrittenShard *destination; /* of the new one */
	const Step *action;		   /* NULL if there is none, and for an INSERT */
	CmdType command;		   /* CMD_NOTHING until a write is queued */
	int outcome;			   /* RUN_ flags of its last Operation */
} Row;

typedef struct Writer
{
	CustomScanState css;
	Write write;
	PlanState *input;
	ResultRelInfo *table;
	List *steps;
	List *postponed_keys;
	bool has_asked_for_turn;
	bool has_turn;
	bool has_begun;
	bool is_done;

	/* The rest is for rows that are sent from here. */
	TupleTableSlot *input_slot;
	TupleTableSlot *table_slot;
	TupleTableSlot *old_slot;
	List *changes_of_leaf; /* captures of the table's own keys */
	List *input_attnums;   /* the table's columns that the input begins with */
	ModifyTableState *router; /* only there to be passed to core */
	PartitionTupleRouting *routing;
	List *shards; /* WrittenShards, by OID */
	bool has_before_triggers;
	bool is_watched; /* a trigger has used the datanodes */
	uint64 rows_read;
	bool input_has_ended;

	/* The current batch. */
	MemoryContext batch_context;
	List *rows;
	int next_row; /* to be finished */
	HTAB *changed;
	HeldRows held;
} Writer;

static inline List *
writer_steps(const Writer *writer)
{
	return ((CustomScan *) writer->css.ss.ps.plan)->custom_exprs;
}

static inline EState *
writer_estate(const Writer *writer)
{
	return writer->css.ss.ps.state;
}

/* write_node.c */
extern void ask_for_turn(Writer *writer);

/* steps.c */
extern void begin_steps(Writer *writer);
extern bool needs_input(const Writer *writer);
extern bool has_steps(const Writer *writer, StepKind kind);
extern const Step *choose_step(Writer *writer, StepKind kind, const Row *row);
extern HeapTuple compute_new_version(Writer *writer, const Row *row);
extern void check_options(Writer *writer, WCOKind kind, const Row *row);
extern TupleTableSlot *compute_returning(Writer *writer, TupleTableSlot *input,
										 const Row *row);

/* written_shard.c */
extern void begin_shards(Writer *writer);
extern void end_shards(Writer *writer);
extern WrittenShard *open_shard(Writer *writer, Oid relid);
extern WrittenShard *route_version(Writer *writer, HeapTuple version);
extern HeapTuple to_shard(const Writer *writer, const WrittenShard *shard,
						  HeapTuple version);
extern HeapTuple from_shard(const Writer *writer, const WrittenShard *shard,
							TupleTableSlot *slot);

/* statements.c */
extern RowWrite *make_shard_statement(const Writer *writer,
									  const WrittenShard *shard,
									  Operation operation);

/* queue.c */
extern void begin_queue(Writer *writer);
extern void enqueue(Writer *writer, Operation operation, Row *row);
extern void send_queue(Writer *writer);

/* row_events.c */
extern void begin_key_events(Writer *writer, WrittenShard *shard);
extern void start_insert(Writer *writer, Row *row);
extern void start_update(Writer *writer, Row *row);
extern void start_delete(Writer *writer, Row *row);
extern bool finish_row(Writer *writer, const Row *row);

/* batch.c */
extern void begin_batches(Writer *writer);
extern const Row *next_written_row(Writer *writer);

#endif /* DIST_JOIN_WRITER_H */
