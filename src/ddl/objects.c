/*
 * objects.c
 *		Having the datanodes follow DDL on types, functions and the like.
 *
 * We note only that a statement has touched some such object.  Then
 * dist_join_internal.follow_objects() finds out which of the kept ones differ from
 * what the datanodes were last sent.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_amproc.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/cluster.h"
#include "common/compat.h"
#include "ddl/call.h"
#include "ddl/objects.h"
#include "objects/kept.h"
#include "objects/needs.h"

static bool is_in_ddl = false;
static bool statement_has_touched = false;
static bool transaction_has_touched = false;

/*
 * Whoever changes an object and whoever sends it exclude each other.  Or else the
 * one would not know that it is kept, nor the other that it has changed.
 */
static void
lock_object(Oid class, Oid object)
{
	LockDatabaseObject(class, object, 0, ShareUpdateExclusiveLock);
	transaction_has_touched = true;
}

/* lock_object(class, object) */
PG_FUNCTION_INFO_V1(dist_join_lock_object);
Datum
dist_join_lock_object(PG_FUNCTION_ARGS)
{
	lock_object(PG_GETARG_OID(0), PG_GETARG_OID(1));
	PG_RETURN_VOID();
}

/* delete_objects(classes, objects), on a datanode. */
PG_FUNCTION_INFO_V1(dist_join_delete_objects);
Datum
dist_join_delete_objects(PG_FUNCTION_ARGS)
{
	ObjectAddresses *doomed = new_object_addresses();

	foreach_ptr (ObjectAddress, address,
				 addresses_of(PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)))
		add_exact_object_address(address, doomed);
	performMultipleDeletions(doomed, DROP_RESTRICT, 0);
	CommandCounterIncrement();
	PG_RETURN_VOID();
}

/* What this transaction has made needs no lock, and there may be very many. */
static void
touch(Oid class, Oid object)
{
	Relation catalog = table_open(class, AccessShareLock);
	HeapTuple before = get_catalog_object_by_oid(
		catalog, get_object_attnum_oid(class), object);

	table_close(catalog, AccessShareLock);
	if (before && !TransactionIdIsCurrentTransactionId(
					  HeapTupleHeaderGetXmin(before->t_data)))
		lock_object(class, object);
	statement_has_touched = transaction_has_touched = true;
}

/* Those of tables, and their arrays, come and go too often to be worth a look. */
static void
touch_type(Oid type)
{
	Oid relid = get_typ_typrelid(type);

	if (get_typtype(type) != '\0' && !type_is_array(type) &&
		(!OidIsValid(relid) ||
		 get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE ||
		 is_kept(TypeRelationId, type)))
		touch(TypeRelationId, type);
}

/* The hook is called while the catalogs still show the object as it was. */
void
note_object_access(ObjectAccessType access, Oid class, Oid object)
{
	if (!is_in_ddl || (access != OAT_POST_CREATE && access != OAT_POST_ALTER &&
					   access != OAT_DROP))
		return;

	switch (class)
	{
		case CastRelationId:
		case CollationRelationId:
		case ExtensionRelationId:
		case NamespaceRelationId:
		case OperatorClassRelationId:
		case OperatorFamilyRelationId:
		case OperatorRelationId:
		case ProcedureRelationId:
		case TSConfigRelationId:
		case TSDictionaryRelationId:
			touch(class, object);
			break;
		case TypeRelationId:
			touch_type(object);
			break;
		case RelationRelationId:
			touch_type(get_rel_type_id(object));
			break;
		case ConstraintRelationId:
			touch_type(GetSysCacheOid1(CONSTROID, Anum_pg_constraint_contypid,
									   ObjectIdGetDatum(object)));
			break;
		case AccessMethodOperatorRelationId:
		case AccessMethodProcedureRelationId:
			statement_has_touched = transaction_has_touched = true;
			break;
		default:
			break;
	}
}

/* Another session would then not see the objects as this one does. */
bool
has_changed_objects(void)
{
	return transaction_has_touched;
}

void
forget_object_changes(void)
{
	transaction_has_touched = false;
}

/* For these, the hook cannot tell what it is called about. */
static void
note_statement(const Node *stmt)
{
	if (IsA(stmt, AlterDomainStmt))
		touch_type(altered_domain((const AlterDomainStmt *) stmt));
	else if (IsA(stmt, CompositeTypeStmt) || IsA(stmt, CreateDomainStmt) ||
			 IsA(stmt, CreateEnumStmt) || IsA(stmt, CreateRangeStmt) ||
			 IsA(stmt, AlterTSConfigurationStmt))
		statement_has_touched = transaction_has_touched = true;
}

static bool
changes_rights_on_functions(const Node *stmt)
{
	ObjectType type = IsA(stmt, GrantStmt) ? ((const GrantStmt *) stmt)->objtype
										   : OBJECT_TABLE;

	return type == OBJECT_FUNCTION || type == OBJECT_PROCEDURE ||
		   type == OBJECT_ROUTINE;
}

static void
run_and_note(const UtilityCall *call)
{
	const Node *stmt = call->pstmt->utilityStmt;
	Oid domain = IsA(stmt, AlterDomainStmt)
					 ? altered_domain((const AlterDomainStmt *) stmt)
					 : InvalidOid;
	List *validated = validated_checks(domain);

	process_ddl(call);
	note_statement(stmt);
	foreach_oid (constraint,
				 list_difference_oid(validated_checks(domain), validated))
		validate_on_shards(domain, constraint);

	if (changes_rights_on_functions(stmt) && keeps_objects())
		call_as_superuser("SELECT dist_join_internal.share_rights(NULL)", NIL);
}

/* What a statement runs in turn, as an extension's script, is followed with it. */
void
process_ddl_with_objects(const UtilityCall *call)
{
	bool is_outermost = !is_in_ddl;
	const Node *stmt = call->pstmt->utilityStmt;

	if (!datanodes_are_claimed())
	{
		process_ddl(call);
		return;
	}

	PG_TRY();
	{
		statement_has_touched &= !is_outermost;
		is_in_ddl = true;
		run_and_note(call);
	}
	PG_FINALLY();
	{
		is_in_ddl = !is_outermost;
	}
	PG_END_TRY();

	if (is_outermost && statement_has_touched && keeps_objects() &&
		*call_as_superuser("SELECT dist_join_internal.follow_objects()", NIL) ==
			't')
		note_carried_statement(stmt);
}
