/*
 * agg.c
 *		The Vector Aggregate and the Vector Hash Aggregate.
 *
 * As in core, once memory is full the groups that are there go on, and the rows of any other
 * are spilled, to be aggregated afterwards.  So a group always sees its rows in their order.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/explain_text.h"
#include "executor/kernels/aggregate.h"
#include "executor/kernels/groups.h"
#include "executor/vector/feed.h"
#include "executor/vector/nodes.h"

#define NO_FILTER (-1)

/* For states or results of any size: so many rows go between two looks at the memory. */
#define CAUTIOUS_ROWS 16

typedef struct AggColumn
{
	Aggregate *aggregate;
	int filter; /* these are columns of the feed */
	List *args;
} AggColumn;

typedef struct VectorAggState
{
	VectorNode node;
	Feed *feed;		/* starts with the columns that a group stores */
	Groups *groups; /* an entry's extra room has its states */
	List *aggregates;
	ExprContext *states;
	ExprContext *scratch;
	int step; /* the most rows that it takes or returns at a time */
	Vector *step_columns;
	List *pending; /* partitions that are still to be aggregated */
	MemoryReport report;

	bool is_filled;
	bool has_spilled;
	EntryNumber last_returned;
	EntryNumber entries[VECTOR_ROWS];
	Arena results;
} VectorAggState;

static List *
scan_list(const VectorAggState *state)
{
	return ((CustomScan *) state->node.css.ss.ps.plan)->custom_scan_tlist;
}

/* An argument must not be computed for a row that FILTER rejects. */
static Expr *
guarded(Expr *arg, Expr *filter)
{
	CaseExpr *choice;
	CaseWhen *when;

	if (filter == NULL || !could_fail((Node *) arg))
		return arg;

	when = makeNode(CaseWhen);
	when->expr = filter;
	when->result = arg;
	choice = makeNode(CaseExpr);
	choice->casetype = exprType((Node *) arg);
	choice->args = list_make1(when);
	choice->defresult =
		(Expr *) makeNullConst(choice->casetype, -1, InvalidOid);
	return (Expr *) choice;
}

static AggColumn *
make_agg_column(const VectorAggState *state, Aggref *aggref, List **exprs)
{
	AggColumn *column = palloc(sizeof(AggColumn));

	*column = (AggColumn){
		aggregate_create(aggref, state->states, state->scratch),
		aggref->aggfilter ? feed_column(exprs, aggref->aggfilter) : NO_FILTER};
	foreach_node (TargetEntry, arg, aggref->args)
		column->args = lappend_int(
			column->args,
			feed_column(exprs, guarded(arg->expr, aggref->aggfilter)));
	return column;
}

static void
begin_agg(CustomScanState *node, EState *estate, int eflags)
{
	VectorAggState *state = (VectorAggState *) node;
	List *exprs = NIL;
	List *keys = NIL;
	int nstored = 0;
	Size states_size = 0;

	vector_begin(&state->node, eflags);
	state->states = CreateWorkExprContext(estate);
	state->scratch = CreateExprContext(estate);
	state->step = VECTOR_ROWS;
	arena_init(&state->results);

	foreach_node (TargetEntry, entry, scan_list(state))
	{
		AggColumn *column;

		if (!IsA(entry->expr, Aggref))
		{
			exprs = lappend(exprs, entry->expr);
			nstored++;
			continue;
		}
		column = make_agg_column(state, (Aggref *) entry->expr, &exprs);
		column->aggregate->offset = states_size;
		states_size += MAXALIGN(column->aggregate->methods.state_size);
		state->aggregates = lappend(state->aggregates, column);
		if (column->aggregate->may_be_large &&
			plan_field(node, AGG_OPERATORS) != NIL)
			state->step = CAUTIOUS_ROWS;
	}
	state->feed = feed_create(&node->ss.ps, outerPlanState(node), exprs);
	state->step_columns = palloc(list_length(exprs) * sizeof(Vector));

	foreach_oid (opno, (List *) plan_field(node, AGG_OPERATORS))
	{
		int i = foreach_current_index(opno);

		keys = lappend(
			keys, hash_key_create(
					  opno, list_nth_oid(plan_field(node, AGG_COLLATIONS), i),
					  state->feed->shapes[i], state->feed->shapes[i]));
	}
	state->groups =
		groups_create(keys, state->feed->shapes, nstored, states_size);
}

