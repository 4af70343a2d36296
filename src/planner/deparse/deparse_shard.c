/*
 * deparse_shard.c
 *		Naming a table's shards in a fragment.
 *
 * Each node has its own remote names and may hold several partitions, or none.
 * So the rest of the fragment reads a WITH item that every node defines for
 * itself, and that its planner inlines.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/cluster.h"
#include "catalog/ctid.h"
#include "catalog/lookup.h"
#include "common/compat.h"
#include "planner/deparse/deparse.h"

/* What a table is partitioned on, if that is by hash. */
List *
hash_keys(const RelOptInfo *rel)
{
	List *keys = NIL;

	if (rel->part_scheme &&
		rel->part_scheme->strategy == PARTITION_STRATEGY_HASH)
	{
		for (int i = 0; i < rel->part_scheme->partnatts; i++)
			keys = list_concat(keys, rel->partexprs[i]);
	}
	return keys;
}

/* Give a value the type and collation that the coordinator takes it to have. */
static void
append_cast(StringInfo sql, const Var *column)
{
	appendStringInfo(
		sql, "::%s",
		format_type_with_typemod(column->vartype, column->vartypmod));
	if (OidIsValid(column->varcollid))
		appendStringInfo(sql, " COLLATE %s",
						 generate_collation_name(column->varcollid));
}

/* A column as a Foreign Scan of the partition would return it. */
static const char *
column_text(const RangeTblEntry *table, const Shard *shard, AttrNumber attnum)
{
	const char *name = get_attname(table->relid, attnum, false);

	if (attnum == SelfItemPointerAttributeNumber)
		return psprintf("dist_join_internal.shift_ctid(ctid, %d)",
						ctid_shift(shard->relid));
	if (attnum == TableOidAttributeNumber)
		return psprintf("'%u'::oid", shard->relid);
	if (shard->node >= 0)
		name = remote_column_name(shard->relid, get_attnum(shard->relid, name));
	return quote_identifier(name);
}

static void
append_shard(StringInfo sql, const RangeTblEntry *table, const Shard *shard,
			 List *columns, const char *sample)
{
	bool is_foreign = shard->node >= 0;
	bool is_hand_built = is_foreign && !is_distributed_table(table->relid);

	appendStringInfoString(sql, "SELECT ");
	foreach_node (Var, column, columns)
	{
		appendStringInfo(sql, "%s%s",
						 foreach_current_index(column) > 0 ? ", " : "",
						 column_text(table, shard, column->varattno));
		if (is_hand_built)
			append_cast(sql, column);
	}

	appendStringInfo(sql, " FROM %s %s%s",
					 is_foreign ? remote_table_name(shard->relid)
								: qualified_name(shard->relid),
					 quote_identifier(table->eref->aliasname), sample);
}

/* OFFSET keeps the nulls from being folded into a full join's condition. */
static void
append_no_rows(StringInfo sql, List *columns)
{
	appendStringInfoString(sql, "SELECT ");
	foreach_node (Var, column, columns)
	{
		appendStringInfoString(sql, foreach_current_index(column) > 0 ? ", NULL"
																	  : "NULL");
		append_cast(sql, column);
	}
	appendStringInfoString(sql, " WHERE false OFFSET 0");
}

static void
append_shards(StringInfo sql, const RangeTblEntry *table, List *shards,
			  int node, List *columns, const char *sample)
{
	int count = 0;

	foreach_ptr (Shard, shard, shards)
	{
		if (shard->node != node)
			continue;
		if (count++ > 0)
			appendStringInfoString(sql, " UNION ALL ");
		append_shard(sql, table, shard, columns, sample);
	}
	if (count == 0)
		append_no_rows(sql, columns);
}

static char *
value_text(Node *value)
{
	return deparse_expression(value, NIL, false, true);
}

/*
 * A sample must be the same whenever a statement scans it again, so the
 * coordinator draws its seed.  Adding a number keeps two samples' seeds apart.
 */
