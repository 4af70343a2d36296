/*
 * write.c
 *		Candidates for a write that each datanode runs on its own shard.
 *
 * The target never moves.  join.c has brought an UPDATE's, a DELETE's or a MERGE's source
 * to it, and here an INSERT's rows are sent to where their keys belong.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/cluster.h"
#include "catalog/columns.h"
#include "catalog/foreign_key.h"
#include "catalog/placement.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/config.h"
#include "common/write.h"
#include "executor/gather/current_of.h"
#include "planner/paths/gather_path.h"
#include "planner/paths/paths.h"
#include "planner/paths/ship.h"

/* What the coordinator spends on a row that it sends by COPY, and by a statement. */
#define COPY_ROW_COST (10 * cpu_tuple_cost)
#define STATEMENT_ROW_COST (200 * cpu_tuple_cost)

/* A datanode plans and starts a statement for each range or list partition. */
#define LEAF_COST 10.0

typedef struct WriteSearch
{
	PlannerInfo *root;
	List *steps;
	Write write;
	Oid relid;
	Oid user;
	List *assignable;
	const Placement *placement;
} WriteSearch;

/* The table that a fragment is to change where it is, or 0. */
Index
streamed_target(const PlannerInfo *root)
{
	Write write;

	if (!is_write_query(root->parse))
		return 0;
	write = decode_write(root->parse->mergeActionList);
	return write.is_streamed ? write.target : 0;
}

/* With rights on some columns only, a user's statement is carried out by the owner. */
static bool
has_table_rights(const PlannerInfo *root, Index rtindex, AclMode needs)
{
	RangeTblEntry *table = rt_fetch(rtindex, root->parse->rtable);
	Oid user = query_table_user(root->parse, table);

	root->glob->dependsOnRole = true;
	return pg_class_aclmask(table->relid, OidIsValid(user) ? user : GetUserId(),
							needs, ACLMASK_ALL) == needs;
}

static bool
is_updatable_cursor(const Query *query)
{
	const TargetEntry *last =
		query->targetList != NIL ? llast(query->targetList) : NULL;

	return last && last->resjunk && last->resname &&
		   strcmp(last->resname, CURSOR_CTID) == 0;
}

/* The coordinator needs the system columns of rows that it may change itself. */
bool
can_ship_system_column(const PlannerInfo *root, const Var *var)
{
	Write write;

	if (!is_write_query(root->parse))
		return is_updatable_cursor(root->parse) &&
			   var->varno ==
				   ((Var *) ((TargetEntry *) llast(root->parse->targetList))
						->expr)
					   ->varno &&
			   has_table_rights(root, var->varno, ACL_SELECT);
	write = decode_write(root->parse->mergeActionList);
	return !write.is_streamed && var->varno == write.target &&
		   has_table_rights(root, write.target, ACL_SELECT);
}

static AclMode
needed_rights(const WriteSearch *search)
{
	bool only_inserts = search->write.command == CMD_INSERT &&
						search->write.on_conflict == ONCONFLICT_NONE &&
						find_step(search->steps, STEP_RETURNING) == NULL;

	return (only_inserts ? 0 : ACL_SELECT) |
		   (has_command(search->steps, CMD_INSERT) ? ACL_INSERT : 0) |
		   (has_command(search->steps, CMD_UPDATE) ? ACL_UPDATE : 0) |
		   (has_command(search->steps, CMD_DELETE) ? ACL_DELETE : 0);
}

static bool
can_stream_statement(const WriteSearch *search)
{
	const Query *query = search->root->parse;

	if (query->withCheckOptions != NIL ||
		rt_fetch(search->write.target, query->rtable)->securityQuals != NIL)
		return refuse(
			"Write to the table itself, as a role that bypasses row security.",
			"row security, a security barrier or CHECK OPTION applies to the rows written");
	if (search->write.calls_reader)
		return refuse("Declare it STABLE, if it is.",
					  "a volatile function could read the rows written so far");
	if (search->write.moves_rows)
		return refuse(
			"Leave that column out of SET.",
			"the statement assigns to a distribution or partition key");
	if (!has_table_rights(search->root, search->write.target,
						  needed_rights(search)))
		return refuse("Grant the rights, and SELECT, on the whole table.",
					  "the user has rights on only some columns of \"%s\"",
					  get_rel_name(search->relid));
	if (OidIsValid(search->placement->stray))
		return refuse("Register its server with dist_join.add_datanode().",
					  "partition \"%s\" is not on a datanode",
					  get_rel_name(search->placement->stray));
	return true;
}

