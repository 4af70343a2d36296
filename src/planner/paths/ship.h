/*
 * ship.h
 *		Which expressions mean the same on a datanode as here.
 */
#ifndef DIST_JOIN_SHIP_H
#define DIST_JOIN_SHIP_H

#include "planner/paths/planning.h"

/* ship.c */
typedef struct Shipment
{
	PlannerInfo *root;
	List *computed; /* subqueries that a candidate below has seen to */
	Needs needs;
	Cost once; /* for the subqueries in it */
	Cost per_row;
	bool may_vary;	/* could two nodes get different results for one row? */
	int guards;		/* CASEs and the like around the node being looked at */
	int conditions; /* those, and also ANDs and ORs */
} Shipment;

extern bool take_shipment(Candidate *candidate, const Shipment *shipment,
						  double rows);
extern bool can_ship(Node *node, Shipment *shipment);
extern void list_needs(Node *node, Shipment *shipment);
extern bool can_ship_columns(int count);
extern bool can_ship_keys(Keys keys, Shipment *shipment);
extern bool can_ship_full_join(List *restrictlist);
extern bool is_coordinator_value(Node *node);
extern bool is_indivisible(Node *node, List *grouped);

/* ship_object.c */
extern void note_table_objects(Oid relid, bool is_on_all_nodes);
extern void note_foreign_columns(Oid relid);
extern void note_acting_role(Oid role);
extern bool can_ship_type(Oid type);
extern bool can_ship_collation(Oid collation);
extern bool can_ship_column(Expr *expr);
extern bool can_ship_function(Oid function);
extern bool can_ship_operator(Oid opno);
extern bool can_ship_cast(const Node *cast, const Node *input);
extern bool can_ship_cast_to_json(Oid type);
extern bool can_ship_search_config(Oid config);

/* subplan.c */
extern SubPlan *choose_subplan(Node *node);
extern Candidate *subplan_candidate(PlannerInfo *root, SubPlan *subplan);
extern bool rows_may_fail(const Query *query);
extern bool returns_one_row(const Query *query);
extern bool query_may_fail(const Query *query, SubLinkType type);
extern bool can_ship_subplan(SubPlan *subplan, Shipment *shipment);

/* initplan.c */
extern List *initplans_setting(const PlannerInfo *root, int paramid);
extern List *own_initplans(const Candidate *rows);
extern List *all_initplans(const Candidate *rows);
extern Cost initplans_cost(List *initplans);
extern bool can_adopt_initplans(const PlannerInfo *root, List *initplans,
								List *paramids);
extern bool initplans_may_fail(const PlannerInfo *root, List *initplans);

/* correlated.c */
extern Bitmapset *dependence_params(const Dependence *dependence);
extern bool finds_rows_at_home(const Candidate *scan,
							   const Dependence *dependence);
extern Candidate *find_reply(Candidate *rows, const Dependence *dependence);
extern bool ship_by_broadcast(Candidate *rows, List *paramids,
							  Shipment *shipment);
extern Candidate *meet_subquery(Candidate *outer, Candidate *rows,
								Dependence *dependence, bool may_run_early);

/* apply.c */
extern bool has_correlated_subquery(Node *exprs);
extern Candidate *apply_subqueries(Candidate *input, Node *exprs,
								   bool stays_lazy);

/* filter.c */
extern bool can_defer(PlannerInfo *root, Node *qual);
extern Candidate *add_subquery_quals(Candidate *candidate, List *quals,
									 double rows);
extern Candidate *add_quals(Candidate *candidate, List *quals, double rows,
							bool may_defer);

#endif /* DIST_JOIN_SHIP_H */
