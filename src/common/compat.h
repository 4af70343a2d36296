/*
 * compat.h
 *		Every difference between the supported versions of PostgreSQL.
 */
#ifndef DIST_JOIN_COMPAT_H
#define DIST_JOIN_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "dist_join supports PostgreSQL 15 to 18"
#endif

/* database_is_invalid_form() came with 15.4. */
#if PG_VERSION_NUM < 150004
#error "dist_join needs PostgreSQL 15.4 or later"
#endif

#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"
#include "optimizer/paths.h"
#include "parser/parse_relation.h"
#include "storage/latch.h"
#include "utils/guc_tables.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* Export functions that SQL calls, as in 16. */
#if PG_VERSION_NUM < 160000
#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(name) \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##name(void); \
	const Pg_finfo_record *pg_finfo_##name(void) \
	{ \
		static const Pg_finfo_record record = {1}; \
		return &record; \
	} \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS)
#endif

/* Typed list loops, as in 17. */
#if PG_VERSION_NUM < 170000
#define foreach_value(decl, var, lst, fetch) \
	for (decl var = 0, *var##__once = (void *) 1; var##__once; \
		 var##__once = NULL) \
		for (ForEachState var##__state = {(lst), 0}; \
			 var##__state.i < list_length(var##__state.l) && \
			 (var = fetch(&var##__state.l->elements[var##__state.i]), true); \
			 var##__state.i++)
#define foreach_ptr(type, var, lst) foreach_value(type *, var, lst, lfirst)
#define foreach_node(type, var, lst) foreach_ptr (type, var, lst)
#define foreach_int(var, lst) foreach_value(int, var, lst, lfirst_int)
#define foreach_oid(var, lst) foreach_value(Oid, var, lst, lfirst_oid)
#undef foreach_current_index
#define foreach_current_index(var) (var##__state.i)
#endif

/* A set that lasts until it is freed. */
#if PG_VERSION_NUM < 170000
#define create_wait_event_set(n) CreateWaitEventSet(TopMemoryContext, n)
#else
#define create_wait_event_set(n) CreateWaitEventSet(NULL, n)
#endif

/* Whose rights a scan uses; InvalidOid for the current user's. */
static inline Oid
planned_scan_user(const ForeignScan *scan, const PlannedStmt *statement)
{
#if PG_VERSION_NUM >= 160000
	return scan->checkAsUser;
#else
	return list_nth_node(RangeTblEntry, statement->rtable,
						 scan->scan.scanrelid - 1)
		->checkAsUser;
#endif
}

/* The same for a table that is written to. */
static inline Oid
result_relation_user(ResultRelInfo *target, EState *estate)
{
#if PG_VERSION_NUM >= 160000
	return ExecGetResultRelCheckAsUser(target, estate);
#else
	if (target->ri_RangeTableIndex == 0)
		target = target->ri_RootResultRelInfo;
	return exec_rt_fetch(target->ri_RangeTableIndex, estate)->checkAsUser;
#endif
}

/* What a plan needs of each table it names.  16 moved it out of the RTEs. */
#if PG_VERSION_NUM >= 160000
typedef RTEPermissionInfo TablePermissions;
#define planned_permissions(stmt) ((stmt)->permInfos)
#else
typedef RangeTblEntry TablePermissions;
#define planned_permissions(stmt) ((stmt)->rtable)
#endif

/* RETURNING can name the old and the new row since 18. */
#if PG_VERSION_NUM >= 180000
#define names_old_row(var) ((var)->varreturningtype == VAR_RETURNING_OLD)
#define names_new_row(var) ((var)->varreturningtype == VAR_RETURNING_NEW)
#define forget_row_name(var) ((var)->varreturningtype = VAR_RETURNING_DEFAULT)
#else
#define names_old_row(var) false
#define names_new_row(var) false
#define forget_row_name(var) ((void) 0)
#endif

/* 17 added WHEN NOT MATCHED BY SOURCE, MERGE in WITH, and views as its targets. */
#define WITH_ALLOWS_MERGE (PG_VERSION_NUM >= 170000)
#if PG_VERSION_NUM >= 170000
#define merge_condition(query) ((query)->mergeJoinCondition)
#define merge_target_filter(query) ((query)->jointree->quals)
#define forget_merge_target(query) ((query)->mergeTargetRelation = 0)
#define is_when_matched(action) ((action)->matchKind == MERGE_WHEN_MATCHED)
#define is_by_source(action) \
	((action)->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE)
#else
#define merge_condition(query) ((query)->jointree->quals)
#define merge_target_filter(query) NULL
#define forget_merge_target(query) ((void) 0)
#define is_when_matched(action) ((action)->matched)
#define is_by_source(action) false
#endif

/*
 * The minor releases of November 2026 check the row that an upsert has run into before its
 * WHERE can look at it, and against views too.  We may run on one without its headers.
 */
#define WCO_CONFLICT_IN_VIEW ((WCOKind) (WCO_RLS_MERGE_DELETE_CHECK + 1))
extern bool checks_conflict_before_where(void);

/* Fire the triggers of a foreign table.  False if the row is to be left alone. */
#if PG_VERSION_NUM < 160000
#define fire_before_update(estate, table, old, slot) \
	ExecBRUpdateTriggers(estate, NULL, table, NULL, old, slot, NULL)
#define fire_before_delete(estate, table, old) \
	ExecBRDeleteTriggers(estate, NULL, table, NULL, old, NULL)
#elif PG_VERSION_NUM < 180000
#define fire_before_update(estate, table, old, slot) \
	ExecBRUpdateTriggers(estate, NULL, table, NULL, old, slot, NULL, NULL)
#define fire_before_delete(estate, table, old) \
	ExecBRDeleteTriggers(estate, NULL, table, NULL, old, NULL, NULL, NULL)
#else
#define fire_before_update(estate, table, old, slot) \
	ExecBRUpdateTriggers(estate, NULL, table, NULL, old, slot, NULL, NULL, \
						 false)
#define fire_before_delete(estate, table, old) \
	ExecBRDeleteTriggers(estate, NULL, table, NULL, old, NULL, NULL, NULL, \
						 false)
#endif

/* The TablePermissions of one of a query's tables. */
#if PG_VERSION_NUM >= 160000
#define query_permissions(query, rte) \
	getRTEPermissionInfo((query)->rteperminfos, rte)
#else
#define query_permissions(query, rte) (rte)
#endif

/* For a table without deferrable keys, whose conflicts would need a trigger. */
#if PG_VERSION_NUM >= 160000
#define index_new_row(table, slot, estate) \
	ExecInsertIndexTuples(table, slot, estate, false, false, NULL, NIL, false)
#else
#define index_new_row(table, slot, estate) \
	ExecInsertIndexTuples(table, slot, estate, false, false, NULL, NIL)
#endif

/* Whose rights a query uses on one of its tables; InvalidOid for the current user's. */
#define query_table_user(query, rte) \
	(query_permissions(query, rte)->checkAsUser)

/* Before 16, whoever opens a partition must say how its columns are numbered. */
static inline void
init_partition_result(ResultRelInfo *info, Relation rel, ResultRelInfo *root,
					  EState *estate)
{
	InitResultRelInfo(info, rel, 0, root, estate->es_instrument);
#if PG_VERSION_NUM < 160000
	info->ri_RootToPartitionMap =
		convert_tuples_by_name(root->ri_RelationDesc->rd_att, rel->rd_att);
#endif
}

#if PG_VERSION_NUM < 170000
#define make_foreign_path(root, rel, startup, total, pathkeys, private) \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, startup, total, \
							pathkeys, (rel)->lateral_relids, NULL, private)
#elif PG_VERSION_NUM < 180000
#define make_foreign_path(root, rel, startup, total, pathkeys, private) \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, startup, total, \
							pathkeys, (rel)->lateral_relids, NULL, NIL, \
							private)
#else
#define make_foreign_path(root, rel, startup, total, pathkeys, private) \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, 0, startup, total, \
							pathkeys, (rel)->lateral_relids, NULL, NIL, \
							private)
#endif

/* Of B-trees, the comparison types of 18 are numbered as their strategies. */
#if PG_VERSION_NUM < 180000
#define pathkey_strategy(pathkey) ((pathkey)->pk_strategy)
#else
#define pathkey_strategy(pathkey) ((int) (pathkey)->pk_cmptype)
#endif

/* At least those for a relation.  Since 18 a partition's are kept apart. */
static inline List *
members_for(EquivalenceClass *class, Relids relids)
{
#if PG_VERSION_NUM >= 180000
	EquivalenceMemberIterator iterator;
	EquivalenceMember *member;
	List *members = NIL;

	setup_eclass_member_iterator(&iterator, class, relids);
	while ((member = eclass_member_iterator_next(&iterator)) != NULL)
		members = lappend(members, member);
	return members;
#else
	return class->ec_members;
#endif
}

#if PG_VERSION_NUM < 170000
#define client_has_sent_more() pq_buffer_has_data()
#else
#define client_has_sent_more() (pq_buffer_remaining_data() > 0)
#endif

/* Renamed in 16. */
#if PG_VERSION_NUM < 160000
#define RelFileLocator RelFileNode
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define GetNewRelFileNumber GetNewRelFileNode
#define RelationAssumeNewRelfilelocator RelationAssumeNewRelfilenode
#endif

#if PG_VERSION_NUM < 170000
#define reindex_table(relid, flags, params) \
	reindex_relation(relid, flags, params)
#else
#define reindex_table(relid, flags, params) \
	reindex_relation(NULL, relid, flags, params)
#endif

/* May the user vacuum and analyze a table?  17 added a privilege for it. */
#if PG_VERSION_NUM < 160000
#define may_maintain(relid) \
	(pg_class_ownercheck(relid, GetUserId()) || \
	 pg_database_ownercheck(MyDatabaseId, GetUserId()))
#elif PG_VERSION_NUM < 170000
#define may_maintain(relid) \
	(object_ownercheck(RelationRelationId, relid, GetUserId()) || \
	 object_ownercheck(DatabaseRelationId, MyDatabaseId, GetUserId()))
#else
#define may_maintain(relid) \
	(pg_class_aclcheck(relid, GetUserId(), ACL_MAINTAIN) == ACLCHECK_OK || \
	 object_ownercheck(DatabaseRelationId, MyDatabaseId, GetUserId()))
#endif

/* Raise an error unless the user may reindex and cluster a table. */
#if PG_VERSION_NUM < 170000
#define check_maintains(name, relid) \
	RangeVarCallbackOwnsTable(name, relid, InvalidOid, NULL)
#else
#define check_maintains(name, relid) \
	RangeVarCallbackMaintainsTable(name, relid, InvalidOid, NULL)
#endif

/* As CREATE INDEX does for a plain table. */
#if PG_VERSION_NUM < 160000
#define define_index(relid, stmt) \
	DefineIndex(relid, stmt, InvalidOid, InvalidOid, InvalidOid, false, true, \
				true, false, false)
#else
#define define_index(relid, stmt) \
	DefineIndex(relid, stmt, InvalidOid, InvalidOid, InvalidOid, -1, false, \
				true, true, false, false)
#endif

#if PG_VERSION_NUM < 160000
#define function_aclcheck(function, role) \
	pg_proc_aclcheck(function, role, ACL_EXECUTE)
#define schema_aclcheck(schema, role) \
	pg_namespace_aclcheck(schema, role, ACL_USAGE)
#else
#define function_aclcheck(function, role) \
	object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE)
