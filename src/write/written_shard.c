/*
 * written_shard.c
 *		Finding and opening the shards that a Write node sends rows to.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "catalog/columns.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "write/access.h"
#include "write/writer.h"

/* Core's routing of rows wants a ModifyTableState.  COPY makes one up in the same way. */
void
begin_shards(Writer *writer)
{
	ModifyTableState *router = makeNode(ModifyTableState);

	router->ps.state = writer_estate(writer);
	router->operation =
		CMD_UPDATE; /* so that begin_insert() prepares no load */
	router->mt_nrels = 1;
	router->resultRelInfo = router->rootResultRelInfo = writer->table;
	writer->router = router;
}

void
end_shards(Writer *writer)
{
	if (writer->routing)
		ExecCleanupTupleRouting(writer->router, writer->routing);
	foreach_ptr (WrittenShard, shard, writer->shards)
		table_close(shard->target->rel, NoLock);
}

/*
 * Core stops a BEFORE INSERT trigger that takes a row out of its partition's bounds.
 * Only those of the leaf must count: a plain table has no others.
 */
static void
ignore_hash_bounds(ResultRelInfo *shard, Relation leaf, EState *estate)
{
	List *bounds = map_partition_varattnos(RelationGetPartitionQual(leaf), 1,
										   shard->ri_RelationDesc, leaf);

	shard->ri_PartitionCheckExpr =
		ExecPrepareCheck(lappend(bounds, makeBoolConst(true, false)), estate);
}

static WrittenShard *
make_shard(Writer *writer, Oid relid)
{
	EState *estate = writer_estate(writer);
	Relation table = writer->table->ri_RelationDesc;
	Relation rel = table_open(relid, RowExclusiveLock);
	Relation leaf =
		table_open(get_partition_parent(relid, true), RowExclusiveLock);
	ResultRelInfo *info = makeNode(ResultRelInfo);
	WrittenShard *shard = palloc0(sizeof(WrittenShard));
	const TriggerDesc *triggers = rel->trigdesc;

	if (rel->rd_rel->relkind != RELKIND_FOREIGN_TABLE ||
		!uses_our_wrapper(GetForeignServerIdByRelId(relid)))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"partition \"%s\" of a distributed table is not on a datanode",
				RelationGetRelationName(rel)),
			errhint("Register its server with dist_join.add_datanode()."));
	check_foreign_write(rel);
	init_partition_result(info, rel, writer->table, estate);
	estate->es_tuple_routing_result_relations =
		lappend(estate->es_tuple_routing_result_relations, info);

	shard->target = begin_target(writer->router, info);
	shard->target->command_id = estate->es_output_cid;
	shard->leaf = RelationGetRelid(leaf);
	shard->key = get_attnum(
		RelationGetRelid(table),
		get_attname(shard->leaf, RelationGetPartitionKey(leaf)->partattrs[0],
					false));
	shard->to_shard =
		convert_tuples_by_name(RelationGetDescr(table), RelationGetDescr(rel));
	shard->to_table =
		convert_tuples_by_name(RelationGetDescr(rel), RelationGetDescr(table));

	begin_key_events(writer, shard);
	if (triggers && triggers->trig_insert_before_row)
		ignore_hash_bounds(info, leaf, estate);
	writer->has_before_triggers |=
		triggers &&
		(triggers->trig_insert_before_row || triggers->trig_update_before_row);
	table_close(leaf, NoLock);
	return shard;
}

WrittenShard *
open_shard(Writer *writer, Oid relid)
{
	int low = 0;
	int high = list_length(writer->shards);

	while (low < high)
	{
		int middle = (low + high) / 2;
		WrittenShard *shard = list_nth(writer->shards, middle);

		if (RelationGetRelid(shard->target->rel) == relid)
			return shard;
		if (RelationGetRelid(shard->target->rel) < relid)
			low = middle + 1;
		else
			high = middle;
	}

	Assert(CurrentMemoryContext == writer_estate(writer)->es_query_cxt);
	writer->shards =
		list_insert_nth(writer->shards, low, make_shard(writer, relid));
	return list_nth(writer->shards, low);
}

/* Where a new version belongs. */
WrittenShard *
route_version(Writer *writer, HeapTuple version)
{
	EState *estate = writer_estate(writer);
	const ResultRelInfo *partition;

	if (writer->routing == NULL)
		writer->routing = ExecSetupPartitionTupleRouting(
			estate, writer->table->ri_RelationDesc);
	partition = ExecFindPartition(
		writer->router, writer->table, writer->routing,
		ExecStoreHeapTuple(version, writer->table_slot, false), estate);
	return open_shard(writer, RelationGetRelid(partition->ri_RelationDesc));
}

/* This keeps the system columns. */
static HeapTuple
convert(const Writer *writer, HeapTuple version, TupleConversionMap *map)
{
	MemoryContext caller;
	HeapTuple converted;

	if (map == NULL)
		return version;

	caller = MemoryContextSwitchTo(writer->batch_context);
	converted = execute_attr_map_tuple(version, map);
	MemoryContextSwitchTo(caller);
	clear_system_columns(converted);
	converted->t_self = converted->t_data->t_ctid = version->t_self;
	converted->t_tableOid = version->t_tableOid;
	converted->t_data->t_choice = version->t_data->t_choice;
	return converted;
}

/* A version with its columns in the order of the shard's foreign table. */
HeapTuple
to_shard(const Writer *writer, const WrittenShard *shard, HeapTuple version)
{
	return convert(writer, version, shard->to_shard);
}

/* The reverse.  The result lasts as long as the batch. */
HeapTuple
from_shard(const Writer *writer, const WrittenShard *shard,
		   TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);
	HeapTuple version = ExecCopySlotHeapTuple(slot);

	MemoryContextSwitchTo(caller);
	version->t_tableOid = RelationGetRelid(shard->target->rel);
	return convert(writer, version, shard->to_table);
}
