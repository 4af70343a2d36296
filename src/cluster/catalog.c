/*
 * catalog.c
 *		A cache of the extension's own tables.
 *
 * The planner asks on every plan, so the tables are read once and kept until a
 * trigger on them sends an invalidation.  Cached plans go at the same time.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "cluster/catalog.h"
#include "compat.h"

#define MAX_CATALOG_COLUMNS 4

/* A row of one of our tables, whose columns are all NOT NULL. */
typedef struct CatalogRow
{
	Datum values[MAX_CATALOG_COLUMNS];
} CatalogRow;

typedef struct TableEntry
{
	Oid relid;
	TableKind kind;
} TableEntry;

static struct
{
	bool valid;
	MemoryContext context;
	List *sources;	/* the tables that were read; NIL without the extension */
	int registered; /* datanodes, with or without their anchors */
	List *datanodes;
	HTAB *tables;
	bool claimed;
} cache;

/* Counts invalidations, to notice one that arrives while loading. */
static uint64 invalidations = 0;

static void
invalidate_cache(Datum arg, Oid relid)
{
	if (cache.sources != NIL && OidIsValid(relid) &&
		!list_member_oid(cache.sources, relid))
		return;

	if (cache.sources != NIL)
		ResetPlanCache();
	cache.valid = false;
	invalidations++;
}

static Oid
own_relid(const char *name)
{
	return get_relname_relid(name, get_namespace_oid("dist_join", true));
}

/* The latest rows of a table, whoever asks. */
static List *
read_catalog(Oid relid)
{
	Relation rel = try_table_open(relid, AccessShareLock);
	List *rows = NIL;
	SysScanDesc scan;
	HeapTuple tuple;

	/* The extension is being created or dropped. */
	if (rel == NULL)
		return NIL;

	if (RelationGetNumberOfAttributes(rel) > MAX_CATALOG_COLUMNS)
		elog(ERROR, "unexpected columns in table \"%s\"",
			 RelationGetRelationName(rel));

	scan = systable_beginscan(rel, InvalidOid, false, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		CatalogRow *row = palloc(sizeof(CatalogRow));
		bool nulls[MAX_CATALOG_COLUMNS];

		heap_deform_tuple(heap_copytuple(tuple), RelationGetDescr(rel),
						  row->values, nulls);
		rows = lappend(rows, row);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return rows;
}

static int
compare_positions(const ListCell *a, const ListCell *b)
{
	return DatumGetInt32(((CatalogRow *) lfirst(a))->values[0]) -
		   DatumGetInt32(((CatalogRow *) lfirst(b))->values[0]);
}

static List *
load_datanodes(Oid relid)
{
	List *rows = read_catalog(relid);
	List *datanodes = NIL;

	cache.registered = list_length(rows);
	list_sort(rows, compare_positions);
	foreach_ptr (CatalogRow, row, rows)
	{
		Datanode *node = palloc(sizeof(Datanode));

		node->name = NameStr(*DatumGetName(row->values[1]));
		node->node_id = TextDatumGetCString(row->values[2]);
		node->anchor = own_relid(psprintf("anchor_%s", node->node_id));

		/* Anchors are not dumped; claim_datanodes() makes them again. */
		if (!OidIsValid(node->anchor))
			return NIL;
		node->serverid = GetForeignServerIdByRelId(node->anchor);
		datanodes = lappend(datanodes, node);
	}
	return datanodes;
}

static HTAB *
load_tables(Oid relid)
{
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(TableEntry),
					   .hcxt = CurrentMemoryContext};
	HTAB *tables = hash_create("dist_join tables", 64, &control,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	List *rows = read_catalog(relid);

	foreach_ptr (CatalogRow, row, rows)
	{
		Oid table = DatumGetObjectId(row->values[0]);
		TableEntry *entry = hash_search(tables, &table, HASH_ENTER, NULL);

		entry->kind =
			DatumGetBool(row->values[1]) ? TABLE_REPLICATED : TABLE_DISTRIBUTED;
	}
	return tables;
}

/*
 * Tells this database from its copies.  A restored dump has another system
 * identifier or database OID, and a copied data directory has other inodes.
 */
static char *
fingerprint(void)
{
	struct stat file;

	if (stat("PG_VERSION", &file) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not stat file \"%s\": %m", "PG_VERSION"));
	return psprintf(UINT64_FORMAT "/%u/" UINT64_FORMAT, GetSystemIdentifier(),
					MyDatabaseId, (uint64) file.st_ino);
}

static bool
load_claim(Oid relid)
{
	List *rows = read_catalog(relid);
	CatalogRow *row = rows ? linitial(rows) : NULL;

	return row &&
		   strcmp(TextDatumGetCString(row->values[0]), fingerprint()) == 0;
}

