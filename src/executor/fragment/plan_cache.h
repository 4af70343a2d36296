/*
 * plan_cache.h
 *		Parsing and planning the SQL of a task, and keeping the result.
 */
#ifndef DIST_JOIN_PLAN_CACHE_H
#define DIST_JOIN_PLAN_CACHE_H

#include "utils/plancache.h"

#include "common/pack.h"

typedef struct TaskSql
{
	const char *sql;
	List *param_types; /* names; NIL to infer them */
	int cursor_options;
	bool may_stop_early;
	List *settings; /* that the command has brought */
} TaskSql;

extern CachedPlanSource *parse_once(const TaskSql *task);
extern CachedPlanSource *parse_or_reuse(const TaskSql *task);
extern ParamListInfo bind_params(const CachedPlanSource *source, List *values);
extern CachedPlan *get_plan(CachedPlanSource *source, ParamListInfo params,
							ResourceOwner owner);

#endif /* DIST_JOIN_PLAN_CACHE_H */