#define schema_aclcheck(schema, role) \
	object_aclcheck(NamespaceRelationId, schema, role, ACL_USAGE)
#endif

#if PG_VERSION_NUM < 180000
#define EXECUTOR_RUN_PARAMS \
	QueryDesc *query, ScanDirection direction, uint64 count, bool execute_once
#define EXECUTOR_RUN_ARGS query, direction, count, execute_once
#define run_executor_to_end(query) \
	ExecutorRun(query, ForwardScanDirection, 0, true)
#define get_op_index_interpretation get_op_btree_interpretation
#define path_disabled_nodes(path) 0
#define expand_entry(rte, rtindex, names, vars) \
	expandRTE(rte, rtindex, 0, -1, false, names, vars)
#else
#define EXECUTOR_RUN_PARAMS \
	QueryDesc *query, ScanDirection direction, uint64 count
#define EXECUTOR_RUN_ARGS query, direction, count
#define run_executor_to_end(query) ExecutorRun(query, ForwardScanDirection, 0)
#define path_disabled_nodes(path) ((path)->disabled_nodes)
#define expand_entry(rte, rtindex, names, vars) \
	expandRTE(rte, rtindex, 0, VAR_RETURNING_DEFAULT, -1, false, names, vars)
#endif

#if PG_VERSION_NUM >= 170000
#define is_set_expression(cmd) ((cmd)->subtype == AT_SetExpression)
#else
#define is_set_expression(cmd) false
#endif

