/*
 * compat.h
 *		Every difference between the supported versions of PostgreSQL.
 */
#ifndef DIST_JOIN_COMPAT_H
#define DIST_JOIN_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "dist_join supports PostgreSQL 15 to 18"
#endif

#include "executor/executor.h"
#include "nodes/plannodes.h"
#include "storage/latch.h"
#include "utils/resowner.h"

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

#if PG_VERSION_NUM < 170000
#define CreateWaitEventSetCompat(n) CreateWaitEventSet(CurrentMemoryContext, n)
#else
#define CreateWaitEventSetCompat(n) CreateWaitEventSet(CurrentResourceOwner, n)
#endif

/*
 * Make a foreign scan read range table entry 1 as the given user.  16 moved
 * the user from the entry to the plan node.
 */
static inline void
set_foreign_scan_user(ForeignScan *scan, RangeTblEntry *rte, Oid userid)
{
	scan->fs_relids = bms_make_singleton(1);
#if PG_VERSION_NUM >= 160000
	scan->fs_base_relids = scan->fs_relids;
	scan->checkAsUser = userid;
#else
	rte->checkAsUser = userid;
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

#endif /* DIST_JOIN_COMPAT_H */
