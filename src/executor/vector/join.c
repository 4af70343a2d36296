/*
 * join.c
 *		The Vector Hash Join.
 *
 * All rows of an outer batch walk their chains together, one entry a step, so the processor
 * waits for many entries at once.  What a step finds are pairs of a row and an entry.  The
 * result's columns are gathered from the pairs only when an expression asks for them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/explain_text.h"
#include "executor/vector/join_table.h"
#include "executor/vector/runtime_filter.h"

typedef enum Phase
{
	PHASE_BUILD,
	PHASE_NEXT_BATCH,
	PHASE_MATCH,
	PHASE_LONE_OUTER, /* returning the rows without a match */
	PHASE_LONE_INNER,
	PHASE_NEXT_TABLE,
	PHASE_DONE
} Phase;

typedef struct VectorJoinState
{
	VectorNode node;
	JoinTable table;
	/* For each column of an input, its number in the feed. */
	int *outer_columns;
	int *inner_columns;
	Scope *pair_scope;
	List *pair_conditions;
	bool has_integer_key; /* and no other */
	bool stops_at_match;
	bool marks_entries;
	bool needs_only_keys; /* of its outer rows */
	List *filters;		  /* those that it supplies */

	Phase phase;
	bool is_built;
	const VectorBatch *batch; /* NULL for inner rows without a match */
	uint64 hashes[VECTOR_ROWS];
	bool matched[VECTOR_ROWS];
	Pairs walking; /* rows, each with the next entry of its chain */
	Pairs found;
	Pairs shown; /* to expressions */
	bool has_lone_outer;
	int next_lone_row;
	EntryNumber last_lone_entry;
} VectorJoinState;

static Pairs
make_pairs(void)
{
	return (Pairs){0, palloc(VECTOR_ROWS * sizeof(RowNumber)),
				   palloc(VECTOR_ROWS * sizeof(EntryNumber))};
}

static Vector
load_from_pairs(void *arg, const Var *var, Selection rows, VectorSpace *space)
{
	const VectorJoinState *state = arg;
	const RowNumber *outer_rows = state->shown.rows;
	Vector from;

	if (var->varno == INNER_VAR)
		return store_gather(
			&state->table.store, state->inner_columns[var->varattno],
			state->shown.entries, rows, state->has_lone_outer, space);
	if (state->batch == NULL)
		return null_vector;

	from = state->batch->columns[state->outer_columns[var->varattno]];
	for (int i = 0; i < rows.count; i++)
		space->values[rows.rows[i]] = from.values[outer_rows[rows.rows[i]]];
	for (int i = 0; from.isnull && i < rows.count; i++)
		space->isnull[rows.rows[i]] = from.isnull[outer_rows[rows.rows[i]]];
	return vector_in(space, from.isnull != NULL);
}

/* A feed has the keys, and then the other columns that expressions on pairs use. */
static Feed *
make_feed(VectorJoinState *state, KeySide side, int **columns)
{
	PlanState *self = &state->node.css.ss.ps;
	PlanState *input =
		side == SIDE_PROBING ? outerPlanState(self) : innerPlanState(self);
	List *vars = list_concat(scope_vars(state->node.projector->scope),
							 scope_vars(state->pair_scope));
	List *exprs = NIL;

	foreach_node (OpExpr, clause, (List *) plan_field(state, JOIN_CLAUSES))
		exprs = lappend(exprs, list_nth(clause->args, side));

	*columns = palloc((list_length(input->plan->targetlist) + 1) * sizeof(int));
	foreach_node (Var, var, vars)
	{
		if (var->varno == (side == SIDE_PROBING ? OUTER_VAR : INNER_VAR))
			(*columns)[var->varattno] = feed_column(&exprs, (Expr *) var);
	}
	return feed_create(self, input, exprs);
}

