"""A round of the mode with two sessions: each schedule runs on the plain tables, then again."""

from __future__ import annotations

from random import Random

import steps
from cluster import Cluster, run
from outcomes import Outcome, difference, row_difference
from pairs import Event, Pair
from schedules import Schedule
from steps import CONTESTED, LOOKUP, TABLES, Step
from topics import Race, Topic, TopicReport
from twins import all_rows, both_sides

NAMES = "AB"
INTENDED = ("", "23505", "40001", "55P03")  # any other error is the generator's fault


def is_dependency_failure(outcome: Outcome | None) -> bool:
    return bool(outcome and outcome.sqlstate == "40001" and "read/write dep" in outcome.message)


def is_excused(history: list[Event], got: Event) -> bool:
    """Whether SERIALIZABLE may have parted the two sides at the last event.

    Its check of read/write dependencies sees one datanode at a time, so it can miss a cycle.
    Its predicate locks follow the plan, so on either side it can find one that is not there.
    The plain side may therefore fail alone at any step, and the other side once both sessions
    have written or locked, which a cycle takes. Nothing after that is comparable. Any other
    40001, as for a concurrent update, must be the same on both sides.
    """
    expected = history[-1]
    if is_dependency_failure(expected.outcome) or is_dependency_failure(expected.resumed):
        return True
    both_wrote = len({event.who for event in history if event.step.ids}) == 2
    return both_wrote and (is_dependency_failure(got.outcome) or is_dependency_failure(got.resumed))


def step_difference(step: Step, expected: Outcome | None, got: Outcome | None) -> str | None:
    verb = step.statement.sql.split()[0]
    if expected and expected.sqlstate not in INTENDED:
        return f"on the plain tables: {expected}"
    if expected and got:
        return difference(step.statement, expected, got)
    if expected and step.times_out and expected.sqlstate == "55P03":
        return f"{verb} waits in spite of lock_timeout or NOWAIT"
    if expected:
        return f"{verb} waits, and should not"
    return f"{verb} should wait{f': {got}' if got.sqlstate else ''}" if got else None


def event_difference(expected: Event, got: Event) -> str | None:
    problem = step_difference(expected.step, expected.outcome, got.outcome)
    if expected.waiting and not problem:
        problem = step_difference(expected.waiting, expected.resumed, got.resumed)
        return problem and f"after a wait: {problem}"
    return problem


def transcribe(event: Event) -> list[str]:
    lines = [f"{NAMES[event.who]}: {event.step.statement}  -- {event.outcome or 'waits'}"]
    if event.waiting:
        lines.append(f"{NAMES[1 - event.who]}: -- {event.resumed or 'still waits'}")
    return lines


def topics_of(event: Event) -> set[Topic]:
    outcome, resumed = event.outcome, event.resumed
    commits = bool(outcome and outcome.tag == "COMMIT")
    seen = {
        Race.WAIT: not outcome,
        Race.TIMEOUT: event.step.times_out and outcome and "timeout" in outcome.message,
        Race.RECHECK: commits and resumed and resumed.tag.startswith(("UPDATE", "DELETE", "MERGE")),
        Race.UNIQUE_WAIT: resumed and resumed.sqlstate == "23505",
    }
    return {*event.step.statement.topics, *(topic for topic in seen if seen[topic])}


class SessionRound:
    def __init__(self, cluster: Cluster, seed: int, is_control: bool, report: TopicReport) -> None:
        self.seed, self.report = seed, report
        self.transcript: list[str] = []  # of the latest schedule
        rng = Random(seed)
        self.script = steps.SCRIPT + steps.random_triggers(rng)
        self.sides = both_sides(cluster, seed, is_control)
        lookup = steps.random_contents(rng, [LOOKUP])
        for side in self.sides:
            side.create(TABLES, self.script)
            side.load(lookup)
        self.plain = Pair(self.sides[0], [cluster.coordinator])
        self.tested = Pair(self.sides[1], cluster.nodes)

    def close(self) -> None:
        self.plain.close()
        self.tested.close()
        for side in self.sides:
            side.close()

    def describe(self) -> list[str]:
        return [line for t in TABLES for line in t.definition() + t.placing()] + self.script

    def configure(self, rng: Random) -> list[str]:
        lines = []
        for name, session in zip(NAMES, self.tested.sessions):
            enabled, forced = rng.random() < 0.85, rng.random() < 0.5
            sql = f"SET dist_join.enabled = {enabled}; SET dist_join.force = {forced};"
            run(session, sql)
            lines.append(f"{name}: {sql}")
        return lines

    def check(self, number: int) -> tuple[int, str | None]:
        """Plays a schedule. Returns its length and what went wrong."""
        rng = Random(f"{self.seed}/{number}")
        tables = rng.sample(CONTESTED, rng.choice((1, 1, 1, 2)))
        contents = steps.random_contents(rng, tables)
        for side in self.sides:
            side.load({**contents, "trail": []})
        self.transcript = [f"-- {name} has {rows}" for name, rows in contents.items()]
        self.transcript += self.configure(rng)
        schedule = Schedule(rng, tables, self.plain)
        events = schedule.make()

        try:
            for done, event in enumerate(events, 1):
                self.transcript += transcribe(event)
                last = event.resumed if event.resumed and event.resumed.sqlstate else event.outcome
                topics = topics_of(event) | {schedule.level}
                self.report.count_statement(topics, last.sqlstate if last else "")
                got = self.tested.play(event.who, event.step, event)
                if problem := event_difference(event, got):
                    if not is_excused(events[:done], got):
                        return len(events), problem
                    self.report.skip("read/write dependencies on one side only")
                    return len(events), None
        finally:
            self.tested.reset()

        everything = all_rows([t for t in TABLES if t in tables or t.name == "trail"]).sql
        rows = row_difference(*(run(side.loader, everything) for side in self.sides))
        return len(events), rows and f"wrong contents afterwards\n{rows}"
