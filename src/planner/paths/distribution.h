/*
 * distribution.h
 *		Where the rows of a relation are.
 */
#ifndef DIST_JOIN_DISTRIBUTION_H
#define DIST_JOIN_DISTRIBUTION_H

#include "nodes/pathnodes.h"

#include "planner/paths/expr.h"

typedef enum DistributionKind
{
	DIST_HASHED,	 /* each row is where the hash of its keys says */
	DIST_SCATTERED,	 /* each row is on one node, any node */
	DIST_SINGLE,	 /* all rows are on one known node */
	DIST_REPLICATED, /* all rows are on every node */
	DIST_COORDINATOR /* no row is on a datanode */
} DistributionKind;

/* Enums hash by OID, and their OIDs differ between nodes. */
typedef enum HashMethod
{
	HASH_VALUE, /* any node can compute it */
	HASH_LABEL, /* an enum, hashed as text so that any node can */
	HASH_OID	/* an enum, as the coordinator placed it */
} HashMethod;

/* A way of hashing.  Values that are equal in its family hash alike. */
typedef struct Hasher
{
	Oid opfamily;
	Oid collation; /* InvalidOid unless nondeterministic */
	HashMethod method;
} Hasher;

typedef struct HashKey
{
	Hasher hasher;
	List *exprs; /* each of these is the key, for every row */

	/*
	 * Each of these is the key unless it is null: an outer join leaves its
	 * null-extended rows anywhere.  Good for joins, but not for grouping.
	 */
	List *nullable_exprs;
} HashKey;

typedef struct Distribution
{
	DistributionKind kind;
	List *route; /* HASHED: the node for each remainder; SINGLE: the node */
	List *keys;	 /* HASHED: HashKeys */
} Distribution;

/* An equality between the two sides of a join. */
typedef struct JoinKey
{
	Expr *sides[2]; /* outer, inner */
	Hasher hasher;
	Expr *clause;
} JoinKey;

extern bool find_hasher(Expr *expr, Oid equality, Oid collation,
						Hasher *hasher);
extern Hasher table_hasher(Oid type, Oid opfamily, Oid collation);
extern bool hasher_respects(const Hasher *hasher, const Hasher *equality);
extern bool same_hasher(const Hasher *a, const Hasher *b);

extern HashKey *make_hash_key(Hasher hasher, Expr *expr);
extern bool key_has_expr(const HashKey *key, Expr *expr, bool nullable_too);
extern Expr *key_value(const HashKey *key);
extern int find_key_among(const HashKey *key, List *exprs, List *clauses);
extern Expr *routing_expr(const Hasher *hasher, Expr *expr, List *grouped);

extern Distribution hashed_on(List *route, List *keys);
extern Distribution single_node(int node);
extern bool is_partitioned(const Distribution *dist);
extern bool hashed_alike(const Distribution *a, const Distribution *b);
extern bool distribution_covers(const Distribution *a, const Distribution *b);
extern bool keeps_together(const Distribution *dist, List *exprs,
						   List *clauses);
extern Distribution map_distribution(const Distribution *dist, List *from,
									 List *to);
extern Distribution join_distribution(JoinType jointype,
									  const Distribution *outer,
									  const Distribution *inner,
									  List *join_keys, List *outputs);

#endif /* DIST_JOIN_DISTRIBUTION_H */
