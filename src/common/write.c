/*
 * write.c
 *		Making and reading the steps of a write.
 *
 * What is no expression is kept in updateColnos, which core uses only for a MERGE.
 */
#include "postgres.h"

#include "nodes/extensible.h"

#include "common/compat.h"
#include "common/write.h"

/* The resnos of the values are attnums of the table. */
MergeAction *
make_step(StepKind kind, CmdType command, Node *condition, List *values)
{
	MergeAction *step = makeNode(MergeAction);

	step->commandType = command;
	step->qual = condition;
	step->targetList = values;
	step->updateColnos = list_make1_int(kind);
	return step;
}

StepKind
step_kind(const MergeAction *step)
{
	return linitial_int(step->updateColnos);
}

bool
is_action(const MergeAction *step)
{
	return step_kind(step) >= STEP_MATCHED && step_kind(step) <= STEP_CONFLICT;
}

/* The first of a kind, or NULL. */
MergeAction *
find_step(List *steps, StepKind kind)
{
	foreach_node (MergeAction, step, steps)
	{
		if (step_kind(step) == kind)
			return step;
	}
	return NULL;
}

/* The first action with a command, or the first step if it is the statement's own; or NULL. */
MergeAction *
find_command(List *steps, CmdType command)
{
	foreach_node (MergeAction, step, steps)
	{
		if (step->commandType == command)
			return step;
	}
	return NULL;
}

bool
has_command(List *steps, CmdType command)
{
	return find_command(steps, command) != NULL;
}

MergeAction *
encode_write(const Write *write)
{
	MergeAction *step = make_step(STEP_STATEMENT, write->command, NULL, NIL);
	const int fields[] = {write->number,		write->target,
						  write->first_version, write->sets_tag,
						  write->is_streamed,	write->moves_rows,
						  write->calls_reader,	write->goes_singly,
						  write->is_small,		write->on_conflict};

	for (int i = 0; i < lengthof(fields); i++)
		step->updateColnos = lappend_int(step->updateColnos, fields[i]);
	foreach_oid (arbiter, write->arbiters)
		step->updateColnos = lappend_int(step->updateColnos, arbiter);
	return step;
}

Write
decode_write(List *steps)
{
	const MergeAction *step = linitial(steps);
	List *fields = step->updateColnos;
	Write write = {step->commandType};
	int next = 1;

	Assert(step_kind(step) == STEP_STATEMENT);
	write.number = list_nth_int(fields, next++);
	write.target = list_nth_int(fields, next++);
	write.first_version = list_nth_int(fields, next++);
	write.sets_tag = list_nth_int(fields, next++);
	write.is_streamed = list_nth_int(fields, next++);
	write.moves_rows = list_nth_int(fields, next++);
	write.calls_reader = list_nth_int(fields, next++);
	write.goes_singly = list_nth_int(fields, next++);
	write.is_small = list_nth_int(fields, next++);
	write.on_conflict = list_nth_int(fields, next++);
	while (next < list_length(fields))
		write.arbiters =
			lappend_oid(write.arbiters, list_nth_int(fields, next++));
	return write;
}

/* During planning: the Version that a Var belongs to, or FROM_INPUT. */
int
version_of(const Write *write, const Var *var)
{
	int version = (int) var->varno - (int) write->first_version;

	return version >= 0 && version < VERSIONS ? version : FROM_INPUT;
}

/* An entry that locks a table for writing, but that no plan scans and no right is needed for. */
RangeTblEntry *
make_bare_entry(Oid relid, const char *name, List *column_names)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = RTE_RELATION;
	entry->relid = relid;
	entry->relkind = RELKIND_COMPOSITE_TYPE;
	entry->rellockmode = RowExclusiveLock;
	entry->alias = makeAlias(name, NIL);
	entry->eref = makeAlias(name, column_names);
	return entry;
}

bool
is_write_query(const Query *query)
{
	return query->commandType == CMD_SELECT && query->mergeActionList != NIL;
}

bool
is_write_plan(const Plan *plan)
{
	return IsA(plan, CustomScan) &&
		   strcmp(((const CustomScan *) plan)->methods->CustomName,
				  WRITE_NODE_NAME) == 0;
}

/* Core renumbers Vars, so the node's last column is one of the target. */
Index
write_plan_target(const Plan *plan)
{
	const TargetEntry *last =
		llast(((const CustomScan *) plan)->custom_scan_tlist);

	return castNode(Var, last->expr)->varno;
}
