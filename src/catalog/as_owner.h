/*
 * as_owner.h
 *		Acting on a datanode with the rights of a table's owner, and no others.
 */
#ifndef DIST_JOIN_AS_OWNER_H
#define DIST_JOIN_AS_OWNER_H

/* What to go back to.  After an error, the rollback sees to that. */
typedef struct FormerRole
{
	Oid userid;
	int security;
	int nest_level;
} FormerRole;

extern void check_ownership(Oid relid, Oid userid);
extern void require_ownership(Oid relid);
extern FormerRole become_owner(Oid relid);
extern void restore_role(FormerRole former);

#endif /* DIST_JOIN_AS_OWNER_H */
