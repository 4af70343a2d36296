/*
 * ddl_plan.h
 *		Looking at a DDL statement before core runs it.
 */
#ifndef DIST_JOIN_DDL_PLAN_H
#define DIST_JOIN_DDL_PLAN_H

#include "parser/parse_node.h"

/* What a DDL statement needs beyond what the catalogs show afterwards. */
typedef struct DdlPlan
{
	List *tables;  /* the distributed and replicated ones it names */
	List *parents; /* and those that only gain or lose a partition */
	Node *stmt;	   /* what core is to run, unless the rows are gathered */

	/* The last of these that is set says what core needs, to run it at all. */
	bool remake_shards; /* a table without foreign partitions */
	bool as_plain;		/* one that is not partitioned by hash either */
	bool gathers;		/* a local table, with all the rows */

	/*
	 * Column names, each followed by the SQL for its values in existing rows, or by
	 * NULL if those come from its own sequence or generation expression.
	 */
	List *fills;	   /* of new columns */
	List *conversions; /* of old ones */

	Oid stored;				/* the table or index that these are for */
	List *storage_commands; /* subcommands, as SQL */
} DdlPlan;

/* ddl_plan.c */
extern DdlPlan plan_ddl(Node *stmt, const char *query);
extern void refuse_dropping_key(const char *table, const char *column);
extern void check_row_type(Oid relid);

/* column_values.c */
extern void plan_new_column(DdlPlan *plan, ParseState *pstate, Relation rel,
							ColumnDef *column);
extern void plan_conversion(DdlPlan *plan, ParseState *pstate, Relation rel,
							AlterTableCmd *cmd);

/* storage.c */
extern void plan_storage(DdlPlan *plan, const AlterTableStmt *stmt, Oid table);

#endif /* DIST_JOIN_DDL_PLAN_H */
