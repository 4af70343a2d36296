/*
 * typewalk.c
 *		Questions about a type and the types that it is made of.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "common/typewalk.h"

/* The types that a domain, array, range or composite type directly holds. */
List *
type_parts(Oid type)
{
	List *parts = NIL;
	TupleDesc desc;

	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return list_make1_oid(getBaseType(type));
		case TYPTYPE_RANGE:
			return list_make1_oid(get_range_subtype(type));
		case TYPTYPE_MULTIRANGE:
			return list_make1_oid(get_multirange_range(type));
		case TYPTYPE_COMPOSITE:
			desc = lookup_rowtype_tupdesc(type, -1);
			for (int i = 0; i < desc->natts; i++)
			{
				if (!TupleDescAttr(desc, i)->attisdropped)
					parts =
						lappend_oid(parts, TupleDescAttr(desc, i)->atttypid);
			}
			ReleaseTupleDesc(desc);
			return parts;
		default:
			type = get_element_type(type);
			return OidIsValid(type) ? list_make1_oid(type) : NIL;
	}
}

/* Does the test hold for the type, or for any type inside it? */
bool
type_contains(Oid type, bool (*test)(Oid type))
{
	check_stack_depth();

	if (test(type))
		return true;
	foreach_oid (part, type_parts(type))
	{
		if (type_contains(part, test))
			return true;
	}
	return false;
}

/* Is it a domain with constraints? */
bool
type_has_checks(Oid type)
{
	return get_typtype(type) == TYPTYPE_DOMAIN && DomainHasConstraints(type);
}

/* For reading stored rows, whose values need not pass a check that is NOT VALID. */
TupleDesc
without_domains(TupleDesc desc)
{
	desc = CreateTupleDescCopy(desc);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (!column->attisdropped)
			column->atttypid =
				getBaseTypeAndTypmod(column->atttypid, &column->atttypmod);
	}
	return desc;
}

static bool
is_money(Oid type)
{
	return type == MONEYOID;
}

/* Does its text depend on lc_monetary? */
bool
type_has_money(Oid type)
{
	return type == MONEYOID || type == MONEYARRAYOID ||
		   (type >= FirstGenbkiObjectId && type_contains(type, is_money));
}

/* Is a value of this type an OID that means something else on another node? */
bool
type_names_local_object(Oid type)
{
	switch (type)
	{
		case ACLITEMOID:
		case REGCLASSOID:
		case REGCOLLATIONOID:
		case REGCONFIGOID:
		case REGDICTIONARYOID:
		case REGNAMESPACEOID:
		case REGOPERATOROID:
		case REGOPEROID:
		case REGPROCEDUREOID:
		case REGPROCOID:
		case REGROLEOID:
		case REGTYPEOID:
			return true;
		default:
			return false;
	}
}
