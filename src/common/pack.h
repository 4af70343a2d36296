/*
 * pack.h
 *		The parts that commands for datanodes are made of.
 */
#ifndef DIST_JOIN_PACK_H
#define DIST_JOIN_PACK_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

/* A value for one of a statement's parameters. */
typedef struct ParamValue
{
	bool is_known;	  /* false only for EXPLAIN without ANALYZE */
	bool is_constant; /* may the planner fold it? */
	char *text;		  /* NULL for null */

	/* Why it could not be computed.  That is an error only if it is needed. */
	ErrorData *failure;
} ParamValue;

extern ParamValue *text_param(char *text);

extern void pack_string(StringInfo buf, const char *string);
extern void pack_optional_string(StringInfo buf, const char *string);
extern void pack_strings(StringInfo buf, List *strings);
extern void pack_ints(StringInfo buf, List *ints);
extern void pack_param(StringInfo buf, const ParamValue *param);

extern void require_valid(bool condition);
extern StringInfoData begin_unpacking(const bytea *packed);
extern bool unpack_bool(StringInfo buf);
extern int unpack_below(StringInfo buf, int limit);
extern int unpack_count(StringInfo buf);
extern char *unpack_string(StringInfo buf);
extern char *unpack_optional_string(StringInfo buf);
extern List *unpack_strings(StringInfo buf);
extern List *unpack_ints(StringInfo buf, int limit);
extern ParamValue *unpack_param(StringInfo buf);

#endif /* DIST_JOIN_PACK_H */
