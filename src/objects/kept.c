/*
 * kept.c
 *		The objects that are kept alike on the datanodes, and which a query may use.
 *
 * This is a cache of dist_join.object_catalog, and of what the planner has asked.
 * Any change of a kept object changes that table, which discards cached plans.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/cluster.h"
#include "catalog/own_table.h"
#include "common/compat.h"
#include "objects/kept.h"
#include "objects/needs.h"

/* After a failure to provide an object, queries do without it for so long. */
#define RETRY_MS 30000

typedef struct Kept
{
	ObjectAddress address;
	NameData name;
} Kept;

typedef struct Asked
{
	ObjectAddress address;
	Terms terms;
	bool is_there; /* on every datanode, with all that it needs */
	TimestampTz failed_at;
} Asked;

void (*provide_object_hook)(ObjectAddress address) = NULL;

static Oid catalog = InvalidOid;

static struct
{
	bool valid;
	MemoryContext context;
	List *items;
} kept, asked;

static void
forget_asked(Datum arg, int cache, uint32 hash)
{
	asked.valid = false;
}

static void
forget_kept(Datum arg, Oid relid)
{
	if (OidIsValid(relid) && relid != catalog)
		return;
	ResetPlanCache();
	kept.valid = asked.valid = false;
}

static void
init_caches(void)
{
	static const int sources[] = {AMOPOPID, AUTHOID,	  CASTSOURCETARGET,
								  CLAOID,	NAMESPACEOID, OPEROID,
								  PROCOID,	CONSTROID,	  TYPEOID};

	if (kept.context)
		return;
	kept.context = AllocSetContextCreate(
		TopMemoryContext, "dist_join kept objects", ALLOCSET_SMALL_SIZES);
	asked.context = AllocSetContextCreate(
		TopMemoryContext, "dist_join objects of queries", ALLOCSET_SMALL_SIZES);
	CacheRegisterRelcacheCallback(forget_kept, 0);
	for (int i = 0; i < lengthof(sources); i++)
		CacheRegisterSyscacheCallback(sources[i], forget_asked, 0);
}

/* A row shows before its transaction has committed on the datanodes too. */
static void
await_writer(HeapTuple row)
{
	TransactionId writer = HeapTupleHeaderGetXmin(row->t_data);

	if (TransactionIdIsNormal(writer) &&
		!TransactionIdIsCurrentTransactionId(writer))
		XactLockTableWait(writer, NULL, NULL, XLTW_None);
}

static void
load_kept(void)
{
	Relation rel = try_table_open(catalog, AccessShareLock);

	if (rel == NULL)
		return;
	foreach_ptr (HeapTupleData, row, own_rows(rel, NULL))
	{
		Kept *object = MemoryContextAlloc(kept.context, sizeof(Kept));
		MemoryContext caller;

		await_writer(row);
		ObjectAddressSet(object->address,
						 DatumGetObjectId(own_value(rel, row, "class")),
						 DatumGetObjectId(own_value(rel, row, "object")));
		object->name = *DatumGetName(own_value(rel, row, "name"));

		caller = MemoryContextSwitchTo(kept.context);
		kept.items = lappend(kept.items, object);
		MemoryContextSwitchTo(caller);
	}
	table_close(rel, AccessShareLock);
}

/* A database that has not claimed its datanodes knows of none. */
static List *
kept_objects(void)
{
	init_caches();
	if (!datanodes_are_claimed() || !schema_is_current())
		return NIL;

	while (!kept.valid || catalog != own_relid("object_catalog"))
	{
		catalog = own_relid("object_catalog");
		kept.items = NIL;
		MemoryContextReset(kept.context);
		PG_TRY();
		{
			kept.valid = true;
			load_kept();
		}
		PG_CATCH();
		{
			kept.valid = false;
			PG_RE_THROW();
		}
		PG_END_TRY();
	}
	return kept.items;
}

bool
keeps_objects(void)
{
	return kept_objects() != NIL;
}

bool
is_kept(Oid class, Oid object)
{
	foreach_ptr (Kept, known, kept_objects())
	{
		if (known->address.classId == class &&
			known->address.objectId == object)
			return true;
	}
	return false;
}

bool
is_kept_name(const char *name)
{
	foreach_ptr (Kept, known, kept_objects())
	{
		if (strcmp(NameStr(known->name), name) == 0)
			return true;
	}
	return false;
}

static Terms
copy_terms(Terms terms)
{
	return (Terms){terms.impurity ? pstrdup(terms.impurity) : NULL,
				   list_copy(terms.functions), list_copy(terms.schemas),
				   list_copy(terms.path), list_copy(terms.rivals)};
}

static Asked
study(Oid class, Oid object)
{
	Closure closure = closure_of(class, object);
	Asked result = {.address = {class, object},
					.terms = {.impurity = closure.impurity,
							  .functions = closure.functions,
							  .path = closure.schemas,
							  .rivals = closure.rivals},
					.is_there = true};

	foreach_ptr (Need, need, closure.needs)
	{
		result.is_there &=
			is_kept(need->address.classId, need->address.objectId);
		if (need->address.classId == NamespaceRelationId)
			result.terms.schemas =
				lappend_oid(result.terms.schemas, need->address.objectId);
	}
	return result;
}

/* The entry lasts until the next call. */
static Asked *
ask(Oid class, Oid object)
{
	MemoryContext caller;
	Asked result;
	Asked *entry;

	kept_objects();
	if (!asked.valid)
	{
		asked.items = NIL;
		MemoryContextReset(asked.context);
		asked.valid = true;
	}
	foreach_ptr (Asked, earlier, asked.items)
	{
		if (earlier->address.classId == class &&
			earlier->address.objectId == object)
			return earlier;
	}

	result = study(class, object);
	caller = MemoryContextSwitchTo(asked.context);
	entry = palloc(sizeof(Asked));
	*entry = result;
	entry->terms = copy_terms(result.terms);
	asked.items = lappend(asked.items, entry);
	MemoryContextSwitchTo(caller);
	return entry;
}

Terms
terms_of(Oid class, Oid object)
{
	return copy_terms(ask(class, object)->terms);
}

/* Returns whether they have it now, with all that it needs. */
bool
ensure_on_datanodes(Oid class, Oid object)
{
	Asked *entry = ask(class, object);

	if (!entry->is_there &&
		TimestampDifferenceExceeds(entry->failed_at, GetCurrentTimestamp(),
								   RETRY_MS))
	{
		provide_object_hook(entry->address);
		entry = ask(class, object);
		entry->failed_at = GetCurrentTimestamp();
	}
	return entry->is_there && entry->terms.impurity == NULL;
}
