"""An episode is a transaction, or a few statements outside one, run on both sides in step.

What comes next depends only on the seed and on the outcomes on the plain tables.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random

from changes import Changes
from cluster import Row
from lockstep import BEGAN, Differs, Lockstep, Stage
from outcomes import Statement, difference, row_difference
from settings import MODES, for_session
from topics import Write
from twins import COLUMNS, OWNER, USER, all_rows
from world import IDS

LEVELS = ("", "", "", " ISOLATION LEVEL REPEATABLE READ", " ISOLATION LEVEL SERIALIZABLE")
FORWARD = ("NEXT", "2", "5", "ALL")
BACKWARD = ("PRIOR", "BACKWARD 3", "BACKWARD ALL", "FIRST", "LAST", "ABSOLUTE 4", "RELATIVE -2")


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


class Episode(Lockstep):
    def __init__(self, rng: Random, stage: Stage) -> None:
        super().__init__(rng, stage)
        self.writes = self.savepoints = 0
        self.is_generic = False
        self.cursors: list[Cursor] = []

    def choose_settings(self) -> None:
        enabled, self.is_generic = (self.rng.random() < p for p in (0.9, 0.7))
        mode = self.rng.choice(list(MODES))
        self.context = {Write(mode) if enabled else Write.DISABLED}
        plans = "force_generic_plan" if self.is_generic else "auto"
        self.configure(
            f"{for_session(mode)} SET dist_join.enabled = {enabled}; SET plan_cache_mode = {plans}"
        )

    def switch_setting(self) -> None:
        name, value = self.rng.choice(("enabled", "force")), self.rng.choice(("on", "off"))
        self.context -= {Write.DISABLED, *map(Write, MODES)}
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
        elif roll < 0.3 and self.in_block:
            parameter = f"({self.rng.randrange(IDS - 7)} + 7 * (now() = {BEGAN})::int)"
            statement = Changes(self.rng, self.world, [parameter]).anything()
            if BEGAN in statement.sql:
                statement = replace(statement, topics=statement.topics | {Write.NOW})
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

    def change_through_cursor(self) -> None:
        """Its WHERE prunes no partition, as CURRENT OF would then fail."""
        rng, name = self.rng, f"c{self.statements}"
        table = rng.choice(self.world.targets)
        rows = f"id >= {rng.randrange(IDS // 2)} ORDER BY {COLUMNS} FOR UPDATE"
        if table.has_unique_id and rng.random() < 0.3:  # unlocked, it must be a simple scan
            rows = f"id = (SELECT min(id) FROM {table.name} WHERE id >= {rng.randrange(IDS)})"
        self.say(f"DECLARE {name} CURSOR FOR SELECT * FROM {table.name} WHERE {rows}")
        for _ in range(rng.randint(1, 3)):
            if not self.say(f"FETCH NEXT FROM {name}").rows:
                break
            changes = Changes(rng, self.world)
            changes.topics.add(Write.CURRENT_OF)
            sql = changes.change_where(table, f"CURRENT OF {name}", key_share=0.2)
            changes.rivals.clear()  # one row meets its constraints in a fixed order
            self.writes += 1
            if self.do(changes.statement(sql)).sqlstate:
                return
        self.say(f"CLOSE {name}")

    def set_constraints(self, mode: str) -> None:
        which = self.rng.choice(("ALL", f"{self.world.deferred.name}_pkey"))
        self.say(f"SET CONSTRAINTS {which} {mode}", Write.SET_CONSTRAINTS)

    def defer(self) -> None:
        """Duplicates that it leaves make SET CONSTRAINTS or COMMIT fail, unless they go first."""
        table, changes = self.world.deferred, Changes(self.rng, self.world)
        self.set_constraints("DEFERRED")
        form = self.rng.choice((changes.insert, changes.merge, changes.change_key))
        self.writes += 1
        if self.do(changes.statement(form(table))).sqlstate:
            return
        if self.rng.random() < 0.6:
            doubled = f"SELECT id FROM {table.name} GROUP BY id HAVING count(*) > 1"
            self.say(f"DELETE FROM {table.name} WHERE id IN ({doubled})")
        if self.rng.random() < 0.5:
            self.set_constraints("IMMEDIATE")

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
            moves |= {self.change_through_cursor: 0.4, self.defer: 0.4}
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
        self.in_block, self.savepoints = False, 0
        if self.say(ending).sqlstate:  # from a deferred key
            commits = False
        self.cursors = [cursor for cursor in self.cursors if cursor.holds and commits]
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
