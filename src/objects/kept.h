/*
 * kept.h
 *		The objects that are kept alike on the datanodes, and which a query may use.
 */
#ifndef DIST_JOIN_KEPT_H
#define DIST_JOIN_KEPT_H

#include "catalog/objectaddress.h"
#include "nodes/pg_list.h"

/* What it takes for a query to use an object on the datanodes.  The lists have OIDs. */
typedef struct Terms
{
	const char *impurity; /* why it cannot, or NULL */
	List *functions;	  /* that the user must be allowed to call */
	List *schemas;		  /* that the user must be allowed to use */
	List *path;			  /* schemas that must be in the search path, */
	List *rivals;		  /* and that must not */
} Terms;

/* Tries to put an object and what it needs on the datanodes. */
extern void (*provide_object_hook)(ObjectAddress address);

extern bool keeps_objects(void);
extern bool is_kept(Oid class, Oid object);
extern bool is_kept_name(const char *name);
extern Terms terms_of(Oid class, Oid object);
extern bool ensure_on_datanodes(Oid class, Oid object);

#endif /* DIST_JOIN_KEPT_H */
