/*
 * plan_cache.c
 *		Parsing and planning the SQL of a task, and keeping the result.
 *
 * The coordinator sends the whole text each time, so it need not know what we have
 * kept.  Core chooses between generic and custom plans, as for PREPARE.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/settings.h"
#include "executor/fragment/merge_in_with.h"
#include "executor/fragment/plan_cache.h"

#define MAX_ENTRIES 100

/* The user has not asked for a stale plan, and tables grow without ANALYZE. */
#define MAX_AGE_MS 10000

typedef struct Entry
{
	dlist_node node;
	CachedPlanSource *source;
	TimestampTz made_at;
	uint32 hash;
	int size;
	char key[FLEXIBLE_ARRAY_MEMBER];
} Entry;

/* The last one used is first. */
static dlist_head entries = DLIST_STATIC_INIT(entries);
static int nentries = 0;

static RawStmt *
parse_text(const char *sql)
{
	List *statements = pg_parse_query(sql);
	const Node *stmt =
		statements ? linitial_node(RawStmt, statements)->stmt : NULL;

	if (list_length(statements) != 1 ||
		!(IsA(stmt, InsertStmt) || IsA(stmt, UpdateStmt) ||
		  IsA(stmt, DeleteStmt) || IsA(stmt, MergeStmt) ||
		  IsA(stmt, SelectStmt)))
		ereport(
			ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg(
				"a command must be a single SELECT, INSERT, UPDATE, DELETE or MERGE"));
	return linitial(statements);
}

/* A query's ID has been computed without its MERGEs, which may be all that differs. */
static void
add_to_query_id(Query *query, List *merges)
{
	foreach_node (CommonTableExpr, cte, query->queryId != 0 ? merges : NIL)
		query->queryId = hash_combine64(
			query->queryId, castNode(Query, cte->ctequery)->queryId);
}

static CachedPlanSource *
parse(const TaskSql *task, bool is_for_keeping)
{
	int nest_level = push_parser_settings();
	RawStmt *raw = parse_text(task->sql);
	List *merges = take_merges(raw);

	/* Core could not analyze those again, should the plan become invalid. */
	CachedPlanSource *source =
		(is_for_keeping && merges == NIL ? CreateCachedPlan
										 : CreateOneShotCachedPlan)(
			raw, task->sql, CreateCommandTag(raw->stmt));
	int ntypes = list_length(task->param_types);
	Oid *types = palloc(ntypes * sizeof(Oid));
	List *queries;

	foreach_ptr (char, name, task->param_types)
		types[foreach_current_index(name)] = DatumGetObjectId(
			DirectFunctionCall1(regtypein, CStringGetDatum(name)));
	queries = merges != NIL
				  ? analyze_with_merges(raw, merges, task->sql, &types, &ntypes)
				  : pg_analyze_and_rewrite_varparams(raw, task->sql, &types,
													 &ntypes, NULL);
	if (merges != NIL)
		add_to_query_id(linitial(queries), merges);

	/* Input functions of pseudo-types are no way to make up a value. */
	for (int i = 0; i < ntypes; i++)
	{
		if (get_typtype(types[i]) == TYPTYPE_PSEUDO)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("a command cannot have a parameter of type %s",
						   format_type_be(types[i])));
	}

	CompleteCachedPlan(source, queries, NULL, types, ntypes, NULL, NULL,
					   task->cursor_options, false);
	pop_settings(nest_level);
	return source;
}

/* The result lasts as long as the current memory context. */
CachedPlanSource *
parse_once(const TaskSql *task)
{
	return parse(task, false);
}

/* All that a plan depends on.  Rights on schemas are checked only when parsing. */
static StringInfoData
make_key(const TaskSql *task)
{
	int numbers[] = {GetUserId(), task->cursor_options, task->may_stop_early};
	StringInfoData key;

	initStringInfo(&key);
	appendBinaryStringInfo(&key, (const char *) numbers, sizeof(numbers));
	pack_string(&key, task->sql);
	pack_strings(&key, task->param_types);
	pack_strings(&key, task->settings);
	return key;
}