static void
begin_join(CustomScanState *node, EState *estate, int eflags)
{
	VectorJoinState *state = (VectorJoinState *) node;
	JoinTable *table = &state->table;
	const JoinKind *kind =
		(const JoinKind *) ((CustomScan *) node->ss.ps.plan)->methods;
	List *clauses = plan_field(node, JOIN_CLAUSES);

	vector_begin(&state->node, eflags);
	state->pair_scope = scope_create(&node->ss.ps, load_from_pairs, state);
	state->pair_conditions =
		compile_exprs(state->pair_scope, plan_field(node, JOIN_QUAL));
	state->needs_only_keys =
		(kind->type == JOIN_RIGHT_SEMI || kind->type == JOIN_RIGHT_ANTI) &&
		state->pair_conditions == NIL;
	state->stops_at_match = state->needs_only_keys || kind->type == JOIN_SEMI ||
							kind->type == JOIN_ANTI ||
							boolVal(plan_field(node, JOIN_INNER_IS_UNIQUE));
	state->marks_entries = kind->keeps_inner || kind->type == JOIN_RIGHT_SEMI;
	state->walking = make_pairs();
	state->found = make_pairs();

	table->kind = kind;
	table->outer = make_feed(state, SIDE_PROBING, &state->outer_columns);
	table->inner = make_feed(state, SIDE_STORED, &state->inner_columns);
	table->inner_rows = innerPlanState(node)->plan->plan_rows;
	store_init(&table->store, table->inner->shapes, table->inner->ncolumns,
			   sizeof(bool));
	foreach_node (OpExpr, clause, clauses)
	{
		int i = foreach_current_index(clause);

		table->keys = lappend(table->keys,
							  hash_key_create(clause->opno, clause->inputcollid,
											  table->outer->shapes[i],
											  table->inner->shapes[i]));
	}

	state->has_integer_key =
		list_length(clauses) == 1 &&
		((HashedKey *) linitial(table->keys))->class == CLASS_INTEGER;

	if (!kind->keeps_outer && !boolVal(plan_field(node, JOIN_IS_CORRELATED)))
		state->filters =
			place_runtime_filters(&node->ss.ps, clauses, table->keys);
}

/* With no inner row, the outer ones are read only if they are part of the result. */
static Phase
start_probing(const VectorJoinState *state)
{
	return store_count(&state->table.store) > 0 ||
				   state->table.kind->keeps_outer
			   ? PHASE_NEXT_BATCH
			   : PHASE_NEXT_TABLE;
}

static Phase
build(VectorJoinState *state)
{
	JoinTable *table = &state->table;

	if (state->is_built)
		return start_probing(state);

	/* Like core, avoid building a table that no row will probe; but filters come first. */
	if (state->filters == NIL &&
		boolVal(plan_field(state, JOIN_STARTS_OUTSIDE)) &&
		!feed_peek(table->outer))
		return PHASE_DONE;

	join_table_fill(table);
	state->is_built = true;
	foreach_ptr (RuntimeFilter, filter, state->filters)
		filter->store = table->has_spilled ? NULL : &table->store;
	return start_probing(state);
}

/* Give each row of the next outer batch the first entry of its chain. */
static bool
start_batch(VectorJoinState *state)
{
	const EntryNumber *buckets = state->table.buckets;
	uint32 mask = state->table.mask;
	Pairs walking = state->walking;
	RowNumber space[VECTOR_ROWS];
	Selection rows;

	state->batch =
		join_table_next_outer(&state->table, state->hashes, state->matched);
	if (state->batch == NULL)
		return false;

	rows =
		select_not_null(state->batch->columns, list_length(state->table.keys),
						first_rows(state->batch->count), space);
	for (int i = 0; i < rows.count; i++)
		walking.entries[i] = buckets[state->hashes[rows.rows[i]] & mask];

	walking.count = 0;
	for (int i = 0; i < rows.count; i++)
	{
		RowNumber row = rows.rows[i];
		EntryNumber entry = walking.entries[i];

		walking.rows[walking.count] = row;
		walking.entries[walking.count] = entry;
		walking.count += (entry != NO_ENTRY) &
						 !(state->matched[row] & state->stops_at_match);
	}
	state->walking.count = walking.count;
	state->next_lone_row = 0;
	return true;
}

/*
 * Move rows on in their chains, and list the entries that they were at if those have their
 * hash.  A sole integer key is compared in its place, while the entry is at hand.
 */
static int
screen_entries(const VectorJoinState *state, Pairs moving, Pairs hits)
{
	const Store store = state->table.store;
	bool by_key = state->has_integer_key;
	const uint64 *sought =
		by_key ? state->batch->columns[0].values : state->hashes;
	uint64 mask = by_key ? PG_UINT64_MAX : PG_UINT32_MAX;
	uint64 found[VECTOR_ROWS];
	EntryNumber nexts[VECTOR_ROWS];
	int count = 0;

	/* Nothing here depends on another row's entry having arrived. */
	for (int i = 0; i < moving.count; i++)
	{
		const Entry *entry = store_entry(&store, moving.entries[i]);

		found[i] = by_key ? entry->values[0] : entry->hash;
		nexts[i] = entry->next;
	}
	for (int i = 0; i < moving.count; i++)
	{
		hits.rows[count] = moving.rows[i];
		hits.entries[count] = moving.entries[i];
		count += found[i] == (sought[moving.rows[i]] & mask);
		moving.entries[i] = nexts[i];
	}
	return count;
}

