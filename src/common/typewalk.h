/*
 * typewalk.h
 *		Questions about a type and the types that it is made of.
 */
#ifndef DIST_JOIN_TYPEWALK_H
#define DIST_JOIN_TYPEWALK_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

extern List *type_parts(Oid type);
extern bool type_contains(Oid type, bool (*test)(Oid type));
extern bool type_has_checks(Oid type);
extern TupleDesc without_domains(TupleDesc desc);
extern bool type_has_money(Oid type);
extern bool type_names_local_object(Oid type);

#endif /* DIST_JOIN_TYPEWALK_H */