static void
advance_column(const AggColumn *column, const VectorBatch *batch,
			   Selection rows, char *const *states)
{
	Aggregate *aggregate = column->aggregate;
	Vector args[FUNC_MAX_ARGS];
	RowNumber space[VECTOR_ROWS];

	if (column->filter != NO_FILTER)
	{
		const Datum *tests = batch->columns[column->filter].values;
		int count = 0;

		for (int i = 0; i < rows.count; i++)
		{
			space[count] = rows.rows[i];
			count += tests[rows.rows[i]] != 0;
		}
		rows = (Selection){count, space};
	}

	foreach_int (arg, column->args)
		args[foreach_current_index(arg)] = batch->columns[arg];
	if (aggregate->methods.skips_nulls)
		rows = select_not_null(args, list_length(column->args), rows, space);
	aggregate->methods.advance(aggregate, args, rows, states);
}

static Size
memory_beside_store(const VectorAggState *state)
{
	return groups_slots_size(state->groups) +
		   MemoryContextMemAllocated(state->states->ecxt_per_tuple_memory,
									 true);
}

static void
begin_spill(VectorAggState *state)
{
	const Store *store = &state->groups->store;
	double held = store_count(store);
	double groups = state->feed->source
						? state->feed->source->rows
						: Max(state->node.css.ss.ps.plan->plan_rows, 4 * held);
	int npartitions = choose_partitions(
		(store_size(store) + memory_beside_store(state)) * groups / held);

	feed_begin_spill(state->feed, npartitions);
	state->has_spilled = true;
	state->report.partitions += npartitions;
}

/* Give each row its entry, and return those that have one.  The others are spilled. */
static Selection
find_groups(VectorAggState *state, const VectorBatch *batch, RowNumber *space)
{
	Groups *groups = state->groups;
	bool may_add = state->feed->ntargets == 0 &&
				   (store_count(&groups->store) == 0 ||
					!store_is_full(&groups->store, memory_beside_store(state)));
	uint64 hashes[VECTOR_ROWS];
	RowNumber spilled[VECTOR_ROWS];
	int nspilled = 0;

	hash_rows(groups->keys, SIDE_PROBING, batch->columns, batch->count, hashes);
	groups_find(groups, batch->columns, hashes, batch->count, may_add,
				state->entries);
	if (may_add)
		return first_rows(batch->count);

	for (int row = 0; row < batch->count; row++)
	{
		space[row - nspilled] = spilled[nspilled] = row;
		nspilled += state->entries[row] == NO_ENTRY;
	}
	if (nspilled > 0 && state->feed->ntargets == 0)
		begin_spill(state);
	if (nspilled > 0)
		feed_spill(state->feed, batch->columns, hashes,
				   (Selection){nspilled, spilled});
	return (Selection){batch->count - nspilled, space};
}

/* Without keys, the first row makes the only group. */
static void
add_only_group(VectorAggState *state, const Vector *columns)
{
	if (store_count(&state->groups->store) == 0)
		store_add(&state->groups->store, columns, &(uint64){0}, first_rows(1));
}

static void
aggregate_batch(VectorAggState *state, const VectorBatch *batch)
{
	const Store *store = &state->groups->store;
	Selection rows = first_rows(batch->count);
	RowNumber space[VECTOR_ROWS];
	char *states[VECTOR_ROWS];

	if (state->groups->keys == NIL)
	{
		char *only;

		add_only_group(state, batch->columns);
		only = entry_extra(store, store_entry(store, 1));
		for (int row = 0; row < batch->count; row++)
			states[row] = only;
	}
	else
	{
		rows = find_groups(state, batch, space);
		for (int row = 0; row < batch->count; row++)
			states[row] =
				entry_extra(store, store_entry(store, state->entries[row]));
	}

	foreach_ptr (AggColumn, column, state->aggregates)
		advance_column(column, batch, rows, states);
}

static void
aggregate_in_steps(VectorAggState *state, const VectorBatch *batch)
{
	for (int start = 0; start < batch->count; start += state->step)
	{
		for (int i = 0; i < state->feed->ncolumns; i++)
		{
			Vector whole = batch->columns[i];

			state->step_columns[i] =
				(Vector){whole.values + start,
						 whole.isnull ? whole.isnull + start : NULL};
		}
		aggregate_batch(state,
						&(VectorBatch){Min(batch->count - start, state->step),
									   state->step_columns});
	}
}

/* Aggregate all of the input, or of a partition. */
static void
fill_groups(VectorAggState *state)
{
	const VectorBatch *batch;

	ReScanExprContext(state->states);
	groups_reset(state->groups);
	while ((batch = feed_next(state->feed)) != NULL)
		aggregate_in_steps(state, batch);
	if (boolVal(plan_field(state, AGG_HAS_ONE_ROW)))
		add_only_group(state, NULL);

	state->report.peak =
		Max(state->report.peak,
			store_size(&state->groups->store) + memory_beside_store(state));
	state->pending = list_concat(state->pending, feed_end_spill(state->feed));
	state->last_returned = NO_ENTRY;
	state->is_filled = true;
}

