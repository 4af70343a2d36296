/*
 * candidate.h
 *		Ways of computing a relation on the datanodes.
 *
 * A candidate is to a fragment what a Path is to a Plan.  It says what is
 * joined or grouped where, and what moves; how is left to each datanode's own
 * planner.
 */
#ifndef DIST_JOIN_CANDIDATE_H
#define DIST_JOIN_CANDIDATE_H

#include "planner/paths/distribution.h"

typedef enum CandidateKind
{
	CANDIDATE_SCAN,		/* a distributed or replicated table */
	CANDIDATE_INPUT,	/* rows that the coordinator computes */
	CANDIDATE_SUBQUERY, /* a subquery in FROM */
	CANDIDATE_FUNCTION, /* functions or VALUES in FROM that take an outer row's values */
	CANDIDATE_SHARED, /* one reader of rows that are computed once, and stay on their node */
	CANDIDATE_STREAM, /* moves its input to this candidate's distribution */
	CANDIDATE_JOIN,
	CANDIDATE_FILTER, /* filters, and computes expressions */
	CANDIDATE_APPLY,  /* computes one correlated subquery of an expression */
	CANDIDATE_GROUP,  /* computes grouping columns and aggregates, no more */
	CANDIDATE_WINDOW, /* computes the functions of one window */
	CANDIDATE_ORDER,  /* ORDER BY, DISTINCT ON and LIMIT */
	CANDIDATE_SETOP,
	CANDIDATE_WRITE /* only ever at the top; one row to insert needs no input */
} CandidateKind;

/* Reasons to take a candidate only as a last resort, the lesser first. */
#define PENALTY_GUESSED 1 /* broadcasts a table that was never analyzed */
#define PENALTY_DISABLED 1000

/*
 * What a candidate, or an expression, needs in order to run on the datanodes.
 */
typedef struct Needs
{
	Bitmapset *nodes; /* that must take part */
	List *home; /* a route over them, for streams that are free to choose */
	bool reads_tables;
	bool reads_shards;
	Oid user; /* reads them as this user, or if invalid the current one */
	Bitmapset *params;	 /* the PARAM_EXECs that it uses */
	bool has_inputs;	 /* are there streams from the coordinator? */
	bool has_detour;	 /* does one bring a join of shards back to them? */
	List *initplans;	 /* of its subqueries; see initplan.c */
	bool has_subqueries; /* that read shards, and run on the datanodes? */
	bool has_streams;
	bool has_joins;
	bool may_be_large; /* does it read more than the rows of one key? */
	int penalty;
	List *deferred; /* quals that the coordinator must yet apply to its rows */
	Bitmapset *obeyed; /* numbers of hints that ask for its streams, */
	Bitmapset *broken; /* and of those that forbid one */
} Needs;

/* How a correlated subquery gets at its tables; see the README. */
typedef enum Reach
{
	REACH_BY_BROADCAST,
	REACH_IN_PLACE,
	REACH_BY_REQUEST
} Reach;

/* What a correlated subquery or a LATERAL item takes from each outer row. */
typedef struct Dependence
{
	List *paramids;	   /* of the PARAM_EXECs that stand for */
	List *args;		   /* these expressions of the outer query */
	int64 rows_wanted; /* so many of its rows settle the result; 0 for all */
	Reach reach;

	/* In place: each outer row is where this has the value of one parameter. */
	Distribution home;
	int home_paramid;
} Dependence;

/* What the ways of one join would move, in the units of movement_units(). */
typedef struct Decision
{
	double broadcast; /* -1 if there is no such way */
	double redistribute;
} Decision;

/* The rows of one side of a join that are too many for one node. */
typedef struct Skew
{
	int nhot;
	uint64 *hot; /* the hashes of their keys */
	bool nulls;	 /* are null keys among them? */
	double fraction;
} Skew;

/* A table's partition that survived pruning, or one of its copies. */
typedef struct Shard
{
	Oid relid;
	int node; /* -1 for a copy on every node */
} Shard;

/* Expressions, each with the SortGroupClause that sorts or groups it. */
typedef struct Keys
{
	List *exprs;
	List *clauses;
} Keys;

