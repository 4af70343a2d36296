/*
 * in_list.c
 *		IN and NOT IN with a list of constants.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "executor/kernels/groups.h"
#include "executor/kernels/kinds.h"

typedef struct InListExpr
{
	VectorExpr base;
	VectorExpr *operand;
	Groups *members;
	bool has_null;
	bool is_negated;
} InListExpr;

static Vector
evaluate_in_list(VectorExpr *base, Selection rows)
{
	const InListExpr *expr = (InListExpr *) base;
	Vector values = evaluate(expr->operand, rows);
	uint64 hashes[VECTOR_ROWS];
	EntryNumber found[VECTOR_ROWS];

	hash_rows(expr->members->keys, SIDE_PROBING, &values, rows.count, hashes);
	groups_find(expr->members, &values, hashes, rows.count, false, found);
	for (int i = 0; i < rows.count; i++)
	{
		bool is_found = found[i] != NO_ENTRY;
		bool isnull = vector_is_null(values, i) | (expr->has_null & !is_found);

		base->space->values[i] = !isnull & (is_found != expr->is_negated);
		base->space->isnull[i] = isnull;
	}
	return vector_in(base->space, values.isnull || expr->has_null);
}

static void
add_members(InListExpr *expr, ArrayType *list)
{
	Shape shape = expr->members->store.shapes[0];
	ArrayIterator iterator = array_create_iterator(list, 0, NULL);
	Datum value;
	Vector member = {&value};
	bool isnull;

	while (array_iterate(iterator, &value, &isnull))
	{
		uint64 hash;
		EntryNumber entry;

		expr->has_null |= isnull;
		if (isnull)
			continue;
		value = value_from_datum(shape, value);
		hash_rows(expr->members->keys, SIDE_STORED, &member, 1, &hash);
		groups_find(expr->members, &member, &hash, 1, true, &entry);
	}
}

/* An empty list is left to core: with it, even a null is not IN. */
VectorExpr *
compile_in_list(Scope *scope, ScalarArrayOpExpr *given)
{
	Oid equals = given->useOr ? given->opno : get_negator(given->opno);
	const Const *constant = lsecond(given->args);
	Comparison comparison;
	ArrayType *list;
	InListExpr *expr;
	Shape *shape;

	if (!OidIsValid(equals) || !IsA(constant, Const) || constant->constisnull)
		return NULL;
	comparison = comparison_of(get_opcode(equals), given->inputcollid);
	list = DatumGetArrayTypeP(constant->constvalue);
	if (comparison.outcomes != IS_EQUAL || !can_be_hash_key(equals) ||
		ARR_NDIM(list) == 0)
		return NULL;

	check_may_call(get_opcode(given->opno), GetUserId(), OBJECT_FUNCTION);
	shape = palloc(sizeof(Shape));
	*shape = shape_of(ARR_ELEMTYPE(list));
	expr = new_vector_expr(sizeof(InListExpr), scope, given, evaluate_in_list);
	expr->operand = compile_expr(scope, linitial(given->args));
	expr->is_negated = !given->useOr;
	expr->members =
		groups_create(list_make1(hash_key_create(equals, given->inputcollid,
												 expr->operand->shape, *shape)),
					  shape, 1, 0);
	add_members(expr, list);
	return &expr->base;
}