static int
read_groups(void *arg)
{
	VectorAggState *state = arg;
	Feed *feed = state->feed;
	int count;

	arena_reset(&state->results);
	if (!state->is_filled)
		fill_groups(state);
	while ((count = store_list(&state->groups->store, &state->last_returned,
							   state->step, state->entries)) == 0 &&
		   state->pending != NIL)
	{
		if (feed->source)
			feed_drop(feed, feed->source);
		feed_switch_to(feed, llast(state->pending));
		state->pending = list_delete_last(state->pending);
		fill_groups(state);
	}
	return count;
}

static Vector
finish_column(VectorAggState *state, const AggColumn *column, Selection rows,
			  VectorSpace *space)
{
	const Store *store = &state->groups->store;
	Aggregate *aggregate = column->aggregate;
	MemoryContext caller =
		MemoryContextSwitchTo(state->scratch->ecxt_per_tuple_memory);
	bool has_nulls = false;

	for (int i = 0; i < rows.count; i++)
	{
		RowNumber row = rows.rows[i];
		char *states =
			entry_extra(store, store_entry(store, state->entries[row]));
		NullableDatum result =
			aggregate->methods.finish(aggregate, states + aggregate->offset);

		has_nulls |= space->isnull[row] = result.isnull;
		space->values[row] =
			result.isnull
				? 0
				: arena_keep(&state->results, aggregate->shape, result.value);
		if (!state->scratch->ecxt_per_tuple_memory->isReset)
			ResetExprContext(state->scratch);
	}
	MemoryContextSwitchTo(caller);
	return vector_in(space, has_nulls);
}

static Vector
load_from_groups(void *arg, const Var *var, Selection rows, VectorSpace *space)
{
	VectorAggState *state = arg;
	const Store *store = &state->groups->store;
	int column = var->varattno - 1;

	if (column < store->ncolumns)
		return store_gather(store, column, state->entries, rows, false, space);
	return finish_column(state,
						 list_nth(state->aggregates, column - store->ncolumns),
						 rows, space);
}

/* A filter on a key drops whole groups, unless their equality is of an unknown kind. */
static PlanState *
agg_input_of(VectorNode *node, const Var *var, AttrNumber *attno)
{
	const VectorAggState *state = (VectorAggState *) node;
	List *keys = state->groups->keys;
	int column = var->varattno - 1;

	if (column >= list_length(keys) ||
		((HashedKey *) list_nth(keys, column))->class == CLASS_OTHER)
		return NULL;
	*attno = list_nth_node(Var, state->feed->exprs, column)->varattno;
	return outerPlanState(node);
}

static void
drop_partitions(VectorAggState *state)
{
	list_free(state->pending);
	state->pending = NIL;
	state->has_spilled = false;
	feed_restart(state->feed);
}

/* The groups are kept if they are all there, and would come out the same. */
static void
rescan_agg(CustomScanState *node)
{
	VectorAggState *state = (VectorAggState *) node;

	vector_restart(&state->node);
	state->last_returned = NO_ENTRY;
	if (state->is_filled && !state->has_spilled && state->groups->keys != NIL &&
		outerPlanState(node)->chgParam == NULL &&
		(node->ss.ps.chgParam == NULL ||
		 !boolVal(plan_field(node, AGG_ARGS_HAVE_PARAMS))))
		return;

	state->is_filled = false;
	drop_partitions(state);
	vector_rescan_input(outerPlanState(node));
}

static void
end_agg(CustomScanState *node)
{
	drop_partitions((VectorAggState *) node);
	ReScanExprContext(((VectorAggState *) node)->states);
	vector_end(node);
}

static void
explain_agg(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const VectorAggState *state = (VectorAggState *) node;
	int nkeys = list_length(state->groups->keys);

	rewrite_header(node, es);
	explain_exprs("Group Key",
				  list_truncate(list_copy(state->feed->exprs), nkeys), node,
				  ancestors, es);
	explain_filters(node, ancestors, es);
	if (nkeys > 0)
		explain_memory(&state->report, es);
}

static const VectorMethods agg_exec_methods = {
	{VECTOR_CORE_METHODS("Vector Aggregate", begin_agg, vector_next_row,
						 end_agg, rescan_agg, explain_agg)},
	read_groups,
	load_from_groups,
	agg_input_of};

static Node *
create_agg(CustomScan *plan)
{
	return new_vector_node(sizeof(VectorAggState), &agg_exec_methods);
}

const CustomScanMethods vector_agg_methods[2][2] = {
	{{"Vector Aggregate", create_agg},
	 {"Partial Vector Aggregate", create_agg}},
	{{"Vector Hash Aggregate", create_agg},
	 {"Partial Vector Hash Aggregate", create_agg}}};
