/*
 * deparse.h
 *		Turning a candidate into a fragment.
 */
#ifndef DIST_JOIN_DEPARSE_H
#define DIST_JOIN_DEPARSE_H

#include "common/fragment.h"
#include "planner/paths/candidate.h"

/* A stream that the coordinator must feed. */
typedef struct Feed
{
	const Candidate *input;
	List *columns;
} Feed;

/* A fragment in the making, and what it asks of the coordinator's plan. */
typedef struct Deparser
{
	Fragment *fragment;
	Bitmapset *nodes;
	List *fallbacks; /* Fallbacks for its broadcasts */
	List *params;	 /* expressions for its parameters */
	int first_param_id;
	List *feeds;	/* Feeds, in the order of the streams */
	List *subroots; /* subqueries that core will now not plan */
	List *tables;	/* OIDs of the foreign and replicated ones that it reads */

	StringInfoData *shard_items; /* per node */
	StringInfoData stream_items;
	int last_name; /* names are numbered, so that none hides another */

	/*
	 * Within a subquery in an expression, each node must see every row.  These
	 * PARAM_EXECs then stand for the outer query's columns.
	 */
	bool in_sublink;
	Bitmapset *correlated;
} Deparser;

/*
 * An item of a FROM clause, and the columns that have been asked of it so far.
 */
typedef struct Source
{
	Candidate *candidate;
	List *columns;
	Index rtindex;
	Index levelsup;
} Source;

/* The SELECT that is being written for one candidate. */
typedef struct Scope
{
	Deparser *deparser;
	Candidate *candidate;
	Source sources[2];

	/* What to write for an expression; NULL to write it from its parts. */
	Node *(*resolve)(struct Scope *scope, Node *expr);
	bool in_aggregate;
	bool in_exists;
} Scope;

/* deparse.c */
extern Deparser *deparse_fragment(Candidate *candidate, List *outputs,
								  List *fallbacks, const Deparser *first);
extern Query *build_query(Deparser *deparser, Candidate *candidate,
						  List *wanted);
extern int node_number(const Deparser *deparser, int node);
extern Node *ask_table(Source *table, const Var *var);
extern bool comes_from(const Candidate *join, const Candidate *side,
					   const Node *expr);

/* deparse_write.c */
extern char *deparse_write(Deparser *deparser, Candidate *write, List *outputs);

/* deparse_expr.c */
extern Node *ask(Source *source, Node *expr);
extern List *ask_all(Source *source, List *exprs);
extern Node *translate_expr(Scope *scope, Node *expr);
extern Node *translate_parts(Scope *scope, Node *expr);
extern Node *parameter_for(Deparser *deparser, Node *value);
extern Node *collate(Node *expr, Oid collation);
extern Node *null_like(const Node *expr);
extern List *translate_quals(Scope *scope, List *quals, List *keys);
extern List *fallible_params(List *params);

/* deparse_query.c */
extern Query *make_select(Deparser *deparser, List *exprs);
extern List *column_names(const Query *query);
extern RangeTblEntry *subquery_entry(Deparser *deparser, Query *query);
extern RangeTblEntry *with_item_entry(char *name, List *names, List *exprs);
extern RangeTblEntry *from_entry(Deparser *deparser, Query *query);
extern Query *without_needless_select(Query *query);
extern void set_from(Query *query, RangeTblEntry *entry, List *quals);
extern void set_join(Query *query, JoinType type, RangeTblEntry *left,
					 RangeTblEntry *right, List *join_quals, List *quals);
extern Query *make_set_operation(Deparser *deparser, SetOperation op, bool all,
								 List *operands);
extern void add_key_columns(Query *query, List *exprs, List *clauses);
extern List *grouping_sets_clause(List *sets);
extern char *next_name(Deparser *deparser, const char *prefix);

/* deparse_stream.c */
extern Query *build_stream(Deparser *deparser, Candidate *stream, List *wanted);

/* deparse_shard.c */
extern List *hash_keys(const RelOptInfo *rel);
extern RangeTblEntry *shard_entry(Scope *scope, List *columns);

#endif /* DIST_JOIN_DEPARSE_H */
