/*
 * distribution.c
 *		Where the rows of a relation are.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "common/typewalk.h"
#include "planner/paths/distribution.h"

static bool
list_has_expr(List *exprs, Expr *expr)
{
	foreach_ptr (Expr, member, exprs)
	{
		if (same_expr(member, expr))
			return true;
	}
	return false;
}

/* All deterministic collations hash the bytes. */
static Oid
hashing_collation(Oid collation)
{
	if (collation < FirstGenbkiObjectId ||
		get_collation_isdeterministic(collation))
		return InvalidOid;
	return collation;
}

static bool
has_enum(Oid type)
{
	return type >= FirstGenbkiObjectId && type_contains(type, type_is_enum);
}

static TypeCacheEntry *
default_hashing(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_HASH_OPFAMILY |
									   TYPECACHE_HASH_EXTENDED_PROC);
}

/*
 * How would a stream hash an expression so as to respect an equality?  Streams
 * use the default hash of a column's type, so that nothing need be named.
 */
bool
find_hasher(Expr *expr, Oid equality, Oid collation, Hasher *hasher)
{
	Oid type = exprType((Node *) expr);
	const TypeCacheEntry *hashing = default_hashing(type);

	if (!OidIsValid(hashing->hash_extended_proc) || type == RECORDOID ||
		type == RECORDARRAYOID || !op_in_opfamily(equality, hashing->hash_opf))
		return false;

	*hasher =
		(Hasher){hashing->hash_opf, hashing_collation(collation), HASH_VALUE};
	if (has_enum(type))
	{
		Oid element = get_base_element_type(type);

		/* Elsewhere, equal values need not print alike. */
		hasher->method =
			type_is_enum(getBaseType(OidIsValid(element) ? element : type))
				? HASH_LABEL
				: HASH_OID;
	}
	return true;
}

/* How a partition key hashes. */
Hasher
table_hasher(Oid type, Oid opfamily, Oid collation)
{
	return (Hasher){opfamily, hashing_collation(collation),
					has_enum(type) ? HASH_OID : HASH_VALUE};
}

/* Do values that are equal in the second way hash alike in the first? */
bool
hasher_respects(const Hasher *hasher, const Hasher *equality)
{
	return hasher->opfamily == equality->opfamily &&
		   (!OidIsValid(equality->collation) ||
			equality->collation == hasher->collation);
}

bool
same_hasher(const Hasher *a, const Hasher *b)
{
	return a->opfamily == b->opfamily && a->collation == b->collation &&
		   a->method == b->method;
}

HashKey *
make_hash_key(Hasher hasher, Expr *expr)
{
	HashKey *key = palloc0(sizeof(HashKey));

	key->hasher = hasher;
	key->exprs = expr ? list_make1(expr) : NIL;
	return key;
}

bool
key_has_expr(const HashKey *key, Expr *expr, bool nullable_too)
{
	return list_has_expr(key->exprs, expr) ||
		   (nullable_too && list_has_expr(key->nullable_exprs, expr));
}

/*
 * The value, such as a parameter, that a filter has pinned a key to; or NULL.
 */
Expr *
key_value(const HashKey *key)
{
	foreach_ptr (Expr, expr, key->exprs)
	{
		if (is_fixed_value(expr))
			return expr;
	}
	return NULL;
}

/* An expression whose type's default hash is the hasher's hash of "expr". */
Expr *
routing_expr(const Hasher *hasher, Expr *expr, List *grouped)
{
	Expr *bare = strip_relabel(expr);
	Oid collation;

	if (hasher->method == HASH_LABEL)
	{
		CoerceViaIO *label = makeNode(CoerceViaIO);

		*label = (CoerceViaIO){.xpr = label->xpr,
							   .arg = expr,
							   .resulttype = TEXTOID,
							   .resultcollid = DEFAULT_COLLATION_OID,
							   .coerceformat = COERCE_EXPLICIT_CAST,
							   .location = -1};
		return (Expr *) label;
	}

	/*
	 * A plain column is probably being sent anyway, unless grouping hides it.
	 */
	if (grouped == NIL &&
		default_hashing(exprType((Node *) bare))->hash_extended_proc ==
			default_hashing(exprType((Node *) expr))->hash_extended_proc)
		expr = bare;

	collation = exprCollation((Node *) expr);
	if (hashing_collation(collation) == hasher->collation)
		return expr;
	return (Expr *) makeRelabelType(
		expr, exprType((Node *) expr), exprTypmod((Node *) expr),
		OidIsValid(hasher->collation) ? hasher->collation : C_COLLATION_OID,
		COERCE_IMPLICIT_CAST);
}

/* Hashed, unless nothing is known to be the key any more. */
Distribution
hashed_on(List *route, List *keys)
{
	foreach_ptr (HashKey, key, keys)
	{
		if (key->exprs == NIL && key->nullable_exprs == NIL)
			return (Distribution){DIST_SCATTERED};
	}
	return (Distribution){DIST_HASHED, route, keys};
}

Distribution
single_node(int node)
{
	return (Distribution){DIST_SINGLE, list_make1_int(node)};
}

/* Is each row on exactly one datanode? */
bool
is_partitioned(const Distribution *dist)
{
	return dist->kind != DIST_REPLICATED && dist->kind != DIST_COORDINATOR;
}

/* Are both hashed, and would equal keys put them on the same node? */
bool
hashed_alike(const Distribution *a, const Distribution *b)
{
	if (a->kind != DIST_HASHED || b->kind != DIST_HASHED ||
		list_length(a->keys) != list_length(b->keys) ||
		!equal(a->route, b->route))
		return false;

	foreach_ptr (HashKey, key, a->keys)
	{
		const HashKey *other = list_nth(b->keys, foreach_current_index(key));

		if (!same_hasher(&key->hasher, &other->hasher))
			return false;
	}
	return true;
}

