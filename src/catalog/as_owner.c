/*
 * as_owner.c
 *		Acting on a datanode with the rights of a table's owner, and no others.
 *
 * Upkeep that some other role has caused is sent in a superuser's name.  But
 * the owner can put triggers on the table, or a view in its place.  So we do as
 * VACUUM does: unlike SET ROLE, that cannot be undone by the owner's code, nor
 * can it leave a deferred trigger, a temporary table or a setting behind.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/as_owner.h"
#include "catalog/lookup.h"

void
check_ownership(Oid relid, Oid userid)
{
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	if (!has_privs_of_role(userid, relation_owner(relid)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
}

void
require_ownership(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	check_ownership(relid, GetUserId());
}

FormerRole
become_owner(Oid relid)
{
	FormerRole former;

	require_ownership(relid);
	GetUserIdAndSecContext(&former.userid, &former.security);
	SetUserIdAndSecContext(relation_owner(relid),
						   former.security | SECURITY_RESTRICTED_OPERATION);
	former.nest_level = NewGUCNestLevel();
	return former;
}

void
restore_role(FormerRole former)
{
	AtEOXact_GUC(false, former.nest_level);
	SetUserIdAndSecContext(former.userid, former.security);
}