static bool
has_row_triggers(const WriteSearch *search, Oid shard)
{
	Relation rel = table_open(shard, AccessShareLock);
	const TriggerDesc *triggers = rel->trigdesc;
	bool has = triggers && ((has_command(search->steps, CMD_INSERT) &&
							 (triggers->trig_insert_before_row ||
							  triggers->trig_insert_after_row)) ||
							(has_command(search->steps, CMD_UPDATE) &&
							 (triggers->trig_update_before_row ||
							  triggers->trig_update_after_row)) ||
							(has_command(search->steps, CMD_DELETE) &&
							 (triggers->trig_delete_before_row ||
							  triggers->trig_delete_after_row)));

	table_close(rel, NoLock);
	return has;
}

static bool
writes_foreign_keys(const WriteSearch *search, Oid leaf)
{
	if (search->write.command == CMD_INSERT &&
		concerns_foreign_keys(leaf, CMD_INSERT, search->relid, NIL))
		return true;

	foreach_node (MergeAction, step, search->steps)
	{
		List *assigned = NIL;

		if (!is_action(step) || step->commandType == CMD_NOTHING)
			continue;
		foreach_node (TargetEntry, value, step->targetList)
			assigned = lappend_int(assigned, value->resno);
		if (concerns_foreign_keys(leaf, step->commandType, search->relid,
								  assigned))
			return true;
	}
	return false;
}

/* Say which tables a candidate writes to.  All nodes get the same statement for them. */
static bool
set_leaves(const WriteSearch *search, Candidate *candidate, List *leaves)
{
	foreach_oid (leaf, leaves)
	{
		Bitmapset *nodes;

		LockRelationOid(leaf, RowExclusiveLock);
		nodes = get_placement(leaf, planning->datanodes)->nodes;
		if (candidate->write.nodes && !bms_equal(nodes, candidate->write.nodes))
			return refuse("Distribute the table again.",
						  "the partitions of \"%s\" are on different datanodes",
						  get_rel_name(search->relid));
		candidate->write.nodes = nodes;

		if (writes_foreign_keys(search, leaf))
			return refuse(
				"Drop the constraint for the load, and add it again.",
				"the rows written to \"%s\" must be checked against a foreign key",
				get_rel_name(leaf));

		foreach_oid (shard, shards_of(leaf))
		{
			if (has_row_triggers(search, shard))
				return refuse(
					"Use a statement trigger, a default or a generated column.",
					"table \"%s\" has row triggers", get_rel_name(leaf));
		}
	}

	candidate->write.leaves = leaves;
	candidate->total_cost += (list_length(leaves) - 1) * LEAF_COST;
	add_work(candidate,
			 (list_length(leaves) - 1) * candidate->rows * cpu_tuple_cost);
	return leaves != NIL;
}

/* Core would not come to compute these unless a row is written. */
static bool
evaluate_for_rows(Candidate *candidate, List *exprs)
{
	Shipment shipment = {.root = candidate->root, .conditions = 1};

	return can_ship((Node *) exprs, &shipment) &&
		   take_shipment(candidate, &shipment, candidate->rows);
}

static bool
evaluate_actions(const WriteSearch *search, Candidate *candidate)
{
	foreach_node (MergeAction, step, search->steps)
	{
		if (!is_action(step))
			continue;
		if (step->commandType == CMD_UPDATE && step->targetList == NIL)
			return refuse("Assign to another column too.",
						  "only generated columns are assigned to");
		if (!evaluate_for_rows(candidate,
							   list_make2(step->qual, step->targetList)))
			return false;
	}
	return true;
}

