"""Expressions for statements that write. None can fail, or depends on the order of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from outcomes import Cause
from topics import Topic, Write
from twins import Twin
from world import EFFECTS, IDS, World

Scope = Sequence[str]  # the aliases of the rows at hand
NUMBERS = ("id", "r", "a", "b", "b", "g")


class Operands:
    def __init__(self, rng: Random, world: World, parameters: Sequence[str] = ()) -> None:
        self.rng, self.world, self.parameters = rng, world, parameters
        self.topics: set[Topic] = set()
        self.rivals: set[Cause] = set()
        self.settled: list[Twin] = []  # not being written, so volatile functions may read them
        self.is_simple = self.chance(0.35)  # for the plans that send a whole statement on
        self.calls_functions = True

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def pick(self, tables: Sequence[Twin]) -> Twin:
        weights = [3 if table.is_distributed else 1 for table in tables]
        return self.rng.choices(tables, weights)[0]

    def relation(self, table: Twin) -> str:
        if table.has_policy:
            self.topics.add(Write.ROW_SECURITY)
        if self.chance(0.4 if table.has_policy else 0.05):  # policies bind the view's owner
            self.topics.add(Write.VIEW)
            return f"{table.name}_view"
        return table.name

    def constant(self, limit: int = 50) -> str:
        if self.parameters and self.chance(0.5):
            parameter = self.rng.choice(self.parameters)
            return parameter if limit == IDS else f"({parameter} % {limit})"
        return str(self.rng.randrange(limit))

    def column(self, scope: Scope) -> str:
        return f"{self.rng.choice(scope)}.{self.rng.choice(NUMBERS)}" if scope else self.constant()

    def call(self, name: str, argument: str, topic: Write) -> str:
        self.topics.add(topic)
        if "definer" in name:
            self.topics.add(Write.DEFINER)
        if "catching" in name:
            self.topics.add(Write.EXCEPTION)
        return f"{name}({argument})"

    def stable(self, table: Twin, argument: str) -> str:
        kind = self.rng.choices(("sql", "plpgsql", "definer"), (3, 3, 1))[0]
        return self.call(f"stable_{kind}_{table.name}", argument, Write.STABLE)

    def subquery(self, what: str, scope: Scope) -> str:
        self.topics.add(Write.SUBQUERY)
        if scope and self.chance(0.6):
            where = f"s.{self.rng.choice(('id', 'id', 'a'))} = {self.column(scope)}"
        else:
            where = self.comparison(["s"])
        return f"(SELECT {what} FROM {self.relation(self.pick(self.world.tables))} s WHERE {where})"

    def number(self, scope: Scope, once: bool = False) -> str:
        """Only where every plan evaluates it once for each row may it write."""
        rng = self.rng
        roll = rng.random() * (0.7 if self.is_simple else 1 if self.calls_functions else 0.82)
        if roll < 0.15:
            return self.constant()
        if roll < 0.35:
            return self.column(scope)
        if roll < 0.65:
            return f"({self.column(scope)} + {rng.choice((self.constant(), self.column(scope)))})"
        if roll < 0.7:
            then, otherwise = self.number(scope, once), self.column(scope)
            return f"CASE WHEN {self.comparison(scope)} THEN {then} ELSE {otherwise} END"
        if roll < 0.82:
            what = rng.choice(("max(s.b)", "min(s.a)", "count(*)::int", "sum(s.b)::int % 50"))
            return self.subquery(what, scope)
        if roll < 0.9:
            return self.stable(self.pick(self.world.tables), self.column(scope))
        if roll < 0.94 and self.settled:
            name = f"volatile_{rng.choice(('sql', 'plpgsql'))}_{self.pick(self.settled).name}"
            return self.call(name, self.column(scope), Write.VOLATILE_READS)
        if once:
            return self.call(rng.choice(list(EFFECTS)), self.column(scope), Write.VOLATILE_WRITES)
        return self.column(scope)

    def comparison(self, scope: Scope) -> str:
        rng = self.rng
        if not scope:
            return f"{self.constant()} < 25"
        alias, low = rng.choice(scope), self.constant()
        ids = ", ".join(self.constant(IDS) for _ in range(6))
        return rng.choice(
            (
                f"{alias}.id = {self.constant(IDS)}",
                f"{alias}.id IN ({ids})",
                f"{alias}.id BETWEEN {low} AND {low} + 12",
                f"{alias}.r = {self.constant(3)}",
                f"{self.column(scope)} % 4 = {self.constant(4)}",
                f"{self.column(scope)} < {self.constant(30)}",
                f"{alias}.a > {alias}.b + 10",
                f"({alias}.a IS NULL OR {alias}.t = 'x')",
            )
        )

    def condition(self, scope: Scope) -> str:
        roll = 0 if self.is_simple else self.rng.random()
        if roll < 0.55:
            return self.comparison(scope)
        if roll < 0.7:
            return f"{self.comparison(scope)} AND {self.number(scope)} % 3 > 0"
        if roll < 0.85:
            return f"{self.column(scope)} IN {self.subquery(self.column(['s']), [])}"
        if roll < 0.93:
            return f"EXISTS {self.subquery('1', scope)}"
        return f"{self.comparison(scope)} AND NOT EXISTS {self.subquery('1', scope)}"

    def value(self, table: Twin, column: str, scope: Scope) -> str:
        """To store in a column. Now and then it violates a constraint in some rows."""
        if column == "t":
            old = f"{self.rng.choice(scope)}.t" if scope else "'it''s'"
            return self.rng.choice(("'x'", old, f"left({self.column(scope)} || {old}, 6)"))
        if column == "id":
            return f"coalesce(({self.column(scope)} + {self.constant(IDS)}) % {IDS}, 0)"
        if column == "r":
            return f"coalesce({self.column(scope)} % 3, 0)"
        number = f"{self.number(scope, once=True)} % 50"
        if column == "a" and table.has_check and self.chance(0.06):
            self.rivals.add(("23514", table.name))
            return f"{number} - 15"
        if column == "b" and table.has_not_null:
            if self.chance(0.06):
                self.rivals.add(("23502", table.name))
                return f"nullif({number} / 17, 1)"
            return f"coalesce({number}, 5)"
        return number
