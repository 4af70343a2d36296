/*
 * key_joins.c
 *		Estimating joins on all columns of a unique key.
 *
 * Core takes the columns for independent, unless a foreign key says otherwise.  Sales joined
 * to their returns on (item, ticket) then seem to leave one row, and all that follows is done
 * by nested loops.  So we tell it of a foreign key wherever a query joins on such a key.  That
 * is the most that the join can give, and only estimates depend on it.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_index.h"
#include "optimizer/planmain.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "common/key_joins.h"
#include "common/plan_tree.h"

/* The column of a relation that is among an equivalence class's members; any if attno is 0. */
static const Var *
member_of(const EquivalenceClass *class, Index relid, AttrNumber attno)
{
	foreach_node (EquivalenceMember, member, class->ec_members)
	{
		const Var *var = as_var(member->em_expr);

		if (var && var->varno == relid &&
			(attno == 0 || var->varattno == attno))
			return var;
	}
	return NULL;
}

/* Fill in one column of a key, if the query equates it with one of the other relation. */
static bool
match_column(const PlannerInfo *root, ForeignKeyOptInfo *key, int place)
{
	foreach_node (EquivalenceClass, class, root->eq_classes)
	{
		const Var *own = member_of(class, key->ref_relid, key->confkey[place]);
		const Var *other = own ? member_of(class, key->con_relid, 0) : NULL;

		if (other && !class->ec_has_const)
		{
			key->conkey[place] = other->varattno;
			key->conpfeqop[place] =
				lookup_type_cache(own->vartype, TYPECACHE_EQ_OPR)->eq_opr;
			return OidIsValid(key->conpfeqop[place]);
		}
	}
	return false;
}

static List *
add_keys_to(List *keys, const PlannerInfo *root, Index relid,
			const FormData_pg_index *index, List *rels)
{
	foreach_node (RelOptInfo, other, rels)
	{
		ForeignKeyOptInfo *key;

		if (!IS_SIMPLE_REL(other) || other->relid == relid)
			continue;

		key = makeNode(ForeignKeyOptInfo);
		key->con_relid = other->relid;
		key->ref_relid = relid;
		memcpy(key->confkey, index->indkey.values,
			   index->indnkeyatts * sizeof(AttrNumber));
		while (key->nkeys < index->indnkeyatts &&
			   key->confkey[key->nkeys] > 0 &&
			   match_column(root, key, key->nkeys))
			key->nkeys++;
		if (key->nkeys == index->indnkeyatts)
			keys = lappend(keys, key);
	}
	return keys;
}

static int
larger_first(const ListCell *a, const ListCell *b)
{
	double left = lfirst_node(RelOptInfo, a)->tuples;
	double right = lfirst_node(RelOptInfo, b)->tuples;

	return (left < right) - (left > right);
}

/* Before the joins among these relations are estimated.  Core goes by the first key that fits. */
void
assume_foreign_keys(PlannerInfo *root, List *rels)
{
	List *declared = root->fkey_list;
	List *keys = NIL;

	rels = list_copy(rels);
	list_sort(rels, larger_first);
	foreach_node (RelOptInfo, rel,
				  list_length(root->eq_classes) > 1 ? rels : NIL)
	{
		Relation table;

		if (!IS_SIMPLE_REL(rel) || rel->rtekind != RTE_RELATION)
			continue;
		table = table_open(root->simple_rte_array[rel->relid]->relid, NoLock);
		foreach_oid (indexid, RelationGetIndexList(table))
		{
			HeapTuple tuple =
				SearchSysCache1(INDEXRELID, ObjectIdGetDatum(indexid));
			Form_pg_index index;

			if (!HeapTupleIsValid(tuple))
				elog(ERROR, "cache lookup failed for index %u", indexid);
			index = (Form_pg_index) GETSTRUCT(tuple);
			if (index->indisunique && index->indnkeyatts > 1 &&
				heap_attisnull(tuple, Anum_pg_index_indpred, NULL))
				keys = add_keys_to(keys, root, rel->relid, index, rels);
			ReleaseSysCache(tuple);
		}
		table_close(table, NoLock);
	}

	root->fkey_list = keys;
	match_foreign_keys_to_quals(root);
	root->fkey_list = list_concat(declared, root->fkey_list);
}
