/*
 * write_query.c
 *		Turning a write on a distributed table into a SELECT and a list of steps.
 *
 * Core's planner would join a statement's target only as Foreign Scans, and has no MERGE
 * or upsert for those at all.  A SELECT's joins are ours to distribute.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/heap.h"
#include "catalog/pg_proc.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "optimizer/prep.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "catalog/columns.h"
#include "catalog/lookup.h"
#include "catalog/tree.h"
#include "common/compat.h"
#include "common/write.h"
#include "planner/rewrite/rewrite.h"

typedef struct Conversion
{
	Query *query;
	Relation rel;
	Write write;
	List *steps;
	Node *kept; /* an expression whose columns are wanted too */

	/* For to_versions(). */
	Version version; /* that the target's columns stand for */
	int depth;
} Conversion;

/* A conflict's two rows agree on the columns that place them, as every key has those. */
static bool
keeps_value(const Query *query, const TargetEntry *assignment)
{
	const Var *value = (Var *) assignment->expr;

	return IsA(value, Var) && value->varattno == assignment->resno &&
		   (value->varno == query->resultRelation ||
			(query->onConflict &&
			 value->varno == query->onConflict->exclRelIndex &&
			 equal_means_same(value)));
}

/* Does a write assign to a column that decides where a row is? */
bool
moves_rows(const Query *query)
{
	List *assignments =
		query->commandType == CMD_UPDATE ? query->targetList : NIL;
	Bitmapset *placing;

	if (query->onConflict)
		assignments = query->onConflict->onConflictSet;
	foreach_node (MergeAction, action, query->mergeActionList)
	{
		if (action->commandType == CMD_UPDATE)
			assignments = list_concat(assignments, action->targetList);
	}
	if (assignments == NIL)
		return false;

	placing =
		placing_columns(rt_fetch(query->resultRelation, query->rtable)->relid);
	foreach_node (TargetEntry, assignment, assignments)
	{
		if (!assignment->resjunk && bms_is_member(assignment->resno, placing) &&
			!keeps_value(query, assignment))
			return true;
	}
	return false;
}

static bool
is_volatile_reader(Oid function, void *context)
{
	return may_run_queries(function) &&
		   func_volatile(function) == PROVOLATILE_VOLATILE;
}

/* Such a function sees the rows that the statement has written so far. */
static bool
calls_volatile_reader(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_volatile_reader, context,
								 0);
	return check_functions_in_node(node, is_volatile_reader, context) ||
		   expression_tree_walker(node, calls_volatile_reader, context);
}

/* Could one row's update decide whether a later row meets a conflict? */
static bool
changes_unique_key(const Conversion *state)
{
	foreach_node (TargetEntry, assignment,
				  state->query->onConflict->onConflictSet)
	{
		if (!assignment->resjunk && !keeps_value(state->query, assignment) &&
			is_in_unique_key(state->rel, assignment->resno))
			return true;
	}
	return false;
}

/* Entries that are in no join tree, like the one that core has for EXCLUDED. */
static void
add_version_entries(Conversion *state)
{
	static const char *const names[] = {"old", "new", "written", "excluded"};
	Query *query = state->query;
	const RangeTblEntry *table = rt_fetch(query->resultRelation, query->rtable);
	RangeTblEntry *action = makeNode(RangeTblEntry);

	state->write.first_version = list_length(query->rtable) + 1;
	for (int i = 0; i < lengthof(names); i++)
		query->rtable =
			lappend(query->rtable, make_bare_entry(table->relid, names[i],
												   table->eref->colnames));

	action->rtekind = RTE_RESULT;
	action->eref = makeAlias("merge", list_make1(makeString("merge_action")));
	query->rtable = lappend(query->rtable, action);
}

static Node *
to_versions(Node *node, Conversion *state)
{
	const OnConflictExpr *conflict = state->query->onConflict;
	Var *var = (Var *) node;
	Version version;

	if (node && IsA(node, Query))
	{
		state->depth++;
		node =
			(Node *) query_tree_mutator((Query *) node, to_versions, state, 0);
		state->depth--;
		return node;
	}
	if (node == NULL || !IsA(node, Var) || var->varlevelsup != state->depth)
		return expression_tree_mutator(node, to_versions, state);

	if (var->varno == state->write.target)
		version = names_old_row(var)   ? VERSION_OLD
				  : names_new_row(var) ? VERSION_NEW
									   : state->version;
	else if (conflict && var->varno == conflict->exclRelIndex)
		version = VERSION_EXCLUDED;
	else
		return copyObject(node);

	var = copyObject(var);
	var->varno = var->varnosyn = state->write.first_version + version;
	var->varattnosyn = var->varattno;
	forget_row_name(var);
	return (Node *) var;
}