static void
load_cache(void)
{
	if (cache.context == NULL)
	{
		cache.context = AllocSetContextCreate(
			TopMemoryContext, "dist_join catalog", ALLOCSET_SMALL_SIZES);
		CacheRegisterRelcacheCallback(invalidate_cache, 0);
	}

	while (!cache.valid)
	{
		uint64 seen = invalidations;
		MemoryContext caller = MemoryContextSwitchTo(cache.context);

		cache.sources = NIL;
		cache.registered = 0;
		cache.datanodes = NIL;
		cache.tables = NULL;
		cache.claimed = false;
		MemoryContextReset(cache.context);

		if (OidIsValid(own_relid("claim_catalog")) &&
			OidIsValid(get_extension_oid("dist_join", true)))
		{
			Oid nodes = own_relid("node_catalog");
			Oid tables = own_relid("table_catalog");
			Oid claim = own_relid("claim_catalog");

			cache.sources = list_make3_oid(nodes, tables, claim);
			cache.datanodes = load_datanodes(nodes);
			cache.tables = load_tables(tables);
			cache.claimed = load_claim(claim);
		}
		MemoryContextSwitchTo(caller);
		cache.valid = seen == invalidations;
	}
}

List *
get_datanodes(void)
{
	List *datanodes = NIL;

	load_cache();
	foreach_ptr (Datanode, cached, cache.datanodes)
	{
		Datanode *node = palloc(sizeof(Datanode));

		*node = *cached;
		node->name = pstrdup(cached->name);
		node->node_id = pstrdup(cached->node_id);
		datanodes = lappend(datanodes, node);
	}
	return datanodes;
}

/* For each of the Datanodes, how to reach it as its link role, or NULL. */
List *
get_link_conninfos(List *datanodes)
{
	List *conninfos = NIL;
	List *rows;

	load_cache();
	rows = cache.sources != NIL ? read_catalog(own_relid("link_catalog")) : NIL;

	foreach_ptr (Datanode, datanode, datanodes)
	{
		char *conninfo = NULL;

		foreach_ptr (CatalogRow, row, rows)
		{
			if (strcmp(TextDatumGetCString(row->values[0]),
					   datanode->node_id) == 0)
				conninfo = TextDatumGetCString(row->values[1]);
		}
		conninfos = lappend(conninfos, conninfo);
	}
	return conninfos;
}

TableKind
get_table_kind(Oid relid)
{
	TableEntry *entry = NULL;

	load_cache();
	if (cache.tables)
		entry = hash_search(cache.tables, &relid, HASH_FIND, NULL);
	return entry ? entry->kind : TABLE_LOCAL;
}

bool
is_distributed_table(Oid relid)
{
	return get_table_kind(relid) == TABLE_DISTRIBUTED;
}

bool
has_datanodes(void)
{
	load_cache();
	return cache.registered > 0;
}

/* The distributed and replicated tables, in the order of their OIDs. */
List *
get_managed_tables(void)
{
	List *tables = NIL;
	HASH_SEQ_STATUS scan;
	TableEntry *entry;

	load_cache();
	if (cache.tables == NULL)
		return NIL;

	hash_seq_init(&scan, cache.tables);
	while ((entry = hash_seq_search(&scan)) != NULL)
		tables = lappend_oid(tables, entry->relid);
	list_sort(tables, list_oid_cmp);
	return tables;
}

bool
datanodes_are_claimed(void)
{
	load_cache();
	return cache.claimed;
}

void
require_datanodes(void)
{
	load_cache();
	if (cache.registered > 0 && !cache.claimed)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("this database has not claimed its datanodes"),
			errdetail(
				"It was restored, cloned or moved, and its foreign servers may still lead to the original's shards."),
			errhint(
				"Point the servers at this database's own datanodes, or make sure that the original is gone, and call dist_join.claim_datanodes()."));
	if (cache.datanodes == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("there are no datanodes"),
				errhint("Add them with dist_join.add_datanode()."));
}

PG_FUNCTION_INFO_V1(dist_join_require_datanodes);
Datum
dist_join_require_datanodes(PG_FUNCTION_ARGS)
{
	require_datanodes();
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(dist_join_fingerprint);
Datum
dist_join_fingerprint(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(fingerprint()));
}

/* The statement trigger on the cached tables. */
PG_FUNCTION_INFO_V1(dist_join_catalog_changed);
Datum
dist_join_catalog_changed(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called by the trigger manager");

	CacheInvalidateRelcache(((TriggerData *) fcinfo->context)->tg_relation);
	return PointerGetDatum(NULL);
}
