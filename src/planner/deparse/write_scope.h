/*
 * write_scope.h
 *		What is known while the SQL of a streamed write is put together.
 */
#ifndef DIST_JOIN_WRITE_SCOPE_H
#define DIST_JOIN_WRITE_SCOPE_H

#include "common/write.h"
#include "planner/deparse/deparse.h"

/* The first Sources, which are rows of the target. */
typedef enum TargetRow
{
	ROW_TARGET,
	ROW_EXCLUDED,
	ROW_OLD,
	ROW_NEW
} TargetRow;

#define TARGET_ROWS (ROW_NEW + 1)

/* What is joined to the target. */
typedef struct Partner
{
	Source source;
	const Candidate *join;
	List *quals; /* translated, and only if it is under EXISTS */
	char *name;
	char *select; /* for FROM */
} Partner;

typedef struct WriteScope
{
	Scope scope; /* first, for resolve() */
	Write write;
	Oid relid;
	Source rows[TARGET_ROWS];
	List *partners;
	const Partner *in_exists;
	bool in_returning;

	/* Translated. */
	List *quals;
	List *actions;
	List *returned;

	List *context; /* to print them in */
} WriteScope;

/* deparse_write.c */
extern char *write_expr_text(const WriteScope *writer, Node *expr);
extern char *write_condition_text(const WriteScope *writer, List *quals);
extern const char *target_column_name(const WriteScope *writer,
									  AttrNumber attnum);
extern char *target_column_list(const WriteScope *writer);
extern char *shard_write_sql(const WriteScope *writer, Oid leaf,
							 const char *rows, bool counts);
extern char *null_list_text(List *outputs);

/* deparse_leaves.c */
extern char *write_to_leaves(const WriteScope *writer, List *leaves,
							 Query *rows, List *outputs);

#endif /* DIST_JOIN_WRITE_SCOPE_H */
