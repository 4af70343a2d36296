"""Runs each statement of an episode on both sides, and compares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from cluster import Session, run
from outcomes import Outcome, Statement, difference, execute
from placement import WriteReport, form_of
from plans import writes_on_datanodes
from routines import Routine
from topics import Topic
from world import World

# The errors that statements are meant to meet; any other is the generator's fault.
INTENDED = ("", "21000", "23502", "23505", "23514", "42501", "44000", "55000", "P0001")
BEGAN = ":began"  # stands for a literal: the start of the transaction, which is each side's own


class Differs(Exception):
    pass


@dataclass
class Stage:
    """What the episodes of a round share."""

    world: World
    plain: Session
    tested: Session
    functions: Sequence[Routine]
    prepared: Sequence[Routine]
    report: WriteReport


def with_time(session: Session, statement: Statement) -> Statement:
    if BEGAN not in statement.sql:
        return statement
    ((now,),) = run(session, "SELECT now()::text")
    return replace(statement, sql=statement.sql.replace(BEGAN, f"'{now}'"))


class Lockstep:
    def __init__(self, rng: Random, stage: Stage) -> None:
        self.rng, self.stage, self.world = rng, stage, stage.world
        self.transcript: list[str] = []
        self.statements = 0
        self.in_block = self.is_aborted = False
        self.context: set[Topic] = set()

    def note_plan(self, statement: Statement) -> None:
        """Not of routines, whose plans may have been made under other settings."""
        form = form_of(statement.topics | self.context)
        if not form or statement.source or not self.stage.report.judges_plans:
            return
        plan = execute(self.stage.tested, Statement(f"EXPLAIN (COSTS OFF) {statement.sql}"))
        if plan.sqlstate:
            raise Differs(f"EXPLAIN fails: {plan}")
        self.stage.report.count_plan(form, writes_on_datanodes([line for (line,) in plan.rows]))

    def run_both(self, statement: Statement) -> tuple[Outcome, Outcome]:
        expected = execute(self.stage.plain, with_time(self.stage.plain, statement))
        self.transcript.append(f"{statement}  -- {expected}".replace("\\.  --", "\\.\n--"))
        self.statements += 1
        self.stage.report.count_statement(statement.topics | self.context, expected.sqlstate)
        if expected.sqlstate not in INTENDED:
            raise Differs(f"on the plain tables: {expected}")
        self.is_aborted = self.in_block and bool(expected.sqlstate)
        statement = with_time(self.stage.tested, statement)
        if not expected.sqlstate:
            self.note_plan(statement)
        return expected, execute(self.stage.tested, statement)

    def do(self, statement: Statement) -> Outcome:
        expected, got = self.run_both(statement)
        if problem := difference(statement, expected, got):
            raise Differs(problem)
        return expected

    def say(self, sql: str, *topics: Topic) -> Outcome:
        return self.do(Statement(sql, frozenset(topics)))

    def configure(self, sql: str) -> None:
        """The plain side keeps its settings."""
        self.transcript.append(f"{sql};")
        outcome = execute(self.stage.tested, Statement(sql))
        if outcome.sqlstate:
            raise Differs(str(outcome))
