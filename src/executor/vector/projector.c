/*
 * projector.c
 *		Filtering and projecting the batches that a node reads.
 *
 * Columns are loaded only when an expression first asks for them.  So those that no
 * condition needs are loaded just for the rows that pass.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/vector/projector.h"
#include "executor/vector/runtime_filter.h"

Projector *
projector_create(PlanState *parent, List *quals, List *exprs, BatchReader read,
				 ColumnLoader load, void *arg)
{
	Projector *projector = palloc0(sizeof(Projector));

	projector->scope = scope_create(parent, load, arg);
	projector->read = read;
	projector->conditions = compile_conditions(projector->scope, quals);
	projector->outputs = compile_exprs(projector->scope, exprs);
	projector->batch.columns = palloc(list_length(exprs) * sizeof(Vector));
	return projector;
}

static void
read_and_filter(Projector *projector)
{
	Scope *scope = projector->scope;
	int count;

	CHECK_FOR_INTERRUPTS();
	count = projector->read(scope->load_arg);
	projector->is_done = count == 0;
	projector->next = 0;
	scope_start(scope, count);

	if (projector->filters)
		apply_runtime_filters(*projector->filters, scope, projector->outputs);
	count = scope->live.count;
	scope_filter(scope, projector->conditions);
	InstrCountFiltered1(scope->parent, count - scope->live.count);
}

/* A batch that is not empty, and lasts until the next call; NULL at the end. */
const VectorBatch *
projector_next(Projector *projector)
{
	VectorBatch *batch = &projector->batch;

	while (projector->next == projector->scope->live.count)
	{
		if (projector->is_done)
			return NULL;
		read_and_filter(projector);
	}

	batch->count = scope_project(projector->scope, projector->outputs,
								 projector->next, batch->columns);
	projector->next += batch->count;
	return batch;
}

void
projector_restart(Projector *projector)
{
	scope_start(projector->scope, 0);
	projector->next = 0;
	projector->is_done = false;
}
