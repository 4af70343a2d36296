/*
 * create.c
 *		CREATE TABLE ... WITH (distributed_by = 'column').
 *
 * Core creates the table, empty and without that parameter, and
 * dist_join.distribute() does the rest.  The query of CREATE TABLE AS then runs as
 * an INSERT, so its rows are never stored on the coordinator.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parse_collate.h"
#include "parser/parse_func.h"
#include "parser/parse_target.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "ddl/run_insert.h"
#include "ddl/utility.h"

#define KEY_OPTION "distributed_by"

/* What a statement asks for. */
typedef struct NewTable
{
	RangeVar *name;
	Oid schema;
	char *key;
	Oid distribute; /* the function */
} NewTable;

/* The statement itself, or the utility statement that it explains. */
static Node *
without_explain(Node *stmt)
{
	Query *query;

	if (!IsA(stmt, ExplainStmt))
		return stmt;
	query = castNode(Query, ((ExplainStmt *) stmt)->query);
	return query->utilityStmt ? query->utilityStmt : stmt;
}

/* Where a statement that creates a table has its storage parameters, or NULL. */
static List **
options_of(Node *stmt)
{
	if (IsA(stmt, CreateStmt))
		return &((CreateStmt *) stmt)->options;
	if (IsA(stmt, CreateTableAsStmt))
		return &((CreateTableAsStmt *) stmt)->into->options;
	return NULL;
}

static DefElem *
key_option(List *options)
{
	foreach_node (DefElem, option, options)
	{
		if (option->defnamespace == NULL &&
			strcmp(option->defname, KEY_OPTION) == 0)
			return option;
	}
	return NULL;
}

bool
is_distributed_create(Node *stmt)
{
	List **options = options_of(without_explain(stmt));

	return options != NULL && key_option(*options) != NULL;
}

/* Core would not know the parameter in SET, and ignore it in RESET. */
void
refuse_altered_key(const Node *stmt)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) stmt;

	if (!IsA(stmt, AlterTableStmt) || alter->objtype != OBJECT_TABLE)
		return;

	foreach_node (AlterTableCmd, cmd, alter->cmds)
	{
		if ((cmd->subtype == AT_SetRelOptions ||
			 cmd->subtype == AT_ResetRelOptions) &&
			key_option((List *) cmd->def))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change parameter \"%s\" with ALTER TABLE",
					   KEY_OPTION),
				errhint(
					"Use dist_join.distribute() or dist_join.undistribute()."));
	}
}

/* Remove the parameter, and return its value. */
static char *
take_key(List **options)
{
	DefElem *option = key_option(*options);

	*options = list_delete_ptr(*options, option);
	if (key_option(*options))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("parameter \"%s\" specified more than once", KEY_OPTION),
				errhint("A table is distributed by one column."));
	if (option->arg == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("parameter \"%s\" requires a value", KEY_OPTION),
				errhint("Name a column, as in %s = 'id'.", KEY_OPTION));
	return defGetString(option);
}

static void
check_form(Node *stmt)
{
	CreateTableAsStmt *as = (CreateTableAsStmt *) stmt;

	if (IsA(stmt, CreateStmt))
	{
		if (((CreateStmt *) stmt)->partbound)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot specify parameter \"%s\" for a partition",
					   KEY_OPTION),
				errhint(
					"Distribute the partitioned table. Its partitions follow it."));
	}
	else if (as->objtype == OBJECT_MATVIEW)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot distribute a materialized view"),
				errhint("Use CREATE TABLE AS."));
	else if (castNode(Query, as->query)->commandType == CMD_UTILITY)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot create a distributed table with AS EXECUTE"),
				errhint("Write the prepared statement's query in its place."));
}