static void
test_pairs(VectorJoinState *state, Pairs *pairs)
{
	Scope *scope = state->pair_scope;

	state->shown = *pairs;
	scope_start(scope, pairs->count);
	scope_filter(scope, state->pair_conditions);
	InstrCountFiltered2(state, pairs->count - scope->live.count);

	pairs->count = scope->live.count;
	for (int i = 0; i < pairs->count; i++)
	{
		pairs->rows[i] = pairs->rows[scope->live.rows[i]];
		pairs->entries[i] = pairs->entries[scope->live.rows[i]];
	}
}

/*
 * A right semi join keeps only each entry's first pair.  If keys alone decide, a row that comes
 * second to an entry has nothing more to do: the first is on its way to all the others.
 */
static void
note_matches(VectorJoinState *state, Pairs *pairs)
{
	bool keeps_all = state->table.kind->type != JOIN_RIGHT_SEMI;
	int count = 0;

	for (int i = 0; i < pairs->count; i++)
		state->matched[pairs->rows[i]] = true;
	if (!state->marks_entries)
		return;

	for (int i = 0; i < pairs->count; i++)
	{
		bool *matched = entry_matched(&state->table, pairs->entries[i]);

		if (state->needs_only_keys)
			state->matched[pairs->rows[i]] = *matched;
		pairs->rows[count] = pairs->rows[i];
		pairs->entries[count] = pairs->entries[i];
		count += keeps_all | !*matched;
		*matched = true;
	}
	pairs->count = count;
}

static inline Pairs
pairs_from(Pairs pairs, int start)
{
	return (Pairs){pairs.count - start, pairs.rows + start,
				   pairs.entries + start};
}

/* Take one step with as many rows as there is room for pairs. */
static void
step(VectorJoinState *state)
{
	JoinTable *table = &state->table;
	int resting =
		Max(state->walking.count - (VECTOR_ROWS - state->found.count), 0);
	Pairs moving = pairs_from(state->walking, resting);
	Pairs hits = pairs_from(state->found, state->found.count);
	bool stops_at_match = state->stops_at_match;
	int count = 0;

	hits.count = screen_entries(state, moving, hits);
	if (!state->has_integer_key)
		match_keys(table->keys, state->batch->columns, &table->store, &hits);
	if (state->pair_conditions != NIL)
		test_pairs(state, &hits);
	note_matches(state, &hits);
	if (table->kind->returns_pairs)
		state->found.count += hits.count;

	for (int i = 0; i < moving.count; i++)
	{
		RowNumber row = moving.rows[i];
		EntryNumber entry = moving.entries[i];

		moving.rows[count] = row;
		moving.entries[count] = entry;
		count += (entry != NO_ENTRY) & !(state->matched[row] & stops_at_match);
	}
	state->walking.count = resting + count;
}

/* These three add to the pairs, and return whether their phase is over. */
static bool
find_matches(VectorJoinState *state)
{
	while (state->walking.count > 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (VECTOR_ROWS - state->found.count <
			Min(state->walking.count, VECTOR_ROWS / 2))
			return false;
		step(state);
	}
	join_table_note_matches(&state->table, state->matched, state->batch->count);
	return true;
}

static bool
find_lone_outer(VectorJoinState *state)
{
	Pairs found = state->found;
	int end = state->batch->count;
	int row = state->next_lone_row;

	if (!state->table.kind->keeps_outer || state->table.has_more_pieces)
		return true;

	for (; row < end && found.count < VECTOR_ROWS; row++)
	{
		found.rows[found.count] = row;
		found.entries[found.count] = NO_ENTRY;
		found.count += !state->matched[row];
	}
	state->has_lone_outer = found.count > state->found.count;
	state->found.count = found.count;
	state->next_lone_row = row;
	return row == end;
}

static bool
find_lone_inner(VectorJoinState *state)
{
	const JoinTable *table = &state->table;
	EntryNumber *entries = state->found.entries;
	int count = store_list(&table->store, &state->last_lone_entry, VECTOR_ROWS,
						   entries);

	for (int i = 0; i < count; i++)
	{
		entries[state->found.count] = entries[i];
		state->found.count += !*entry_matched(table, entries[i]);
	}
	return count == 0;
}

