/*
 * visibility.h
 *		Showing a command the rows that its statement would see on one server.
 */
#ifndef DIST_JOIN_VISIBILITY_H
#define DIST_JOIN_VISIBILITY_H

#include "common/protocol.h"

extern void update_snapshots(const Header *header);
extern void note_writing_command(CommandId theirs);
extern void push_command_snapshot(const Header *header);
extern void see_latest_commits(void);
extern void release_snapshots(void);
extern void forget_visibility(void);

#endif /* DIST_JOIN_VISIBILITY_H */