static Oid
find_distribute(void)
{
	Oid types[] = {REGCLASSOID, TEXTOID};
	Oid function;

	require_datanodes();
	function = LookupFuncName(
		list_make2(makeString("dist_join"), makeString("distribute")),
		lengthof(types), types, false);
	if (function_aclcheck(function, GetUserId()) != ACLCHECK_OK)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to create a distributed table"),
			errhint("That takes the right to execute dist_join.distribute()."));
	return function;
}

/* This takes the parameter out of the statement. */
static NewTable
read_statement(Node *stmt)
{
	NewTable table = {.key = take_key(options_of(stmt))};

	check_form(stmt);
	table.distribute = find_distribute();
	table.name = copyObject(IsA(stmt, CreateStmt)
								? ((CreateStmt *) stmt)->relation
								: ((CreateTableAsStmt *) stmt)->into->rel);

	/* The schema can make a table temporary, too. */
	table.schema =
		RangeVarGetAndCheckCreationNamespace(table.name, NoLock, NULL);
	if (table.name->relpersistence != RELPERSISTENCE_PERMANENT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				table.name->relpersistence == RELPERSISTENCE_TEMP
					? errmsg("cannot distribute a temporary table")
					: errmsg("cannot distribute an unlogged table"),
				errhint("Create a permanent table, or leave out \"%s\".",
						KEY_OPTION));
	return table;
}

static Oid
find_table(const NewTable *table)
{
	return get_relname_relid(table->name->relname, table->schema);
}

/* IF NOT EXISTS may have met a table that another transaction has just made. */
static bool
is_own_creation(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	bool is_own = rel && rel->rd_createSubid != InvalidSubTransactionId;

	if (rel)
		relation_close(rel, AccessShareLock);
	return is_own;
}

/* Run a statement, and distribute its table.  False if it has made none. */
static bool
create_empty(const UtilityCall *call, Node *stmt, const NewTable *table)
{
	Oid existing = find_table(table);
	Oid relid;

	process_utility(with_statement(call, stmt));
	CommandCounterIncrement();
	relid = find_table(table);
	if (!OidIsValid(relid) || relid == existing || !is_own_creation(relid))
		return false;

	OidFunctionCall2(table->distribute, ObjectIdGetDatum(relid),
					 CStringGetTextDatum(table->key));
	CommandCounterIncrement();
	return true;
}

static bool
create_without_data(const UtilityCall *call, const CreateTableAsStmt *stmt,
					const NewTable *table)
{
	CreateTableAsStmt *empty = (CreateTableAsStmt *) copyObject(stmt);

	empty->into->skipData = true;
	return create_empty(call, (Node *) empty, table);
}

/* Point references to the WITH queries "depth" levels up one level further. */
static bool
follow_with_queries(Node *node, Index *depth)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_CTE && entry->ctelevelsup == *depth)
			entry->ctelevelsup++;
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, follow_with_queries,
								 &(Index){*depth + 1}, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, follow_with_queries, depth);
}

/* A WITH that writes must be at the top level. */
static void
lift_with_queries(Query *insert, Query *select)
{
	insert->cteList = select->cteList;
	insert->hasRecursive = select->hasRecursive;
	insert->hasModifyingCTE = true;
	select->cteList = NIL;
	select->hasRecursive = select->hasModifyingCTE = false;
	query_tree_walker(select, follow_with_queries, &(Index){0},
					  QTW_EXAMINE_RTES_BEFORE);
}

/* INSERT INTO table VALUES (DEFAULT, ...), from the parser. */
static Query *
insert_of_defaults(ParseState *pstate, const NewTable *table, int columns)
{
	InsertStmt *insert = makeNode(InsertStmt);
	SelectStmt *values = makeNode(SelectStmt);
	List *row = NIL;

	while (list_length(row) < columns)
		row = lappend(row, makeNode(SetToDefault));
	values->valuesLists = list_make1(row);
	insert->relation = makeRangeVar(get_namespace_name(table->schema),
									table->name->relname, -1);
	insert->selectStmt = (Node *) values;
	return transformStmt(pstate, (Node *) insert);
}

