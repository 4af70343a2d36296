/*
 * cluster.h
 *		What this database knows about datanodes and the tables on them.
 *
 * These lookups need no privileges.  Where the extension is not installed they
 * find nothing.
 */
#ifndef DIST_JOIN_CLUSTER_H
#define DIST_JOIN_CLUSTER_H

#include "nodes/pg_list.h"

#include "common/datanode.h"

typedef enum TableKind
{
	TABLE_LOCAL,
	TABLE_DISTRIBUTED, /* or one of its range or list partitions */
	TABLE_REPLICATED,  /* whether or not its copies are current */
} TableKind;

/* The datanodes in the order they were added, in the caller's memory. */
extern List *get_datanodes(void);

/* NULL if the server is not one of them. */
extern Datanode *find_datanode(Oid serverid);

/* The server of a foreign table, which need not be a datanode yet. */
extern Datanode *datanode_of(Oid foreign_table);
extern List *datanodes_of(Datum foreign_tables);
extern int most_on_one_host(List *datanodes);

/* The strings hold passwords. */
extern List *get_link_conninfos(List *datanodes);

/* Did distribute() make this table, so that its shards are just like it? */
extern bool is_distributed_table(Oid relid);

extern TableKind get_table_kind(Oid relid);
extern List *get_managed_tables(void);

/*
 * The version of the extension in this database, or NULL.  Until it is the
 * library's own, tables can be read and not written.
 */
extern const char *get_schema_version(void);
extern bool schema_is_current(void);
extern void require_current_schema(void);

/* Is this a coordinator, whether or not it has claimed its datanodes? */
extern bool has_datanodes(void);
extern bool is_datanode_name(const char *server);

/* False in a restored or cloned coordinator, which must not write to them. */
extern bool datanodes_are_claimed(void);

/* Raise an error unless there are datanodes that may be written to. */
extern void require_datanodes(void);

#endif /* DIST_JOIN_CLUSTER_H */