/* Is "a" good for everything that "b" is? */
bool
distribution_covers(const Distribution *a, const Distribution *b)
{
	if (b->kind == DIST_SCATTERED)
		return a->kind == DIST_SCATTERED || a->kind == DIST_HASHED;
	if (b->kind != DIST_HASHED)
		return a->kind == b->kind && equal(a->route, b->route);
	if (!hashed_alike(a, b))
		return false;

	foreach_ptr (HashKey, wanted, b->keys)
	{
		const HashKey *key = list_nth(a->keys, foreach_current_index(wanted));

		foreach_ptr (Expr, expr, wanted->exprs)
		{
			if (!key_has_expr(key, expr, false))
				return false;
		}
		foreach_ptr (Expr, expr, wanted->nullable_exprs)
		{
			if (!key_has_expr(key, expr, true))
				return false;
		}
	}
	return true;
}

/*
 * The place of an expression that is the key, and whose SortGroupClause's idea
 * of equality the key respects; or -1.
 */
int
find_key_among(const HashKey *key, List *exprs, List *clauses)
{
	foreach_ptr (Expr, expr, exprs)
	{
		int i = foreach_current_index(expr);
		Hasher equality;

		if (key_has_expr(key, expr, false) &&
			find_hasher(expr, list_nth_node(SortGroupClause, clauses, i)->eqop,
						exprCollation((Node *) expr), &equality) &&
			hasher_respects(&key->hasher, &equality))
			return i;
	}
	return -1;
}

/* Are rows that agree on these expressions sure to be on the same node? */
bool
keeps_together(const Distribution *dist, List *exprs, List *clauses)
{
	if (dist->kind != DIST_HASHED)
		return dist->kind == DIST_SINGLE || dist->kind == DIST_REPLICATED;

	foreach_ptr (HashKey, key, dist->keys)
	{
		if (key_value(key) == NULL && find_key_among(key, exprs, clauses) < 0)
			return false;
	}
	return true;
}

static List *
map_exprs(List *exprs, List *from, List *to)
{
	List *mapped = NIL;

	foreach_ptr (Expr, expr, from)
	{
		if (list_has_expr(exprs, expr))
			mapped = lappend(mapped, list_nth(to, foreach_current_index(expr)));
	}
	return mapped;
}

/* The same distribution, when only "from" remain, and are now called "to". */
Distribution
map_distribution(const Distribution *dist, List *from, List *to)
{
	List *keys = NIL;

	if (dist->kind != DIST_HASHED)
		return *dist;

	foreach_ptr (HashKey, key, dist->keys)
	{
		HashKey *mapped = make_hash_key(key->hasher, key_value(key));

		mapped->exprs =
			list_concat(mapped->exprs, map_exprs(key->exprs, from, to));
		mapped->nullable_exprs = map_exprs(key->nullable_exprs, from, to);
		keys = lappend(keys, mapped);
	}
	return hashed_on(dist->route, keys);
}

/*
 * Add to a join result's key, unless the expression is of no use above the
 * join.
 */
static void
add_key_expr(HashKey *key, Expr *expr, bool nullable, List *outputs)
{
	const Expr *bare = strip_relabel(expr);

	/* Anything but a column might turn a null into a value. */
	if (IsA(bare, Var) || IsA(bare, PlaceHolderVar)
			? !list_has_expr(outputs, expr)
			: nullable)
		return;
	if (key_has_expr(key, expr, nullable))
		return;

	if (nullable)
		key->nullable_exprs = lappend(key->nullable_exprs, expr);
	else
		key->exprs = lappend(key->exprs, expr);
}

/* Add what one side of a join knows about its key to the result's. */
static void
inherit_key(HashKey *result, const HashKey *key, int side, JoinType jointype,
			List *join_keys, List *outputs)
{
	bool nullable =
		jointype == JOIN_FULL || (jointype != JOIN_INNER && side == 1);

	foreach_ptr (Expr, expr, key->exprs)
		add_key_expr(result, expr, nullable, outputs);
	foreach_ptr (Expr, expr, key->nullable_exprs)
		add_key_expr(result, expr, true, outputs);

	if (nullable || jointype == JOIN_ANTI)
		return;

	foreach_ptr (JoinKey, join_key, join_keys)
	{
		if (key_has_expr(key, join_key->sides[side], true) &&
			hasher_respects(&key->hasher, &join_key->hasher))
			add_key_expr(result, join_key->sides[1 - side],
						 jointype == JOIN_LEFT, outputs);
	}
}

/*
 * Where a join leaves its rows, given sides that can be joined where they are.
 */
Distribution
join_distribution(JoinType jointype, const Distribution *outer,
				  const Distribution *inner, List *join_keys, List *outputs)
{
	const Distribution *placed = outer->kind == DIST_REPLICATED ? inner : outer;
	List *keys = NIL;

	if (placed->kind != DIST_HASHED)
		return *placed;

	for (int i = 0; i < list_length(placed->keys); i++)
	{
		HashKey *key = make_hash_key(
			((HashKey *) list_nth(placed->keys, i))->hasher, NULL);

		if (outer->kind == DIST_HASHED)
			inherit_key(key, list_nth(outer->keys, i), 0, jointype, join_keys,
						outputs);
		if (inner->kind == DIST_HASHED)
			inherit_key(key, list_nth(inner->keys, i), 1, jointype, join_keys,
						outputs);
		keys = lappend(keys, key);
	}
	return hashed_on(placed->route, keys);
}
