/*
 * body.h
 *		What a function's body uses, as far as its text tells.
 */
#ifndef DIST_JOIN_BODY_H
#define DIST_JOIN_BODY_H

#include "catalog/objectaddress.h"
#include "nodes/plannodes.h"

typedef struct Body
{
	List *needs;   /* ObjectAddresses of the users' objects that it may name */
	List *schemas; /* OIDs of those in which its bare names are */
	List *rivals;  /* of others that have such names too, but are not trusted */
	bool is_ambiguous; /* does the search path choose among the former? */
	bool may_read;	   /* has it a FROM clause, or SQL that we cannot see? */
	bool hides_sql;	   /* has it the latter? */
	bool catches;	   /* has it an EXCEPTION clause? */
	Oid unshared; /* a built-in function that it may call, and no shard must */
	Oid table;	  /* one of the users' that it reads or writes */
	char *impurity; /* why another node might get another result, or NULL */
} Body;

extern ObjectAddress *make_address(Oid class, Oid object);
extern bool is_portable_builtin(Oid function);
extern bool uses_default_search_config(Oid builtin);
extern bool is_unshared_builtin(Oid function);
extern bool is_standard_search_config(Oid config);

extern Body read_body(Oid function);
extern void check_tables_allowed(const PlannedStmt *statement);

#endif /* DIST_JOIN_BODY_H */
