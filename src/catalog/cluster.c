/*
 * cluster.c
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
#include "catalog/pg_extension.h"
#include "commands/trigger.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "catalog/cluster.h"
#include "catalog/own_table.h"
#include "common/compat.h"
#include "common/config.h"

typedef struct TableEntry
{
	Oid relid;
	TableKind kind;
} TableEntry;

static struct
{
	bool valid;
	MemoryContext context;
	List *sources;	  /* the tables that were read; NIL without the extension */
	char *version;	  /* of the extension, or NULL */
	List *registered; /* the datanodes' names, with or without their anchors */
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

static char *
load_version(void)
{
	Relation rel = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber,
				F_NAMEEQ, CStringGetDatum("dist_join"));
	scan = systable_beginscan(rel, ExtensionNameIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion,
						 RelationGetDescr(rel), &isnull));
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return version;
}

/* Pass each of the latest rows of one of our tables to a function. */
static void
read_catalog(Oid relid, void (*load)(Relation rel, HeapTuple row, void *arg),
			 void *arg)
{
	Relation rel = try_table_open(relid, AccessShareLock);

	/* The extension is being created or dropped. */
	if (rel == NULL)
		return;

	foreach_ptr (HeapTupleData, row, own_rows(rel, NULL))
		load(rel, row, arg);
	table_close(rel, AccessShareLock);
}

static void
load_datanode(Relation rel, HeapTuple row, void *arg)
{
	Datanode *node = palloc(sizeof(Datanode));

	node->position = DatumGetInt32(own_value(rel, row, "position"));
	node->name = NameStr(*DatumGetName(own_value(rel, row, "name")));
	node->node_id = TextDatumGetCString(own_value(rel, row, "node_id"));
	node->anchor = own_relid(psprintf("anchor_%s", node->node_id));
	cache.registered = lappend(cache.registered, node->name);

	if (OidIsValid(node->anchor))
	{
		node->serverid = GetForeignServerIdByRelId(node->anchor);
		cache.datanodes = lappend(cache.datanodes, node);
	}
}

static int
compare_positions(const ListCell *a, const ListCell *b)
{
	return ((Datanode *) lfirst(a))->position -
		   ((Datanode *) lfirst(b))->position;
}

static void
load_table(Relation rel, HeapTuple row, void *arg)
{
	Oid table = DatumGetObjectId(own_value(rel, row, "relid"));
	TableEntry *entry = hash_search(cache.tables, &table, HASH_ENTER, NULL);

	entry->kind = DatumGetBool(own_value(rel, row, "replicated"))
					  ? TABLE_REPLICATED
					  : TABLE_DISTRIBUTED;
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

static void
load_claim(Relation rel, HeapTuple row, void *arg)
{
	cache.claimed =
		strcmp(TextDatumGetCString(own_value(rel, row, "fingerprint")),
			   fingerprint()) == 0;
}

static void
load_catalogs(void)
{
	Oid nodes = own_relid("node_catalog");
	Oid tables = own_relid("table_catalog");
	Oid claim = own_relid("claim_catalog");
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(TableEntry),
					   .hcxt = CurrentMemoryContext};

	if (!OidIsValid(claim) || (cache.version = load_version()) == NULL)
		return;

	cache.sources = list_make3_oid(nodes, tables, claim);
	cache.tables = hash_create("dist_join tables", 64, &control,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	read_catalog(nodes, load_datanode, NULL);
	read_catalog(tables, load_table, NULL);
	read_catalog(claim, load_claim, NULL);

	/* Anchors are not dumped; claim_datanodes() makes them again. */
	if (list_length(cache.datanodes) < list_length(cache.registered))
		cache.datanodes = NIL;
	list_sort(cache.datanodes, compare_positions);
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
		cache.version = NULL;
		cache.registered = NIL;
		cache.datanodes = NIL;
		cache.tables = NULL;
		cache.claimed = false;
		MemoryContextReset(cache.context);

		load_catalogs();
		MemoryContextSwitchTo(caller);
		cache.valid = seen == invalidations;
	}
}

static Datanode *
copy_datanode(const Datanode *cached)
{
	Datanode *node = palloc(sizeof(Datanode));

	*node = *cached;
	node->name = pstrdup(cached->name);
	node->node_id = pstrdup(cached->node_id);
	return node;
}

