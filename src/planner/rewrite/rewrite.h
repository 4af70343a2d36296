/*
 * rewrite.h
 *		Other forms of a query, which may distribute better.
 */
#ifndef DIST_JOIN_REWRITE_H
#define DIST_JOIN_REWRITE_H

#include "nodes/parsenodes.h"

/* rewrite.c */
extern Query *rewrite_for_distribution(Query *query);
extern List *conjuncts(Node *qual);

/* decorrelate.c */
extern bool decorrelate_subqueries(Query *query);

/* with_filter.c */
extern bool may_filter_with_query(const CommonTableExpr *cte);
extern bool filter_with_queries(Query *query);

/* write_query.c */
extern bool moves_rows(const Query *query);
extern void make_write_query(Query *query, int number, bool is_streamed);

#endif /* DIST_JOIN_REWRITE_H */
