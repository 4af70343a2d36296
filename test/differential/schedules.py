"""Makes up an interleaving of two sessions, by playing it on the plain tables.

Two rules keep out deadlocks, and outcomes that depend on the order of the rows:

- While one session waits, the other locks nothing that the first has, or might have.
- Above READ COMMITTED each session has one transaction. With more, a statement could meet
  both a row that makes it fail and one that makes it wait.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from random import Random

from outcomes import Outcome
from pairs import Event, Pair
from steps import IDS, Step, Steps, command
from topics import Race
from twins import Twin

LEVELS = (Race.READ_COMMITTED, Race.READ_COMMITTED, Race.REPEATABLE_READ, Race.SERIALIZABLE)
TIMEOUT = "SET LOCAL lock_timeout = '{}ms'"


@dataclass
class Actor:
    transactions: int  # yet to begin
    steps: int = 0  # left in this one
    in_block: bool = False
    is_aborted: bool = False
    has_savepoint: bool = False
    fetch: Step | None = None
    ids: set[int] = field(default_factory=set)  # that it may have locked


class Schedule:
    def __init__(self, rng: Random, tables: list[Twin], pair: Pair) -> None:
        self.rng, self.tables, self.pair = rng, tables, pair
        self.level = rng.choice(LEVELS)
        most = 3 if self.level is Race.READ_COMMITTED else 1
        self.actors = [Actor(rng.randint(1, most)) for _ in range(2)]
        self.events: list[Event] = []

    def note(self, who: int, outcome: Outcome | None) -> None:
        actor = self.actors[who]
        if outcome and outcome.sqlstate:
            actor.is_aborted, actor.fetch = actor.in_block, None
        if outcome and not actor.in_block:
            actor.ids.clear()

    def play(self, who: int, step: Step) -> None:
        self.actors[who].ids |= step.ids
        event = self.pair.play(who, step)
        self.events.append(event)
        self.note(who, event.outcome)
        self.note(1 - who, event.resumed)

    def begin(self, who: int) -> None:
        actor = self.actors[who]
        actor.transactions -= 1
        if self.level is Race.READ_COMMITTED and self.rng.random() < 0.2:
            self.play(who, Steps(self.rng, self.tables, list(IDS)).write())
            return
        actor.in_block, actor.steps = True, self.rng.randint(2, 6)
        self.play(who, command(f"BEGIN ISOLATION LEVEL {self.level.value}"))

    def end(self, who: int) -> None:
        self.actors[who] = Actor(self.actors[who].transactions)
        self.play(who, command("COMMIT" if self.rng.random() < 0.8 else "ROLLBACK"))

    def impatient(self, who: int, step: Step) -> None:
        self.play(who, command(TIMEOUT.format(5)))
        self.play(who, replace(step, times_out=True))
        if not self.actors[who].is_aborted:
            self.play(who, command(TIMEOUT.format(0)))

    def advance(self, who: int) -> None:
        rng, actor = self.rng, self.actors[who]
        other_waits = 1 - who in self.pair.pending
        free = [id_ for id_ in IDS if not other_waits or id_ not in self.actors[1 - who].ids]
        contested = sorted(self.actors[1 - who].ids) if not other_waits else []
        aim = contested if contested and rng.random() < 0.7 else free
        steps, roll = Steps(rng, self.tables, aim), rng.random()
        actor.steps -= 1
        if actor.has_savepoint and (actor.is_aborted or roll < 0.2):
            actor.is_aborted = False
            self.play(who, command("ROLLBACK TO s", Race.ROLLBACK_TO))
        elif actor.is_aborted or actor.steps < 0 or (other_waits and rng.random() < 0.5):
            self.end(who)
        elif not actor.has_savepoint and roll < 0.08:
            actor.has_savepoint = True
            self.play(who, command("SAVEPOINT s"))
        elif actor.fetch and actor.fetch.ids <= set(free) and roll < 0.55:
            self.play(who, actor.fetch)
        elif not free or roll > 0.87:
            self.play(who, steps.read())
        elif not actor.fetch and not actor.has_savepoint and roll < 0.16:
            declare, actor.fetch = steps.cursor()
            actor.steps += 2
            self.play(who, declare)
        elif not other_waits and rng.random() < 0.1:
            self.impatient(who, steps.write())
        else:
            self.play(who, steps.write())

    def make(self) -> list[Event]:
        while ready := [
            who
            for who, actor in enumerate(self.actors)
            if who not in self.pair.pending and (actor.in_block or actor.transactions)
        ]:
            # Transactions that do not overlap prove little.
            idle = [who for who in ready if not self.actors[who].in_block]
            who = self.rng.choice(ready + 2 * idle)
            (self.advance if self.actors[who].in_block else self.begin)(who)
        return self.events
