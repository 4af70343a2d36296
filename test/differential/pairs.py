"""Two sessions on one side's tables, of which one at a time may wait for a lock."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from cluster import Node, run
from outcomes import Outcome, execute
from steps import Step
from twins import Side

# Snapshots and commits across nodes wait for each other briefly, on a userlock.
WAITS = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype <> 'userlock'"
POLL_SECONDS = 0.002
GRACE_SECONDS = 1  # for a wait that should end: it may be about to time out, or to be granted
STUCK_SECONDS = 10


@dataclass(frozen=True)
class Event:
    """A session's step. An outcome of None is a wait."""

    who: int
    step: Step
    outcome: Outcome | None
    waiting: Step | None  # the other session's step, if that was waiting
    resumed: Outcome | None  # and what has become of it


class Pair:
    def __init__(self, side: Side, nodes: Sequence[Node]) -> None:
        self.sessions = [side.connect(), side.connect()]
        self.watchers = [node.connect() for node in nodes]
        self.pool = ThreadPoolExecutor(2)
        self.pending: dict[int, tuple[Step, Future[Outcome]]] = {}

    def close(self) -> None:
        self.pool.shutdown()
        for watcher in self.watchers:
            watcher.close()

    def settle(self, who: int, should_end: bool) -> Outcome | None:
        """Returns once the session's statement has ended, or waits for a lock on any node."""
        step, future = self.pending[who]
        deadline = time.monotonic() + GRACE_SECONDS * (should_end or step.times_out)
        while not wait([future], POLL_SECONDS).done:
            if time.monotonic() < deadline:
                continue
            if any(run(watcher, WAITS) for watcher in self.watchers):
                return None
        del self.pending[who]
        return future.result()

    def play(self, who: int, step: Step, expected: Event | None = None) -> Event:
        future = self.pool.submit(execute, self.sessions[who], step.statement)
        self.pending[who] = step, future
        if 1 - who not in self.pending:
            outcome = self.settle(who, bool(expected and expected.outcome))
            return Event(who, step, outcome, None, None)
        # Beside a waiting statement come only steps that cannot wait, unless by a fault.
        waiting = self.pending[1 - who][0]
        if not wait([future], STUCK_SECONDS).done:
            return Event(who, step, None, waiting, None)
        outcome = self.pending.pop(who)[1].result()
        resumed = self.settle(1 - who, bool(expected and expected.resumed))
        return Event(who, step, outcome, waiting, resumed)

    def reset(self) -> None:
        if len(self.pending) == 2:
            self.sessions[0].cancel()
        # The session that does not wait goes first, and so frees the other.
        for who in sorted((0, 1), key=self.pending.__contains__):
            if who in self.pending:
                self.pending.pop(who)[1].result()
            run(self.sessions[who], "ROLLBACK")