/* INSERT INTO table SELECT ..., of a query that is past parse analysis. */
static Query *
make_insert(const NewTable *table, Query *select)
{
	ParseState *pstate = make_parsestate(NULL);
	Query *insert = insert_of_defaults(
		pstate, table, ExecCleanTargetListLength(select->targetList));
	RangeTblRef *source = makeNode(RangeTblRef);

	if (select->hasModifyingCTE)
		lift_with_queries(insert, select);
	source->rtindex =
		addRangeTableEntryForSubquery(pstate, select,
									  makeAlias("*SELECT*", NIL), false, false)
			->p_rtindex;
	insert->rtable = pstate->p_rtable;
	insert->jointree = makeFromExpr(list_make1(source), NULL);

	foreach_node (TargetEntry, column, insert->targetList)
	{
		Var *value = makeVarFromTargetEntry(
			source->rtindex,
			list_nth(select->targetList, foreach_current_index(column)));

		column->expr = transformAssignedExpr(
			pstate, (Expr *) value, EXPR_KIND_INSERT_TARGET, column->resname,
			column->resno, NIL, -1);
	}
	assign_list_collations(pstate, insert->targetList);
	free_parsestate(pstate);
	return insert;
}

static void
create_as(const UtilityCall *call, CreateTableAsStmt *stmt,
		  const NewTable *table)
{
	uint64 rows;

	if (!create_without_data(call, stmt, table))
		return;
	rows = run_insert(make_insert(table, castNode(Query, stmt->query)),
					  call->query, call->params, call->environment);
	if (call->completion)
		SetQueryCompletion(call->completion, CMDTAG_SELECT, rows);
}

static void
explain_insert(const UtilityCall *call, ExplainStmt *explain,
			   const NewTable *table)
{
	CreateTableAsStmt *stmt =
		castNode(CreateTableAsStmt, without_explain((Node *) explain));

	if (create_without_data(call, stmt, table))
		explain->query =
			(Node *) make_insert(table, castNode(Query, stmt->query));
	process_utility(with_statement(call, (Node *) explain));
}

static void
send_lines(Tuplestorestate *lines, TupleDesc desc, DestReceiver *dest)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);

	dest->rStartup(dest, CMD_SELECT, desc);
	while (tuplestore_gettupleslot(lines, true, false, slot))
		dest->receiveSlot(slot, dest);
	dest->rShutdown(dest);
	ExecDropSingleTupleTableSlot(slot);
}

/*
 * The INSERT cannot be planned without its table, so that is made and rolled back.
 * The output waits until then, since SPI would discard it along with the table.
 */
static void
explain_and_undo(const UtilityCall *call, ExplainStmt *explain,
				 const NewTable *table)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	Tuplestorestate *lines = tuplestore_begin_heap(false, false, work_mem);
	UtilityCall held = *call;

	held.dest = CreateDestReceiver(DestTuplestore);
	SetTuplestoreDestReceiverParams(held.dest, lines, context, false, NULL,
									NULL);

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		explain_insert(&held, explain, table);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(context);
		CurrentResourceOwner = owner;
		ReThrowError(error);
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	send_lines(lines, ExplainResultDesc(explain), call->dest);
	tuplestore_end(lines);
}

void
process_distributed_create(const UtilityCall *call)
{
	Node *stmt = copyObject(call->pstmt->utilityStmt);
	Node *create = without_explain(stmt);
	NewTable table = read_statement(create);

	if (IsA(create, CreateStmt) ||
		((CreateTableAsStmt *) create)->into->skipData ||
		OidIsValid(find_table(&table)))
		create_empty(call, stmt, &table);
	else if (stmt == create)
		create_as(call, (CreateTableAsStmt *) stmt, &table);
	else if (option_is_on(((ExplainStmt *) stmt)->options, "analyze"))
		explain_insert(call, (ExplainStmt *) stmt, &table);
	else
		explain_and_undo(call, (ExplainStmt *) stmt, &table);
}
