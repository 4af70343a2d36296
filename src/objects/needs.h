/*
 * needs.h
 *		The users' own objects that a datanode needs for a table or an object.
 */
#ifndef DIST_JOIN_NEEDS_H
#define DIST_JOIN_NEEDS_H

#include "catalog/objectaddress.h"
#include "nodes/pg_list.h"

typedef struct Need
{
	ObjectAddress address;
	char *obstacle; /* why no datanode can have it, with a remedy; or NULL */
} Need;

typedef struct Closure
{
	List *needs;	 /* each after those that it cannot be created without */
	List *functions; /* OIDs of the users' own that may be called */
	List *schemas;	 /* in which those find bare names, */
	List *rivals;	 /* and in which they must not; see Body */
	char *impurity;	 /* why a query must not use it on a datanode, or NULL */
	bool is_local;	 /* is that for more than how a function was declared? */
} Closure;

extern List *dependencies(Oid class, Oid object, bool to_it);
extern List *addresses_of(Datum classes, Datum objects);
extern Closure closure_of(Oid class, Oid object);
extern List *domain_checks(Oid domain);
extern bool is_validated(Oid constraint);
extern bool has_withheld_check(Oid type);

#endif /* DIST_JOIN_NEEDS_H */
