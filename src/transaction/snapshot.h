/*
 * snapshot.h
 *		Snapshots of the datanodes that agree with each other.
 */
#ifndef DIST_JOIN_SNAPSHOT_H
#define DIST_JOIN_SNAPSHOT_H

#include "tcop/utility.h"

#include "transaction/transaction.h"

extern bool has_cluster_snapshot(Snapshot local);
extern Snapshot take_cluster_snapshot(Snapshot local, List *required,
									  List *optional, bool renew_local);
extern void take_backup_snapshot(void);
extern void await_earlier_commits(Participant *participant);
extern void defer_cluster_snapshot(Snapshot local, Participant *participant);
extern void join_transaction_snapshot(Participant *participant);
extern void follow_transaction_snapshot(PlannedStmt *statement,
										ProcessUtilityContext context);
extern int snapshot_number(Snapshot local, Participant *participant);
extern List *live_snapshot_numbers(void);
extern void release_cluster_snapshot(Snapshot local);
extern void release_cluster_snapshots(void);
extern void forget_cluster_snapshots(void);
extern void note_imported_snapshot(void);
extern void require_agreement(Oid relid);

#endif /* DIST_JOIN_SNAPSHOT_H */