static void
add_step(Conversion *state, StepKind kind, CmdType command, Version version,
		 Node *condition, List *values)
{
	state->version = version;
	state->steps = lappend(
		state->steps, make_step(kind, command, to_versions(condition, state),
								(List *) to_versions((Node *) values, state)));
}

/* A value for each assignable column.  A domain has a say about a missing one. */
static List *
complete_row(Relation rel, List *given)
{
	List *values = NIL;

	foreach_int (attnum, assignable_columns(rel))
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		TargetEntry *value = get_tle_by_resno(given, attnum);

		if (value == NULL)
		{
			int32 typmod = column->atttypmod;
			Oid base = getBaseTypeAndTypmod(column->atttypid, &typmod);
			Node *null = coerce_to_domain(
				(Node *) makeNullConst(base, typmod, column->attcollation),
				base, typmod, column->atttypid, COERCION_IMPLICIT,
				COERCE_IMPLICIT_CAST, -1, false);

			value = makeTargetEntry((Expr *) null, attnum, NULL, false);
		}
		values = lappend(values, value);
	}
	return values;
}

static List *
infer_arbiters(Query *query)
{
	OnConflictExpr *conflict = query->onConflict;
	PlannerInfo *root = makeNode(PlannerInfo);

	root->parse = query;
	conflict->arbiterElems =
		(List *) eval_const_expressions(NULL, (Node *) conflict->arbiterElems);
	conflict->arbiterWhere = (Node *) make_ands_implicit(canonicalize_qual(
		(Expr *) eval_const_expressions(NULL, conflict->arbiterWhere), false));
	return infer_arbiter_indexes(root);
}

/* The SELECT returns the new rows. */
static void
convert_insert(Conversion *state)
{
	Query *query = state->query;
	OnConflictExpr *conflict = query->onConflict;

	query->targetList = complete_row(state->rel, query->targetList);
	foreach_node (TargetEntry, value, query->targetList)
		value->resno = foreach_current_index(value) + 1;
	if (conflict == NULL)
		return;

	state->write.on_conflict = conflict->action;
	state->write.arbiters = infer_arbiters(query);
	if (conflict->action != ONCONFLICT_UPDATE)
		return;
	state->write.goes_singly |= changes_unique_key(state);
	add_step(state, STEP_CONFLICT, CMD_UPDATE, VERSION_OLD,
			 conflict->onConflictWhere, conflict->onConflictSet);
}

/*
 * Have the SELECT return the target's rows.  The datanodes need none of that, but a
 * table of which nothing is wanted might be dropped from an outer join.
 */
static void
select_target(Conversion *state, Index nulled_by)
{
	List *attnums = lappend_int(add_whole_version(NIL, state->rel),
								TableOidAttributeNumber);

	state->query->targetList = NIL;
	foreach_int (attnum,
				 state->write.is_streamed ? list_truncate(attnums, 1) : attnums)
	{
		Var *column = column_var(state->rel, state->write.target, attnum);

		if (nulled_by != 0)
			mark_nulled_by(column, nulled_by);
		state->query->targetList = lappend(
			state->query->targetList,
			makeTargetEntry((Expr *) column, foreach_current_index(attnum) + 1,
							NULL, false));
	}
}

/* Of a condition's parts, add those that a new version of the row could fail. */
static List *
add_target_conditions(List *conditions, Node *condition, Index target)
{
	if (is_andclause(condition))
	{
		foreach_ptr (Node, part, ((BoolExpr *) condition)->args)
			conditions = add_target_conditions(conditions, part, target);
	}
	else if (condition && !IsA(condition, CurrentOfExpr) &&
			 rangeTableEntry_used(condition, target, 0))
		conditions = lappend(conditions, condition);
	return conditions;
}

/* A datanode's own executor does this for a streamed write. */
static void
add_recheck(Conversion *state, List *conditions)
{
	const RangeTblEntry *table =
		rt_fetch(state->write.target, state->query->rtable);

	if (!state->write.is_streamed)
		add_step(state, STEP_RECHECK, CMD_NOTHING, VERSION_OLD,
				 (Node *) make_ands_explicit(
					 list_concat_copy(table->securityQuals, conditions)),
				 NIL);
}