static void
drop_entry(Entry *entry)
{
	dlist_delete(&entry->node);
	nentries--;
	DropCachedPlan(entry->source);
	pfree(entry);
}

static Entry *
find_entry(const StringInfoData *key, uint32 hash)
{
	dlist_iter iter;

	dlist_foreach (iter, &entries)
	{
		Entry *entry = dlist_container(Entry, node, iter.cur);

		if (entry->hash == hash && entry->size == key->len &&
			memcmp(entry->key, key->data, key->len) == 0)
			return entry;
	}
	return NULL;
}

/* Core would parse it again itself, but keep the old types of its parameters. */
static bool
is_current(const Entry *entry)
{
	AcceptInvalidationMessages();
	return CachedPlanIsValid(entry->source) &&
		   !TimestampDifferenceExceeds(
			   entry->made_at, GetCurrentStatementStartTimestamp(), MAX_AGE_MS);
}

static CachedPlanSource *
add_entry(const StringInfoData *key, uint32 hash, CachedPlanSource *source)
{
	Entry *entry =
		MemoryContextAlloc(CacheMemoryContext, offsetof(Entry, key) + key->len);

	if (nentries == MAX_ENTRIES)
		drop_entry(dlist_tail_element(Entry, node, &entries));

	SaveCachedPlan(source);
	entry->source = source;
	entry->made_at = GetCurrentStatementStartTimestamp();
	entry->hash = hash;
	entry->size = key->len;
	memcpy(entry->key, key->data, key->len);
	dlist_push_head(&entries, &entry->node);
	nentries++;
	return source;
}

/* The result lasts until the next call. */
CachedPlanSource *
parse_or_reuse(const TaskSql *task)
{
	StringInfoData key = make_key(task);
	uint32 hash = hash_bytes((const unsigned char *) key.data, key.len);
	Entry *entry = find_entry(&key, hash);
	CachedPlanSource *source;

	if (entry && is_current(entry))
	{
		dlist_move_head(&entries, &entry->node);
		return entry->source;
	}
	if (entry)
		drop_entry(entry);
	source = parse(task, true);
	return source->is_oneshot ? source : add_entry(&key, hash, source);
}

/* Raises the coordinator's error, once a row turns out to need the value. */
static ParamExternData *
fetch_param(ParamListInfo params, int paramid, bool speculative,
			ParamExternData *workspace)
{
	const ParamValue *given = list_nth(params->paramFetchArg, paramid - 1);

	if (given->failure && !speculative)
		ThrowErrorData(given->failure);
	return &params->params[paramid - 1];
}

/* The ParamValues must last as long as the result. */
ParamListInfo
bind_params(const CachedPlanSource *source, List *values)
{
	ParamListInfo params = makeParamList(list_length(values));
	int nest_level = push_input_settings();

	require_valid(list_length(values) == source->num_params);
	foreach_ptr (ParamValue, given, values)
	{
		Oid type = source->param_types[foreach_current_index(given)];
		ParamExternData *param = &params->params[foreach_current_index(given)];

		*param = (ParamExternData){
			.isnull = given->text == NULL,
			.pflags = given->is_constant ? PARAM_FLAG_CONST : 0,
			.ptype = given->is_known ? type : InvalidOid};
		if (given->failure)
		{
			params->paramFetch = fetch_param;
			params->paramFetchArg = values;
		}
		if (given->text)
		{
			Oid input;
			Oid ioparam;

			getTypeInputInfo(type, &input, &ioparam);
			param->value =
				OidInputFunctionCall(input, given->text, ioparam, -1);
		}
	}
	pop_settings(nest_level);
	return params;
}

/* GetCachedPlan(), which may have to parse the SQL again. */
CachedPlan *
get_plan(CachedPlanSource *source, ParamListInfo params, ResourceOwner owner)
{
	int nest_level = push_parser_settings();
	CachedPlan *plan = GetCachedPlan(source, params, owner, NULL);

	pop_settings(nest_level);
	return plan;
}
