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

/* The outer rows of a subquery, sent to every node to ask for their share of its result. */
typedef struct Requests
{
	char *stream;
	List *names;	/* of its columns: the request's number, then its values */
	List *columns;	/* expressions of their types */
	List *paramids; /* of the Params that stand for those within the subquery */
	Param *number;	/* the first of them */
	double rows;
	const Candidate *reply; /* see find_reply() */
	int64 rows_wanted;
} Requests;

/* How the candidate at hand is to be written, within subqueries that are correlated. */
typedef struct Nesting
{
	bool sees_all_rows;	   /* on each node, rather than its share of them */
	Bitmapset *correlated; /* PARAM_EXECs for outer queries' columns */
	List *homes;		   /* the Dependences that run in place */
	const Requests *requests;
} Nesting;

/* A fragment in the making, and what it asks of the coordinator's plan. */
typedef struct Deparser
{
	Fragment *fragment;
	Bitmapset *nodes;
	List *fallbacks; /* Fallbacks for its broadcasts */
	List *params;	 /* expressions for its parameters */
	int first_param_id;
	List *feeds;	/* Feeds, in the order of the streams */
	List *subroots; /* subqueries that get no plan of their own */
	List *tables;	/* OIDs of the foreign and replicated ones that it reads */

	StringInfoData *shard_items; /* per node */
	StringInfoData stream_items;
	int last_name; /* names are numbered, so that none hides another */
	List *shared;  /* the SharedStreams that have been defined */
	List *ctes;	   /* a reader of each WITH query among those */
	Nesting nesting;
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
	SubLink *applied; /* of an APPLY, once it has been asked for */
} Scope;

/* deparse.c */
extern Deparser *deparse_fragment(Candidate *candidate, List *outputs,
								  List *fallbacks, const Deparser *first);
extern Query *build_in_place(Deparser *deparser, Candidate *candidate,
							 List *wanted);
extern Scope scope_over(Deparser *deparser, Candidate *candidate,
						Candidate *input, Node *(*resolve)(Scope *, Node *) );
extern Node *resolve_from_input(Scope *scope, Node *expr);
extern Query *select_from_input(Scope *scope, Query *query, List *quals);
extern RangeTblEntry *source_entry(Deparser *deparser, const Source *source);
extern int node_number(const Deparser *deparser, int node);
extern Node *ask_table(Source *table, const Var *var);
extern bool comes_from(const Candidate *join, const Candidate *side,
					   const Node *expr);
extern Node *translate_hidden(Scope *scope, const Candidate *join, Node *expr);

/* deparse_subquery.c */
extern Query *build_query(Deparser *deparser, Candidate *candidate,
						  List *wanted);
extern Query *build_apply(Deparser *deparser, Candidate *apply, List *wanted);
extern Query *build_dependent(Deparser *deparser, const Dependence *dependence,
							  List *args, Source *outer, const Source *inner,
							  RangeTblEntry **outer_entry);
extern Node *translate_subplan(Scope *scope, Node *node);
extern Node *substitute_params(Node *node, List *paramids, List *values);

/* deparse_function.c */
extern Query *build_function(Deparser *deparser, Candidate *function,
							 List *wanted);

/* deparse_write.c */
extern char *deparse_write(Deparser *deparser, Candidate *write, List *outputs);

/* deparse_expr.c */
extern Node *ask(Source *source, Node *expr);
extern List *ask_all(Source *source, List *exprs);
extern Node *translate_expr(Scope *scope, Node *expr);
extern List *translate_list(Scope *scope, List *exprs);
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
extern Query *build_shared(Deparser *deparser, Candidate *reader, List *wanted);
extern Query *build_reply(Deparser *deparser, Candidate *reply, List *wanted);
extern RangeTblEntry *send_requests(Deparser *deparser, const Source *outer,
									List *args, Requests *requests);

/* deparse_shard.c */
extern List *hash_keys(const RelOptInfo *rel);
extern RangeTblEntry *shard_entry(Scope *scope, List *columns);

#endif /* DIST_JOIN_DEPARSE_H */
