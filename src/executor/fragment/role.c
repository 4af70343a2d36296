/*
 * role.c
 *		Acting as the role that a coordinator names.
 *
 * The coordinator logs in as a superuser, and each command says whose rights to
 * use.  We switch as a SECURITY DEFINER function does, so SET ROLE cannot undo it.
 * The switch lasts until the next command or the end of the transaction: that
 * covers a COPY that follows, and deferred triggers.
 *
 * The role's own code, such as a trigger, must also leave no trap for whoever uses
 * the session next.  So its settings are undone, and it cannot replace the prepared
 * statement through which commands arrive.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/guc.h"

#include "common/protocol.h"
#include "executor/fragment/role.h"

/* The last one that this transaction has switched to, if any. */
static Oid last_role = InvalidOid;

/* Has the client itself called dist_join.serve(), and not some function? */
static bool
is_called_by_client(void)
{
	return debug_query_string != NULL &&
		   strcmp(debug_query_string, SERVE_SQL) == 0;
}

/* NULL stands for the role that has logged in. */
void
become_role(const char *role)
{
	Oid roleid;

	if (role && !(is_called_by_client() && superuser_arg(GetSessionUserId())))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to act as role \"%s\"", role),
			errdetail(
				"Only a coordinator that has logged in as a superuser may name a role."));
	if (role == NULL && (!OidIsValid(last_role) || !is_called_by_client()))
		return;

	roleid = role ? get_role_oid(role, false) : GetOuterUserId();

	/* A rollback to a savepoint may have brought back an earlier role. */
	if (roleid != last_role || roleid != GetUserId())
		undo_roles_settings();
	last_role = roleid;
	SetUserIdAndSecContext(roleid, role ? SECURITY_LOCAL_USERID_CHANGE : 0);
}

void
check_roles_utility(const Node *stmt)
{
	const DeallocateStmt *deallocate = (const DeallocateStmt *) stmt;

	if (OidIsValid(last_role) && IsA(stmt, DeallocateStmt) &&
		(deallocate->name == NULL ||
		 strcmp(deallocate->name, SERVE_STATEMENT_NAME) == 0))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot deallocate the coordinator's prepared statement"));
}

void
undo_roles_settings(void)
{
	if (OidIsValid(last_role))
		ResetAllOptions();
}

/* At the end of a transaction. */
void
leave_role(void)
{
	if (OidIsValid(last_role))
		SetUserIdAndSecContext(GetOuterUserId(), 0);
	last_role = InvalidOid;
}
