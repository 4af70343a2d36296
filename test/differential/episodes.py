"""An episode is a transaction, or a few statements outside one, run on both sides in step.

What comes next depends only on the seed and on the outcomes on the plain tables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from changes import Changes
from cluster import Row, Session
from outcomes import Outcome, Statement, difference, execute, row_difference
from routines import Routine
from topics import Topic, TopicReport, Write
from twins import OWNER, USER, all_rows
from world import IDS, World

LEVELS = ("", "", "", " ISOLATION LEVEL REPEATABLE READ", " ISOLATION LEVEL SERIALIZABLE")
FORWARD = ("NEXT", "2", "5", "ALL")
BACKWARD = ("PRIOR", "BACKWARD 3", "BACKWARD ALL", "FIRST", "LAST", "ABSOLUTE 4", "RELATIVE -2")
# The errors that statements are meant to meet; any other is the generator's fault.
INTENDED = ("", "23502", "23505", "23514", "P0001")


class Differs(Exception):
    pass


@dataclass
class Cursor:
    name: str
    depth: int  # savepoints at its birth
    is_ordered: bool
    scrolls: bool
    holds: bool
    writes: int  # of the episode, at its birth
    expected: list[Row] = field(default_factory=list)
    got: list[Row] = field(default_factory=list)


@dataclass
class Stage:
    """What the episodes of a round share."""

    world: World
    plain: Session
    tested: Session
    functions: Sequence[Routine]
    prepared: Sequence[Routine]
    report: TopicReport


class Episode:
    def __init__(self, rng: Random, stage: Stage) -> None:
        self.rng, self.stage, self.world = rng, stage, stage.world
        self.transcript: list[str] = []
        self.statements = self.writes = self.savepoints = 0
        self.in_block = self.is_aborted = self.is_generic = False
        self.cursors: list[Cursor] = []
        self.context: set[Topic] = set()

    def run_both(self, statement: Statement) -> tuple[Outcome, Outcome]:
        expected = execute(self.stage.plain, statement)
        self.transcript.append(f"{statement}  -- {expected}".replace("\\.  --", "\\.\n--"))
        self.statements += 1
        self.stage.report.count_statement(statement.topics | self.context, expected.sqlstate)
        if expected.sqlstate not in INTENDED:
            raise Differs(f"on the plain tables: {expected}")
        self.is_aborted = self.in_block and bool(expected.sqlstate)
        return expected, execute(self.stage.tested, statement)

    def do(self, statement: Statement) -> None:
        if problem := difference(statement, *self.run_both(statement)):
            raise Differs(problem)

    def say(self, sql: str, *topics: Topic) -> None:
        self.do(Statement(sql, frozenset(topics)))

    def configure(self, sql: str) -> None:
        """The plain side keeps its settings."""
        self.transcript.append(f"{sql};")
        outcome = execute(self.stage.tested, Statement(sql))
        if outcome.sqlstate:
            raise Differs(str(outcome))

    def choose_settings(self) -> None:
        enabled, forced, self.is_generic = (self.rng.random() < p for p in (0.85, 0.5, 0.7))
        self.context = {Write.DISABLED} if not enabled else {Write.FORCED} if forced else set()
        plans = "force_generic_plan" if self.is_generic else "auto"
        self.configure(
            f"SET dist_join.enabled = {enabled}; SET dist_join.force = {forced}; "
            f"SET plan_cache_mode = {plans}"
        )

    def switch_setting(self) -> None:
        name, value = self.rng.choice(("enabled", "force")), self.rng.choice(("on", "off"))
        self.context -= {Write.DISABLED, Write.FORCED}
        self.configure(f"SET LOCAL dist_join.{name} = {value}")

    def switch_role(self) -> None:
        role = self.rng.choice((OWNER, USER, "NONE"))
        self.say(f"SET {self.rng.choice(('', 'LOCAL '))}ROLE {role}", Write.SET_ROLE)

    def work(self) -> None:
        roll = self.rng.random()
        if roll < 0.1:
            statement = self.rng.choice(self.stage.functions).call(self.rng)
        elif roll < 0.22:
            statement = self.rng.choice(self.stage.prepared).call(self.rng)
            if self.is_generic:
                statement = replace(statement, topics=statement.topics | {Write.GENERIC})
        else:
            statement = Changes(self.rng, self.world).anything(may_copy=True)
        self.writes += not statement.sql.startswith("SELECT")
        self.do(statement)

    def declare(self) -> None:
        """Its query calls no volatile function, as it is open when that would run."""
        rng, changes = self.rng, Changes(self.rng, self.world)
        is_ordered, holds = rng.random() < 0.6, not self.in_block or rng.random() < 0.3
        scrolls = is_ordered and rng.random() < 0.7
        name = f"c{self.statements}"
        query = changes.query(changes.pick(self.world.tables), is_ordered)
        kind = "SCROLL " if scrolls else rng.choice(("", "NO SCROLL ")[not is_ordered :])
        sql = f"DECLARE {name} {kind}CURSOR {'WITH HOLD ' * holds}FOR {query}"
        self.say(sql, Write.CURSOR, *changes.topics)
        self.cursors.append(Cursor(name, self.savepoints, is_ordered, scrolls, holds, self.writes))

    def fetch(self, cursor: Cursor, direction: str = "") -> None:
        direction = direction or self.rng.choice(FORWARD + BACKWARD * cursor.scrolls)
        topics = {
            Write.BACKWARD: direction in BACKWARD,
            Write.FETCH_AFTER_WRITE: self.writes > cursor.writes,
            Write.HOLD: not self.in_block,
        }
        verb = "MOVE" if cursor.is_ordered and self.rng.random() < 0.1 else "FETCH"
        sql = f"{verb} {direction} FROM {cursor.name}"
        statement = Statement(sql, frozenset(t for t in topics if topics[t]), is_ordered=True)
        expected, got = self.run_both(statement)
        if not cursor.is_ordered:  # only all its rows together are certain
            cursor.expected += expected.rows
            cursor.got += got.rows
            expected, got = replace(expected, rows=[]), replace(got, rows=[])
        if problem := difference(statement, expected, got):
            raise Differs(problem)
        if direction == "ALL" and (rows := row_difference(cursor.expected, cursor.got)):
            raise Differs(f"wrong rows of a cursor\n{rows}")

    def savepoint(self) -> None:
        self.savepoints += 1
        self.say(f"SAVEPOINT s{self.savepoints}")

    def roll_back_to(self) -> None:
        self.savepoints = self.rng.randint(1, self.savepoints)
        self.cursors = [cursor for cursor in self.cursors if cursor.depth < self.savepoints]
        self.say(f"ROLLBACK TO s{self.savepoints}", Write.ROLLBACK_TO)

    def release(self) -> None:
        self.savepoints = self.rng.randrange(self.savepoints)
        for cursor in self.cursors:
            cursor.depth = min(cursor.depth, self.savepoints)
        self.say(f"RELEASE s{self.savepoints + 1}", Write.RELEASE)

    def step(self) -> None:
        moves: dict[Callable[[], None], float] = {
            self.work: 10,
            self.declare: 0.8,
            lambda: self.fetch(self.rng.choice(self.cursors)): 5 * bool(self.cursors),
        }
        if self.in_block:
            moves |= {self.savepoint: 1.5, self.switch_role: 0.5, self.switch_setting: 0.4}
        if self.savepoints:
            moves |= {self.roll_back_to: 1.5, self.release: 1}
        self.rng.choices(list(moves), list(moves.values()))[0]()

    def transaction(self) -> None:
        self.in_block = True
        self.context.add(Write.BLOCK)
        self.say(f"BEGIN{self.rng.choice(LEVELS)}")
        for _ in range(self.rng.randint(2, 12)):
            self.step()
            if self.is_aborted:
                if not self.savepoints:
                    break
                self.roll_back_to()
        ending = "COMMIT" if self.rng.random() < 0.8 else "ROLLBACK"
        if not self.is_aborted:
            for cursor in self.cursors:
                if not cursor.holds:
                    self.fetch(cursor, "ALL")
            if ending == "ROLLBACK":  # the last chance to see what it wrote
                self.do(all_rows(self.world.tables))
        commits = ending == "COMMIT" and not self.is_aborted
        self.cursors = [cursor for cursor in self.cursors if cursor.holds and commits]
        self.in_block, self.savepoints = False, 0
        self.say(ending)
        self.context.remove(Write.BLOCK)

    def optimistic_lock(self) -> None:
        """A row's xmin is each side's own, but it changes when the row does."""
        table = self.rng.choice([t for t in self.world.targets if t.has_unique_id])
        row = f"id = (SELECT min(id) FROM {table.name} WHERE id >= {self.rng.randrange(IDS)})"
        version = f"coalesce((SELECT id || ' ' || xmin FROM {table.name} WHERE {row}), '0 0')"
        self.say(f"SELECT set_config('twins.version', {version}, false) IS NULL")
        saved = "split_part(current_setting('twins.version'), ' ', {})"
        row = f"x.id = {saved.format(1)}::int"
        for where in (
            self.rng.choice((row, "x.r = 1")),
            f"{row} AND x.xmin = {saved.format(2)}::xid",
        ):
            changes = Changes(self.rng, self.world)
            changes.topics.add(Write.XMIN)
            self.do(changes.statement(changes.change_where(table, where)))

    def play(self) -> None:
        self.choose_settings()
        roll = self.rng.random()
        if roll < 0.6:
            self.transaction()
        self.context.add(Write.AUTOCOMMIT)
        if roll > 0.96:
            self.optimistic_lock()
        elif roll >= 0.6 or self.cursors:
            for _ in range(self.rng.randint(1, 4)):
                self.step()
        for cursor in self.cursors:
            self.fetch(cursor, "ALL")