static bool
is_integer(const Expr *expr)
{
	Oid type = exprType((const Node *) expr);

	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* Integers hash alike whatever their size. */
static Expr *
strip_integer_cast(Expr *expr)
{
	Expr *argument = IsA(expr, FuncExpr) && is_cast((Node *) expr)
						 ? linitial(((FuncExpr *) expr)->args)
						 : NULL;

	return argument && is_integer(expr) && is_integer(argument) ? argument
																: expr;
}

/* Where new rows belong, given the values of their assignable columns. */
static Distribution
home_of(const WriteSearch *search, List *values)
{
	const PlacementKey *key = linitial(search->placement->keys);
	Expr *value = NULL;

	foreach_int (attnum, search->assignable)
	{
		if (attnum == key->attnum)
			value = (Expr *) strip_nulling(
				list_nth(values, foreach_current_index(attnum)));
	}
	return hashed_on(
		search->placement->route,
		list_make1(make_hash_key(table_hasher(exprType((Node *) value),
											  key->opfamily, key->collation),
								 strip_integer_cast(value))));
}

static bool
is_at_home(const WriteSearch *search, const Candidate *rows,
		   const Distribution *home)
{
	if (rows->dist.kind == DIST_SINGLE)
		return equal(rows->dist.route, search->placement->route);
	return distribution_covers(&rows->dist, home);
}

static bool
can_place_rows(const WriteSearch *search)
{
	return search->placement->keys != NIL ||
		   refuse("Distribute the table again.",
				  "the partitions of \"%s\" are on different datanodes",
				  get_rel_name(search->relid));
}

/* With no input, the values are those of a single row. */
static Candidate *
insert_from(const WriteSearch *search, Candidate *input, List *values)
{
	Distribution home = home_of(search, values);
	Needs needs = {.nodes = search->placement->nodes,
				   .reads_tables = true,
				   .user = search->user};
	Candidate *insert;

	if (input == NULL)
	{
		insert = make_leaf(CANDIDATE_WRITE, search->root, NULL);
		insert->rows = 1;
		insert->dist = home;
		if (!evaluate_for_rows(insert, values))
			return NULL;
	}
	else
	{
		if (input->kind != CANDIDATE_INPUT)
		{
			input = make_filter(input, NIL);
			if (!evaluate_for_rows(input, values))
				return NULL;
		}
		if (!is_at_home(search, input, &home))
		{
			if (((HashKey *) linitial(home.keys))->hasher.method == HASH_OID)
			{
				refuse("Distribute both tables by that column.",
					   "only the coordinator can hash an enum as \"%s\" does",
					   get_rel_name(search->relid));
				return NULL;
			}
			input = move_to(input, home, list_length(home.route));
		}
		insert = make_candidate(CANDIDATE_WRITE, input);
	}

	insert->write.values = values;
	return merge_needs(search->root, &insert->needs, &needs) ? insert : NULL;
}

/*
 * Rows that the coordinator has are best sent by COPY, which knows no ON CONFLICT.
 * People count on RETURNING to keep the order of VALUES, which a stream does not.  And a
 * stream tells its columns apart by their expressions.
 */
static bool
should_feed(const WriteSearch *search, const RelOptInfo *source, List *values)
{
	const HashKey *key = linitial(home_of(search, values).keys);

	if (search->write.on_conflict == ONCONFLICT_NONE ||
		find_step(search->steps, STEP_RETURNING) ||
		(source->rows <= FEW_ROWS && !dist_join_force) ||
		contain_volatile_functions((Node *) key->exprs))
		return false;

	foreach_ptr (Node, value, values)
	{
		if (contain_volatile_functions(value) &&
			list_member(
				list_copy_tail(values, foreach_current_index(value) + 1),
				value))
			return false;
	}
	return true;
}

/* A single row's fragment must run on its node alone, which a subquery could prevent. */
static bool
can_pin(const WriteSearch *search, List *values)
{
	return is_leaf_table(search->relid) && is_fixed_value((Expr *) values) &&
		   !contain_subplans((Node *) search->steps);
}

static Candidate *
insert_candidate(const WriteSearch *search, RelOptInfo *source)
{
	PlannerInfo *root = search->root;
	List *values = list_truncate(get_tlist_exprs(root->processed_tlist, false),
								 list_length(search->assignable));
	List *candidates = NIL;
	Candidate *best;

	if (root->parse->hasTargetSRFs || IS_DUMMY_REL(source) ||
		!can_place_rows(search))
		return NULL;
	note_table_objects(search->relid,
					   is_leaf_table(search->relid) &&
						   bms_num_members(search->placement->nodes) ==
							   list_length(planning->datanodes));

	if (IS_SIMPLE_REL(source) && source->rtekind == RTE_RESULT &&
		source->baserestrictinfo == NIL)
		return can_pin(search, values) ? insert_from(search, NULL, values)
									   : NULL;

	foreach_ptr (Candidate, input, rel_candidates(source))
	{
		if (!bms_is_empty(input->needs.nodes))
			candidates =
				keep_candidate(candidates, insert_from(search, input, values));
	}
	best = cheapest_candidate(candidates);
	if (best == NULL && should_feed(search, source, values) &&
		(best = input_candidate(root, source)) != NULL)
		best = insert_from(search, best, values);
	return best;
}

static const Candidate *
target_scan(const Candidate *candidate, Index target)
{
	while (candidate->kind == CANDIDATE_JOIN)
		candidate = joined_side(candidate, target, true);
	Assert(candidate->kind == CANDIDATE_SCAN &&
		   candidate->rel->relid == target);
	return candidate;
}

static bool
is_target_column(const WriteSearch *search, Expr *expr, AttrNumber attnum)
{
	const Var *var = (Var *) strip_relabel(strip_integer_cast(expr));

	return IsA(var, Var) && var->varno == search->write.target &&
		   var->varattno == attnum && equal_means_same(var);
}

/* Can only a row with this very value in a column match? */
static bool
is_compared(const WriteSearch *search, const Candidate *join, AttrNumber attnum,
			Expr *value)
{
	foreach_ptr (OpExpr, qual, join->join.quals)
	{
		if (!IsA(qual, OpExpr) || list_length(qual->args) != 2 ||
			!op_mergejoinable(qual->opno, exprType(linitial(qual->args))) ||
			(OidIsValid(qual->inputcollid) &&
			 !get_collation_isdeterministic(qual->inputcollid)))
			continue;
		for (int side = 0; side < 2; side++)
		{
			Expr *other = list_nth(qual->args, 1 - side);

			if (is_target_column(search, list_nth(qual->args, side), attnum) &&
				same_expr(strip_relabel(strip_integer_cast(other)),
						  strip_relabel(strip_integer_cast(value))))
				return true;
		}
	}
	return false;
}

/* Does a source row tell in which leaf to look for its match, and to insert it? */
static bool
can_choose_leaf(const WriteSearch *search, const Candidate *join,
				const MergeAction *insert)
{
	const MergeAction *first = find_command(search->steps, CMD_INSERT);
	Bitmapset *placing = placing_columns(search->relid);

	for (int attnum = -1; (attnum = bms_next_member(placing, attnum)) >= 0;)
	{
		const TargetEntry *value = get_tle_by_resno(insert->targetList, attnum);

		if (value == NULL ||
			!equal(value, get_tle_by_resno(first->targetList, attnum)) ||
			!is_compared(search, join, attnum, value->expr))
			return refuse(
				"Insert the values that ON compares with the partition keys.",
				"a MERGE may insert a row into another partition than it has searched");
	}
	return true;
}

/* Will each node find the rows that are to go into its shard, and only those? */
static bool
can_merge(const WriteSearch *search, const Candidate *join)
{
	Index target = search->write.target;

	if (join->kind != CANDIDATE_JOIN)
		return !has_command(search->steps, CMD_INSERT) &&
			   find_step(search->steps, STEP_NO_SOURCE) == NULL;
	if (join->quals != NIL || (find_step(search->steps, STEP_NO_SOURCE) &&
							   target_scan(join, target)->quals != NIL))
		return refuse("Name the table itself as the target.",
					  "a MERGE acts on only some of the rows without a source");

	foreach_node (MergeAction, step, search->steps)
	{
		Distribution home;

		if (step->commandType != CMD_INSERT)
			continue;
		if (!can_place_rows(search) || (!is_leaf_table(search->relid) &&
										!can_choose_leaf(search, join, step)))
			return false;
		home = home_of(search, get_tlist_exprs(step->targetList, false));
		if (!is_at_home(search, joined_side(join, target, false), &home))
			return refuse(
				"Insert the value that ON compares with the distribution key.",
				"a MERGE may insert a row on another datanode than it has searched");
	}
	return true;
}

static Candidate *
change_candidate(const WriteSearch *search, RelOptInfo *join)
{
	List *candidates = NIL;

	foreach_ptr (Candidate, input, rel_candidates(join))
	{
		if (search->write.command != CMD_MERGE || can_merge(search, input))
			candidates =
				lappend(candidates, make_candidate(CANDIDATE_WRITE, input));
	}
	return cheapest_candidate(candidates);
}

/* An INSERT may reach every leaf, and any other write those that pruning has left. */
static List *
written_leaves(const WriteSearch *search, const Candidate *candidate)
{
	List *leaves = NIL;

	if (has_command(search->steps, CMD_INSERT))
		return leaf_tables(search->relid);
	foreach_ptr (
		Shard, shard,
		target_scan(candidate->input, search->write.target)->scan.shards)
		leaves = list_append_unique_oid(
			leaves, get_partition_parent(shard->relid, true));
	return leaves;
}

/* What RETURNING is computed from, with at least one column; NULL if that cannot be had. */
static PathTarget *
returned_columns(const WriteSearch *search)
{
	const MergeAction *step = find_step(search->steps, STEP_RETURNING);
	PathTarget *target = create_empty_pathtarget();

	if (step == NULL)
		return target;
	add_new_columns_to_pathtarget(
		target,
		pull_var_clause((Node *) step->targetList, PVC_INCLUDE_PLACEHOLDERS));
	if (target->exprs == NIL)
		add_column_to_pathtarget(
			target,
			(Expr *) makeVar(search->write.first_version + VERSION_WRITTEN,
							 MinTransactionIdAttributeNumber, XIDOID, -1,
							 InvalidOid, 0),
			0);

	foreach_ptr (Var, var, target->exprs)
	{
		if (IsA(var, Var) && version_of(&search->write, var) != FROM_INPUT &&
			(var->varattno == InvalidAttrNumber ||
			 var->varattno == SelfItemPointerAttributeNumber ||
			 var->varattno == TableOidAttributeNumber))
		{
			refuse("Return the columns one by one.",
				   "RETURNING uses ctid, tableoid or the whole row");
			return NULL;
		}
	}
	return target;
}

/* Of having the coordinator carry out a query's write, given the path for its rows. */
Cost
coordinator_write_cost(PlannerInfo *root, const Path *rows)
{
	Write write = decode_write(root->parse->mergeActionList);
	bool copies =
		write.command == CMD_INSERT && write.on_conflict == ONCONFLICT_NONE;
	QualCost steps;

	cost_qual_eval(&steps, root->parse->mergeActionList, root);
	return rows->total_cost + 2 * DEFAULT_FDW_STARTUP_COST + steps.startup +
		   rows->rows * (steps.per_tuple +
						 (copies ? COPY_ROW_COST : STATEMENT_ROW_COST));
}

/* A GATHER that carries out a query's write; NULL if the coordinator had better. */
Path *
create_streamed_write_path(PlannerInfo *root, RelOptInfo *input,
						   RelOptInfo *output)
{
	WriteSearch search = {root, root->parse->mergeActionList,
						  decode_write(root->parse->mergeActionList)};
	RangeTblEntry *table = rt_fetch(search.write.target, root->parse->rtable);
	Relation rel = table_open(table->relid, NoLock);
	Candidate *candidate;
	PathTarget *returned;
	Path *path;

	search.relid = table->relid;
	search.user = query_table_user(root->parse, table);
	note_acting_role(search.user);
	search.assignable = assignable_columns(rel);
	search.placement = get_placement(search.relid, planning->datanodes);
	table_close(rel, NoLock);
	if (!can_stream_statement(&search) ||
		(returned = returned_columns(&search)) == NULL)
		return NULL;

	candidate = search.write.command == CMD_INSERT
					? insert_candidate(&search, input)
					: change_candidate(&search, input);
	if (candidate == NULL || !evaluate_actions(&search, candidate) ||
		!set_leaves(&search, candidate, written_leaves(&search, candidate)))
		return NULL;

	if (returned->exprs == NIL)
		candidate->rows = 0;
	path = create_streaming_path(output, candidate, returned);
	if (path == NULL || dist_join_force ||
		path->total_cost <=
			coordinator_write_cost(root, linitial(output->pathlist)))
		return path;
	refuse("Run ANALYZE on its tables, or set dist_join.force to compare.",
		   "the write is estimated to cost less there");
	return NULL;
}