typedef struct Candidate
{
	CandidateKind kind;
	PlannerInfo *root;
	RelOptInfo *rel; /* for scans, subqueries and joins */
	Distribution dist;
	Needs needs;

	double rows;  /* on all nodes together, counting a replicated row once */
	double scale; /* those rows, divided by core's estimate */
	int width;
	double scanned;	   /* rows in the distributed tables below */
	bool is_guess;	   /* is one of those tables unanalyzed? */
	Cost startup_cost; /* costs are elapsed time, the nodes working at once */
	Cost total_cost;

	struct Candidate *input; /* the only input, or a join's outer one */
	List *quals;			 /* applied to the result */
	bool fenced;   /* must they run before any quals above, for security? */
	List *grouped; /* expressions that cannot be taken apart any more */

	union
	{
		struct
		{
			List *shards; /* NIL for a replicated table */
		} scan;
		struct
		{
			Path *path;		  /* either this */
			SubPlan *subplan; /* or this */
		} source;
		struct
		{
			List *routing; /* an expression to hash for each key */
			const Decision *decision;
			const Skew *skew;
			bool keeps_skew; /* or else sends its matches everywhere */
		} stream;
		struct
		{
			struct Candidate *inner;
			JoinType type; /* never one of the right joins */
			List *quals;
			List *hidden; /* a semijoin's inner columns that are wanted above */
			List *stand_ins; /* and outer expressions equal to them */
			int aggregated; /* the side that brings first phases along, if any does */
			const Dependence *lateral; /* of the inner side on the outer */
			const struct JoinSearch *search; /* to decide again what moves */
		} join;
		struct
		{
			struct Candidate *producer; /* the same for all of its readers */
			List *columns;
			const CommonTableExpr *cte; /* or NULL */
			int cte_plan_id;
		} shared;
		struct
		{
			List *items; /* RangeTblFunctions, or the rows of VALUES */
		} function;
		struct
		{
			Node *expr; /* as the query has it */
			SubPlan *subplan;
			const Dependence *dependence;
		} apply;
		struct
		{
			int node;	  /* keep rows on this node only; -1 for all */
			bool combine; /* is the input a second phase of aggregates? */
		} filter;
		struct
		{
			Keys keys;
			List *sets;	   /* grouping sets, as lists of sortgrouprefs */
			List *unused;  /* junk columns that core keeps in a DISTINCT */
			bool anywhere; /* a first phase that takes rows wherever they are */
		} group;
		struct
		{
			WindowClause *clause;
			Keys partition;
			Keys order;
		} window;
		struct
		{
			Keys sort;
			Keys distinct;
			Node *count;
			Node *offset;
			LimitOption option;
		} order;
		struct
		{
			SetOperation op;
			bool all;
			List *columns;		 /* Vars for the result */
			List *inputs;		 /* Candidates */
			List *input_columns; /* for each, what to compute for the columns */
		} setop;
		struct
		{
			List *leaves;	  /* OIDs of the tables whose shards it writes to */
			Bitmapset *nodes; /* that have those */
			List *values;	  /* of an INSERT, for the assignable columns */
		} write;
	};
} Candidate;

/* candidate.c */
extern Candidate *make_leaf(CandidateKind kind, PlannerInfo *root,
							RelOptInfo *rel);
extern Candidate *make_candidate(CandidateKind kind, Candidate *input);
extern Candidate *make_filter(Candidate *input, List *quals);
extern bool merge_needs(PlannerInfo *root, Needs *needs, const Needs *more);
extern bool evaluate_in(Candidate *candidate, Node *exprs, double rows);
extern void add_work(Candidate *candidate, Cost work);
extern bool is_cheaper(const Candidate *a, const Candidate *b);
extern Candidate *cheapest_candidate(List *candidates);
extern List *keep_candidate(List *candidates, Candidate *candidate);
extern List *drop_dearest_candidate(List *candidates);
extern List *candidate_inputs(const Candidate *candidate);
extern Relids relids_of(const Candidate *candidate);
extern Candidate *joined_side(const Candidate *join, Index rtindex,
							  bool has_it);
extern Keys keys_for_clauses(PlannerInfo *root, List *clauses);

/* movement.c */

/* The wait for one more exchange of messages. */
#define STREAM_LATENCY_COST 10.0

extern int count_nodes(const Needs *needs);
extern double movement_units(const Candidate *input, DistributionKind to,
							 int nnodes);
extern Cost movement_cost(const Candidate *input, DistributionKind to,
						  int nnodes);
extern int movement_penalty(const Candidate *input, DistributionKind to);
extern Candidate *move_to(Candidate *input, Distribution to, int nnodes);
extern Candidate *move_with_latency(Candidate *input, Distribution to,
									const Needs *context);
extern Candidate *keep_one_copy(Candidate *input, int node);
extern Candidate *on_one_node(Candidate *input, const Needs *context);
extern Candidate *bring_together(Candidate *input, Keys keys);
extern Candidate *hash_on_best_keys(Candidate *input, Keys keys,
									const Needs *context);
extern double estimate_distinct(PlannerInfo *root, Expr *expr, double rows);
extern bool spreads_evenly(PlannerInfo *root, Expr *expr, double rows,
						   int nnodes);

/* statistics.c */
extern double distinct_in_result(PlannerInfo *root, Expr *expr);

/* shared.c */
extern Candidate *read_shared(Candidate *producer, List *columns);

/* index_cost.c */

/* Of going down an index, and of fetching a row that it names. */
#define INDEX_PROBE_COST (100 * cpu_index_tuple_cost)
#define INDEX_FETCH_COST (20 * cpu_index_tuple_cost)

extern void use_best_index(Candidate *scan);
extern double matches_by_index(PlannerInfo *root, List *columns);
extern bool is_sorted_by_index(PlannerInfo *root, Expr *column);

/* skew.c */
extern const Skew *find_skew(const Candidate *stream, bool may_copy_other,
							 int nnodes);
extern void keep_skew_local(Candidate *stream, const Skew *skew, int nnodes);
extern Candidate *broadcast_hot_rows(Candidate *other,
									 const Distribution *in_place,
									 const Skew *skew, int nnodes);

#endif /* DIST_JOIN_CANDIDATE_H */
