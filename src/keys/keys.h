/*
 * keys.h
 *		What the files that enforce foreign keys share.
 */
#ifndef DIST_JOIN_KEYS_H
#define DIST_JOIN_KEYS_H

#include "executor/spi.h"
#include "nodes/bitmapset.h"

#include "catalog/foreign_key.h"
#include "transport/spool.h"

/* So many keys make one query, unless they are too wide. */
#define KEYS_PER_QUERY 32768
#define KEY_BYTES_PER_QUERY (4 * 1024 * 1024)

/* A row's values in the columns of a foreign key. */
typedef struct Key
{
	Datum *values; /* for ON UPDATE CASCADE the old ones, and then the new */
	bool *isnull;
	bool is_unchanged; /* the row has only moved to another shard */
} Key;

/* What a foreign key asks for after a row has been written. */
typedef enum DutyKind
{
	DUTY_CHECK,	 /* that the row which it refers to exists */
	DUTY_ACTION, /* ON UPDATE or ON DELETE */
	DUTY_ISOLATE /* only require_no_new_references(); core's trigger acts */
} DutyKind;

/* The work of one of core's triggers, which we do in its place. */
typedef struct Duty
{
	DutyKind kind;
	ForeignKey *key;
	CmdType command;
	char action;	  /* a FKCONSTR_ACTION_ code */
	bool is_observed; /* could a trigger or another key tell a row's turn? */
	int nvalues;	  /* of a Key */
	int16 lengths[2 * INDEX_MAX_KEYS];
	bool by_value[2 * INDEX_MAX_KEYS];
} Duty;

/* The parameters that carry some Keys. */
typedef struct KeyParams
{
	int count;
	Oid types[2 * INDEX_MAX_KEYS];
	Datum values[2 * INDEX_MAX_KEYS];
	char nulls[2 * INDEX_MAX_KEYS];
	bool are_arrays;
} KeyParams;

/* Looking for Keys of one end of a foreign key, in either. */
typedef struct Search
{
	const ForeignKey *key;
	const KeyEnd *table;
	const KeyEnd *source; /* whose values the Keys have */
	int flags;
} Search;

#define SEARCH_LOCKS 0x01  /* a row for each key, FOR KEY SHARE */
#define SEARCH_LATEST 0x02 /* commits too, above READ COMMITTED */
#define SEARCH_COUNTS 0x04 /* all rows that match, not just one */

typedef struct Found
{
	bool *keys; /* for each, whether a row has it */
	uint64 rows;
} Found;

typedef struct ShardQuery
{
	Oid shard;
	char *sql;
	const KeyParams *params; /* or NULL */
	List *places; /* of those keys, among all that are searched for */
	Spool *result;
} ShardQuery;

/* Where one has got to in reading a result. */
typedef struct ShardRows
{
	Spool *result;
	SpoolReader *reader;
	RowCodec *codec;
	BatchCursor batch;
} ShardRows;

/* Whose rights to go back to. */
typedef struct KeyCaller
{
	Oid userid;
	int security;
} KeyCaller;

/* key_sql.c */
extern List *split_keys(const Search *search, List *keys);
extern KeyParams *key_params(const Search *search, List *keys, int nvalues);
extern char *table_sql(Oid relid);
extern char *column_sql(Oid relid, AttrNumber attnum);
extern char *value_sql(const KeyParams *params, int index);
extern char *keys_sql(const KeyParams *params);
extern char *match_sql(const Search *search, const KeyParams *params);
extern Oid search_operator(const Search *search, int index);

/* local_query.c */
extern KeyCaller act_as_owner(Oid relid);
extern void act_as_caller(KeyCaller caller);
extern void run_local_query(Oid relid, const char *sql, KeyParams *params,
							bool sees_latest);

/* shard_query.c */
extern void run_shard_queries(Oid leaf, List *queries, int flags);
extern ShardRows open_shard_rows(const ShardQuery *query, TupleDesc desc);
extern bool next_shard_row(ShardRows *rows, Datum *values, bool *isnull);

/* search.c */
extern Found search_keys(const Search *search, List *keys);

/* enforce.c */
extern Duty *make_duty(Relation rel, const Trigger *trigger);
extern Key *make_key(int nvalues);
extern int count_nulls(const ForeignKey *key, const Key *values);
extern bool is_exempt(const ForeignKey *key, const Key *values);
extern Bitmapset *screen_keys(const Duty *duty, List *keys);
extern void enforce_key(const Duty *duty, Key *key);
extern Bitmapset *find_orphans(const ForeignKey *key, List *keys, int flags);

/* action.c */
extern void require_no_new_references(const ForeignKey *key, List *keys);
extern void run_action(const Duty *duty, List *keys);

/* violation.c */
extern void report_orphan(const ForeignKey *key, const Key *values);
extern void report_reference(const Duty *duty, const Key *values);

/* pending.c */
typedef struct KeyQueue KeyQueue;

extern KeyQueue *open_key_queue(Relation rel, const Trigger *trigger,
								bool waits);
extern const Duty *queue_duty(const KeyQueue *queue);
extern void add_pending_key(KeyQueue *queue, const Key *key);

/* arm.c */
extern const Trigger *find_proxy(Relation rel, Oid trigger);

#endif /* DIST_JOIN_KEYS_H */