/* random() has had namesakes since 17. */
#if PG_VERSION_NUM < 170000
#define F_RANDOM_ F_RANDOM
#endif

/* Extensions can name their wait events since 17. */
#if PG_VERSION_NUM < 170000
#define WaitEventExtensionNew(name) ((void) (name), PG_WAIT_EXTENSION)
#endif

#define EXPLAIN_ANALYZE_SHOWS_BUFFERS (PG_VERSION_NUM >= 180000)
#define JOIN_HOOK_SKIPS_PSEUDOCONSTANTS (PG_VERSION_NUM < 170000)

/* postgres_fdw's defaults for the options that we share with it. */
#define DEFAULT_FDW_STARTUP_COST 100.0
#define DEFAULT_FDW_TUPLE_COST (PG_VERSION_NUM >= 170000 ? 0.2 : 0.01)

static inline struct config_generic **
all_guc_variables(int *count)
{
#if PG_VERSION_NUM >= 160000
	return get_guc_variables(count);
#else
	*count = GetNumConfigOptions();
	return get_guc_variables();
#endif
}

/*
 * Since 16 a Var says which outer joins may have nulled it, so one column is
 * not equal() to itself.  This returns an expression without those marks.
 */
static inline Node *
strip_nulling_mutator(Node *node, void *context)
{
#if PG_VERSION_NUM >= 160000
	node = expression_tree_mutator(node, strip_nulling_mutator, context);
	if (node && IsA(node, Var))
		((Var *) node)->varnullingrels = NULL;
	else if (node && IsA(node, PlaceHolderVar))
		((PlaceHolderVar *) node)->phnullingrels = NULL;
#endif
	return node;
}
#define strip_nulling(node) strip_nulling_mutator(node, NULL)

