/*
 * gate.c
 *		Keeping snapshots apart from commits that are only partly visible.
 *
 * The gate is a lock on a set of nodes, with two modes that conflict with each
 * other and not with themselves.  Whoever enters gets all of the nodes at once,
 * and gives each back as soon as it has answered.  So a node that is silent holds
 * up only those who need it.  The lock manager offers neither.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "common/waits.h"
#include "transaction/shared.h"

/* After this long, a node's answer is not worth keeping a queue waiting for. */
#define STALL_MS 200
#define RECHECK_MS 50

static bool has_pass = false;

static GatePass *
own_pass(void)
{
	return &backend_slot(MyProc)->pass;
}

static bool
conflicts(const GatePass *pass, GateMode mode, NodeSet nodes)
{
	return pass->database == MyDatabaseId && pass->mode != mode &&
		   (pass->nodes & nodes) != 0;
}

static bool
is_overdue(const GatePass *pass)
{
	return pass->asked_at != 0 &&
		   TimestampDifferenceExceeds(pass->asked_at, GetCurrentTimestamp(),
									  STALL_MS);
}

/* In order of arrival, except that those who are stalled can be overtaken. */
static bool
try_entering(GatePass *own, NodeSet required)
{
	bool came_earlier = true;
	bool is_free = true;
	dlist_iter iter;

	own->is_stalled = false;
	dlist_foreach (iter, &shared->passes)
	{
		const GatePass *other = dlist_container(GatePass, node, iter.cur);

		came_earlier &= other != own;
		if (!conflicts(other, own->mode, own->nodes))
			continue;

		if (is_overdue(other))
		{
			own->nodes &= required | ~other->nodes;
			own->is_stalled |= (other->nodes & required) != 0;
		}
		else if (other->has_entered || (came_earlier && !other->is_stalled))
			is_free = false;
	}
	own->has_entered = is_free && !own->is_stalled;
	return own->has_entered;
}

static void
sleep_at_gate(void)
{
	LWLockRelease(shared->gate_lock);
	ConditionVariableTimedSleep(&shared->gate_changed, RECHECK_MS,
								wait_event(WAIT_GATE));
	LWLockAcquire(shared->gate_lock, LW_EXCLUSIVE);
}

/*
 * Returns the nodes that we got, which lack optional ones that seem silent.
 * leave_gate() must follow, also after an error.
 */
NodeSet
enter_gate(GateMode mode, NodeSet required, NodeSet optional)
{
	GatePass *pass = own_pass();

	Assert(!has_pass);
	LWLockAcquire(shared->gate_lock, LW_EXCLUSIVE);
	*pass = (GatePass){
		.database = MyDatabaseId, .mode = mode, .nodes = required | optional};
	dlist_push_tail(&shared->passes, &pass->node);
	has_pass = true;

	while (!try_entering(pass, required))
		sleep_at_gate();
	LWLockRelease(shared->gate_lock);
	ConditionVariableCancelSleep();
	return pass->nodes;
}

/* From here on, only the datanodes keep us inside. */
void
note_nodes_asked(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!has_pass)
		return;
	LWLockAcquire(shared->gate_lock, LW_EXCLUSIVE);
	own_pass()->asked_at = now;
	LWLockRelease(shared->gate_lock);
}

/* Give back these nodes, if we have them. */
void
leave_gate(NodeSet nodes)
{
	GatePass *pass;

	if (!has_pass)
		return;
	pass = own_pass();
	if (pass->nodes != 0 && (pass->nodes & nodes) == 0)
		return;

	LWLockAcquire(shared->gate_lock, LW_EXCLUSIVE);
	pass->nodes &= ~nodes;
	has_pass = pass->nodes != 0;
	if (!has_pass)
		dlist_delete(&pass->node);
	LWLockRelease(shared->gate_lock);
	ConditionVariableBroadcast(&shared->gate_changed);
}

/* *since is set when it is first needed. */
static bool
is_commit_under_way(NodeSet nodes, TimestampTz *since)
{
	dlist_iter iter;

	dlist_foreach (iter, &shared->passes)
	{
		const GatePass *pass = dlist_container(GatePass, node, iter.cur);

		if (!conflicts(pass, GATE_SNAPSHOT, nodes) || pass->asked_at == 0)
			continue;
		if (*since == 0)
			*since = GetCurrentTimestamp();
		if (pass->asked_at <= *since)
			return true;
	}
	return false;
}

/*
 * For a snapshot of one node, which need not enter.  It must still have a commit
 * that we may have seen on another, perhaps by waiting for one of its rows.
 */
void
await_commits_under_way(NodeSet nodes)
{
	TimestampTz since = 0;

	LWLockAcquire(shared->gate_lock, LW_SHARED);
	while (is_commit_under_way(nodes, &since))
		sleep_at_gate();
	LWLockRelease(shared->gate_lock);
	ConditionVariableCancelSleep();
}
