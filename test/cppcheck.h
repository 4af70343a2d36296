/*
 * cppcheck.h
 *		Stand-ins for the PostgreSQL macros that cppcheck cannot parse unseen.
 */
#define SIZEOF_VOID_P 8
#define HAVE_INT128 1

#define PG_MODULE_MAGIC
#define PGDLLEXPORT
#define PG_FUNCTION_ARGS FunctionCallInfo fcinfo
#define PG_USED_FOR_ASSERTS_ONLY
#define INT64_FORMAT "%ld"
#define UINT64_FORMAT "%lu"
#define pg_attribute_noreturn()
#define pg_attribute_printf(format, first)
#define pg_attribute_always_inline inline

/* clang-format off */
#define PG_TRY() {
#define PG_CATCH() } if (caught()) {
#define PG_FINALLY() } {
#define PG_END_TRY() }
/* clang-format on */
#define PG_RE_THROW() abort()

#define ereport(level, ...) \
	do \
	{ \
		report(__VA_ARGS__); \
		if (ENDS_##level) \
			abort(); \
	} while (0)
#define elog(level, ...) ereport(level, __VA_ARGS__)
#define ENDS_ERROR 1
#define ENDS_FATAL 1
#define ENDS_WARNING 0
#define ENDS_NOTICE 0
#define ENDS_LOG 0
#define ENDS_DEBUG1 0

#define foreach(cell, list) for (cell = first(list); cell; cell = next(cell))
#define foreach_ptr(type, var, list) \
	for (type *var = first(list); more(list); var = next(list))
#define foreach_node(type, var, list) foreach_ptr (type, var, list)
#define foreach_int(var, list) \
	for (int var = first(list); more(list); var = next(list))
#define foreach_oid(var, list) foreach_int (var, list)