/* Pairs refer to the outer batch and to the table, so neither is left while there are any. */
static int
read_pairs(void *arg)
{
	VectorJoinState *state = arg;

	state->found.count = 0;
	state->has_lone_outer = false;
	while (state->found.count == 0 && state->phase != PHASE_DONE)
	{
		switch (state->phase)
		{
			case PHASE_BUILD:
				state->phase = build(state);
				break;
			case PHASE_NEXT_BATCH:
				state->last_lone_entry = NO_ENTRY;
				if (start_batch(state))
					state->phase = PHASE_MATCH;
				else
					state->phase = state->table.kind->keeps_inner
									   ? PHASE_LONE_INNER
									   : PHASE_NEXT_TABLE;
				break;
			case PHASE_MATCH:
				if (find_matches(state))
					state->phase = find_lone_outer(state) ? PHASE_NEXT_BATCH
														  : PHASE_LONE_OUTER;
				break;
			case PHASE_LONE_OUTER:
				if (find_lone_outer(state))
					state->phase = PHASE_NEXT_BATCH;
				break;
			case PHASE_LONE_INNER:
				if (find_lone_inner(state))
					state->phase = PHASE_NEXT_TABLE;
				break;
			default:
				state->phase = join_table_advance(&state->table)
								   ? start_probing(state)
								   : PHASE_DONE;
		}
	}
	state->shown = state->found;
	return state->found.count;
}

/* No row may turn up for lack of its match. */
static PlanState *
join_input_of(VectorNode *node, const Var *var, AttrNumber *attno)
{
	const JoinKind *kind = ((VectorJoinState *) node)->table.kind;

	*attno = var->varattno;
	if (var->varno == OUTER_VAR)
		return kind->keeps_inner ? NULL : outerPlanState(node);
	return kind->keeps_outer || kind->type == JOIN_SEMI ? NULL
														: innerPlanState(node);
}

/* The table is kept if it is whole, and would come out the same. */
static void
rescan_join(CustomScanState *node)
{
	VectorJoinState *state = (VectorJoinState *) node;
	JoinTable *table = &state->table;

	if (table->has_spilled || innerPlanState(node)->chgParam != NULL ||
		(node->ss.ps.chgParam != NULL &&
		 boolVal(plan_field(node, JOIN_KEYS_HAVE_PARAMS))))
		state->is_built = false;
	if (!state->is_built)
		vector_rescan_input(innerPlanState(node));
	for (EntryNumber entry = 1;
		 state->marks_entries && entry < table->store.end; entry++)
		*entry_matched(table, entry) = false;

	vector_restart(&state->node);
	join_table_reset(table);
	vector_rescan_input(outerPlanState(node));
	state->phase = PHASE_BUILD;
}

static void
end_join(CustomScanState *node)
{
	join_table_reset(&((VectorJoinState *) node)->table);
	vector_end(node);
}

static void
explain_join(CustomScanState *node, List *ancestors, ExplainState *es)
{
	List *qual = plan_field(node, JOIN_QUAL);

	rewrite_header(node, es);
	explain_qual("Hash Cond", plan_field(node, JOIN_CLAUSES), node, ancestors,
				 es);
	explain_qual("Join Filter", qual, node, ancestors, es);
	if (qual != NIL && node->ss.ps.instrument)
		explain_removed("Rows Removed by Join Filter",
						node->ss.ps.instrument->nfiltered2, node, es);
	explain_filters(node, ancestors, es);
	explain_memory(&((VectorJoinState *) node)->table.report, es);
}

static const VectorMethods join_exec_methods = {
	{VECTOR_CORE_METHODS("Vector Hash Join", begin_join, vector_next_row,
						 end_join, rescan_join, explain_join)},
	read_pairs,
	load_from_pairs,
	join_input_of};

static Node *
create_join(CustomScan *plan)
{
	return new_vector_node(sizeof(VectorJoinState), &join_exec_methods);
}

const JoinKind join_kinds[] = {
	{{"Vector Hash Join", create_join}, JOIN_INNER, .returns_pairs = true},
	{{"Vector Hash Left Join", create_join},
	 JOIN_LEFT,
	 .returns_pairs = true,
	 .keeps_outer = true},
	{{"Vector Hash Right Join", create_join},
	 JOIN_RIGHT,
	 .returns_pairs = true,
	 .keeps_inner = true},
	{{"Vector Hash Full Join", create_join},
	 JOIN_FULL,
	 .returns_pairs = true,
	 .keeps_outer = true,
	 .keeps_inner = true},
	{{"Vector Hash Semi Join", create_join}, JOIN_SEMI, .returns_pairs = true},
	{{"Vector Hash Anti Join", create_join}, JOIN_ANTI, .keeps_outer = true},
	{{"Vector Hash Right Semi Join", create_join},
	 JOIN_RIGHT_SEMI,
	 .returns_pairs = true},
	{{"Vector Hash Right Anti Join", create_join},
	 JOIN_RIGHT_ANTI,
	 .keeps_inner = true}};