static void
convert_change(Conversion *state)
{
	Query *query = state->query;

	add_step(state, STEP_MATCHED, query->commandType, VERSION_OLD, NULL,
			 query->targetList);
	add_recheck(state, add_target_conditions(NIL, query->jointree->quals,
											 state->write.target));
	select_target(state, 0);
}

static void
convert_merge(Conversion *state)
{
	Query *query = state->query;
	List *filters = add_target_conditions(NIL, merge_target_filter(query),
										  state->write.target);
	Node *condition = merge_condition(query);
	const JoinExpr *join;

	/* What this leaves of the condition also tells whether there is a source row. */
	transform_MERGE_to_join(query);
	join = linitial(query->jointree->fromlist);
	if (merge_condition(query))
	{
		condition = merge_condition(query);

		/*
		 * Core would remove the outer join with a source of which nothing is wanted.  The
		 * first part is about the whole row, which no datanode could send.
		 */
		state->kept =
			to_versions(lsecond(castNode(BoolExpr, condition)->args), state);
	}
	merge_condition(query) = NULL;
	forget_merge_target(query);

	foreach_node (MergeAction, action, query->mergeActionList)
		add_step(state,
				 is_when_matched(action) ? STEP_MATCHED
				 : is_by_source(action)	 ? STEP_NO_SOURCE
										 : STEP_NO_TARGET,
				 action->commandType, VERSION_OLD, action->qual,
				 action->commandType == CMD_INSERT
					 ? complete_row(state->rel, action->targetList)
					 : action->targetList);
	add_recheck(state, lappend(filters, condition));

	select_target(state,
				  join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL
					  ? join->rtindex
					  : 0);
}

/* The options stay in the query, to fail with once a step has said so. */
static void
convert_checks(Conversion *state)
{
	foreach_node (WithCheckOption, check, state->query->withCheckOptions)
	{
		bool is_about_new_row = check->kind == WCO_VIEW_CHECK ||
								check->kind == WCO_RLS_INSERT_CHECK ||
								check->kind == WCO_RLS_UPDATE_CHECK;

		add_step(state, STEP_CHECK, CMD_NOTHING,
				 is_about_new_row ? VERSION_NEW : VERSION_OLD, check->qual,
				 NIL);
		check->qual = makeBoolConst(false, false);
	}
}

/* Core has a plan return what a RETURNING list is made of, without computing more. */
static List *
source_columns(const Conversion *state)
{
	List *columns = NIL;

	foreach_node (
		Var, var,
		pull_vars_of_level((Node *) list_make2(state->steps, state->kept), 0))
	{
		if (version_of(&state->write, var) != FROM_INPUT)
			continue;
		var = copyObject(var);
		var->varlevelsup = 0;
		columns = lappend(columns, makeTargetEntry((Expr *) var,
												   list_length(columns) + 1,
												   NULL, false));
	}
	return columns;
}

/* Convert an INSERT, UPDATE, DELETE or MERGE in place. */
void
make_write_query(Query *query, int number, bool is_streamed)
{
	Conversion state = {
		.query = query,
		.rel = table_open(rt_fetch(query->resultRelation, query->rtable)->relid,
						  NoLock),
		.write = {.command = query->commandType,
				  .number = number,
				  .target = query->resultRelation,
				  .sets_tag = query->canSetTag,
				  .is_streamed = is_streamed,
				  .calls_reader = calls_volatile_reader((Node *) query, NULL),
				  .moves_rows = moves_rows(query)}};

	state.write.goes_singly =
		state.write.calls_reader ||
		contain_volatile_functions((Node *) query->returningList);
	add_version_entries(&state);
	if (query->commandType == CMD_INSERT)
		convert_insert(&state);
	else if (query->commandType == CMD_MERGE)
		convert_merge(&state);
	else
		convert_change(&state);
	convert_checks(&state);
	if (query->returningList != NIL)
		add_step(&state, STEP_RETURNING, CMD_NOTHING, VERSION_WRITTEN, NULL,
				 (List *) spell_out_returning(
					 (Node *) query->returningList, state.write.target,
					 state.write.first_version + VERSION_ACTION));

	query->commandType = CMD_SELECT;
	query->resultRelation = 0;
	query->onConflict = NULL;
	query->mergeActionList = lcons(encode_write(&state.write), state.steps);
	query->returningList = source_columns(&state);
	table_close(state.rel, NoLock);
}