static inline void
mark_nulled_by(Var *var, Index join_rtindex)
{
#if PG_VERSION_NUM >= 160000
	var->varnullingrels = bms_make_singleton(join_rtindex);
#endif
}

/* From 18 on, a NOT NULL constraint may be NOT VALID. */
static inline bool
is_never_null(TupleDesc desc, AttrNumber attnum)
{
#if PG_VERSION_NUM >= 180000
	return TupleDescCompactAttr(desc, attnum - 1)->attnullability ==
		   ATTNULLABLE_VALID;
#else
	return TupleDescAttr(desc, attnum - 1)->attnotnull;
#endif
}

/*
 * Add a table to a query, with the privileges that another query needs on it.
 */
static inline void
copy_table_entry(Query *to, const Query *from, RangeTblEntry *table)
{
	table = copyObject(table);
	to->rtable = lappend(to->rtable, table);
#if PG_VERSION_NUM >= 160000
	to->rteperminfos =
		lappend(to->rteperminfos,
				copyObject(getRTEPermissionInfo(from->rteperminfos, table)));
	table->perminfoindex = list_length(to->rteperminfos);
#endif
}

/*
 * The quals that end a window's partitions early.  17 moved them to the
 * functions.
 */
static inline List *
window_run_conditions(const WindowClause *clause, List *functions)
{
#if PG_VERSION_NUM >= 170000
	List *quals = NIL;

	foreach_node (WindowFunc, function, functions)
	{
		foreach_node (WindowFuncRunCondition, condition, function->runCondition)
			quals = lappend(
				quals,
				make_opclause(
					condition->opno, BOOLOID, false,
					condition->wfunc_left ? (Expr *) function : condition->arg,
					condition->wfunc_left ? condition->arg : (Expr *) function,
					InvalidOid, condition->inputcollid));
	}
	return quals;
#else
	return clause->runCondition;
#endif
}