static char *
sample_clause(Scope *scope, const TableSampleClause *sample)
{
	Node *seed = translate_expr(scope, (Node *) sample->repeatable);

	if (seed == NULL)
	{
		Const *number = makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
								  Float8GetDatum(scope->deparser->last_name),
								  false, FLOAT8PASSBYVAL);
		FuncExpr *random = makeFuncExpr(F_RANDOM_, FLOAT8OID, NIL, InvalidOid,
										InvalidOid, COERCE_EXPLICIT_CALL);

		seed = parameter_for(scope->deparser,
							 (Node *) makeFuncExpr(F_FLOAT8PL, FLOAT8OID,
												   list_make2(random, number),
												   InvalidOid, InvalidOid,
												   COERCE_EXPLICIT_CALL));
	}
	return psprintf(" TABLESAMPLE %s (%s) REPEATABLE (%s)",
					get_func_name(sample->tsmhandler),
					value_text(translate_expr(scope, linitial(sample->args))),
					value_text(seed));
}

static void
add_shard_items(Scope *scope, const RangeTblEntry *table, const char *header,
				List *columns)
{
	Deparser *deparser = scope->deparser;
	const char *sample =
		table->tablesample ? sample_clause(scope, table->tablesample) : "";

	for (int node = -1; (node = bms_next_member(deparser->nodes, node)) >= 0;)
	{
		StringInfo sql = &deparser->shard_items[node_number(deparser, node)];

		appendStringInfo(sql, "%s%s AS NOT MATERIALIZED (",
						 sql->len > 0 ? ", " : "", header);
		append_shards(sql, table, scope->candidate->scan.shards, node, columns,
					  sample);
		appendStringInfoChar(sql, ')');
	}
}

static void
add_copy_scan(Fragment *fragment, const RangeTblEntry *table, char *header,
			  List *columns)
{
	CopyScan *copy = palloc0(sizeof(CopyScan));
	StringInfoData select;
	StringInfoData nulls;

	initStringInfo(&select);
	append_shard(&select, table, &(Shard){table->relid, -1}, columns, "");
	initStringInfo(&nulls);
	append_no_rows(&nulls, columns);

	copy->relid = table->relid;
	copy->schema = get_namespace_name(get_rel_namespace(table->relid));
	copy->table = get_rel_name(table->relid);
	copy->header = header;
	copy->select = select.data;
	copy->nulls = nulls.data;
	foreach_node (Var, column, columns)
		copy->attnums = lappend_int(copy->attnums, column->varattno);
	fragment->copies = lappend(fragment->copies, copy);
}

/* Define, on every node, a FROM item with these Vars of a scanned table. */
RangeTblEntry *
shard_entry(Scope *scope, List *columns)
{
	Deparser *deparser = scope->deparser;
	const Candidate *scan = scope->candidate;
	const RangeTblEntry *table = scan->root->simple_rte_array[scan->rel->relid];
	char *name = next_name(deparser, "shard_");
	List *names = NIL;
	StringInfoData header;

	initStringInfo(&header);
	appendStringInfoString(&header, name);
	for (int i = 0; i < list_length(columns); i++)
	{
		names = lappend(names, makeString(next_name(deparser, "c")));
		appendStringInfo(&header, "%s%s", i > 0 ? ", " : "(",
						 strVal(llast(names)));
	}
	if (columns != NIL)
		appendStringInfoChar(&header, ')');

	foreach_ptr (Shard, shard, scan->scan.shards)
		deparser->tables = lappend_oid(deparser->tables, shard->relid);
	if (scan->scan.shards == NIL)
		deparser->tables = lappend_oid(deparser->tables, table->relid);

	if (scan->scan.shards == NIL)
		add_copy_scan(deparser->fragment, table, header.data, columns);
	else
		add_shard_items(scope, table, header.data, columns);
	return with_item_entry(name, names, columns);
}