List *
get_datanodes(void)
{
	List *datanodes = NIL;

	load_cache();
	foreach_ptr (Datanode, cached, cache.datanodes)
		datanodes = lappend(datanodes, copy_datanode(cached));
	return datanodes;
}

Datanode *
find_datanode(Oid serverid)
{
	load_cache();
	foreach_ptr (Datanode, cached, cache.datanodes)
	{
		if (cached->serverid == serverid)
			return copy_datanode(cached);
	}
	return NULL;
}

/* As its server's options name it. */
static char *
host_of(const Datanode *node)
{
	char *host = "";

	foreach_node (DefElem, option, GetForeignServer(node->serverid)->options)
	{
		if (strcmp(option->defname, "hostaddr") == 0)
			return strVal(option->arg);
		if (strcmp(option->defname, "host") == 0)
			host = strVal(option->arg);
	}
	return host;
}

/* How many of these Datanodes share a host, at most. */
int
most_on_one_host(List *datanodes)
{
	List *hosts = NIL;
	int most = 0;

	foreach_ptr (Datanode, node, datanodes)
	{
		int count = 0;

		hosts = lappend(hosts, host_of(node));
		foreach_ptr (char, host, hosts)
			count += strcmp(host, llast(hosts)) == 0;
		most = Max(most, count);
	}
	return most;
}

Datanode *
datanode_of(Oid foreign_table)
{
	Oid serverid = GetForeignServerIdByRelId(foreign_table);
	Datanode *node = find_datanode(serverid);

	if (node == NULL)
	{
		node = palloc0(sizeof(Datanode));
		node->anchor = foreign_table;
		node->serverid = serverid;
		node->name = GetForeignServer(serverid)->servername;
	}
	return node;
}

/* The same for each element of a regclass array. */
List *
datanodes_of(Datum foreign_tables)
{
	ArrayIterator tables =
		array_create_iterator(DatumGetArrayTypeP(foreign_tables), 0, NULL);
	List *nodes = NIL;
	Datum table;
	bool isnull;

	while (array_iterate(tables, &table, &isnull))
		nodes = lappend(nodes, datanode_of(DatumGetObjectId(table)));
	return nodes;
}

typedef struct LinkSearch
{
	List *datanodes;
	List *conninfos;
} LinkSearch;

static void
load_link(Relation rel, HeapTuple row, void *arg)
{
	LinkSearch *search = arg;
	const char *node_id = TextDatumGetCString(own_value(rel, row, "node_id"));

	foreach_ptr (Datanode, node, search->datanodes)
	{
		if (strcmp(node->node_id, node_id) == 0)
			lfirst(
				list_nth_cell(search->conninfos, foreach_current_index(node))) =
				TextDatumGetCString(own_value(rel, row, "conninfo"));
	}
}

/* For each of the Datanodes, how to reach it as its link role, or NULL. */
List *
get_link_conninfos(List *datanodes)
{
	LinkSearch search = {datanodes, NIL};

	while (list_length(search.conninfos) < list_length(datanodes))
		search.conninfos = lappend(search.conninfos, NULL);
	if (get_schema_version() != NULL)
		read_catalog(own_relid("link_catalog"), load_link, &search);
	return search.conninfos;
}

const char *
get_schema_version(void)
{
	load_cache();
	return cache.version;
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
	return cache.registered != NIL;
}

bool
is_datanode_name(const char *server)
{
	load_cache();
	foreach_ptr (char, name, cache.registered)
	{
		if (strcmp(name, server) == 0)
			return true;
	}
	return false;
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

bool
schema_is_current(void)
{
	load_cache();
	return cache.version != NULL &&
		   strcmp(cache.version, DIST_JOIN_VERSION) == 0;
}

void
require_current_schema(void)
{
	if (schema_is_current() || cache.version == NULL)
		return;

	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg(
			"this database has version %s of dist_join, and the server runs %s",
			cache.version, DIST_JOIN_VERSION),
		strcmp(cache.version, DIST_JOIN_VERSION) < 0
			? errhint(
				  "Run ALTER EXTENSION dist_join UPDATE on the coordinator.")
			: errhint(
				  "Install release %s of dist_join, and restart the server.",
				  cache.version));
}

void
require_datanodes(void)
{
	require_current_schema();
	if (cache.registered != NIL && !cache.claimed)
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
