/*
 * rewrite.h
 *		Other forms of a query, which may distribute better.
 */
#ifndef DIST_JOIN_REWRITE_H
#define DIST_JOIN_REWRITE_H

#include "nodes/parsenodes.h"

/* rewrite.c */
extern bool limit_exists(Node *node, void *context);
extern List *other_forms(Query *query);
extern List *conjuncts(Node *qual);
extern Query *scalar_subquery(const Node *node);
extern bool has_unsteady_subquery(Node *node, void *context);
extern bool results_may_differ(Query *query);

/* from_item.c */
extern bool can_take_joins(const Query *query);
extern Query *make_query(void);
extern Index add_subquery(Query *query, Query *subquery, const char *name,
						  bool lateral);
extern Var *add_subquery_column(Query *query, Index rtindex, Node *expr);
extern Index left_join(Query *query, Index rtindex, List *quals);
extern List *join_single_row(Query *query, Query *subquery);

/* single_row.c */
extern bool join_single_rows(Query *query, int depth);

/* write_by_key.c */
extern Query *precompute_by_key(Query *statement, List *datanodes);

/* decorrelate.c */
extern bool decorrelate_subqueries(Query *query);

/* with_filter.c */
extern bool may_filter_with_query(const CommonTableExpr *cte);
extern bool filter_with_queries(Query *query);

/* write_query.c */
extern bool moves_rows(const Query *query);
extern void make_write_query(Query *query, int number, bool is_streamed);

#endif /* DIST_JOIN_REWRITE_H */