static inline WindowFunc *
without_run_conditions(WindowFunc *function)
{
#if PG_VERSION_NUM >= 170000
	function = copyObject(function);
	function->runCondition = NIL;
#endif
	return function;
}

/*
 * Is there a JSON_ARRAYAGG() or JSON_OBJECTAGG(), as there can be since 16?
 * Each is a wrapper around an aggregate or a window function.
 */
static inline bool
has_json_aggregate(Node *node, void *context)
{
#if PG_VERSION_NUM >= 160000
	if (node && IsA(node, JsonConstructorExpr) &&
		(((JsonConstructorExpr *) node)->type == JSCTOR_JSON_ARRAYAGG ||
		 ((JsonConstructorExpr *) node)->type == JSCTOR_JSON_OBJECTAGG))
		return true;
	return expression_tree_walker(node, has_json_aggregate, context);
#else
	return false;
#endif
}

/* What 18 has changed about foreign keys. */
#define PARTITIONED_KEY_MUST_BE_VALID (PG_VERSION_NUM < 180000)
#define RESTRICT_HAS_OWN_ERROR (PG_VERSION_NUM >= 180000)
#if PG_VERSION_NUM >= 180000
#define constraint_has_period(form) ((form)->conperiod)
#else
#define constraint_has_period(form) false
#endif

/* Kinds of join that came with 16 and 18.  Before, these are numbers that no plan has. */
#if PG_VERSION_NUM < 160000
#define JOIN_RIGHT_ANTI (JOIN_UNIQUE_INNER + 1)
#endif
#if PG_VERSION_NUM < 180000
#define JOIN_RIGHT_SEMI (JOIN_UNIQUE_INNER + 2)
#endif

#if PG_VERSION_NUM < 180000
#define prunes_at_run_time(append) ((append)->part_prune_info != NULL)
#else
#define prunes_at_run_time(append) ((append)->part_prune_index >= 0)
#endif

#if PG_VERSION_NUM < 160000
#define ExecAggCopyTransValue ExecAggTransReparent
#define returned_tuples(rel) ((rel)->pgstat_info->t_counts.t_tuples_returned)
#else
#define returned_tuples(rel) ((rel)->pgstat_info->counts.tuples_returned)
#endif

#if PG_VERSION_NUM < 160000
#define relation_file(rel) ((rel)->rd_node)
#define tag_has_file(tag, file) RelFileNodeEquals((tag)->rnode, *(file))
#else
#define relation_file(rel) ((rel)->rd_locator)
#define tag_has_file(tag, file) BufTagMatchesRelFileLocator(tag, file)
#endif

/* Put a scan on a block, and have it list the visible tuples there. */
#if PG_VERSION_NUM < 170000
#define SNAPSHOTS_CAN_BE_TOO_OLD (old_snapshot_threshold >= 0)
#define heap_read_page(scan, block) heapgetpage(&(scan)->rs_base, block)
#else
#define SNAPSHOTS_CAN_BE_TOO_OLD false
#define heap_read_page(scan, block) \
	do \
	{ \
		if (BufferIsValid((scan)->rs_cbuf)) \
			ReleaseBuffer((scan)->rs_cbuf); \
		(scan)->rs_cbuf = InvalidBuffer; \
		(scan)->rs_cblock = (block); \
		(scan)->rs_cbuf = \
			ReadBufferExtended((scan)->rs_base.rs_rd, MAIN_FORKNUM, (block), \
							   RBM_NORMAL, (scan)->rs_strategy); \
		heap_prepare_pagescan(&(scan)->rs_base); \
	} while (0)
#endif

#define HAS_SCRAM_PASSTHROUGH (PG_VERSION_NUM >= 180000)

/* compat.c */
struct pg_conn;
typedef struct CancelRequest CancelRequest;

extern CancelRequest *cancel_request_start(struct pg_conn *conn, int timeout_s);
extern bool cancel_request_is_done(CancelRequest *request);
extern void cancel_request_end(CancelRequest *request);
extern Node *spell_out_returning(Node *expr, Index target, Index action);

extern List *client_scram_options(void);
extern bool client_delegates_gssapi(struct pg_conn *conn);

#endif /* DIST_JOIN_COMPAT_H */
